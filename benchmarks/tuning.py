"""The control for IRL: the same features, with weights tuned directly for dev BLEU."""

import numpy as np
from sacrebleu.metrics import BLEU

from irl.pool import quickly, usable
from irl.weights import Candidates
from nmt_env.rewards.learned import REWARD_BEAM, LearnedReward
from nmt_env.toolkit.search.beam import n_best
from nmt_env.toolkit.text.corpus import Corpus, Pair, sides
from nmt_env.toolkit.text.metrics import tokenizer_for


class Beams:
    """What a reward's search finds for B pairs, kept so that any weights can rerank it."""

    def __init__(self, reward: LearnedReward, pairs: list[Pair]) -> None:
        (sources, references), vocabulary = sides(pairs), reward.vocabulary
        with quickly(reward):
            found = n_best([reward.scorer()], vocabulary.encode(sources, source=True), REWARD_BEAM)
            self._texts = [vocabulary.decode([path.tokens for path in own]) for own in found]
            rows = [Pair(s, t) for s, own in zip(sources, self._texts, strict=True) for t in own]
            counts = reward.features(*sides(rows))
        candidates = Candidates.of(counts, [[0.0] * len(own) for own in found])
        self._features, self._valid = candidates.features.numpy(), candidates.valid.numpy()
        metric = BLEU(tokenize=tokenizer_for(reward.languages[1]), effective_order=True)
        self._matches = np.zeros((*self._valid.shape, 10), dtype=int)
        for row, (texts, reference) in enumerate(zip(self._texts, references, strict=True)):
            for column, text in enumerate(texts):
                own = metric.sentence_score(text, [reference])
                self._matches[row, column] = [*own.counts, *own.totals, own.sys_len, own.ref_len]

    def outputs(self, weights: np.ndarray) -> list[str]:
        return [own[best] for own, best in zip(self._texts, self._best(weights), strict=True)]

    def bleu(self, weights: np.ndarray):
        total = self._matches[np.arange(len(self._texts)), self._best(weights)].sum(0).tolist()
        return BLEU.compute_bleu(total[:4], total[4:8], *total[8:])

    def _best(self, weights: np.ndarray) -> np.ndarray:
        return np.where(self._valid, self._features @ weights, -np.inf).argmax(1)


def tune_for_bleu(reward: LearnedReward, corpus: Corpus) -> LearnedReward:
    """Coordinate ascent on the dev beams, from the step scores alone."""
    beams, names = Beams(reward, usable(reward, corpus.dev, "dev")), reward.feature_names
    weights = np.array([reward.weights["steps"] * (name == "steps") for name in names])
    for size in (1.0, 0.5, 0.25, 0.1):
        for unit in np.eye(len(names))[1:]:  # The step scores' weight sets the scale.
            moves = sorted(np.linspace(-size, size, 21), key=abs)
            weights = max((weights + m * unit for m in moves), key=lambda w: beams.bleu(w).score)
    return reward.with_weights(dict(zip(names, weights, strict=True)))
