"""Judging a policy on dev: against the anchor, and for signs that it exploits the reward."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nmt_env.task import Task
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.search.translation import translate
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.selection import Best, DevSet, Evaluation

logger = logging.getLogger(__name__)

HACKING_CHRF = 2.0  # a fall below the anchor, in chrF, that noise does not explain
PAID = 300  # dev lines whose reward is computed


@dataclass
class Referee:
    """The first policy that it sees is the anchor, and only a gain beyond dev's noise beats that.

    It calls a stop if, twice running, the reward stands above the anchor's while chrF has fallen:
    the policy has then found a fault in the reward.
    """

    dev: DevSet
    doubt: float = 2.0  # standard errors by which a policy must beat its anchor
    first_outputs: list[str] = field(default_factory=list)
    strikes: int = 0
    shares: dict[str, float] = field(default_factory=dict)  # of each feature in the last reward

    @property
    def stopped(self) -> bool:
        return self.strikes >= 2

    def evaluate(self, network: Network, task: Task) -> Evaluation:
        evaluation, self.first_outputs, hacked = ranks.from_writer(
            lambda: self._judge(network, task)
        )
        self.strikes = self.strikes + 1 if hacked else 0
        return evaluation

    def verdict(self, best: Best) -> str | None:
        """Why training stopped early or the anchor was kept, if either happened. Also logs it."""
        reasons = []
        if self.stopped:
            reasons.append("the agent was stopped, because its reward rose while dev chrF fell")
        if best.step == best.history[0]["step"]:
            margin = f" by {self.doubt:g} standard errors" * bool(self.doubt)
            reasons.append(
                f"no policy beat the anchor's BLEU + chrF on dev{margin}, so the anchor is kept"
            )
        if reasons:
            logger.warning("; ".join(reasons))
        return "; ".join(reasons) or None

    def _judge(self, network: Network, task: Task) -> tuple[Evaluation, list[str], bool]:
        with mixed_precision(network.device):
            outputs = translate(network, self.dev.sources, 1, strict=False)
            evaluation, first = self.dev.judge(outputs), self.first_outputs or outputs
            reward, self.shares = self._reward(task, outputs)
            evaluation.scores["reward"] = reward
            fallen = evaluation.scores["chrf"] < self.dev.judge(first).scores["chrf"] - HACKING_CHRF
            # Refitting moves the reward's scale, so the anchor is paid again with today's.
            hacked = fallen and reward > self._reward(task, first)[0]
        doubt = self.doubt * self.dev.standard_error(first, outputs)
        return evaluation._replace(merit=evaluation.merit - doubt), first, hacked

    def _reward(self, task: Task, outputs: Sequence[str]) -> tuple[float, dict[str, float]]:
        """Its mean, and each feature's share of that."""
        rows = zip(self.dev.sources, self.dev.references, self.dev.examples, outputs, strict=True)
        kept = [row for row in rows if len(row[2][0]) <= task.max_length][:PAID]
        if not kept:
            return 0.0, {}
        sources, references, _, texts = map(list, zip(*kept, strict=True))
        if shares := {k: float(v.mean()) for k, v in task.reward.shares(sources, texts).items()}:
            return sum(shares.values()), shares
        return float(np.mean(task.reward.total(sources, texts, references))), {}
