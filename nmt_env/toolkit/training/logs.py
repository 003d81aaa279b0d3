"""TensorBoard logs and progress bars."""

import os
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary
from tqdm import tqdm

from nmt_env.toolkit.training import ranks

EVENTS = "events.out.tfevents."  # how the name of each of TensorBoard's files begins
PLAIN_INTERVAL = 30.0  # seconds between lines of progress, outside a terminal


class Log:
    """Writes to TensorBoard in `folder`, if there is one.

    `SummaryWriter` writes from a thread, where a full disk prints a traceback. This writes from
    the caller's, where it is an ordinary `OSError`.

    Args:
        resumed_at: events after this step, left by a killed run, are discarded.
    """

    def __init__(self, folder: Path | None = None, resumed_at: int | None = None) -> None:
        self._file: IO[bytes] | None = None
        if folder and ranks.is_writer():
            folder.mkdir(parents=True, exist_ok=True)
            # TensorBoard reads the files in the order of their names.
            self._file = (folder / f"{EVENTS}{time.time():.6f}.{os.getpid()}").open("wb")
            self._write(0, file_version="brain.Event:2")
            first_step = 0 if resumed_at is None else resumed_at + 1
            self._write(first_step, session_log=SessionLog(status=SessionLog.START))

    def scalars(self, values: Mapping[str, float], step: int, prefix: str = "") -> None:
        if self._file:
            for name, value in values.items():
                self._write(step, summary=summary.scalar(prefix + name, float(value)))

    def text(self, name: str, text: str, step: int) -> None:
        if self._file:
            self._write(step, summary=summary.text(name, code_block(text)))

    def flush(self) -> None:
        if self._file:
            self._file.flush()

    def close(self) -> None:
        if self._file:
            file, self._file = self._file, None
            file.close()

    def _write(self, step: int, **content: Any) -> None:
        assert self._file
        event, name = Event(wall_time=time.time(), step=step, **content), self._file.name
        try:
            RecordWriter(self._file).write(event.SerializeToString())
            self.flush()
        except OSError as error:
            with suppress(OSError):
                self.close()
            raise OSError(error.errno, error.strerror, name) from None


def code_block(text: str) -> str:
    """TensorBoard renders Markdown, so users' text goes in as indented code."""
    return "\n".join(f"    {line}" for line in text.splitlines())


def format_samples(
    sources: Sequence[str], outputs: Sequence[str], references: Sequence[str]
) -> str:
    rows = list(zip(sources, outputs, references, strict=True))[:5]
    return "\n\n".join(f"source:    {s}\noutput:    {o}\nreference: {r}" for s, o, r in rows)


class _PlainLines(tqdm):
    """Progress for a file: whole lines, with no carriage returns or cursor movements."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None or self.n != self.last_print_n:  # tqdm closes with an empty `msg`.
            self.fp.write(f"{self}\n")
            self.fp.flush()
        return False


def progress_bar(name: str, **options: Any) -> tqdm:
    """On standard error: a bar in a terminal, and otherwise a line now and then."""
    kind, interval = tqdm, 0.5
    if not sys.stderr.isatty():
        kind, interval = _PlainLines, PLAIN_INTERVAL
        layout = options.get("bar_format", "{l_bar}{bar}{r_bar}")
        options["bar_format"] = layout.replace("{l_bar}{bar}", "{desc}: {percentage:.0f}% ")
    return kind(
        desc=name,
        disable=not ranks.is_writer(),
        mininterval=interval,
        miniters=0,  # Else tqdm waits for as much progress as the jump after a resume made.
        leave=False,
        **options,
    )


def percent_bar(name: str, row: int = 0) -> tqdm:
    """A bar whose position is the fraction done."""
    layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
    return progress_bar(name, total=1.0, bar_format=layout, position=row * sys.stderr.isatty())
