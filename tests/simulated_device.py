"""Run `nmt-irl` on a device that computes on the CPU, and is as strict as a GPU.

Its tensors cannot meet CPU tensors or become arrays, and the code takes its branches for a GPU.
Usage: python -m tests.simulated_device 'COMMAND ...' 'COMMAND ...'
"""

import shlex
import sys

import torch
from numpy import ndarray
from torch.overrides import TorchFunctionMode
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

NAME, aten = "simulated", torch.ops.aten
INDEXING = {aten.index.Tensor, aten.index_put_.default, aten.index_put.default}


class Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def get_rng_state(self, *_):
        return torch.get_rng_state()

    def set_rng_state(self, *_):
        pass


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, held.shape, **layout, dtype=held.dtype, device=f"{NAME}:0"
        )
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        is_parameter = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(copy, self.requires_grad) if is_parameter else copy

    def __reduce_ex__(self, protocol):
        return self.held.__reduce_ex__(protocol)

    def untyped_storage(self):
        return self.held.untyped_storage()

    def data_ptr(self):
        return self.held.data_ptr()

    def tolist(self):
        return self.held.tolist()


def require_together(name, tensors):
    if any(isinstance(x, OnDevice) for x in tensors) and any(x.is_cpu and x.ndim for x in tensors):
        raise RuntimeError(f"{name} got tensors on two devices")


def dispatch(operator, args, kwargs):
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    device = kwargs.get("device")
    there = device.type == NAME if device else any(isinstance(x, OnDevice) for x in tensors)
    if operator in INDEXING and isinstance(args[0], OnDevice):  # A GPU takes the CPU's indices.
        require_together(operator, [args[0], *args[2:3]])
    elif operator is not aten.copy_.default:
        require_together(operator, tensors)
    originals = {id(getattr(x, "held", x)): x for x in tensors}
    args, kwargs = tree_map_only(OnDevice, lambda x: x.held, (args, kwargs))
    if device and there:
        kwargs["device"] = torch.device("cpu")
    dispatch.count += there

    def wrapped(x):
        return originals[id(x)] if id(x) in originals else OnDevice(x) if there else x

    return tree_map_only(torch.Tensor, wrapped, operator(*args, **kwargs))


class Operators(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})


class Functions(TorchFunctionMode):
    """The few calls that torch does not pass to `Operators` whole."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor:
            kwargs = {"dtype": args[0].dtype, "device": args[0].device} | kwargs
            function, args = torch.tensor, args[1:]
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device"):
            return function(*args, **kwargs | {"device": "cpu"}).to(kwargs["device"])
        if function is torch.lstm and isinstance(args[0], OnDevice):
            require_together("lstm", [x for x in tree_leaves(args) if isinstance(x, torch.Tensor)])
            outputs = function(*tree_map_only(OnDevice, lambda x: x.cpu(), args))
            return tuple(x.to(args[0].device) for x in outputs)
        indexes = function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__)
        if indexes and isinstance(args[0], OnDevice):
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(
                torch.as_tensor(x) if isinstance(x, list | ndarray) and len(x) else x for x in parts
            )
            values = [
                x if torch.is_tensor(x) else torch.tensor(x, dtype=args[0].dtype) for x in args[2:]
            ]
            args = (args[0], index, *values)
        return function(*args, **kwargs)


def main():
    from nmt_cli.main import main as command

    from agents import job, training
    from nmt_env.toolkit.models import hardware

    backend_registration._setup_privateuseone_for_python_backend(NAME, Backend())
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    hardware.DEVICES, dispatch.count = (NAME,), 0
    job.STOCK_ROUND, training.STOCK_STEPS = 1, 4  # Each operator here is slow.
    with torch.autograd.set_multithreading_enabled(False), Functions(), Operators():
        for line in sys.argv[1:]:
            command(shlex.split(line))
    print(dispatch.count)


if __name__ == "__main__":
    main()
