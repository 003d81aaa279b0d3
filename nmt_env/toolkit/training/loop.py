"""The one training driver: budget, checkpoints, selection on dev, and logs."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.checkpoint import Checkpoint
from nmt_env.toolkit.training.logs import Log, percent_bar
from nmt_env.toolkit.training.selection import Best, Evaluation


@dataclass(frozen=True)
class Workspace:
    """Where a training run keeps its checkpoint and its logs. By default, nowhere."""

    name: str = "training"
    checkpoint: Path | None = None
    tensorboard: Path | None = None
    row: int = 0  # of its progress bar, when several run at once


class Budget:
    """A number of steps, or else minutes of training, which do not repeat exactly."""

    def __init__(self, steps: int, minutes: float | None = None) -> None:
        self._steps, self._minutes = steps, minutes
        self.seconds = 0.0

    def progress(self, step: int) -> float:
        """The fraction used. All processes get the same answer."""
        if self._minutes is None:
            return min(1.0, step / self._steps) if self._steps else 1.0
        seconds = ranks.gather(self.seconds)[0]
        return min(1.0, seconds / (60 * self._minutes)) if self._minutes else 1.0


class Job(ABC):
    """Some training, one step at a time."""

    module: nn.Module  # is left as it was at its best on dev
    stopped = False  # set it to end before the budget does

    @abstractmethod
    def update(self, step: int, progress: float, log: Log) -> None: ...

    @abstractmethod
    def evaluate(self) -> Evaluation:
        """Every process calls this, and must get the same answer."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """All that `load` needs to carry on exactly: tensors and plain values."""

    @abstractmethod
    def load(self, state: dict[str, Any]) -> None: ...

    def prepare(self, progress: float, log: Log) -> None:  # noqa: B027
        """Work that is not charged to the budget, before each update and its evaluation."""

    def clock(self, step: int) -> int:
        """The horizontal axis of the logs."""
        return step


def drive(
    job: Job, budget: Budget, workspace: Workspace, *, evaluations: int, judge_start: bool
) -> Best:
    """Train, from the checkpoint if there is one.

    Args:
        judge_start: whether the module as it was given may be the best.
    """
    checkpoint = Checkpoint(workspace.checkpoint)
    step, best, saved = 0, Best(), checkpoint.load()
    if saved:
        job.load(saved)
        step, best, budget.seconds = saved["step"], Best(**saved["best"]), saved["seconds"]
    log = Log(workspace.tensorboard, job.clock(step) if saved else None)
    bar = percent_bar(workspace.name, workspace.row)

    def state() -> dict[str, Any]:
        log.flush()
        return {**job.state(), "step": step, "best": vars(best), "seconds": budget.seconds}

    def judge() -> None:
        job.module.eval()
        evaluation, now = job.evaluate(), job.clock(step)
        best.offer(job.module, evaluation, now)
        log.scalars(evaluation.scores, now, "dev/")
        if evaluation.samples:
            log.text("dev/samples", evaluation.samples, now)
        bar.set_postfix(evaluation.scores, refresh=False)

    try:
        progress = budget.progress(step)
        job.prepare(progress, log)
        if judge_start and not saved:
            judge()
        while progress < 1 and not job.stopped:
            started = time.perf_counter()
            job.update(step, progress, log)
            step += 1
            budget.seconds += time.perf_counter() - started
            before, progress = progress, budget.progress(step)
            job.prepare(progress, log)
            if int(progress * evaluations) > int(before * evaluations):
                judge()
            bar.update(progress - bar.n)
            checkpoint.save_if_due(state)
        checkpoint.save(state())
    finally:
        bar.close()
        log.close()
    best.restore(job.module.eval())
    return best
