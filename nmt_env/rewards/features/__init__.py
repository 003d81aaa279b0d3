"""Sentence-level features: functions of finished texts, paid on the last step.

Every built-in feature is at most zero, and higher is better.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from nmt_env.toolkit.errors import InputError, TrainingError
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.search.paths import score_each_step
from nmt_env.toolkit.text.vocabulary import Tokens

# (sources, translations) -> one number for each. Users' features and rewards have this form.
TextFunction = Callable[[list[str], list[str]], Sequence[float]]

# Features that are the log-probability under a network of their own, by what that network reads
# and writes: adequacy is log p(x | y), and right_to_left is log p(reversed y | x).
JUDGES: dict[str, Callable[[Tokens, Tokens], tuple[Tokens, Tokens]]] = {
    "adequacy": lambda source, target: (target, source),
    "right_to_left": lambda source, target: (source, target[-2::-1] + target[-1:]),
}
SURFACE = ("empty", "too_short", "too_long", "unfinished", "copied", "repeated")
# Zero on an ordinary translation. `inadequate` is how far adequacy lies below that of nearly
# every reference.
GUARDS = (*SURFACE, "inadequate")
_STOPS = tuple(".!?。！？।؟።…")
_CLOSERS = "\"'“”‘’«»)]」』 "


def judge_scores(
    name: str, network: Network, sources: list[str], targets: list[str]
) -> list[list[float]]:
    """The log-probability of each token that the judge writes."""
    encode = network.vocabulary.encode
    views = list(map(JUDGES[name], encode(sources), encode(targets)))
    return score_each_step(
        network.scorer(), [read for read, _ in views], [written for _, written in views]
    )


def surface_features(source: str, target: str, length_ratio: float) -> list[float]:
    """Faults that a network forgives, because it never saw them. In the order of `SURFACE`.

    Args:
        length_ratio: the references' characters for each source character.
    """
    expected = length_ratio * len(source)
    # Gale and Church (1993): the variance of a translation's length grows with the length.
    deviation = (len(target) - expected) / math.sqrt(expected + 1)
    source_pairs, target_pairs = (list(pairwise(text.lower().split())) for text in (source, target))
    source_set, target_set = set(source_pairs), set(target_pairs)
    repeats = len(target_pairs) - len(target_set) - (len(source_pairs) - len(source_set))
    return [
        -float(not target),
        min(0.0, deviation + 1.75),
        min(0.0, 2 - deviation),
        -float(source.rstrip(_CLOSERS).endswith(_STOPS) > target.rstrip(_CLOSERS).endswith(_STOPS)),
        -float(len(source_set & target_set) + (source == target)),
        -float(max(0, repeats)),
    ]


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
