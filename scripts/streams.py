"""Reading input in pieces, so that memory does not grow with a file."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.lines import chunks, display_name, raw_lines, require_aligned

CHUNK = 4096  # lines: enough to batch by length


def parallel_chunks(source: str, target: str) -> Iterator[tuple[int, list[str], list[str]]]:
    """The number of each chunk's first line, its sources and its targets.

    Files are checked at once. Pipes can be read only once, so they are checked as they come.
    """
    if source == target == "-":
        raise InputError("only one of the files can be standard input")
    counts = [_count(name) for name in (source, target)]
    if counts[0] is not None and counts[1] is not None:
        require_aligned(source, counts[0], target, counts[1])
    return _read(source, target)


def _count(name: str) -> int | None:
    pipe = name == "-" or Path(name).is_fifo() or Path(name).is_char_device()
    return None if pipe else sum(1 for _ in raw_lines(name))


def _read(source: str, target: str) -> Iterator[tuple[int, list[str], list[str]]]:
    rows = zip_longest(raw_lines(source), raw_lines(target))
    for index, chunk in enumerate(chunks(rows, CHUNK)):
        if None in chunk[-1]:
            rest = [*chunk, *rows]
            counts = [index * CHUNK + sum(row[side] is not None for row in rest) for side in (0, 1)]
            require_aligned(display_name(source), counts[0], display_name(target), counts[1])
        yield index * CHUNK + 1, [row[0] for row in chunk], [row[1] for row in chunk]
