"""The encoder-decoder interface.

Axes: B sources, K paths for each source, S source positions, T target positions, D width,
V vocabulary. The K paths of a source share its encoding.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nmt_env.models.hardware import keep_freed_memory
from nmt_env.models.kernels import dropout, linear
from nmt_env.text.vocabulary import Tokens, Vocabulary

BANNED_LOGIT = -100.0  # probability zero in float32, yet a finite reward


@dataclass(frozen=True)
class State:
    """What the decoder needs to take its next step."""

    memory: list[Tensor]  # (B, ...) each: the encoded sources
    cache: list[Tensor] = field(default_factory=list)  # (B * K, ...) each: the prefixes
    length: int = 0  # positions decoded so far

    def select(self, rows: Tensor, sources: Tensor | None = None) -> "State":
        """Keep, repeat or reorder the prefixes in `rows`, and keep only `sources` if given."""
        memory = self.memory
        if sources is not None:
            memory = [part.index_select(0, sources) for part in memory]
        return State(memory, [part.index_select(0, rows) for part in self.cache], self.length)


class Network(nn.Module, ABC):
    """An encoder-decoder with its vocabulary: encode once, then decode any number of steps."""

    fixed_size_state = False  # if so, rows of one State may stand at different positions
    banned: Tensor

    def __init__(self, vocabulary: Vocabulary, languages: tuple[str, str], bos: int) -> None:
        super().__init__()
        keep_freed_memory()
        self.vocabulary = vocabulary
        self.languages = languages
        self.bos = bos  # the decoder's first input
        self.length_penalty = 1.0  # beam search ranks by score / length ** length_penalty
        self.dropout_rate = 0.0  # while training
        self.register_buffer("banned", torch.tensor(vocabulary.banned), persistent=False)

    @abstractmethod
    def encode(self, source: Tensor, valid: Tensor) -> State:
        """(B, S) ids, padded on the right where `valid` is False."""

    @abstractmethod
    def decode(self, state: State, inputs: Tensor) -> tuple[Tensor, State]:
        """Read (B, K, T) further tokens. Returns phi(s) after each, (B, K, T, D), and the state."""

    @abstractmethod
    def output_layer(self) -> tuple[Tensor, Tensor | None]:
        """The (V, D) weight and (V,) bias that turn phi(s) into logits."""

    @abstractmethod
    def save_weights(self, folder: Path) -> dict[str, Any]:
        """Write the weights, and return the config that rebuilds the network."""

    @property
    def device(self) -> torch.device:
        return self.banned.device

    @property
    def width(self) -> int:
        return self.output_layer()[0].shape[1]

    def drop(self, x: Tensor) -> Tensor:
        return dropout(x, self.dropout_rate if self.training else 0.0)

    def start(self, sources: Sequence[Tokens]) -> State:
        return self.encode(*pad(sources, self.vocabulary.pad, self.device))

    def logits(self, hidden: Tensor) -> Tensor:
        """(..., D) -> (..., V)."""
        logits = linear(hidden, *self.output_layer())
        return logits.index_fill_(-1, self.banned, BANNED_LOGIT)

    def log_probs(self, hidden: Tensor, temperature: float = 1.0) -> Tensor:
        """(..., D) -> (..., V), in at least float32."""
        logits = self.logits(hidden)
        logits = logits if temperature == 1 else logits / temperature
        return logits.log_softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))

    def scorer(self, temperature: float = 1.0) -> "Scorer":
        return Scorer(self, lambda hidden: self.log_probs(hidden, temperature))


class Scorer(NamedTuple):
    """Scores every action in a state: log-probabilities for a policy, rho for a reward."""

    network: Network
    head: Callable[[Tensor], Tensor]  # (..., D) -> (..., V)


def pad(rows: Sequence[Sequence[int]], fill: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """(N, T) ids padded on the right, and (N, T) bool that is False for padding."""
    lengths = np.array([len(row) for row in rows])
    valid = np.arange(max(1, lengths.max())) < lengths[:, None]
    ids = np.full(valid.shape, fill, dtype=np.int64)
    ids[valid] = [token for row in rows for token in row]
    return torch.from_numpy(ids).to(device), torch.from_numpy(valid).to(device)
