"""log p(reversed y | x). It sees what a left-to-right model commits to too early."""

import numpy as np

from nmt_env.rewards.features.base import Columns, Texts, by_word, worst
from nmt_env.rewards.features.judge import Judge
from nmt_env.toolkit.text.vocabulary import Tokens


class RightToLeft(Judge):
    names = ("right_to_left",)

    @staticmethod
    def order(tokens: Tokens) -> Tokens:
        return tokens[-2::-1] + tokens[-1:]

    def filter_inputs(self, texts: Texts, values: Columns) -> Columns:
        means = {name: column / texts.lengths for name, column in values.items()}
        inputs, vocabulary = super().filter_inputs(texts, values) | means, self.network.vocabulary
        if texts.steps and texts.steps.network.vocabulary.fingerprint == vocabulary.fingerprint:
            pieces = map(vocabulary.pieces, texts.tokens(vocabulary)[1])
            rows = list(
                map(_worst_in_both, pieces, texts.step_scores, self.log_probs(texts), strict=True)
            )
            inputs |= {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return inputs


def _worst_in_both(pieces: list[str], left: list[float], right: list[float]) -> dict[str, float]:
    """Where reading from the left and from the right stumble on one place, or on neighbours.

    A rare turn of phrase surprises each direction where it meets it. A wrong word is one place.
    """
    forward, backward = np.array(left), np.array([0, *right[-2::-1], right[-1], 0])
    mean = (forward + backward[1:-1]) / 2
    return {
        "worst in both": worst(mean),
        "worst word": worst(by_word(pieces, mean)),
        "worst before": worst(forward + backward[:-2]),
        "worst after": worst(forward + backward[2:]),
    }
