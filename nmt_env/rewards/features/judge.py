"""A judge: a network of its own that scores the finished text by its log-probability."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from nmt_env.rewards.features.base import Columns, Feature, Texts, TokenValues, sums, worst
from nmt_env.toolkit.models.folder import load_network, save_network
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.search.decoding import closed
from nmt_env.toolkit.search.paths import score_each_step
from nmt_env.toolkit.search.sampling import sample
from nmt_env.toolkit.text.corpus import format_pair, parse_pair
from nmt_env.toolkit.text.vocabulary import Tokens


@dataclass(eq=False)
class Judge(Feature):
    """The first of its `names` is the log-probability."""

    network: Network
    backwards: ClassVar[bool] = False  # whether it reads the target and writes the source

    @staticmethod
    def order(tokens: Tokens) -> Tokens:
        """The order in which it writes them. Applied twice, it changes nothing."""
        return tokens

    def written(self, texts: Texts) -> list[Tokens]:
        return list(map(self.order, texts.tokens(self.network.vocabulary, self.backwards)[1]))

    def log_probs(self, texts: Texts) -> list[list[float]]:
        """Of each token that it writes."""
        read, _ = texts.tokens(self.network.vocabulary, self.backwards)
        return texts.once(
            self.network, lambda: score_each_step(self.network.scorer(), read, self.written(texts))
        )

    def values(self, texts: Texts) -> Columns:
        return {self.names[0]: sums(self.log_probs(texts))}

    def samples(self, sources: list[str], count: int) -> list[list[str]]:
        if self.backwards:
            return []
        vocabulary = self.network.vocabulary
        encoded, most = vocabulary.encode(sources, source=True), vocabulary.max_tokens // 2
        return [
            vocabulary.decode([self.order(closed(own.actions, vocabulary.eos)) for own in group])
            for group in sample(self.network.scorer(), encoded, count, most)
        ]

    def token_values(self, texts: Texts) -> dict[str, TokenValues]:
        pieces = map(self.network.vocabulary.pieces, self.written(texts))
        rows = zip(pieces, self.log_probs(texts), strict=True)
        return {self.names[0]: [list(zip(*row, strict=True)) for row in rows]}

    def filter_inputs(self, texts: Texts, values: Columns) -> Columns:
        rows = self.log_probs(texts)
        lengths = np.array(list(map(len, rows)))
        means = {name: column / lengths for name, column in values.items()}
        return {**means, f"worst {self.names[0]}": np.array(list(map(worst, rows)))}

    def save(self, folder: Path) -> dict[str, Any]:
        save_network(self.network, folder)
        return {}

    @classmethod
    def load(cls, folder: Path, settings: Mapping[str, Any]) -> Self:
        languages = parse_pair(settings["pair"])
        return cls(
            load_network(folder, format_pair(languages[::-1] if cls.backwards else languages))
        )
