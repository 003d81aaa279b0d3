"""A score that is comparable across sources: the probability that a pair is a real translation.

R itself is not, because it falls with the length and difficulty of the source. This is a
logistic regression on each feature's `filter_inputs`, fitted on held-out references against
their corruptions.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F

from irl.pool import Pool
from irl.weights import minimise
from nmt_env.rewards.features.base import WINDOW, Columns, Texts, worst
from nmt_env.rewards.learned import LearnedReward, Reading
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.corpus import sides
from nmt_env.toolkit.text.sentences import join_sentences

CLEAN_SHARE = 0.8  # of a corpus that needs filtering, before any evidence
# How much each kind of corruption counts, if not once. Real translations leave out words too.
SHARES = {"swapped": 3.0, "gap": 0.0, "machine": 0.0}
ROUNDS = 4


def filter_inputs(reward: LearnedReward, texts: Texts) -> Columns:
    """What the filter sees of single sentences: figures that do not fall with their length."""
    columns, lengths = reward.columns(texts), texts.lengths
    inputs = {"log length": np.log(lengths / np.ceil(lengths / WINDOW)), "bias": lengths / lengths}
    if reward.steps:
        inputs["steps"] = columns["steps"] / lengths
        inputs["worst steps"] = np.array(list(map(worst, texts.step_scores)))
    for part in reward.parts:
        own = part.filter_inputs(texts, {name: columns[name] for name in part.names})
        for name in own.keys() & inputs.keys():
            raise InputError(f"the feature name {name!r} is taken")
        inputs |= own
    needless = {name for part in reward.parts for name in part.supersedes}
    return {name: column for name, column in inputs.items() if name not in needless}


def fit_filter(pools: Sequence[Pool]) -> dict[str, float]:
    """The regression's weights. Real and corrupted pairs start with equal shares in total.

    The "real" pairs of a noisy corpus are not all real, so in each further round a pair counts
    by the chance that it is.
    """
    tables, kinds = [], []
    for pool in pools:
        for reading in (pool.neighbours, _half_translated(pool)):
            named = filter_inputs(pool.reward, reading.texts)
            totals = np.column_stack([reading.summed(column) for column in named.values()])
            tables.append(totals / np.bincount(reading.lines)[:, None])
        kinds += [*pool.kinds, *["half translated"] * len(pool.pairs)]
    features = torch.from_numpy(np.concatenate(tables))
    real = torch.tensor([kind == "reference" for kind in kinds])
    share = features.new_tensor([SHARES.get(kind, 1.0) for kind in kinds])
    share[~real] *= real.sum() / share[~real].sum()

    def loss(weights: torch.Tensor) -> torch.Tensor:
        logits = features @ weights
        fit = F.binary_cross_entropy_with_logits(logits, real.double(), share, reduction="sum")
        return fit + 0.25 * weights.square().sum()

    signed = torch.tensor([name in pools[0].never_negative for name in named])
    weights = features.new_zeros(len(named))
    for _ in range(ROUNDS):
        weights = minimise(loss, weights, signed)
        odds = features[real] @ weights + math.log(CLEAN_SHARE / (1 - CLEAN_SHARE))
        share[real] = odds.sigmoid()
    return dict(zip(named, weights.tolist(), strict=True))


def _half_translated(pool: Pool) -> Reading:
    """Each target, with another sentence before or after its source."""
    sources, targets = sides(pool.pairs)
    both = [[sources[i - 1], source][:: 1 if i % 2 else -1] for i, source in enumerate(sources)]
    return pool.reward.read(list(map(join_sentences, both)), targets)


def filter_scores(
    reward: LearnedReward, sources: Sequence[str], targets: Sequence[str]
) -> list[float]:
    """From 0 to 1 for each pair. A pair with an empty side, or too long to score, gets 0.

    A pair of several sentences gets the mean of their odds against being real.
    """
    if not (weights := reward.uses.get("filter")):
        raise InputError("filtering needs a reward folder written by learn-reward")
    reading = reward.read(sources, targets)
    texts = reading.texts
    usable = np.array([all(pair) for pair in zip(texts.sources, texts.targets, strict=True)], bool)
    for side in texts.tokens(reward.vocabulary) if reward.steps else ():
        usable &= np.array(list(map(len, side))) <= reward.vocabulary.max_tokens
    against = np.full(len(usable), np.inf)
    if usable.any():
        inputs = filter_inputs(reward, texts if usable.all() else texts.only(usable))
        logits = sum(weight * inputs[name] for name, weight in weights.items())
        against[usable] = np.exp(np.minimum(-logits, 700))
    return (1 / (1 + reading.summed(against) / np.bincount(reading.lines))).tolist()
