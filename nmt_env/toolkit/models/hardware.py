"""Which device and precision to compute in, and how much memory there is."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from nmt_env.toolkit.errors import InputError, require_choice
from nmt_env.toolkit.fast import int8
from nmt_env.toolkit.models.process import DEVICE_VARIABLE, DEVICES


def default_device() -> torch.device:
    """The one that `NMT_IRL_DEVICE` names; else this process's CUDA GPU if any; else the CPU."""
    kind = os.environ.get(DEVICE_VARIABLE) or ("cuda" if torch.cuda.is_available() else "cpu")
    require_choice(DEVICE_VARIABLE, kind, DEVICES)
    if not getattr(torch, kind).is_available():
        raise InputError(f"torch {torch.__version__} finds no {kind} device here")
    if kind == "cuda":
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device(kind)


def free_memory(device: torch.device) -> float:
    """Bytes. For a CPU this is all of its memory, so that batches, and so results, repeat."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return float("inf")


@cache
def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it and `NMT_IRL_FLOAT32` is not set. Emulation is slower."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device.type != "cpu":
        native = False
    else:
        capabilities = torch.cpu.get_capabilities()
        native = bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return torch.bfloat16 if native and not os.environ.get("NMT_IRL_FLOAT32") else torch.float32


@contextmanager
def mixed_precision(device: torch.device) -> Iterator[None]:
    """For training and its searches: bfloat16, or on a CPU that lacks it, int8 where that suits.

    Rewards and translations that users see are computed in float32.
    """
    native = fast_dtype(device) == torch.bfloat16
    rounded = not native and not os.environ.get("NMT_IRL_FLOAT32")
    with torch.autocast(device.type, torch.bfloat16, native), int8.allowed(rounded):
        yield


def compute_dtype(tensor: torch.Tensor) -> torch.dtype:
    """The dtype that products with `tensor` have at this point."""
    kind = tensor.device.type
    cast = torch.is_autocast_enabled(kind) and tensor.dtype != torch.float64
    return torch.get_autocast_dtype(kind) if cast else tensor.dtype
