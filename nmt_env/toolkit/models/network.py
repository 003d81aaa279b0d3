"""The encoder-decoder interface.

Axes: B sources, K paths for each source, S source positions, T target positions, D width,
V vocabulary. The K paths of a source share its encoding.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nmt_env.toolkit.fast.kernels import Places, dropout, linear, widen
from nmt_env.toolkit.fast.log_probs import BANNED_LOGIT, ChosenLogProbs
from nmt_env.toolkit.text.sentences import usual_most_sentences
from nmt_env.toolkit.text.vocabulary import Tokens, Vocabulary


@dataclass(frozen=True)
class State:
    """What the decoder needs to take its next step."""

    memory: list[Tensor]  # (B, ...) each: the encoded sources
    cache: list[Tensor] = field(default_factory=list)  # (B * K, ...) each: the prefixes
    length: int = 0  # positions decoded so far
    places: Places | None = None  # if given, the cache and the inputs hold only these rows
    positions: Tensor | None = None  # (B,) in place of `length`, to read one token for each source

    def select(self, rows: Tensor, sources: Tensor | None = None) -> State:
        """Keep, repeat or reorder the prefixes in `rows`, and keep only `sources` if given."""
        memory = self.memory
        if sources is not None:
            memory = [part.index_select(0, sources) for part in memory]
        return State(memory, [part.index_select(0, rows) for part in self.cache], self.length)


class Network(nn.Module, ABC):
    """An encoder-decoder with its vocabulary: encode once, then decode any number of steps."""

    rows_may_differ = False  # if so, it takes a State with `positions`
    reads_places = False  # if so, search leaves out the paths that have ended
    pass_tokens: int | None = None  # of one backward pass on a CPU, if a whole batch is too much
    banned: Tensor

    def __init__(self, vocabulary: Vocabulary, languages: tuple[str, str], bos: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.languages = languages
        self.bos = bos  # the decoder's first input
        self.length_penalty = 1.0  # beam search ranks by score / length ** length_penalty
        self.most_sentences = 1  # in a line that it was trained to translate whole
        self.dropout_rate = 0.0  # while training
        self.register_buffer("banned", torch.tensor(vocabulary.banned), persistent=False)

    @abstractmethod
    def encode(self, source: Tensor, valid: Tensor) -> State:
        """(B, S) ids, padded on the right where `valid` is False."""

    @abstractmethod
    def decode(self, state: State, inputs: Tensor) -> tuple[Tensor, State]:
        """Read (B, K, T) further tokens. Returns phi(s) after each, (B, K, T, D), and the state.

        The new state may share the old one's cache: to branch, `select` first.
        """

    @abstractmethod
    def output_layer(self) -> tuple[Tensor, Tensor | None]:
        """The (V, D) weight and (V,) bias that turn phi(s) into logits."""

    @abstractmethod
    def save_weights(self, folder: Path) -> dict[str, Any]:
        """Write the weights, and return the config that rebuilds the network."""

    def adapt_to[P: tuple[str, str]](self, pairs: Sequence[P]) -> list[P]:
        """Get ready to train on `pairs`, and return those to train on.

        This may replace `vocabulary` and enlarge the embeddings, so call it before encoding text,
        copying the network or making an optimiser. The same pairs always give the same result.
        """
        self.most_sentences = usual_most_sentences([pair[0] for pair in pairs], self.languages[0])
        return self.learn_to_spell(pairs)

    def learn_to_spell[P: tuple[str, str]](self, pairs: Sequence[P]) -> list[P]:
        """Make the vocabulary gain what `pairs` need, and return those whose targets it can spell.

        A few stray pairs are skipped and counted, and more are refused. New embeddings work while
        frozen.
        """
        return list(pairs)  # Byte pieces spell anything.

    def freeze_embeddings(self) -> None:
        """For a pretrained model: most of its tokens never occur in training, and would drift."""
        for weight in self.parameters():
            if weight.shape == self.output_layer()[0].shape:
                weight.requires_grad_(False)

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

    def logits(self, hidden: Tensor, temperature: float = 1.0) -> Tensor:
        """(..., D) -> (..., V)."""
        return self._project(hidden, temperature).index_fill_(-1, self.banned, BANNED_LOGIT)

    def log_probs(self, hidden: Tensor, temperature: float = 1.0) -> Tensor:
        """(..., D) -> (..., V), in at least float32."""
        logits = widen(self.logits(hidden, temperature))
        return torch.log_softmax(logits, -1, out=None if logits.requires_grad else logits)

    def chosen_log_probs(
        self, hidden: Tensor, rows: Tensor, actions: Tensor, temperature: float = 1.0
    ) -> Tensor:
        """`log_probs(hidden)[rows, actions]`, in one table that is also its gradient's."""
        logits = self._project(hidden, temperature)
        return ChosenLogProbs.apply(logits, self.banned, rows, actions)

    def scorer(self, temperature: float = 1.0) -> Scorer:
        return Scorer(
            self,
            partial(self.log_probs, temperature=temperature),
            partial(self.chosen_log_probs, temperature=temperature),
        )

    def _project(self, hidden: Tensor, temperature: float) -> Tensor:
        weight, bias = self.output_layer()
        if temperature == 1:
            return linear(hidden, weight, bias)
        return linear(hidden / temperature, weight, None if bias is None else bias / temperature)


class Scorer(NamedTuple):
    """Scores every action in a state: log-probabilities for a policy, rho for a reward."""

    network: Network
    head: Callable[[Tensor], Tensor]  # (..., D) -> (..., V)
    shortcut: Callable[[Tensor, Tensor, Tensor], Tensor] | None = None  # a faster `chosen`

    def chosen(self, hidden: Tensor, rows: Tensor, actions: Tensor) -> Tensor:
        """(U, D) states -> (N,) scores of `actions`, taken in the states `rows`."""
        if self.shortcut:
            return self.shortcut(hidden, rows, actions)
        return self.head(hidden)[rows, actions]


def pad(rows: Sequence[Sequence[int]], fill: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """(N, T) ids padded on the right, and (N, T) bool that is False for padding."""
    lengths = np.array([len(row) for row in rows])
    valid = np.arange(lengths.max(initial=1)) < lengths[:, None]
    ids = np.full(valid.shape, fill, dtype=np.int64)
    ids[valid] = [token for row in rows for token in row]
    return torch.from_numpy(ids).to(device), torch.from_numpy(valid).to(device)
