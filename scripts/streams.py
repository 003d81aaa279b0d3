"""Answer input as it arrives. A bad line is named, and costs no other line its result."""

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.lines import require_aligned
from nmt_env.toolkit.text.streaming import byte_blocks, line_blocks

CHUNK = 4096  # lines: enough to batch by length


class Rows:
    """The lines of one file, or of aligned files side by side.

    Files' lengths are checked at once. Pipes can be read only once, so they are checked at the end.
    """

    def __init__(self, *names: str) -> None:
        if names.count("-") > 1:
            raise InputError("only one of the files can be standard input")
        self._names, self._failed = names, False
        pipes = (
            name == "-" or Path(name).is_fifo() or Path(name).is_char_device() for name in names
        )
        if not any(pipes):
            self._require_aligned([sum(map(len, byte_blocks(name))) for name in names])

    def answers[T](
        self, function: Callable[..., Sequence[T]], size: int | None = None
    ) -> Iterator[tuple[tuple[str, ...], T | None]]:
        """Each row with its result, or with None once its fault has been named.

        Args:
            function: takes a list of lines for each file, and `first_line`.
        """
        first = 1
        for rows in self._chunks(size or CHUNK):
            readable = [tuple(x if isinstance(x, str) else "" for x in row) for row in rows]
            results = _each_alone_if_need_be(function, readable, first)
            for row, texts, result in zip(rows, readable, results, strict=True):
                fault = next((x for x in (*row, result) if isinstance(x, InputError)), None)
                if fault:
                    self._failed = True
                    print(f"nmt-irl: error: {fault}", file=sys.stderr)
                yield texts, None if fault else result
            sys.stdout.flush()
            first += len(rows)

    def finish(self) -> None:
        """Exit with status 1 if any line had no result."""
        if self._failed:
            sys.stdout.flush()
            sys.exit(1)

    def _chunks(self, size: int) -> Iterator[list[tuple[str | InputError, ...]]]:
        files, done = [line_blocks(name) for name in self._names], 0
        waiting: list[list[str | InputError]] = [[] for _ in files]
        while all(waiting := [own or next(f, []) for own, f in zip(waiting, files, strict=True)]):
            count = min(size, *map(len, waiting))
            yield list(zip(*(own[:count] for own in waiting), strict=True))
            waiting, done = [own[count:] for own in waiting], done + count
        left = zip(waiting, files, strict=True)
        self._require_aligned([done + len(own) + sum(map(len, file)) for own, file in left])

    def _require_aligned(self, counts: list[int]) -> None:
        require_aligned(self._names[0], counts[0], self._names[-1], counts[-1])


def _each_alone_if_need_be(
    function: Callable[..., Sequence[Any]], rows: list[tuple[str, ...]], first: int
) -> list[Any]:
    """A result or an error for each row. Rows that are refused together are tried in halves."""
    try:
        return list(function(*map(list, zip(*rows, strict=True)), first_line=first))
    except InputError as error:
        if len(rows) == 1:
            return [
                error if f"line {first}" in str(error) else InputError(f"line {first}: {error}")
            ]
    half = len(rows) // 2
    return [
        *_each_alone_if_need_be(function, rows[:half], first),
        *_each_alone_if_need_be(function, rows[half:], first + half),
    ]
