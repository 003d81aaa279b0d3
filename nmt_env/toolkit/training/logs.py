"""TensorBoard logs and progress bars."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from nmt_env.toolkit.training import ranks


class Log:
    """Writes to TensorBoard in `folder`, if there is one.

    Args:
        resumed_at: events after this step, left by a killed run, are discarded.
    """

    def __init__(self, folder: Path | None = None, resumed_at: int | None = None) -> None:
        self._writer = None
        if folder and ranks.is_writer():
            purge_step = 0 if resumed_at is None else resumed_at + 1
            self._writer = SummaryWriter(str(folder), purge_step=purge_step, flush_secs=10)

    def scalars(self, values: Mapping[str, float], step: int, prefix: str = "") -> None:
        if self._writer:
            for name, value in values.items():
                self._writer.add_scalar(prefix + name, float(value), step)

    def text(self, name: str, text: str, step: int) -> None:
        if self._writer:
            self._writer.add_text(name, code_block(text), step)

    def flush(self) -> None:
        if self._writer:
            self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def code_block(text: str) -> str:
    """TensorBoard renders Markdown, so users' text goes in as indented code."""
    return "\n".join(f"    {line}" for line in text.splitlines())


def format_samples(
    sources: Sequence[str], outputs: Sequence[str], references: Sequence[str]
) -> str:
    rows = list(zip(sources, outputs, references, strict=True))[:5]
    return "\n\n".join(f"source:    {s}\noutput:    {o}\nreference: {r}" for s, o, r in rows)


def progress_bar(name: str, **options: Any) -> tqdm:
    """On standard error. Outside a terminal it updates seldom, to keep log files short."""
    interval = 0.5 if sys.stderr.isatty() else 30
    return tqdm(
        desc=name,
        disable=not ranks.is_writer(),
        mininterval=interval,
        maxinterval=2 * interval,
        leave=False,
        **options,
    )


def percent_bar(name: str, row: int = 0) -> tqdm:
    """A bar whose position is the fraction done."""
    layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
    return progress_bar(name, total=1.0, bar_format=layout, position=row * sys.stderr.isatty())
