"""A house style, as the words that references use more or less than a pretrained translator."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import regex

from nmt_env.rewards.features.base import Columns, Feature, Texts

# A word, or one character of a script that has no spaces.
_WORD = regex.compile(r"[\w--[\p{Ideographic}\p{Hiragana}\p{Line_Break=SA}]]+|\S", regex.VERSION1)
MOST_PHRASES = 20_000  # the commonest are kept
FOR_DECODING = 1 / 3  # of the fitted weight; chosen on dev
DOUBT = 8  # a difference of counts is half believed at the root of this many standard errors


def preference(references: int, translations: int) -> float:
    """The log-ratio of a phrase's two counts a and b, shrunk as far as chance explains it.

        log ((1 + a) / (1 + b)) * z^2 / (z^2 + DOUBT), where z^2 = (a - b)^2 / (a + b)

    Unshrunk, each word that one reference happened to use would be worth inserting anywhere.
    """
    evidence = (references - translations) ** 2 / (references + translations)
    return math.log((1 + references) / (1 + translations)) * evidence / (evidence + DOUBT)


@dataclass(frozen=True)
class Wording(Feature):
    """The sum, over a text's words and pairs of words g, of their `preference`.

    The references and the model's translations are of the same sources, so that the topic cancels
    and the choice of words stays.
    """

    ratios: Mapping[str, float]
    names = ("wording",)

    @classmethod
    def between(cls, references: Sequence[str], translations: Sequence[str]) -> Self:
        theirs, ours = (
            Counter(phrase for text in texts for phrase in _phrases(text))
            for texts in (references, translations)
        )
        common = (phrase for phrase, _ in (theirs + ours).most_common(MOST_PHRASES))
        return cls({g: round(preference(theirs[g], ours[g]), 3) for g in common})

    def values(self, texts: Texts) -> Columns:
        sums = [sum(self.ratios.get(g, 0.0) for g in _phrases(text)) for text in texts.targets]
        return {"wording": np.array(sums)}

    def for_decoding(self, weights: Mapping[str, float]) -> dict[str, float]:
        """At the weight that suits samples, the best path is crowded with favoured words."""
        return {"wording": FOR_DECODING * weights["wording"]}

    def filter_inputs(self, texts: Texts, values: Columns) -> Columns:
        return {"wording": values["wording"] / texts.lengths}

    def save(self, folder: Path) -> dict[str, Any]:
        return {"ratios": dict(self.ratios)}

    @classmethod
    def load(cls, folder: Path, settings: Mapping[str, Any]) -> Self:
        return cls(settings["ratios"])


def _phrases(text: str) -> list[str]:
    words = _WORD.findall(text)
    return [*words, *map(" ".join, pairwise(words))]
