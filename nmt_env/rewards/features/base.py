"""What a reward needs of a feature. Axes: N pairs, T tokens."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import numpy as np

lazy from nmt_env.rewards.steps import StepScores
lazy from nmt_env.toolkit.models.network import Network
lazy from nmt_env.toolkit.text.vocabulary import Tokens, Vocabulary

Columns = dict[str, np.ndarray]  # (N,) for each name
TokenValues = list[list[tuple[str, float]]]  # for each pair, each token or word with its value
type Steps = StepScores | None  # An alias is not evaluated, so `dataclass` does not import torch.

WINDOW = 40  # tokens: a longer line is judged in parts, or it would always hold a bad token


@dataclass
class Texts:
    """N cleaned pairs, with all that was computed from them, so that nothing is computed twice."""

    sources: list[str]
    targets: list[str]
    steps: Steps = None  # the reward's, if it has a translator
    _known: dict[Hashable, Any] = field(default_factory=dict)

    def once[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def only(self, kept: np.ndarray) -> Texts:
        """The pairs at which the (N,) bool `kept` is true."""
        sources, targets = (list(compress(side, kept)) for side in (self.sources, self.targets))
        return Texts(sources, targets, self.steps)

    def tokens(
        self, vocabulary: Vocabulary, backwards: bool = False
    ) -> tuple[list[Tokens], list[Tokens]]:
        """What a translator with this vocabulary reads, and what it writes."""
        read, written = (self.targets, self.sources) if backwards else (self.sources, self.targets)
        return self.once(
            (vocabulary.fingerprint, backwards),
            lambda: (vocabulary.encode(read, source=True), vocabulary.encode(written)),
        )

    @property
    def step_scores(self) -> list[list[float]]:
        """rho of each target token, unweighted. Untrained, it is the translator's log p."""
        steps = self.steps
        assert steps is not None
        return self.once("steps", lambda: steps.each(*self.tokens(steps.network.vocabulary)))

    @property
    def lengths(self) -> np.ndarray:
        """(N,) the targets' tokens. With no translator, four bytes count as one."""
        if self.steps is None:
            return np.array([1 + len(target.encode()) / 4 for target in self.targets])
        return np.array(list(map(len, self.tokens(self.steps.network.vocabulary)[1])))


class Feature(ABC):
    """One or more named columns of f(x, y). Higher is better, unless a name is in `either_sign`."""

    names: tuple[str, ...]
    either_sign: Collection[str] = ()  # the names whose weight may go below zero
    prior: Mapping[str, float] = MappingProxyType({})  # weights where the data say nothing; else 0
    supersedes: Collection[str] = ()  # the filter's inputs that are noise beside this feature's

    @abstractmethod
    def values(self, texts: Texts) -> Columns:
        """A column for each of `names`. A target may be empty."""

    @abstractmethod
    def save(self, folder: Path) -> dict[str, Any]:
        """Return settings for JSON. Any files go in `folder`, which may not exist yet."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path, settings: Mapping[str, Any]) -> Self: ...

    @property
    def twin(self) -> Network | None:
        """A network with the translator's shape and tokens, if the first of `names` is its
        log-probability. That is then paid step by step, and so guides a search."""
        return None

    def for_decoding(self, weights: Mapping[str, float]) -> dict[str, float]:
        """The MaxEnt `weights` that should change before the best path is sought."""
        return {}

    def calibrated(self, references: Texts) -> Self:
        """This feature, with any constants measured on references that it did not train on."""
        return self

    def samples(self, sources: list[str], count: int) -> list[list[str]]:
        """`count` translations of each source, if the first of `names` is their log-probability.

        The fit then meets the mistakes that this feature favours, and not only the translator's.
        """
        return []

    def token_values(self, texts: Texts) -> dict[str, TokenValues]:
        """Where in the source or the target the values come from, if the feature can tell."""
        return {}

    def filter_inputs(self, texts: Texts, values: Columns) -> Columns:
        """What the filter sees, given `values`: figures that do not fall with a pair's length."""
        return values


def sums(rows: Sequence[Sequence[float]]) -> np.ndarray:
    return np.array(list(map(sum, rows)), dtype=float)


def worst(scores: Sequence[float] | np.ndarray) -> float:
    """The soft minimum -log sum exp -s of each window, averaged: (T,) -> ()."""
    windows = np.array_split(scores, -(-len(scores) // WINDOW))
    return -sum(np.logaddexp.reduce(-window) for window in windows) / len(windows)


def by_word(pieces: Sequence[str], scores: Sequence[float] | np.ndarray) -> np.ndarray:
    """Add up each word's scores. Where words are not spaced, each token counts as one."""
    starts = [i for i, piece in enumerate(pieces) if not (i and piece.isalpha())]
    return np.add.reduceat(scores, starts) if 6 * len(starts) >= len(pieces) else np.array(scores)
