"""The control for IRL: the same features, with weights tuned directly for dev BLEU."""

import numpy as np
from sacrebleu.metrics import BLEU

from irl.length import decoded
from irl.weights import Candidates
from nmt_env.rewards.learned import REWARD_BEAM, LearnedReward
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.text.corpus import Corpus
from nmt_env.toolkit.text.metrics import tokenizer_for
from nmt_env.toolkit.training.selection import DevSet


def tune_for_bleu(reward: LearnedReward, corpus: Corpus) -> LearnedReward:
    """Coordinate ascent on the dev beams, from the step scores and word bonus alone."""
    dev, metric = (
        DevSet(reward.network, corpus.dev),
        BLEU(tokenize=tokenizer_for(corpus.languages[1]), effective_order=True),
    )
    with mixed_precision(reward.network.device):
        lists = decoded(reward, [source for source, _ in dev.examples], REWARD_BEAM)
        candidates = Candidates.of(reward, dev.sources, lists)
    counts = np.zeros((*candidates.valid.shape, 10), dtype=int)
    for row, (texts, reference) in enumerate(zip(lists, dev.references, strict=True)):
        for column, text in enumerate(texts):
            own = metric.sentence_score(text, [reference])
            counts[row, column] = [*own.counts, *own.totals, own.sys_len, own.ref_len]
    features, padding = candidates.features.numpy(), np.where(candidates.valid, 0, -np.inf)

    def bleu(weights: np.ndarray) -> float:
        total = (
            counts[np.arange(len(counts)), (features @ weights + padding).argmax(1)].sum(0).tolist()
        )
        return BLEU.compute_bleu(total[:4], total[4:8], *total[8:]).score

    names = reward.feature_names
    weights = np.array([reward.weights["steps"] * (name == "steps") for name in names])
    for size in (1.0, 0.5, 0.25, 0.1):
        for unit in np.eye(len(names))[1:]:  # The step scores' weight sets the scale.
            moves = sorted(np.linspace(-size, size, 21), key=abs)
            weights = max((weights + move * unit for move in moves), key=bleu)
    return reward.with_weights(dict(zip(names, weights, strict=True)))
