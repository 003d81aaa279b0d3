"""Which device and precision to compute in."""

import ctypes
import os
import platform
import time
from functools import cache, lru_cache

import torch

RELEASE_INTERVAL = 10.0  # seconds


def default_device() -> torch.device:
    """This process's GPU if there is one, else the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


@cache
def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it and `NMT_IRL_FLOAT32` is not set. Emulation is slower."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        capabilities = torch.cpu.get_capabilities()
        native = bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return torch.bfloat16 if native and not os.environ.get("NMT_IRL_FLOAT32") else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    """For training. Rewards and translations that users see are computed in float32."""
    return torch.autocast(device.type, torch.bfloat16, fast_dtype(device) == torch.bfloat16)


def compute_dtype(tensor: torch.Tensor) -> torch.dtype:
    """The dtype that products with `tensor` have at this point."""
    kind = tensor.device.type
    cast = torch.is_autocast_enabled(kind) and tensor.dtype != torch.float64
    return torch.get_autocast_dtype(kind) if cast else tensor.dtype


def keep_freed_memory() -> None:
    """Stop glibc returning each large tensor to the kernel, which then faults it in again."""
    if libc := _glibc():
        trim_threshold, mmap_threshold = -1, -3
        libc.mallopt(trim_threshold, 1 << 29)
        libc.mallopt(mmap_threshold, 1 << 26)


def release_freed_memory() -> None:
    """Give back what was kept, so that one long batch does not set the size of the process.

    Loops call this as often as they like. It acts once in each `RELEASE_INTERVAL`.
    """
    _release(int(time.monotonic() / RELEASE_INTERVAL))


@lru_cache(maxsize=1)
def _release(period: int) -> None:
    if libc := _glibc():
        libc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
