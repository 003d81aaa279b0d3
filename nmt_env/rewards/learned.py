"""The learned reward: R(x, y) = weights . (sum of rho, length, sentence-level features)."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nmt_env.rewards.base import Actions, References
from nmt_env.rewards.decoding import REWARD_BEAM as REWARD_BEAM
from nmt_env.rewards.decoding import SearchableReward
from nmt_env.rewards.features.base import Columns, Feature, Texts, TokenValues, sums
from nmt_env.rewards.steps import StepScores
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.network import Network, Scorer
from nmt_env.toolkit.models.twins import summed
from nmt_env.toolkit.search.paths import score_each_step
from nmt_env.toolkit.text.corpus import format_pair
from nmt_env.toolkit.text.lines import clean, require_aligned
from nmt_env.toolkit.text.segments import segments
from nmt_env.toolkit.text.vocabulary import Tokens, Vocabulary

TWIN_MARGIN = 4.0  # nats. The sentence-level features need a wider choice than a local model does.


class Reading(NamedTuple):
    """N lines, cut into M pairs of single sentences."""

    texts: Texts
    lines: np.ndarray  # (M,) the line that each came from

    def summed(self, values: np.ndarray) -> np.ndarray:
        """(M,) -> (N,)."""
        return np.bincount(self.lines, values).astype(float)

    def joined(self, rows: TokenValues) -> TokenValues:
        lines: dict[int, list[tuple[str, float]]] = {}
        for line, row in zip(self.lines.tolist(), rows, strict=True):
            lines.setdefault(line, []).extend(row)
        return list(lines.values())


@dataclass(frozen=True)
class LearnedReward(SearchableReward):
    """Needs no reference. R is comparable only between translations of one source."""

    steps: StepScores | None  # None: it has no translator, and pays only on the last step
    parts: Sequence[Feature] = ()
    weights: Mapping[str, float] = field(default_factory=lambda: {"steps": 1.0})  # others are 0
    languages: tuple[str, str] = ("", "")  # by default its translator's
    uses: Mapping[str, Any] = field(default_factory=dict)  # what `irl.uses` fitted: only stored
    folder: Path | None = None  # where it was loaded from

    def __post_init__(self) -> None:
        if self.steps:
            object.__setattr__(self, "languages", self.network.languages)
        names = self.feature_names
        for name in {name for name in names if names.count(name) > 1}:
            raise InputError(f"the feature name {name!r} is taken")

    def __deepcopy__(self, memo: dict) -> LearnedReward:
        return self  # Gymnasium copies an environment's options for each wrapper.

    @property
    def network(self) -> Network:
        return self._translator.network

    @property
    def vocabulary(self) -> Vocabulary:
        return self.network.vocabulary

    @property
    def pair(self) -> str:
        return format_pair(self.languages)

    @property
    def actions(self) -> Actions | None:
        return Actions(self.vocabulary, self.folder) if self.steps else None

    @property
    def feature_names(self) -> list[str]:
        own = ["steps", "length"] if self.steps else []
        return own + [name for part in self.parts for name in part.names]

    @property
    def margin(self) -> float:
        """Only a search of two networks is pruned: it is dear, and they outweigh the ending."""
        return TWIN_MARGIN * self.twins_weight if self.twins_weight else math.inf

    @property
    def twins_weight(self) -> float | None:
        """What a nat is worth, where two networks pay the steps."""
        weights = [abs(self.weights.get(name, 0.0)) for name in self._twin]
        return self.weights["steps"] + sum(weights) if weights else None

    def with_weights(self, weights: Mapping[str, float]) -> LearnedReward:
        """A reward that shares the networks, with these weights changed."""
        for name, value in weights.items():
            if name not in self.feature_names:
                raise InputError(f"the reward has no feature named {name}")
            if not math.isfinite(value):
                raise InputError(f"the weight of {name} must be finite, got {value}")
        return replace(self, weights={**self.weights, **{k: float(v) for k, v in weights.items()}})

    def read(self, sources: Sequence[str], targets: Sequence[str]) -> Reading:
        """Clean the lines, and cut those with more sentences than the translator trained on.

        A bare model reads every line whole, so that R is its log-probability.
        """
        if isinstance(sources, str) or isinstance(targets, str):
            raise TypeError("expected lists of texts, got one string")
        require_aligned("the source", len(sources), "the target", len(targets))
        pairs = zip(map(clean, sources), map(clean, targets), strict=True)
        most = self.network.most_sentences if self.steps else 1
        cut = [segments(*pair, self.languages, most) if self.parts else [pair] for pair in pairs]
        given, written = ([pair[side] for line in cut for pair in line] for side in (0, 1))
        lines = np.array([number for number, line in enumerate(cut) for _ in line], dtype=int)
        return Reading(Texts(given, written, self.steps), lines)

    def columns(self, texts: Texts, names: Collection[str] | None = None) -> Columns:
        """f(x, y) of single sentences. Features that have none of `names` are left out."""
        wanted = set(self.feature_names if names is None else names) if texts.sources else set()
        columns: Columns = {"length": texts.lengths} if "length" in wanted else {}
        if "steps" in wanted:
            columns["steps"] = sums(texts.step_scores)
        for part in self.parts:
            if wanted.intersection(part.names):
                columns |= texts.once(id(part), lambda: part.values(texts))  # noqa: B023
        return columns

    def features(
        self, sources: Sequence[str], targets: Sequence[str], paths: Sequence[Tokens] | None = None
    ) -> np.ndarray:
        """(N, F) feature counts f(x, y), in the order of `feature_names`.

        Args:
            paths: the tokens that were chosen for each target, with the end token. An episode is
                paid for these, although its text may split into others.
        """
        reading = self.read(sources, targets)
        counts = self.counts(reading)
        if paths is not None:
            encoded, usual = Texts(list(sources), list(targets)).tokens(self.vocabulary)
            odd = [i for i, path in enumerate(paths) if path != usual[i]]
            for sign, own in ((1, paths), (-1, usual)):
                chosen = [encoded[i] for i in odd], [own[i] for i in odd]
                rows = self._translator.each(*chosen)
                counts[odd, :2] += sign * np.column_stack([sums(rows), list(map(len, rows))])
                for name, twin in self._twin.items():
                    rows = score_each_step(twin.scorer(), *chosen)
                    counts[odd, self.feature_names.index(name)] += sign * sums(rows)
        return counts

    def counts(self, reading: Reading) -> np.ndarray:
        """`features` of lines that were read already."""
        if not reading.texts.sources:
            return np.zeros((0, len(self.feature_names)))
        columns = self.columns(reading.texts)
        return np.column_stack([reading.summed(columns[name]) for name in self.feature_names])

    def shares(self, sources: list[str], targets: list[str]) -> dict[str, np.ndarray]:
        columns = zip(self.feature_names, self.features(sources, targets).T, strict=True)
        return {name: self.weights.get(name, 0.0) * values for name, values in columns}

    def score(
        self, sources: Sequence[str], targets: Sequence[str], first_line: int = 1
    ) -> list[float]:
        """R(x, y) of each pair. An empty target is the end token alone."""
        reading = self._read_within_limit(sources, targets, first_line)
        return reading.summed(self._paid(reading.texts, self.weights)).tolist()

    def total(self, sources: list[str], targets: list[str], references: References) -> np.ndarray:
        return np.array(self.score(sources, targets))

    def step_scorer(self, vocabulary: Vocabulary) -> Scorer | None:
        same = self.steps and vocabulary.fingerprint == self.vocabulary.fingerprint
        return self.scorer() if same else None

    def scorer(self) -> Scorer:
        scorer = self._translator.scorer(self.weights["steps"], self.weights.get("length", 0.0))
        for name, twin in self._twin.items():
            scorer = summed(scorer, twin.scorer(), self.weights.get(name, 0.0))
        return scorer

    def ending(self, sources: list[str], targets: list[str]) -> np.ndarray:
        reading = self.read(sources, targets)
        paid = reading.summed(self._paid(reading.texts, self.weights.keys() - self._stepwise))
        several = np.flatnonzero(np.bincount(reading.lines) > 1)
        if len(several) and self.steps:
            # The steps were paid as one long sentence. Take that back, and pay for each sentence.
            lines = [sources[i] for i in several], [targets[i] for i in several]
            apart = self.read(*lines)
            paid[several] += apart.summed(self._paid(apart.texts, self._stepwise))
            paid[several] -= self._paid(Texts(*lines, self.steps), self._stepwise)
        return paid

    def explain(
        self, sources: Sequence[str], targets: Sequence[str], first_line: int = 1
    ) -> TokenValues:
        """Each target token with its reward. An end token's includes the sentence features.

        With no translator, each sentence is one token.
        """
        return self._explain(self._read_within_limit(sources, targets, first_line))

    def token_values(
        self, sources: Sequence[str], targets: Sequence[str], first_line: int = 1
    ) -> dict[str, TokenValues]:
        """`explain` as "rewards", and unweighted values from each feature that can place them."""
        reading = self._read_within_limit(sources, targets, first_line)
        texts = reading.texts
        found = {"steps": self._beside_tokens(texts, texts.step_scores)} if self.steps else {}
        for part in self.parts:
            found |= part.token_values(texts)
        joined = {name: reading.joined(rows) for name, rows in found.items()}
        return joined | {"rewards": self._explain(reading)}

    def _explain(self, reading: Reading) -> TokenValues:
        texts = reading.texts
        rows = [[(target, 0.0)] for target in texts.targets]
        if self.steps:
            paid = score_each_step(self.scorer(), *texts.tokens(self.vocabulary))
            rows = self._beside_tokens(texts, paid)
        endings = self._paid(texts, self.weights.keys() - self._stepwise).tolist()
        for row, ending in zip(rows, endings, strict=True):
            row[-1] = (row[-1][0], row[-1][1] + ending)
        return reading.joined(rows)

    @property
    def _translator(self) -> StepScores:
        if self.steps is None:
            raise InputError("this reward has no translator: it can score, filter and rerank")
        return self.steps

    @property
    def _twin(self) -> dict[str, Network]:
        """The first feature that has one, if any, by its name."""
        return dict([(part.names[0], part.twin) for part in self.parts if part.twin][:1])

    @property
    def _stepwise(self) -> set[str]:
        """The features that are paid step by step."""
        return {"steps", "length", *self._twin}

    def _beside_tokens(self, texts: Texts, values: list[list[float]]) -> TokenValues:
        pieces = map(self.vocabulary.pieces, texts.tokens(self.vocabulary)[1])
        return [list(zip(*row, strict=True)) for row in zip(pieces, values, strict=True)]

    def _paid(self, texts: Texts, names: Collection[str]) -> np.ndarray:
        """(M,) the weighted sum of these features."""
        paying = [name for name in self.feature_names if name in names and self.weights.get(name)]
        columns = self.columns(texts, paying)
        terms = (self.weights[name] * columns[name] for name in paying if name in columns)
        return sum(terms, np.zeros(len(texts.sources)))

    def _read_within_limit(
        self, sources: Sequence[str], targets: Sequence[str], first_line: int
    ) -> Reading:
        reading = self.read(sources, targets)
        sides = reading.texts.tokens(self.vocabulary) if self.steps else ()
        for side, encoded in zip(("source", "target"), sides, strict=False):
            for line, tokens in zip(reading.lines, encoded, strict=True):
                if len(tokens) > self.vocabulary.max_tokens:
                    raise InputError(
                        f"{side} line {first_line + line} has {len(tokens)} tokens; "
                        f"the limit is {self.vocabulary.max_tokens}"
                    )
        return reading
