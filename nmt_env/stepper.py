"""Pays rho(s, a) to a batch of episodes that start and end at different times."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F

from nmt_env.toolkit.fast.kernels import MASKED
from nmt_env.toolkit.models.network import Network, Scorer, State
from nmt_env.toolkit.search.paths import score_each_step
from nmt_env.toolkit.text.vocabulary import Tokens


class PrefixStepper:
    """Reads each prefix again: an attention cache holds rows at one position only."""

    def __init__(self, network: Network, count: int) -> None:
        self._sources: list[Tokens] = [[]] * count
        self._prefixes: list[Tokens] = [[]] * count

    def restart(self, rows: Sequence[int], sources: Sequence[Tokens]) -> None:
        for row, source in zip(rows, sources, strict=True):
            self._sources[row], self._prefixes[row] = source, []

    def pay(self, scorer: Scorer, actions: np.ndarray) -> np.ndarray:
        self._prefixes = [[*p, a] for p, a in zip(self._prefixes, actions.tolist(), strict=True)]
        return np.array([row[-1] for row in score_each_step(scorer, self._sources, self._prefixes)])


class RecurrentStepper:
    """Keeps one decoder state, and replaces the rows that start again."""

    def __init__(self, network: Network, count: int) -> None:
        self._network = network
        self._state = State([])
        self._inputs = torch.full((count, 1, 1), network.bos, device=network.device)
        self._lengths = np.zeros(count, dtype=np.int64)

    @torch.no_grad()
    def restart(self, rows: Sequence[int], sources: Sequence[Tokens]) -> None:
        fresh, index = self._network.start(sources), torch.tensor(rows, device=self._inputs.device)
        self._lengths[list(rows)] = [len(source) for source in sources]
        self._inputs[index] = self._network.bos
        if list(rows) == list(range(len(self._lengths))):
            self._state = fresh
            return
        memory, needed = self._state.memory, int(self._lengths.max())
        if not needed <= memory[0].shape[-1] <= needed + 8:
            memory = _resized(memory, needed)
        for part, new in zip(memory, _resized(fresh.memory, memory[0].shape[-1]), strict=True):
            part.index_copy_(0, index, new)
        self._state = State(memory, [part.index_fill_(0, index, 0) for part in self._state.cache])

    @torch.no_grad()
    def pay(self, scorer: Scorer, actions: np.ndarray) -> np.ndarray:
        hidden, self._state = self._network.decode(self._state, self._inputs)
        self._inputs = torch.tensor(actions, device=hidden.device).view(-1, 1, 1)
        return scorer.head(hidden[:, 0]).gather(-1, self._inputs).flatten().double().cpu().numpy()


def _resized(memory: list[torch.Tensor], length: int) -> list[torch.Tensor]:
    """Pad or cut the (B, 1, 1, S) bias and the (B, H, S, d) keys and values to `length`."""
    bias, *parts = memory
    more = length - bias.shape[-1]
    return [F.pad(bias, (0, more), value=MASKED), *(F.pad(part, (0, 0, 0, more)) for part in parts)]
