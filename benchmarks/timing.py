"""Timing work in this process, and commands in their own."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Finished(NamedTuple):
    seconds: float  # of CPU time, which other work on the machine hardly changes
    lines: list[str]
    megabytes: float  # at its peak


def rate(work: Callable[[int], float], warm: int, timed: int) -> float:
    """Units for each second, where `work(step)` returns the units that it did."""
    for step in range(warm):
        work(step)
    started = time.perf_counter()
    return sum(work(warm + step) for step in range(timed)) / (time.perf_counter() - started)


def command(
    *arguments: object, text: str | Path = "", python: str | Path = sys.executable
) -> Finished:
    """Run Python with these arguments, and with a text or a file as its input."""
    with tempfile.TemporaryDirectory() as folder:
        given, out, errors = (Path(folder, name) for name in ("in", "out", "errors"))
        if isinstance(text, Path):
            given = text
        else:
            given.write_text(text, "utf-8")
        with given.open() as stdin, out.open("w") as stdout, errors.open("w") as stderr:
            process = subprocess.Popen(
                [python, *map(str, arguments)], stdin=stdin, stdout=stdout, stderr=stderr
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = usage.ru_utime + usage.ru_stime
        if process.returncode:
            raise RuntimeError(errors.read_text("utf-8")[-2000:])
        return Finished(seconds, out.read_text("utf-8").splitlines(), usage.ru_maxrss / 1024)


def nmt_irl(*arguments: object, text: str | Path = "") -> Finished:
    return command("-m", "nmt_cli", *arguments, text=text)
