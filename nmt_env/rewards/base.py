"""What the environment needs of a reward."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from math import inf
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.network import Scorer
from nmt_env.toolkit.text.vocabulary import Vocabulary

References = Sequence[str | None]


class Actions(NamedTuple):
    """A MODEL's tokens, as the actions of an environment."""

    vocabulary: Vocabulary
    model: str | Path | None  # where a policy can load that model from, if it was saved


class Reward(ABC):
    """R(x, y) of a source and its translation. Only `total` must be written.

    A reward that can also pay each step gives `step_scorer` and `ending`, which add up to `total`.
    """

    needs_references = False
    weights: Mapping[str, float] = MappingProxyType({})  # of its features, if it has any

    @abstractmethod
    def total(self, sources: list[str], targets: list[str], references: References) -> np.ndarray:
        """(N,) R of finished texts."""

    @property
    def pair(self) -> str | None:
        """The languages that it was made for."""
        return None

    @property
    def actions(self) -> Actions | None:
        """The tokens of its own translator, if it has one."""
        return None

    @property
    def margin(self) -> float:
        """How far below the best a prefix's step scores may fall before a search drops it."""
        return inf

    def step_scorer(self, vocabulary: Vocabulary) -> Scorer | None:
        """rho(s, a) of every action in a state. None if it cannot pay for these tokens."""
        return None

    def ending(self, sources: list[str], targets: list[str]) -> np.ndarray:
        """(N,) what the last step pays beside its rho."""
        return np.zeros(len(sources))

    def shares(self, sources: list[str], targets: list[str]) -> dict[str, np.ndarray]:
        """(N,) for each feature: its weight times its value."""
        return {}

    def with_weights(self, weights: Mapping[str, float]) -> Reward:
        raise InputError("only a learned reward has weights")
