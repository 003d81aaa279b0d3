"""A score that is comparable across sources: the probability that a pair is a real translation.

R itself is not, because it falls with the length and difficulty of the source. This is a
logistic regression on the reward's features for each token, fitted on held-out references
against their corruptions.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F

from irl.corruptions import Corrupter
from irl.weights import minimise
from nmt_env.errors import InputError
from nmt_env.rewards.learned import LearnedReward
from nmt_env.text.corpus import Pair, sides
from nmt_env.text.lines import clean, require_aligned
from nmt_env.training.examples import encode_pairs


def per_token_features(reward: LearnedReward, pairs: Sequence[Pair]) -> dict[str, np.ndarray]:
    """Each feature for each token that it scores, with `disagreement` and `bias`: (N,) each."""
    features = dict(zip(reward.feature_names, reward.features(*sides(pairs)).T, strict=True))
    length = features.pop("length")
    source_length = np.array([len(source) for source, _ in encode_pairs(reward.vocabulary, pairs)])
    for name in features.keys() & {"steps", "right_to_left", "copied"}:
        features[name] = features[name] / length
    if "adequacy" in features:
        features["inadequate"] = features["inadequate"] / source_length
        features["adequacy"] = features["adequacy"] / source_length
        # Dual conditional cross-entropy (Junczys-Dowmunt, 2018): a true pair is about as easy
        # in one direction as in the other.
        features["disagreement"] = -np.abs(features["adequacy"] - features["steps"])
    return {**features, "bias": np.ones(len(pairs))}


def fit_filter(reward: LearnedReward, pairs: Sequence[Pair], seed: int = 0) -> dict[str, float]:
    """The regression's weights. Real and corrupted pairs count equally in total."""
    corrupter = Corrupter(pairs, seed)
    bad = [Pair(pair.source, text) for pair in pairs for text in corrupter.all_kinds(pair).values()]
    named = per_token_features(reward, [*pairs, *bad])
    features = torch.from_numpy(np.column_stack(list(named.values())))
    real = (torch.arange(len(features)) < len(pairs)).double()
    share = real + (1 - real) * len(pairs) / len(bad)

    def loss(weights: torch.Tensor) -> torch.Tensor:
        fit = F.binary_cross_entropy_with_logits(features @ weights, real, share, reduction="sum")
        return fit + 0.05 * weights.square().sum()

    signed = torch.tensor([name != "bias" and name not in reward.custom for name in named])
    weights = minimise(loss, features.new_zeros(len(named)), signed)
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
        features = per_token_features(reward, [pairs[index] for index in usable])
        logits = sum(weight * features[name] for name, weight in reward.filter_weights.items())
        scores[usable] = np.exp(-np.logaddexp(0, -logits))
    return scores.tolist()
