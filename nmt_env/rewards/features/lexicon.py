"""Which source tokens have a translation, by IBM model 1 (Brown et al., 1993) in both directions.

A network can explain a source word by its context, and so forgive its absence. A table cannot.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file, save

from nmt_env.rewards.features.base import Columns, Feature, Texts, TokenValues, sums
from nmt_env.toolkit.text.vocabulary import SubwordVocabulary, Tokens, Vocabulary

TABLE = "table.safetensors"
UNSEEN = 1e-4  # the probability of a source token that nothing explains
LINKED = 0.02  # the strength from which a link counts as a whole translation
MOST_LINKS = 10_000_000  # pairs of tokens that training reads: about 600 MB


@dataclass(frozen=True, eq=False)
class Lexicon(Feature):
    """For source tokens x_j and target tokens y_i:

    - `lexicon` is sum_j log sum_i t(x_j | y_i).
    - `unlinked` is minus the number of source tokens without a link, beyond the number of such
      target tokens. So a rare word costs nothing if another rare word stands for it.
    """

    vocabulary: Vocabulary
    keys: np.ndarray  # (E,) sorted: x * vocabulary size + y
    table: np.ndarray  # (E, 2): t(x | y), and the link's strength sqrt(t(x | y) t(y | x))
    names = ("lexicon", "unlinked")

    @classmethod
    def train(cls, vocabulary: Vocabulary, examples: Sequence[tuple[Tokens, Tokens]]) -> Self:
        """The end token serves as the model's empty word."""
        examples = examples[:: 1 + sum(len(x) * len(y) for x, y in examples) // MOST_LINKS]
        links = [_keys(x, y, vocabulary.size) for x, y in examples]
        keys, entries = np.unique(
            np.concatenate([own.ravel() for own in links]), return_inverse=True
        )
        shapes = np.array([own.shape for own in links])
        starts = shapes.cumsum(0) - shapes
        # For each link, the place in the corpus of its source token, and of its target token.
        places = [
            np.indices(own.shape).reshape(2, -1) + at[:, None]
            for own, at in zip(links, starts, strict=True)
        ]
        source, target = np.concatenate(places, axis=1, dtype=np.int32)
        backward = _model_one(entries, source, keys % vocabulary.size)
        forward = _model_one(entries, target, keys // vocabulary.size)
        table = np.column_stack([backward, np.sqrt(backward * forward)])
        kept = (table > [UNSEEN, LINKED / 20]).any(1)
        return cls(vocabulary, keys[kept], table[kept].astype(np.float16))

    def values(self, texts: Texts) -> Columns:
        covered, unlinked = self._read(texts)
        return {"lexicon": sums(covered), "unlinked": np.array(unlinked)}

    def token_values(self, texts: Texts) -> dict[str, TokenValues]:
        pieces = map(self.vocabulary.pieces, texts.tokens(self.vocabulary)[0])
        rows = zip(pieces, self._read(texts)[0], strict=True)
        return {"lexicon": [list(zip(*row, strict=True)) for row in rows]}

    def filter_inputs(self, texts: Texts, values: Columns) -> Columns:
        lengths = np.array(list(map(len, texts.tokens(self.vocabulary)[0])))
        return {name: column / lengths for name, column in values.items()}

    def save(self, folder: Path) -> dict[str, Any]:
        folder.mkdir(exist_ok=True)
        self.vocabulary.save(folder)
        (folder / TABLE).write_bytes(save({"keys": self.keys, "table": self.table}))
        return {"vocabulary": self.vocabulary.fingerprint}

    @classmethod
    def load(cls, folder: Path, settings: Mapping[str, Any]) -> Self:
        vocabulary = SubwordVocabulary.load(folder)
        if vocabulary.fingerprint != settings["vocabulary"]:
            raise ValueError(f"{folder.name}/{vocabulary.FILE} does not match its checksum")
        return cls(vocabulary, **load_file(folder / TABLE))

    def _read(self, texts: Texts) -> tuple[list[list[float]], list[float]]:
        """Each source token's coverage, and each pair's `unlinked`."""
        covered, unlinked = [], []
        for source, target in zip(*texts.tokens(self.vocabulary), strict=True):
            wanted = _keys(source, target, self.vocabulary.size)  # (S, T)
            found = self.keys.searchsorted(wanted).clip(max=len(self.keys) - 1)
            entries = self.table.take(found, axis=0).astype(np.float32)
            entries[self.keys[found] != wanted] = 0
            covered.append(np.log(np.minimum(entries[..., 0].sum(1), 1) + UNSEEN).tolist())
            loose = 1 - np.minimum(entries[..., 1] / LINKED, 1)
            unlinked.append(min(0.0, float(loose.min(0).sum() - loose.min(1).sum())))
        return covered, unlinked


def _keys(source: Tokens, target: Tokens, size: int) -> np.ndarray:
    return np.array(source)[:, None] * size + np.array(target)


def _model_one(entries: np.ndarray, places: np.ndarray, given: np.ndarray) -> np.ndarray:
    """(E,) t(written | given), by five rounds of expectation maximisation.

    Args:
        entries, places: (L,) each link's entry in the table, and its written token's place.
        given: (E,) the token that each entry is conditioned on.
    """
    table = np.ones(len(given))
    for _ in range(5):
        posterior = table[entries]
        posterior /= np.bincount(places, posterior)[places]
        counts = np.bincount(entries, posterior)
        table = counts / np.bincount(given, counts)[given]
    return table
