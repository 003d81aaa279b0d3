"""A user's function as a feature."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from nmt_env.rewards.features.base import Columns, Feature, Texts
from nmt_env.toolkit.errors import InputError, TrainingError

# (sources, translations) -> one number for each. Users' features and rewards have this form.
TextFunction = Callable[[list[str], list[str]], Sequence[float]]


class Function(Feature):
    """A folder stores its name, and never its code."""

    def __init__(self, name: str, function: TextFunction) -> None:
        self.names = self.either_sign = (name,)
        self._function = function

    def values(self, texts: Texts) -> Columns:
        (name,), pairs = self.names, (texts.sources, texts.targets)
        return {name: call_checked(f"the feature {name}", self._function, *pairs)}

    def save(self, folder: Path) -> dict[str, Any]:
        return {}

    @classmethod
    def load(cls, folder: Path, settings: Mapping[str, Any]) -> Self:
        return cls(settings["name"], settings["function"])


def call_checked(
    name: str, function: TextFunction, sources: list[str], targets: list[str]
) -> np.ndarray:
    """Call a user's function, and insist on one finite number for each translation."""
    values = np.array([float(value) for value in function(list(sources), list(targets))])
    if len(values) != len(sources):
        raise InputError(f"{name} returned {len(values)} scores for {len(sources)} translations")
    for index in np.flatnonzero(~np.isfinite(values))[:1]:
        raise TrainingError(
            f"{name} returned {values[index]} for {sources[index]!r} -> {targets[index]!r}"
        )
    return values
