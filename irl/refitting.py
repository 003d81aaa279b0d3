"""The sentence-level weights: learned on held-out pairs, and refitted against a policy.

One reward has to face three kinds of rival, and no single loss weighs them all well:

1. The networks' weights come from samples (ranking NCE), from beams that hold the reference,
   and a little from corrupted references.
2. The word bonus makes decoded translations as long as the experts'.
3. The guards, which are zero on ordinary translations, come from the corrupted references.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from irl.corruptions import Corrupter
from irl.length import decoded, match_length
from irl.weights import Candidates, fit_weights
from nmt_env.rewards.features import GUARDS
from nmt_env.rewards.learned import REWARD_BEAM, LearnedReward
from nmt_env.rewards.refit import Episodes, sample_episodes
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.text.metrics import count_words, tokenizer_for
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.examples import short_enough

SAMPLES = 8
MINOR = 0.1  # the weight of the rivals that a stage is not about
LENGTH_GAIN, LENGTH_STEP = 15.0, 0.5  # bonus for each unit of log length ratio; its largest move
# The guards' weights where the data say nothing. The others' is zero.
PRIOR = {"empty": 10.0, "too_short": 2.0, "too_long": 1.0, "repeated": 0.5, "copied": 0.5}


class Refitter:
    """Holds the held-out references with their rivals. As a function, it is a `Refit`."""

    def __init__(self, reward: LearnedReward, pairs: Sequence[Pair], seed: int = 0) -> None:
        self.reward = reward
        self.pairs = list(short_enough(reward.vocabulary, pairs, "held_out"))
        self._sources, self._references = sides(self.pairs)
        self._seed, self._tokenize = seed, tokenizer_for(reward.network.languages[1])
        self._sets: dict[str, Candidates] = {}

    def fit(self) -> dict[str, float]:
        """Weights for the reward used as is."""
        weights = self._fit_networks([])
        matched = match_length(self.reward.with_weights(weights), self.pairs, REWARD_BEAM, rounds=1)
        weights = self._fit_guards({**weights, "length": matched})
        matched = match_length(self.reward.with_weights(weights), self.pairs, REWARD_BEAM, rounds=1)
        return {**weights, "length": matched}

    def __call__(
        self, episodes: Sequence[Episodes], weights: Mapping[str, float]
    ) -> dict[str, float]:
        """Weights that also face a policy's episodes on `pairs`.

        Only length is matched directly. A good policy is sharper than the expert, so matching
        its log-probability would drive that weight below zero.
        """
        groups = [
            [gold, *own.samples] for gold, own in zip(self._references, episodes, strict=True)
        ]
        policy = self._candidates(self._sources, groups, [own.log_q for own in episodes])
        expert, actual = (
            sum(count_words(texts, self._tokenize)) + 1
            for texts in (self._references, [own.output for own in episodes])
        )
        move = float(np.clip(LENGTH_GAIN * math.log(expert / actual), -LENGTH_STEP, LENGTH_STEP))
        fitted = {**self._fit_networks([policy]), "length": weights.get("length", 0.0) + move}
        return self._fit_guards(fitted, [policy])

    def counts(self, weights: Mapping[str, float]) -> dict[str, dict[str, float]]:
        """Each feature's weight, its mean over the references, and its mean under exp R / Z."""
        samples = self._rivals()["samples"]
        valid = samples.valid.clone()
        valid[:, 0] = False  # The expectation must not lean on the reference.
        expected = replace(samples, valid=valid).expected(self._vector(weights)).mean(0).tolist()
        rows = zip(
            self.reward.feature_names,
            samples.features[:, 0].mean(0).tolist(),
            expected,
            strict=True,
        )
        return {
            name: {"weight": weights.get(name, 0.0), "expert": a, "expected": b}
            for name, a, b in rows
        }

    def _fit_networks(self, policy: list[Candidates]) -> dict[str, float]:
        sets = [
            (MINOR if name == "corrupted" else 1.0, own) for name, own in self._rivals().items()
        ]
        names = [name for name in self.reward.feature_names if name not in GUARDS]
        return self._fit(sets + [(1.0, own) for own in policy], {"steps": 1.0}, names)

    def _fit_guards(
        self, weights: dict[str, float], policy: Sequence[Candidates] = ()
    ) -> dict[str, float]:
        rivals = self._rivals()
        sets = [(1.0, rivals["corrupted"]), *((MINOR, own) for own in (rivals["samples"], *policy))]
        return self._fit(sets, weights | {name: PRIOR.get(name, 0.0) for name in GUARDS}, GUARDS)

    def _fit(
        self, sets: list[tuple[float, Candidates]], start: Mapping[str, float], free: Sequence[str]
    ) -> dict[str, float]:
        names = self.reward.feature_names
        signed = torch.tensor(
            [name != "length" and name not in self.reward.custom for name in names]
        )
        fitted = fit_weights(
            sets, self._vector(start), torch.tensor([n in free for n in names]), signed
        )
        weights = dict(zip(names, fitted.tolist(), strict=True))
        # The judges can do the step scores' work in ranking, but not in guiding a search.
        return weights | {"steps": max(weights["steps"], MINOR)}

    def _vector(self, weights: Mapping[str, float]) -> torch.Tensor:
        return torch.tensor([weights.get(name, 0.0) for name in self.reward.feature_names]).double()

    def _rivals(self) -> dict[str, Candidates]:
        if self._sets:
            return self._sets
        network, sources, references = self.reward.network, self._sources, self._references
        vocabulary, corrupter = network.vocabulary, Corrupter(self.pairs, self._seed)
        groups = [[pair.target, *corrupter.all_kinds(pair).values()] for pair in self.pairs]
        self._sets["corrupted"] = self._candidates(sources, groups)

        ranks.reseed(self._seed)
        most = vocabulary.max_tokens // 2
        drawn = sample_episodes(network.scorer(), self.pairs, SAMPLES, most)
        noise, log_q = [own.samples for own in drawn], [own.log_q for own in drawn]
        groups = [[gold, *own] for gold, own in zip(references, noise, strict=True)]
        self._sets["samples"] = self._candidates(sources, groups, log_q)

        with mixed_precision(network.device):
            encoded = vocabulary.encode(sources, source=True)
            lists = decoded(LearnedReward(self.reward.steps), encoded, SAMPLES)
        # Adding a reference that the beam would not have found would teach "unlikely is good".
        rows = zip(sources, references, lists, strict=True)
        found = {
            source: [gold, *(t for t in texts if t != gold)]
            for source, gold, texts in rows
            if gold in texts
        }
        if found:
            self._sets["beams"] = self._candidates(list(found), list(found.values()))
        return self._sets

    def _candidates(
        self, sources: list[str], groups: list[list[str]], log_q: list[list[float]] | None = None
    ) -> Candidates:
        with mixed_precision(self.reward.network.device):
            return Candidates.of(self.reward, sources, groups, log_q)


def feature_counts(
    reward: LearnedReward, pairs: Sequence[Pair], seed: int = 0
) -> dict[str, dict[str, float]]:
    """For each feature: its `weight`, the `expert` count, and the count `expected` under R."""
    return Refitter(reward, pairs, seed).counts(reward.weights)
