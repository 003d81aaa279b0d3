"""Batches of similar length, so that little of the work is padding."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache, partial

import torch

from nmt_env.toolkit.fast.kernels import constant_weights
from nmt_env.toolkit.models.hardware import free_memory
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.models.process import is_out_of_memory, release_freed_memory

MAX_THREADS = 8  # Beyond this, Python threads would mostly wait for the interpreter.


def rows_that_fit(network: Network, wanted: int, positions: int = 1) -> int:
    """`wanted`, halved until a batch's scores over the vocabulary take half of the free memory.

    Args:
        positions: how many of each row's steps are scored at once: 1 in search and sampling.
    """
    row = 4 * 3 * positions * network.vocabulary.size  # bytes, in three float32 tables
    room = free_memory(network.device) / 2
    while wanted > 1 and wanted * row > room:
        wanted //= 2
    return wanted


def length_batches(
    order: Sequence[int], lengths: Sequence[int], most_items: int, most_tokens: int
) -> list[list[int]]:
    """Cut `order` into runs of at most `most_items`, and `most_tokens` with padding."""
    batches: list[list[int]] = []
    longest = 0
    for index in order:
        longest = max(longest, lengths[index])
        size = len(batches[-1]) + 1 if batches else most_items + 1
        if size > most_items or size * longest > most_tokens:
            batches.append([])
            longest = lengths[index]
        batches[-1].append(index)
    return batches


def map_by_length[T](
    function: Callable[[list[int]], Sequence[T]],
    lengths: Sequence[int],
    most_items: int,
    most_tokens: int,
    *,
    threaded: bool = False,
) -> list[T]:
    """Call `function` on batches of indices, and return its results in the original order.

    `function` must change no weights. A batch that runs out of memory is tried again in halves.

    Args:
        threaded: give each CPU thread batches of its own, which beats splitting each small
            operation between them. `function` must need no gradients and no random numbers.
    """
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    batches = length_batches(order, lengths, most_items, most_tokens)
    threads, function = torch.get_num_threads(), partial(_within_memory, function)
    with constant_weights():
        if threaded and 1 < threads <= min(MAX_THREADS, len(batches) // 2):
            outputs = _map_on_threads(function, batches[::-1], threads)[::-1]  # the longest first
        else:
            outputs = list(map(function, batches))
    release_freed_memory()
    results = dict(zip(order, (result for output in outputs for result in output), strict=True))
    return [results[index] for index in range(len(lengths))]


def _within_memory[T](
    function: Callable[[list[int]], Sequence[T]], batch: list[int]
) -> Sequence[T]:
    try:
        return function(batch)
    except (RuntimeError, MemoryError) as error:
        if len(batch) == 1 or not is_out_of_memory(error):
            raise
    half = len(batch) // 2  # Outside `except`, whose traceback would keep the tensors alive.
    return [*_within_memory(function, batch[:half]), *_within_memory(function, batch[half:])]


def _map_on_threads[T](
    function: Callable[[list[int]], Sequence[T]], batches: list[list[int]], threads: int
) -> list[Sequence[T]]:
    mixed, context = torch.is_autocast_enabled("cpu"), copy_context()  # Threads have their own.

    def call(batch: list[int]) -> Sequence[T]:
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, mixed):
            return context.copy().run(function, batch)

    try:
        return list(_pool(threads, os.getpid()).map(call, batches))
    finally:
        torch.set_num_threads(threads)  # Starting a worker also changes the process's default.


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""

    def single_threaded() -> None:
        torch.get_num_threads()  # A thread's first call resets its count, so make that now.
        torch.set_num_threads(1)

    return ThreadPoolExecutor(threads, initializer=single_threaded)
