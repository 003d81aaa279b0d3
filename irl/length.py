"""Matching the length of decoded translations to the experts'.

The best path of a well-fitted model is shorter than a typical one, so likelihood alone sets the
word bonus too low for decoding.
"""

from collections.abc import Sequence

import numpy as np

from irl.pool import Fold
from nmt_env.rewards.learned import LearnedReward
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.search.beam import n_best
from nmt_env.toolkit.text.corpus import sides
from nmt_env.toolkit.text.metrics import count_words, tokenizer_for

_MOVES = np.array(sorted(np.arange(-1, 1.01, 0.02), key=abs))  # the smallest wins a tie
# Nats for each token, in an adapted reward; chosen on dev. A pretrained model's length responds
# little, so the search for it starts low, and more than the most only picks the clumsiest path.
FIRST_BONUS, MOST_BONUS = 0.5, 1.1


def match_length(folds: Sequence[Fold], beam: int, rounds: int = 2) -> float:
    """The `length` weight at which the best translations have as many words as the references.

    Each round searches once, and moves the weight by reranking what it found.
    """
    nat = folds[0][0].twins_weight
    bonus = FIRST_BONUS * nat if nat else folds[0][0].weights.get("length", 0.0)
    # As near as the pairs can tell is a match: where length hardly responds, the bonus stays put.
    near = min(0.03, max(0.005, 3 / sum(len(pairs) for _, pairs in folds)))
    for _ in range(rounds):
        written, expert = np.zeros(len(_MOVES)), 0
        for reward, pairs in folds:
            (sources, references), tokenize = sides(pairs), tokenizer_for(reward.languages[1])
            written += _words(reward.with_weights({"length": bonus}), sources, beam, tokenize)
            expert += sum(count_words(references, tokenize))
        bonus += float(_MOVES[np.maximum(np.abs(written / expert - 1), near).argmin()])
    return capped(folds[0][0], bonus)


def capped(reward: LearnedReward, bonus: float) -> float:
    """An adapted reward's word bonus has a ceiling."""
    return min(bonus, MOST_BONUS * nat) if (nat := reward.twins_weight) else bonus


def _words(reward: LearnedReward, sources: list[str], beam: int, tokenize: str) -> np.ndarray:
    """(moves,) the words in the best translations, after each of `_MOVES` of the bonus."""
    vocabulary = reward.vocabulary
    with mixed_precision(reward.network.device):
        encoded = vocabulary.encode(sources, source=True)
        lists = n_best([reward.scorer()], encoded, beam, margin=reward.margin)
        paths = [path for group in lists for path in group]
        texts = vocabulary.decode([path.tokens for path in paths])
        repeated = [source for source, group in zip(sources, lists, strict=True) for _ in group]
        scores = np.array(reward.rank_own(repeated, paths, texts))
    moved = scores + _MOVES[:, None] * [len(path.tokens) for path in paths]  # (moves, paths)
    words = np.array(count_words(texts, tokenize))
    groups = np.split(np.arange(len(paths)), np.cumsum(list(map(len, lists)))[:-1])
    return np.sum([words[own][moved[:, own].argmax(1)] for own in groups], axis=0)
