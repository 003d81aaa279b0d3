"""Decoding a batch whose rows start at different times, as a vector environment's do."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nmt_env.toolkit.fast.kernels import MASKED
from nmt_env.toolkit.models.network import Network, State
from nmt_env.toolkit.text.vocabulary import Tokens


class Rows:
    """One decoder state for N rows, of a network whose `rows_may_differ`. It takes no gradients."""

    def __init__(self, network: Network, count: int) -> None:
        self._network = network
        self._memory: list[Tensor] = []
        self._cache: list[Tensor] = []
        self._positions = torch.zeros(count, dtype=torch.long, device=network.device)
        self._lengths = np.zeros(count, dtype=np.int64)  # of the sources

    @torch.no_grad()
    def restart(self, rows: Sequence[int], sources: Sequence[Tokens]) -> None:
        fresh, index = self._network.start(sources).memory, self._positions.new_tensor(rows)
        self._lengths[list(rows)] = [len(source) for source in sources]
        self.rewind(index)
        needed, count = int(self._lengths.max()), len(self._lengths)
        if len(rows) == count:  # Even the padding is forgotten, so that a resumed run repeats.
            self._memory, self._cache = [], []
        memory = self._memory or [part.new_zeros(count, *part.shape[1:]) for part in fresh]
        if not needed <= memory[0].shape[-1] <= needed + 8:
            memory = _resized(memory, needed)
        for part, new in zip(memory, _resized(fresh, memory[0].shape[-1]), strict=True):
            part.index_copy_(0, index, new)
        self._memory = memory

    def rewind(self, index: Tensor) -> None:
        """Take these rows back to their first step."""
        self._positions[index] = 0
        self._cache = [part.index_fill_(0, index, 0) for part in self._cache]

    @torch.no_grad()
    def read(self, tokens: Tensor) -> Tensor:
        """(N,) each row's last token, which a row at its first step ignores -> (N, D) phi(s)."""
        inputs = tokens.where(self._positions > 0, self._network.bos).view(-1, 1, 1)
        state = State(self._memory, self._cache, positions=self._positions)
        hidden, state = self._network.decode(state, inputs)
        self._cache, self._positions = state.cache, self._positions + 1
        return hidden[:, 0, 0]


def _resized(memory: list[Tensor], length: int) -> list[Tensor]:
    """Pad or cut the (B, 1, 1, S) bias and the (B, H, S, d) keys and values to `length`."""
    bias, *parts = memory
    more = length - bias.shape[-1]
    return [F.pad(bias, (0, more), value=MASKED), *(F.pad(part, (0, 0, 0, more)) for part in parts)]
