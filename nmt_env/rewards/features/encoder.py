"""What a frozen multilingual encoder sees in a pair. Axes: S source tokens, T target tokens, D.

Each value is 0 for a perfect pair, and lower for a worse one.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save
from torch import Tensor

from nmt_env.rewards.features.base import WINDOW, Columns, Feature, Texts, TokenValues
from nmt_env.rewards.features.guards import Guards
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.lines import chunks
lazy from nmt_env.toolkit.models.encoder import Encoder, Encoding

PROBES = "probes.safetensors"
CHUNK = 512  # pairs whose states are in memory at once
SOFTNESS = 0.03  # of the minimum over tokens, in units of cosine
USUAL_SOURCE = 100  # bytes
# Of `fluent` beside the meaning, in the filter. Chosen on dev: corrupted references are less
# fluent than real bad translations are, so a fit against them trusts fluency three times too much.
FLUENCY_SHARE = 0.12


class Probes(NamedTuple):
    """All that is learned on top of the encoder. `irl.encoder` learns it from references."""

    misfit: Tensor  # (D + 1,) a token's middle state, and 1 -> the logit that it is out of place
    direction: Tensor  # (D,) the mean of a target's early state less its source's
    floor: Tensor  # () a pair's cosine with `direction`, below which its language is in doubt


class Comparison(NamedTuple):
    cosine: float  # of the sentence vectors
    language: float  # the cosine of the pair's own direction with the references'
    covered: np.ndarray  # (S,) each source token's cosine with its nearest target token
    supported: np.ndarray  # (T,) and the other way round
    misfit: np.ndarray  # (T,) -log P(the token is in place)


def nearest(source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Greedy matching as in BERTScore (Zhang et al., 2020), by the mean cosine of two layers.

    Args:
        source: (S, 2, D). target: (T, 2, D). States of length 1.

    Returns:
        (S,) and (T,) each token's best cosine, which is 0 if the other side is empty.
    """
    covered, supported = [], torch.zeros(len(target))
    if not len(source) or not len(target):
        return torch.zeros(len(source)), supported
    for block in source.flatten(1).split(1024):  # The whole table of a long line is too large.
        cosines = block @ target.flatten(1).T / 2
        covered.append(cosines.amax(1))
        supported = torch.maximum(supported, cosines.amax(0))
    return torch.cat(covered), supported


def soft_minimum(cosines: np.ndarray) -> float:
    """-t log sum exp(-c / t): the worst token, and a little less for each that is nearly as bad."""
    return -SOFTNESS * np.logaddexp.reduce(-cosines / SOFTNESS) if len(cosines) else 0.0


def load_encoder(name: str, revision: str | None = None) -> Encoder:
    try:
        return Encoder(name, revision)
    except ModuleNotFoundError as error:
        raise InputError(f"the encoder {name} needs {error.name}: install the `hf` extra") from None


@dataclass(frozen=True, eq=False)
class EncoderFeature(Feature):
    encoder: Encoder
    probes: Probes
    names = ("similar", "covered", "supported", "fluent", "language")
    supersedes = ("log length", *Guards.names)

    def values(self, texts: Texts) -> Columns:
        """In proportion to the source's length, or joining two sentences would halve their cost."""
        sizes = np.array([len(source.encode()) for source in texts.sources]) / USUAL_SOURCE
        return {name: sizes * column for name, column in self._per_sentence(texts).items()}

    def filter_inputs(self, texts: Texts, values: Columns) -> Columns:
        own = self._per_sentence(texts)
        meaning = 1 + (own["similar"] + own["covered"] + own["supported"]) / 3
        return {
            "quality": meaning + FLUENCY_SHARE * own["fluent"],
            "language": own["language"],
            # A token that is written twice finds its match twice.
            "repeats": Guards().values(texts)["repeated"] / texts.lengths,
        }

    def token_values(self, texts: Texts) -> dict[str, TokenValues]:
        """For each word, from 0 for a sound one towards 1."""
        found = self.comparisons(texts)
        return {
            "unsupported": self._by_word(texts.targets, [1 - own.supported for own in found]),
            "missing": self._by_word(texts.sources, [1 - own.covered for own in found]),
            "disfluent": self._by_word(texts.targets, [1 - np.exp(-own.misfit) for own in found]),
        }

    def comparisons(self, texts: Texts) -> list[Comparison]:
        return texts.once((id(self), "comparisons"), lambda: list(self._compare_all(texts)))

    def save(self, folder: Path) -> dict[str, Any]:
        folder.mkdir(exist_ok=True)
        (folder / PROBES).write_bytes(save(self.probes._asdict()))
        return {"encoder": self.encoder.name, "revision": self.encoder.revision}

    @classmethod
    def load(cls, folder: Path, settings: Mapping[str, Any]) -> Self:
        encoder = load_encoder(settings["encoder"], settings["revision"])
        return cls(encoder, Probes(**load_file(folder / PROBES)))

    def _per_sentence(self, texts: Texts) -> Columns:
        rows = [
            [
                own.cosine - 1,
                soft_minimum(own.covered) - 1,
                soft_minimum(own.supported) - 1,
                -np.log1p(own.misfit.sum() / max(1, len(own.misfit) / WINDOW)),
                min(0.0, own.language - float(self.probes.floor)),
            ]
            for own in self.comparisons(texts)
        ]
        return dict(zip(self.names, np.reshape(rows, (-1, len(self.names))).T, strict=True))

    def _compare_all(self, texts: Texts) -> Iterator[Comparison]:
        for pairs in chunks(zip(texts.sources, texts.targets, strict=True), CHUNK):
            distinct = list(dict.fromkeys(text for pair in pairs for text in pair))
            encodings = self.encoder.encode(self.encoder.tokens(distinct))
            known = dict(zip(distinct, encodings, strict=True))
            with torch.autocast("cpu", enabled=False):
                found = [self._compare(known[source], known[target]) for source, target in pairs]
            del encodings, known
            yield from found

    def _compare(self, source: Encoding, target: Encoding) -> Comparison:
        misfit, direction, _ = self.probes
        per_token = (
            *nearest(source.states, target.states),
            F.softplus(target.states[:, 0] @ misfit[:-1] + misfit[-1]),
        )
        return Comparison(
            float(source.sentence @ target.sentence),
            float(F.cosine_similarity(target.early - source.early, direction, dim=0)),
            *(values.numpy().astype(float) for values in per_token),
        )

    def _by_word(self, texts: list[str], faults: list[np.ndarray]) -> TokenValues:
        """Each word with its worst token's fault."""
        rows = []
        for words, own in zip(map(self.encoder.words, texts), faults, strict=True):
            parts = np.split(own.clip(0, 1), np.cumsum([len(word.tokens) for word in words]))
            rows.append([(w.text, float(p.max())) for w, p in zip(words, parts, strict=False)])
        return rows
