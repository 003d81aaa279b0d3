"""The training loop of pretraining and of reward learning."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.checkpoint import Checkpoint
from nmt_env.toolkit.training.logs import Log, percent_bar
from nmt_env.toolkit.training.optimiser import Optimiser, schedule
from nmt_env.toolkit.training.selection import Best, Evaluation

LOG_INTERVAL = 10  # steps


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
            return step / self._steps if self._steps else 1.0
        return ranks.gather(self.seconds)[0] / (60 * self._minutes) if self._minutes else 1.0


def fit(
    module: nn.Module,
    optimiser: Optimiser,
    loss_at: Callable[[int, float], tuple[Tensor | None, dict[str, float]]],
    evaluate: Callable[[], Evaluation],
    *,
    budget: Budget,
    evaluations: int,
    seed: int,
    workspace: Workspace,
    judge_start: bool = False,
) -> Best:
    """Train `module`, from its checkpoint if there is one, and leave it at its best on dev.

    Args:
        loss_at: (step, progress) -> this process's share of the loss, and figures to log.
        judge_start: whether the untrained module may be the best.
    """
    checkpoint = Checkpoint(workspace.checkpoint)
    step, best, saved = 0, Best(), checkpoint.load()
    if saved:
        module.load_state_dict(saved["module"])
        optimiser.load_state_dict(saved["optimiser"])
        step, best, budget.seconds = saved["step"], Best(**saved["best"]), saved["seconds"]
    log = Log(workspace.tensorboard, step if saved else None)
    bar = percent_bar(workspace.name, workspace.row)

    def state() -> dict[str, Any]:
        log.flush()
        parts = {"module": module.state_dict(), "optimiser": optimiser.state_dict()}
        return {**parts, "step": step, "best": vars(best), "seconds": budget.seconds}

    def judge() -> None:
        module.eval()
        evaluation = ranks.from_writer(evaluate)
        best.offer(module, evaluation, step)
        log.scalars(evaluation.scores, step, "dev/")
        if evaluation.samples:
            log.text("dev/samples", evaluation.samples, step)
        bar.set_postfix(evaluation.scores, refresh=False)

    try:
        if judge_start and not saved:
            judge()
        progress = budget.progress(step)
        while progress < 1:
            started = time.perf_counter()
            ranks.reseed(seed, step)
            loss, figures = loss_at(step, progress)
            if loss is not None:
                loss.backward()
            optimiser.step(schedule(progress))
            step += 1
            budget.seconds += time.perf_counter() - started
            if step % LOG_INTERVAL == 1:
                log.scalars(figures, step, "train/")
            before, progress = progress, min(1.0, budget.progress(step))
            if int(progress * evaluations) > int(before * evaluations):
                judge()
            bar.update(progress - bar.n)
            checkpoint.save_if_due(state)
        checkpoint.save(state())
    finally:
        bar.close()
        log.close()
    best.restore(module.eval())
    return best
