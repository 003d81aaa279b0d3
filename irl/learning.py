"""Learning a whole reward: judges, then step scores, then sentence-level weights."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from irl.config import RewardConfig
from irl.judges import train_judge
from irl.length import match_length
from irl.refitting import Refitter
from irl.step_training import new_step_scores, train_steps
from irl.uses.filter_features import FILTER_FEATURES
from irl.uses.filtering import fit_filter
from nmt_env.rewards.features import GUARDS, JUDGES, TextFunction, call_checked, judge_scores
from nmt_env.rewards.learned import LearnedReward
from nmt_env.rewards.steps import StepScores
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.builtin import BuiltinNetwork
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.text.corpus import Corpus, Pair, sides
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.examples import short_enough, training_examples
from nmt_env.toolkit.training.loop import Workspace
from nmt_env.toolkit.training.pretraining import learn_vocabulary
from nmt_env.toolkit.training.selection import Best, DevSet

logger = logging.getLogger(__name__)


def learn_reward(
    network: Network,
    corpus: Corpus,
    config: RewardConfig | None = None,
    *,
    features: Mapping[str, TextFunction] | None = None,
    workspace: Callable[[str], Workspace] = Workspace,
) -> tuple[LearnedReward, dict[str, Any]]:
    """Learn a reward on `network`, which is trained in place.

    Args:
        features: the user's own sentence-level features, whose weights are learned with the rest.
        workspace: where each named part of the training keeps its checkpoint and logs.

    Returns:
        The reward, and a record of its dev `history` and its `feature_counts`.
    """
    config, features = config or RewardConfig(), dict(features or {})
    for name, function in features.items():
        if name in ("steps", "length", *FILTER_FEATURES, *GUARDS, *JUDGES):
            raise InputError(f"the feature name {name!r} is taken")
        call_checked(f"the feature {name}", function, *sides(corpus.held_out[:2]))
    held_out = list(short_enough(network.vocabulary, corpus.held_out, "held_out"))
    own = isinstance(network, BuiltinNetwork) or not config.judges
    vocabulary = network.vocabulary if own else learn_vocabulary(corpus)
    judges = {
        name: train_judge(name, corpus, vocabulary, config, workspace(name))
        for name in JUDGES
        if name in config.judges
    }
    corpus = replace(corpus, held_out=held_out)
    steps, best = learn_step_scores(network, corpus, config, workspace("step_scores"))
    reward, counts = learn_weights(steps, judges, features, corpus, config.seed)
    return reward, {"history": best.history, "best_step": best.step, "feature_counts": counts}


def learn_weights(
    steps: StepScores,
    judges: Mapping[str, Network],
    features: Mapping[str, TextFunction],
    corpus: Corpus,
    seed: int,
) -> tuple[LearnedReward, dict[str, dict[str, float]]]:
    """Join trained networks into a reward. Also returns its feature counts."""
    (sources, targets), held_out = sides(corpus.train), corpus.held_out
    length_ratio = sum(map(len, targets)) / sum(map(len, sources))
    floor = _adequacy_floor(judges["adequacy"], held_out) if "adequacy" in judges else 0.0
    reward = LearnedReward(steps, judges, features, length_ratio=length_ratio, adequacy_floor=floor)

    def fit() -> tuple[dict[str, float], dict[str, float], dict[str, dict[str, float]]]:
        logger.info("fitting the sentence-level weights on %d held-out pairs", len(held_out))
        refitter = Refitter(reward, held_out, seed)
        weights = refitter.fit()
        with mixed_precision(steps.network.device):
            filter_weights = fit_filter(reward, held_out, seed)
        return weights, filter_weights, refitter.counts(weights)

    weights, filter_weights, counts = ranks.from_writer(fit)
    return replace(reward.with_weights(weights), filter_weights=filter_weights), counts


def learn_step_scores(
    network: Network, corpus: Corpus, config: RewardConfig, workspace: Workspace
) -> tuple[StepScores, Best]:
    steps, vocabulary = new_step_scores(network, config), network.vocabulary
    if config.normalisation == "global" and config.scores == "residual" and not config.from_scratch:
        # Training would find the word bonus anyway. Set first, it cannot pass for progress on dev.
        pairs = list(short_enough(vocabulary, corpus.held_out, "held_out"))
        bonus = ranks.from_writer(lambda: match_length(LearnedReward(steps), pairs, config.beam))
        steps.theta["word"].data.fill_(bonus)
    examples, dev = training_examples(vocabulary, corpus.train), DevSet(network, corpus.dev)
    return steps, train_steps(steps, examples, dev, config, workspace)


def _adequacy_floor(judge: Network, pairs: list[Pair]) -> float:
    """The adequacy for each source character that 97% of the references reach."""
    sources, targets = sides(pairs)
    scores = np.array(list(map(sum, judge_scores("adequacy", judge, sources, targets))))
    return float(np.quantile(scores / [len(source) + 1 for source in sources], 0.03))
