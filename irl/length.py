"""Matching the length of decoded translations to the experts'.

The best path of a well-fitted model is shorter than a typical one, so likelihood alone sets the
word bonus too low for decoding.
"""

from collections.abc import Sequence

import numpy as np

from nmt_env.rewards.learned import LearnedReward
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.search.beam import n_best
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.text.metrics import count_words, tokenizer_for
from nmt_env.toolkit.text.vocabulary import Tokens

_MOVES = np.array(sorted(np.arange(-1, 1.01, 0.02), key=abs))  # the smallest wins a tie


def decoded(reward: LearnedReward, sources: Sequence[Tokens], beam: int) -> list[list[str]]:
    """The distinct texts in each source's beam."""
    lists = n_best([reward.scorer()], sources, beam)
    return [
        list(dict.fromkeys(reward.vocabulary.decode([p.tokens for p in paths]))) for paths in lists
    ]


def match_length(reward: LearnedReward, pairs: Sequence[Pair], beam: int, rounds: int = 2) -> float:
    """The `length` weight at which the best translations have as many words as the references.

    Each round searches once, and moves the weight by reranking what it found.
    """
    (sources, references), vocabulary = sides(pairs), reward.vocabulary
    tokenize = tokenizer_for(reward.network.languages[1])
    encoded = vocabulary.encode(sources, source=True)
    bonus, expert = reward.weights.get("length", 0.0), sum(count_words(references, tokenize))
    for _ in range(rounds):
        reward = reward.with_weights({"length": bonus})
        with mixed_precision(reward.network.device):
            lists = n_best([reward.scorer()], encoded, beam)
            paths = [path for group in lists for path in group]
            texts = vocabulary.decode([path.tokens for path in paths])
            repeated = [source for source, group in zip(sources, lists, strict=True) for _ in group]
            scores = np.array(reward.rank_own(repeated, paths, texts))
        moved = scores + _MOVES[:, None] * [len(path.tokens) for path in paths]  # (moves, paths)
        words, total = np.array(count_words(texts, tokenize)), np.zeros(len(_MOVES))
        for members in np.split(
            np.arange(len(paths)), np.cumsum([len(group) for group in lists])[:-1]
        ):
            total += words[members][moved[:, members].argmax(1)]
        # Within half a percent is a match: where length hardly responds, the bonus stays put.
        bonus += float(_MOVES[np.maximum(np.abs(total / expert - 1), 0.005).argmin()])
    return bonus
