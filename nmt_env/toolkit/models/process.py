"""Settings of the whole process, which commands change and the library only reads. No torch."""

import ctypes
import platform
import time
from functools import cache, lru_cache

DEVICES = ("cpu", "cuda", "mps")
DEVICE_VARIABLE = "NMT_IRL_DEVICE"  # in the environment, which spawned workers inherit
RELEASE_INTERVAL = 10.0  # seconds


def is_out_of_memory(error: BaseException) -> bool:
    """torch has a class for this only on CUDA, so go by the words of each of its allocators."""
    words = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
    said = isinstance(error, RuntimeError) and any(word in str(error) for word in words)
    return said or isinstance(error, MemoryError)


def keep_freed_memory() -> None:
    """Stop glibc returning each large tensor to the kernel, which then faults it in again.

    This cannot be undone, so only a program's own entry point should call it.
    """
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
