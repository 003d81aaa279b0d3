"""Rewards that are not learned, and the ways of naming a reward."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nmt_env.rewards.base import References, Reward
from nmt_env.rewards.features import TextFunction, call_checked
from nmt_env.rewards.folder import load_reward
from nmt_env.toolkit.text.corpus import parse_pair
from nmt_env.toolkit.text.metrics import sentence_scores, tokenizer_for

METRICS = ("bleu", "chrf")


@dataclass(frozen=True)
class MetricReward(Reward):
    """Sentence-level BLEU or chrF, from 0 to 100."""

    metric: str
    language: str
    needs_references = True

    def total(self, sources: list[str], targets: list[str], references: References) -> np.ndarray:
        known, tokenize = [text or "" for text in references], tokenizer_for(self.language)
        return np.array(sentence_scores(self.metric, targets, known, tokenize))


@dataclass(frozen=True)
class FunctionReward(Reward):
    """A user's function from sources and translations to scores."""

    function: TextFunction

    def total(self, sources: list[str], targets: list[str], references: References) -> np.ndarray:
        return call_checked("the reward function", self.function, sources, targets)


def as_reward(
    reward: str | Path | Reward | TextFunction,
    pair: str | None = None,
    features: Mapping[str, TextFunction] | None = None,
) -> Reward:
    """From a reward folder, any other MODEL (its log-probability), a metric or a function."""
    if isinstance(reward, Reward):
        return reward
    if callable(reward):
        return FunctionReward(reward)
    if reward in METRICS:
        return MetricReward(str(reward), parse_pair(pair or "en-de")[1])
    return load_reward(reward, pair, features)
