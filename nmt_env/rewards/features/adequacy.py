"""log p(x | y) under any translator of the reverse direction. Without it, silence pays best."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from nmt_env.rewards.features.base import Columns, Texts, by_word, sums, worst
from nmt_env.rewards.features.judge import Judge

SURPRISING = -4.0  # nats


@dataclass(eq=False)
class Adequacy(Judge):
    """Beside the log-probability, it has two columns that are zero where all is well.

    `unexplained` adds up how far single source tokens lie below `SURPRISING`. `inadequate` is a
    guard: how far the whole lies below the adequacy of 97% of the references.
    """

    floor: float = 0.0  # for each source character
    names = ("adequacy", "unexplained", "inadequate")
    backwards = True

    def values(self, texts: Texts) -> Columns:
        total = sums(self.log_probs(texts))
        shortfall = np.minimum(0, total - self.floor * _characters(texts))
        below = [[p - SURPRISING for p in row if p < SURPRISING] for row in self.log_probs(texts)]
        return {"adequacy": total, "unexplained": sums(below), "inadequate": shortfall}

    def calibrated(self, references: Texts) -> Self:
        means = sums(self.log_probs(references)) / _characters(references)
        return replace(self, floor=float(np.quantile(means, 0.03)))

    def filter_inputs(self, texts: Texts, values: Columns) -> Columns:
        inputs = super().filter_inputs(texts, values)
        pieces = map(self.network.vocabulary.pieces, self.written(texts))
        words = map(by_word, pieces, self.log_probs(texts), strict=True)
        inputs["worst source word"] = np.array(list(map(worst, words)))
        if texts.steps:
            # Dual conditional cross-entropy (Junczys-Dowmunt, 2018): a true pair is about as easy
            # in one direction as in the other.
            forward = sums(texts.step_scores) / texts.lengths
            inputs["disagreement"] = -np.abs(inputs["adequacy"] - forward)
        return inputs

    def save(self, folder: Path) -> dict[str, Any]:
        return {**super().save(folder), "floor": self.floor}

    @classmethod
    def load(cls, folder: Path, settings: Mapping[str, Any]) -> Self:
        return replace(super().load(folder, settings), floor=float(settings["floor"]))


def _characters(texts: Texts) -> np.ndarray:
    return np.array([len(source) + 1 for source in texts.sources])
