"""A reward for a fine-tuned translator, from too few references to set any aside.

Weights must be fitted on pairs that the networks have not seen. Without a dev set to lend them, the
translator is fine-tuned again for each fold, without that fold's pairs, and one fit reads them all.
"""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

from irl.learning import calibrated, fit_reward
from irl.pool import Fold, quickly, usable
from irl.uses.probing import probe
from nmt_env.rewards.features.base import Feature
from nmt_env.rewards.features.guards import Guards
from nmt_env.rewards.features.original import Original
from nmt_env.rewards.features.wording import Wording
from nmt_env.rewards.learned import LearnedReward
from nmt_env.rewards.steps import StepScores
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.search.translation import BEAM, translate
from nmt_env.toolkit.text.corpus import Corpus, Pair, sides
from nmt_env.toolkit.text.metrics import corpus_scores, tokenizer_for
from nmt_env.toolkit.text.segments import by_sentence
from nmt_env.toolkit.training.config import PretrainConfig
from nmt_env.toolkit.training.loop import Workspace
from nmt_env.toolkit.training.pretraining import pretrain
from nmt_env.translating import translate as translate_with

FOLDS = 3
ENOUGH = 150  # lines in the fit: once the folds hold as many, no more are trained
LEAST_LENT = 80
COUNTED = 3000  # training pairs that `Wording` is counted on
PROBED = 20  # pairs of each fold


def learn_adapted_reward(
    original: Network,
    tuned: Network,
    corpus: Corpus,
    config: PretrainConfig,
    parts: Callable[[Sequence[Pair]], Sequence[Feature]] = lambda pairs: (),
    workspace: Callable[[str], Workspace] = Workspace,
) -> tuple[LearnedReward, list[Fold], dict[str, Any]]:
    """Returns the reward, its folds with the same weights, and the record of `fit_reward`.

    Args:
        tuned: `original`, fine-tuned on `corpus.train` with `config`. If the corpus has held-out
            pairs, or enough in dev, it is the only fold.
        parts: further features, such as an encoder's, given the pairs that they may train on.
    """
    sentences = partial(by_sentence, languages=corpus.languages)
    original.adapt_to(sentences(corpus.train))
    unseen = corpus.held_out or _lent_by_dev(corpus)
    cuts = [] if unseen else cut_folds(corpus.train)
    unseen = unseen or [pair for cut in cuts for pair in cut]
    sources = list(dict.fromkeys(sides(sentences(unseen + corpus.train[:COUNTED]))[0]))
    with mixed_precision(original.device):
        untuned = dict(zip(sources, translate(original, sources, 1, strict=False), strict=True))

    def reward_of(network: Network, train: list[Pair], unseen: Iterable[Pair]) -> Fold:
        counted = [pair for pair in dict.fromkeys(sentences(train)) if pair.source in untuned]
        wording = Wording.between(sides(counted)[1], [untuned[source] for source, _ in counted])
        features = [Original(original), wording, *parts(train), Guards()]
        reward = LearnedReward(StepScores(network).eval(), features, {}, corpus.languages)
        pairs = usable(reward, sentences(unseen))
        return calibrated(reward, pairs), pairs

    folds = []
    # A fold must not gain characters of its own: it is stepped beside `original`.
    spelt = [pair for pair in corpus.train if not original.vocabulary.lacking(pair.target)]
    for number, cut in enumerate(cuts, 1):
        rest = [pair for pair in spelt if pair not in cut] or corpus.train
        network = copy.deepcopy(original, {id(original.vocabulary): original.vocabulary})
        pretrain(network, replace(corpus, train=rest, dev=[]), config, workspace(f"fold_{number}"))
        network.requires_grad_(False)
        folds.append(reward_of(network, rest, cut))
    whole = reward_of(tuned, corpus.train, unseen)
    folds = folds or [whole]
    negatives = {source: [text] for source, text in untuned.items()}
    reward, record = fit_reward(whole[0], folds, config.seed, negatives, BEAM)
    return reward, [(own.with_weights(reward.weights), pairs) for own, pairs in folds], record


def _lent_by_dev(corpus: Corpus) -> list[Pair]:
    """Its last pairs whose sources are new, or none if those are too few."""
    known = set(sides(corpus.train)[0])
    new = [pair for pair in dict.fromkeys(corpus.dev) if pair.source not in known]
    return new[-ENOUGH:] if len(new) >= LEAST_LENT else []


def cut_folds(pairs: Sequence[Pair]) -> list[dict[Pair, None]]:
    """Each fold's distinct pairs, in order. No source is in two folds."""
    places = {source: index for index, source in enumerate(dict.fromkeys(sides(pairs)[0]))}
    stride = max(FOLDS, len(places) // ENOUGH)
    count = min(FOLDS, len(places), math.ceil(ENOUGH * stride / len(places)))
    return [
        dict.fromkeys(pair for pair in pairs if places[pair.source] % stride == fold)
        for fold in range(count)
    ]


def cross_validate(folds: Sequence[Fold], beam: int, kl: float) -> dict[str, Mapping[str, float]]:
    """On each fold's own pairs: the `probe`, and the scores of its translator's `greedy` output
    and of the `preferred` one, which has the highest R + kl log p in its beam."""
    outputs: dict[str, list[str]] = {"greedy": [], "preferred": []}
    probes = []
    for reward, pairs in folds:
        network, sources = reward.network, sides(pairs)[0]
        with quickly(reward):
            outputs["greedy"] += translate(network, sources, 1, strict=False)
            options = {"rerank": reward, "own_weight": kl, "strict": False}
            outputs["preferred"] += translate_with(network, sources, beam, **options)
            probes.append(probe(reward, pairs[:PROBED]))
    references = [target for _, pairs in folds for _, target in pairs]
    tokenize = tokenizer_for(folds[0][0].languages[1], references)
    kinds = dict.fromkeys(kind for shares in probes for kind in shares)
    return {
        "probe": {kind: fmean(own[kind] for own in probes if kind in own) for kind in kinds},
        **{name: corpus_scores(lines, references, tokenize) for name, lines in outputs.items()},
    }
