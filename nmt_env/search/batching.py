"""Batches of similar length, so that little of the work is padding."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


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


def map_by_length(
    function: Callable[[list[int]], Sequence[T]],
    lengths: Sequence[int],
    most_items: int,
    most_tokens: int,
) -> list[T]:
    """Call `function` on batches of indices, and return its results in the original order."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    results: dict[int, T] = {}
    for batch in length_batches(order, lengths, most_items, most_tokens):
        results.update(zip(batch, function(batch), strict=True))
    return [results[index] for index in range(len(lengths))]
