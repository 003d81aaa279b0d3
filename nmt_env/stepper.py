"""Pays rho(s, a) to a batch of episodes that start and end at different times."""

from collections.abc import Sequence

import numpy as np
import torch

from nmt_env.toolkit.models.network import Network, Scorer
from nmt_env.toolkit.search.paths import score_each_step
from nmt_env.toolkit.search.rows import Rows
from nmt_env.toolkit.text.vocabulary import Tokens


class PrefixStepper:
    """Reads each prefix again: a Hugging Face model's cache holds rows at one position only."""

    def __init__(self, network: Network, count: int) -> None:
        self._sources: list[Tokens] = [[]] * count
        self._prefixes: list[Tokens] = [[]] * count

    def restart(self, rows: Sequence[int], sources: Sequence[Tokens]) -> None:
        for row, source in zip(rows, sources, strict=True):
            self._sources[row], self._prefixes[row] = source, []

    def pay(self, scorer: Scorer, actions: np.ndarray) -> np.ndarray:
        self._prefixes = [[*p, a] for p, a in zip(self._prefixes, actions.tolist(), strict=True)]
        return np.array([row[-1] for row in score_each_step(scorer, self._sources, self._prefixes)])


class CachedStepper:
    """Keeps one decoder state, and replaces the rows that start again."""

    def __init__(self, network: Network, count: int) -> None:
        self._rows = Rows(network, count)
        self._actions = torch.zeros(count, dtype=torch.long, device=network.device)
        self.restart = self._rows.restart

    @torch.no_grad()
    def pay(self, scorer: Scorer, actions: np.ndarray) -> np.ndarray:
        scores = scorer.head(self._rows.read(self._actions))
        self._actions = self._actions.new_tensor(actions)
        return scores.gather(1, self._actions[:, None]).flatten().cpu().double().numpy()
