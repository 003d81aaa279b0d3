"""A score that is comparable across sources: the probability that a pair is a real translation.

R itself is not, because it falls with the length and difficulty of the source. This is a
logistic regression on the reward's features for each token and on its worst tokens, fitted on
held-out references against their corruptions.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F

from irl.corruptions import Corrupter
from irl.uses.filter_features import filter_features
from irl.weights import minimise
from nmt_env.rewards.learned import LearnedReward
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.corpus import Pair
from nmt_env.toolkit.text.lines import clean, require_aligned
from nmt_env.toolkit.training.examples import encode_pairs

CLEAN_SHARE = 0.8  # of a corpus that needs filtering, before any evidence
SWAPPED = 3  # how much the hardest kind of corruption counts
ROUNDS = 4


def fit_filter(reward: LearnedReward, pairs: Sequence[Pair], seed: int = 0) -> dict[str, float]:
    """The regression's weights. Real and corrupted pairs start with equal shares in total.

    The "real" pairs of a noisy corpus are not all real, so in each further round a pair counts
    by the chance that it is.
    """
    corrupter = Corrupter(pairs, seed)
    bad = [(kind, p, text) for p in pairs for kind, text in corrupter.all_kinds(p).items()]
    named = filter_features(reward, [*pairs, *(Pair(p.source, text) for _, p, text in bad)])
    features = torch.from_numpy(np.column_stack(list(named.values())))
    real = (torch.arange(len(features)) < len(pairs)).double()
    counts = real.new_tensor([SWAPPED if kind == "swapped" else 1 for kind, _, _ in bad])
    share = torch.cat([real[: len(pairs)], counts * len(pairs) / counts.sum()])

    def loss(weights: torch.Tensor) -> torch.Tensor:
        fit = F.binary_cross_entropy_with_logits(features @ weights, real, share, reduction="sum")
        return fit + 0.25 * weights.square().sum()

    signed = torch.tensor([n in reward.feature_names and n not in reward.custom for n in named])
    weights = features.new_zeros(len(named))
    for _ in range(ROUNDS):
        weights = minimise(loss, weights, signed)
        odds = features[: len(pairs)] @ weights + math.log(CLEAN_SHARE / (1 - CLEAN_SHARE))
        share[: len(pairs)] = odds.sigmoid()
    return dict(zip(named, weights.tolist(), strict=True))


def filter_scores(
    reward: LearnedReward, sources: Sequence[str], targets: Sequence[str]
) -> list[float]:
    """From 0 to 1 for each pair. A pair with an empty side, or too long to score, gets 0."""
    if not reward.filter_weights:
        raise InputError("filtering needs a reward folder written by learn-reward")
    require_aligned("the source", len(sources), "the target", len(targets))
    pairs = list(map(Pair, map(clean, sources), map(clean, targets)))
    lengths = [max(map(len, example)) for example in encode_pairs(reward.vocabulary, pairs)]
    usable = [
        i
        for i, pair in enumerate(pairs)
        if all(pair) and lengths[i] <= reward.vocabulary.max_tokens
    ]
    scores = np.zeros(len(pairs))
    if usable:
        features = filter_features(reward, [pairs[index] for index in usable])
        logits = sum(weight * features[name] for name, weight in reward.filter_weights.items())
        scores[usable] = np.exp(-np.logaddexp(0, -logits))
    return scores.tolist()
