"""Guards: faults that a network forgives, because it never saw them. Zero on ordinary text."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import regex

from nmt_env.rewards.features.base import Columns, Feature, Texts

# Matched backwards from the end of a text. NFC turns the Greek question mark into a semicolon.
_STOP = regex.compile(
    r"""(?rxV1)
    (?: [\p{Sentence_Terminal}…] | [\p{Tibetan}&&\p{Terminal_Punctuation}]
      | \p{Greek}\P{Letter}*; | \p{Armenian}\P{Letter}*: )
    [\p{Quotation_Mark}\p{Close_Punctuation}\s]*"""
)
_NEEDS_NO_STOP = regex.compile(r"[\p{Thai}\p{Lao}]")
# About two words of a script that puts no spaces between them.
_UNSPACED_PHRASE = regex.compile(
    r"""(?xV1) [\p{Letter}&&\p{Line_Break=Ideographic}] .{3}
             | [\p{Line_Break=Complex_Context}\p{Tibetan}] .{9}"""
)


@dataclass(frozen=True)
class Guards(Feature):
    length_ratio: float = 1.0  # the references' characters for each source character
    names = ("empty", "too_short", "too_long", "unfinished", "copied", "repeated")
    prior = MappingProxyType(
        {"empty": 10.0, "too_short": 2.0, "too_long": 1.0, "repeated": 0.5, "copied": 0.5}
    )

    def values(self, texts: Texts) -> Columns:
        rows = list(map(self._faults, texts.sources, texts.targets, strict=True))
        return dict(zip(self.names, np.reshape(rows, (-1, len(self.names))).T, strict=True))

    def calibrated(self, references: Texts) -> Self:
        return type(self)(sum(map(len, references.targets)) / sum(map(len, references.sources)))

    def filter_inputs(self, texts: Texts, values: Columns) -> Columns:
        return {**values, "copied": values["copied"] / texts.lengths}

    def save(self, folder: Path) -> dict[str, Any]:
        return {"length_ratio": self.length_ratio}

    @classmethod
    def load(cls, folder: Path, settings: Mapping[str, Any]) -> Self:
        return cls(float(settings["length_ratio"]))

    def _faults(self, source: str, target: str) -> list[float]:
        expected = self.length_ratio * len(source)
        # Gale and Church (1993): the variance of a translation's length grows with the length.
        deviation = (len(target) - expected) / math.sqrt(expected + 1)
        given, written = _phrases(source), _phrases(target)
        repeats = len(written) - len(set(written)) - (len(given) - len(set(given)))
        finished = final_stop(target) or _NEEDS_NO_STOP.search(target) or not final_stop(source)
        return [
            -float(not target),
            min(0.0, deviation + 1.75),
            min(0.0, 2 - deviation),
            -float(not finished),
            -float(len(set(given).intersection(written)) + (source == target)),
            -float(max(0, repeats)),
        ]


def final_stop(text: str) -> bool:
    """Whether the text ends as a sentence does, in any script."""
    return bool(_STOP.match(text))


def _phrases(text: str) -> list[Any]:
    """Each run of two words."""
    unspaced = [] if text.isascii() else _UNSPACED_PHRASE.findall(text, overlapped=True)
    return [*pairwise(text.lower().split()), *unspaced]
