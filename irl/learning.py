"""Learning a whole reward: its features, the MaxEnt fit of their weights, and calibration."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from irl.config import RewardConfig
from irl.judges import train_judge
from irl.length import match_length
from irl.pool import Fold, Negatives, build_pool, quickly, usable
from irl.refitting import maxent_weights, pool_counts, searchable
from irl.step_training import new_step_scores, train_steps
from irl.uses.filtering import filter_inputs, fit_filter
from nmt_env.rewards.features import JUDGES, TextFunction, feature_class
from nmt_env.rewards.features.base import Feature, Texts
from nmt_env.rewards.features.function import Function
from nmt_env.rewards.features.guards import Guards
from nmt_env.rewards.features.lexicon import Lexicon
from nmt_env.rewards.learned import REWARD_BEAM, LearnedReward
from nmt_env.rewards.steps import StepScores
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.builtin import BuiltinNetwork
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.text.corpus import Corpus, Pair, sides
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.examples import training_examples
from nmt_env.toolkit.training.loop import Workspace
from nmt_env.toolkit.training.pretraining import learn_vocabulary
from nmt_env.toolkit.training.selection import Best, DevSet

logger = logging.getLogger(__name__)

MOST_PAIRS = 200  # that fit the dozen weights of a reward with no translator


def learn_reward(
    network: Network | None,
    corpus: Corpus,
    config: RewardConfig | None = None,
    *,
    features: Mapping[str, TextFunction] | None = None,
    parts: Sequence[Feature] = (),
    negatives: Negatives | None = None,
    workspace: Callable[[str], Workspace] = Workspace,
) -> tuple[LearnedReward, dict[str, Any]]:
    """Learn a reward on `network`. A `config` that trains the step scores changes it in place.

    Args:
        network: None for a reward with no translator. Nothing but the weights is then trained, so
            the training pairs fit them too.
        features: the user's own functions, whose weights are learned with the rest.
        parts: further features, ready-made.
        negatives: machine translations of the sources, to fit the weights against as well.
        workspace: where each named part of the training keeps its checkpoint and logs.

    Returns:
        The reward, and the record of `fit_reward` with the step scores' dev `history`.
    """
    config, best = (config or RewardConfig()).resolved(corpus), Best()
    given = [*parts, *(Function(*item) for item in (features or {}).items())]
    steps = None if network is None else StepScores(network).eval()
    reward = LearnedReward(steps, [*given, Guards()], {}, corpus.languages)
    if network is None:
        if not given:
            raise InputError("a reward needs a translator, an encoder or a feature of your own")
        pairs = list(dict.fromkeys([*corpus.held_out, *corpus.train]))[:MOST_PAIRS]
    else:
        pairs, judges = usable(reward, corpus.held_out), [n for n in JUDGES if n in config.judges]
        # A function that fails, or whose name is taken, does so before any training.
        filter_inputs(reward, Texts(*sides(pairs[:2]), reward.steps))
        later = {name for kind in (*judges, "lexicon") for name in feature_class(kind).names}
        for name in later.intersection(reward.feature_names if judges else ()):
            raise InputError(f"the feature name {name!r} is taken")
        own = isinstance(network, BuiltinNetwork) or not judges
        vocabulary = network.vocabulary if own else learn_vocabulary(corpus)
        trained = [
            feature_class(name)(train_judge(name, corpus, vocabulary, config, workspace(name)))
            for name in judges
        ]
        if judges:
            trained.append(Lexicon.train(vocabulary, training_examples(vocabulary, corpus.train)))
        reward = replace(reward, parts=[*trained, *reward.parts])
        if config.train != "weights":
            steps, best = learn_step_scores(network, corpus, config, workspace("step_scores"))
            reward = replace(reward, steps=steps)
    reward = calibrated(reward, pairs)
    reward, record = fit_reward(reward, [(reward, pairs)], config.seed, negatives)
    return reward, {"history": best.history, "best_step": best.step, **record}


def calibrated(reward: LearnedReward, pairs: Sequence[Pair]) -> LearnedReward:
    """With its features' constants, such as the usual length ratio, measured on these pairs."""
    references = reward.read(*sides(pairs)).texts
    return replace(reward, parts=[part.calibrated(references) for part in reward.parts])


def fit_reward(
    reward: LearnedReward,
    folds: Sequence[Fold],
    seed: int = 0,
    negatives: Negatives | None = None,
    beam: int = REWARD_BEAM,
) -> tuple[LearnedReward, dict[str, Any]]:
    """Give `reward` the weights that fit all the folds, whose rewards have the same features.

    Returns:
        The reward, and a record: `feature_counts` at the MaxEnt weights, and the weights that were
        then changed `for_decoding` with this `beam`.
    """
    filter_weights, record = ranks.from_writer(lambda: _fit(folds, seed, negatives, beam))
    weights = {name: row["weight"] for name, row in record["feature_counts"].items()}
    reward = reward.with_weights(weights | record["for_decoding"])
    return replace(reward, uses={"filter": filter_weights}), record


def learn_step_scores(
    network: Network, corpus: Corpus, config: RewardConfig, workspace: Workspace
) -> tuple[StepScores, Best]:
    config, vocabulary = config.resolved(corpus), network.vocabulary
    steps = new_step_scores(network, config)
    if config.normalisation == "global" and config.scores == "residual" and not config.from_scratch:
        # Training would find the word bonus anyway. Set first, it cannot pass for progress on dev.
        bare = LearnedReward(steps)
        fold = (bare, usable(bare, corpus.held_out))
        steps.theta["word"].data.fill_(ranks.from_writer(lambda: match_length([fold], config.beam)))
    examples, dev = training_examples(vocabulary, corpus.train), DevSet(network, corpus.dev)
    return steps, train_steps(steps, examples, dev, config, workspace)


def _fit(
    folds: Sequence[Fold], seed: int, negatives: Negatives | None, beam: int
) -> tuple[dict[str, float], dict[str, Any]]:
    """The filter's weights, and the record."""
    logger.info("fitting the weights on %d pairs", sum(len(pairs) for _, pairs in folds))
    pools = [build_pool(reward, pairs, seed, negatives) for reward, pairs in folds]
    fitted = maxent_weights(pools)
    weights = searchable(pools[0].reward, fitted)
    if "length" in weights:
        searches = [(pool.reward.with_weights(weights), pool.pairs) for pool in pools]
        weights["length"] = match_length(searches, beam)
    changed = {name: value for name, value in weights.items() if value != fitted[name]}
    with quickly(pools[0].reward):
        return fit_filter(pools), {
            "feature_counts": pool_counts(pools, fitted),
            "for_decoding": changed,
        }
