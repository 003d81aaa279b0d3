"""Gradient descent on batches of examples: the job of pretraining and of reward learning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.examples import BatchStream, Example
from nmt_env.toolkit.training.logs import Log
from nmt_env.toolkit.training.loop import Job
from nmt_env.toolkit.training.optimiser import Optimiser, schedule
from nmt_env.toolkit.training.selection import Evaluation

LOG_INTERVAL = 10  # steps


def target_tokens(batch: list[Example]) -> int:
    return sum(len(target) for _, target in batch)


@dataclass
class Supervised(Job):
    """Each process takes its share of a batch, so `loss` need know nothing of processes."""

    module: nn.Module
    optimiser: Optimiser
    batches: BatchStream
    # (examples, progress) -> their summed loss, and further figures to log
    loss: Callable[[list[Example], float], tuple[Tensor, dict[str, float]]]
    judge: Callable[[], Evaluation]
    seed: int
    size: Callable[[list[Example]], int] = target_tokens  # what the summed loss is divided by
    # a process's examples -> the indices in each of its backward passes
    parts: Callable[[list[Example]], list[list[int]]] = lambda share: [list(range(len(share)))]

    def update(self, step: int, progress: float, log: Log) -> None:
        ranks.reseed(self.seed, step)
        batch, figures = self.batches[step], dict[str, float]()
        if share := ranks.shard(batch):
            total = 0.0
            for rows in self.parts(share):
                loss, figures = self.loss([share[row] for row in rows], progress)
                (loss / self.size(batch)).backward()
                total += loss.item()
            figures["loss"] = total / self.size(share)
        figures |= self.optimiser.step(schedule(progress))
        if step % LOG_INTERVAL == 0:
            log.scalars(figures, step + 1, "train/")

    def evaluate(self) -> Evaluation:
        return ranks.from_writer(self.judge)

    def state(self) -> dict[str, Any]:
        return {"module": self.module.state_dict(), "optimiser": self.optimiser.state_dict()}

    def load(self, state: dict[str, Any]) -> None:
        self.module.load_state_dict(state["module"])
        self.optimiser.load_state_dict(state["optimiser"])
