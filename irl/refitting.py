"""The features' weights: one MaxEnt fit on held-out pairs, and the same fit against a policy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from irl.length import capped
from irl.pool import Pool, build_pool, episode_candidates, quickly, usable
from irl.weights import Candidates, fit_weights
from nmt_env.rewards.learned import LearnedReward
from nmt_env.rewards.refit import Episodes
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.text.metrics import count_words, tokenizer_for

LENGTH_GAIN, LENGTH_STEP = 25.0, 0.5  # bonus for each unit of log length ratio; its largest move

Counts = dict[str, dict[str, float]]


def maxent_weights(pools: Sequence[Pool]) -> dict[str, float]:
    """The weights at which the expected feature counts are the expert's."""
    reward, names = pools[0].reward, pools[0].reward.feature_names
    prior = {"steps": 1.0} | {k: v for part in reward.parts for k, v in part.prior.items()}
    signed = torch.tensor([name in pools[0].never_negative for name in names])
    fitted = fit_weights([pool.candidates for pool in pools], _vector(names, prior), signed)
    return dict(zip(names, fitted.tolist(), strict=True))


def pool_counts(pools: Sequence[Pool], weights: Mapping[str, float]) -> Counts:
    """Each feature's weight, its mean over the references, and its mean under exp R / Z."""
    names, sets = pools[0].reward.feature_names, [pool.candidates for pool in pools]
    expert = torch.cat([own.features[:, 0] for own in sets]).mean(0).tolist()
    expected = torch.cat([own.expected(_vector(names, weights)) for own in sets]).mean(0).tolist()
    return {
        name: {"weight": weights.get(name, 0.0), "expert": a, "expected": b}
        for name, a, b in zip(names, expert, expected, strict=True)
    }


def feature_counts(reward: LearnedReward, pairs: Sequence[Pair], seed: int = 0) -> Counts:
    """For each feature: its `weight`, the `expert` count, and the count `expected` under R."""
    return pool_counts([build_pool(reward, pairs, seed)], reward.weights)


def searchable(reward: LearnedReward, fitted: Mapping[str, float]) -> dict[str, float]:
    """The fitted weights, with each feature's changes `for_decoding`.

    Other features can do the step scores' work in ranking, but not in guiding a search.
    """
    weights = dict(fitted)
    for part in reward.parts:
        weights |= part.for_decoding(fitted)
    return {k: max(v, 0.1) if k == "steps" else v for k, v in weights.items()}


class Refitter:
    """A `Refit`: adds a policy's episodes on `pairs` to their pool, and fits again."""

    def __init__(self, reward: LearnedReward, pairs: Sequence[Pair], seed: int = 0) -> None:
        self.reward, self.pairs, self._seed = reward, usable(reward, pairs), seed
        self._last: tuple[list[Episodes], dict[str, float]] = ([], {})

    def __call__(
        self, episodes: Sequence[Episodes], weights: Mapping[str, float]
    ) -> dict[str, float]:
        """New weights. The word bonus moves from where it is, to mend the outputs' length.

        Only length is matched directly. A good policy is sharper than the expert, so matching
        its log-probability would drive that weight below zero.
        """
        sampled = [own._replace(output="") for own in episodes]
        if sampled != self._last[0]:
            pool = replace(self._pool, candidates=self._pool.candidates.joined(self._of(episodes)))
            self._last = (sampled, searchable(self.reward, maxent_weights([pool])))
        if not self.reward.steps:
            return dict(self._last[1])
        expert, actual = (
            sum(count_words(texts, tokenizer_for(self.reward.languages[1]))) + 1
            for texts in (sides(self.pairs)[1], [own.output for own in episodes])
        )
        move = float(np.clip(LENGTH_GAIN * math.log(expert / actual), -LENGTH_STEP, LENGTH_STEP))
        bonus = capped(self.reward.with_weights(self._last[1]), weights.get("length", 0.0) + move)
        return {**self._last[1], "length": bonus}

    @cached_property
    def _pool(self) -> Pool:
        return build_pool(self.reward, self.pairs, self._seed)

    def _of(self, episodes: Sequence[Episodes]) -> Candidates:
        """What the environment paid for: the chosen tokens if the reward reads them, else text."""
        log_q, rows = [own.log_q for own in episodes], list(zip(self.pairs, episodes, strict=True))
        if self.reward.steps and all(self._reads(own) for own in episodes):
            paths = [own.actions or [] for own in episodes]
            return episode_candidates(self.reward, self.pairs, paths, log_q)
        pairs = [Pair(p.source, text) for p, own in rows for text in (p.target, *own.samples)]
        with quickly(self.reward):
            return Candidates.of(self.reward.features(*sides(pairs)), log_q)

    def _reads(self, own: Episodes) -> bool:
        vocabulary, paths = self.reward.vocabulary, own.actions or []
        known = all(token < vocabulary.size for path in paths for token in path)
        return known and vocabulary.decode(paths) == own.samples


def _vector(names: Sequence[str], weights: Mapping[str, float]) -> torch.Tensor:
    return torch.tensor([weights.get(name, 0.0) for name in names], dtype=torch.float64)
