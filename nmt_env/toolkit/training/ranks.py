"""Several processes under `torchrun`. With one process, everything here does nothing."""

import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from nmt_env.toolkit.models.hardware import default_device


def join() -> None:
    """Join the process group that `torchrun` describes, if it does."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
        device = default_device()
        if device.type == "cuda":
            torch.cuda.set_device(device)
        # The others wait while the first process evaluates or fits weights.
        dist.init_process_group(
            "nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=6)
        )


def leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def is_writer() -> bool:
    """Only the first process writes logs, checkpoints and results."""
    return rank() == 0


def shard[T](items: Sequence[T]) -> list[T]:
    return list(items[rank() :: count()])


def gather[T](value: T) -> list[T]:
    """Every process's value, by rank."""
    if count() == 1:
        return [value]
    values: list[Any] = [None] * count()
    dist.all_gather_object(values, value)
    return values


def from_writer[T](compute: Callable[[], T]) -> T:
    """Compute in the first process, and hand the result to all."""
    return gather(compute() if is_writer() else None)[0]  # type: ignore[return-value]


def sum_gradients(parameters: Sequence[Tensor]) -> None:
    """Each process divides its loss by the joint batch's size, so the sum is the average."""
    if count() == 1:
        return
    grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    flat = torch.cat([grad.flatten() for grad in grads])
    dist.all_reduce(flat)
    for parameter, grad in zip(
        parameters, flat.split([p.numel() for p in parameters]), strict=True
    ):
        parameter.grad = grad.view_as(parameter)


def reseed(*keys: int) -> None:
    """Seed torch from the keys and the rank. A step seeded so repeats exactly after a resume."""
    torch.manual_seed(int(np.random.SeedSequence([*keys, rank()]).generate_state(1)[0]))
