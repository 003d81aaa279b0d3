"""The learned reward: R(x, y) = weights . (sum of rho, length, sentence-level features)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from nmt_env.rewards.base import Actions, References, Reward
from nmt_env.rewards.features import (
    SURFACE,
    TextFunction,
    call_checked,
    judge_scores,
    surface_features,
)
from nmt_env.rewards.steps import StepScores
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.network import Network, Scorer
from nmt_env.toolkit.search.beam import Hypothesis
from nmt_env.toolkit.search.paths import score_each_step
from nmt_env.toolkit.search.translation import Ranker, ranked_translations
from nmt_env.toolkit.text.corpus import format_pair
from nmt_env.toolkit.text.lines import clean, require_aligned
from nmt_env.toolkit.text.vocabulary import Tokens, Vocabulary

REWARD_BEAM = 12  # wider than a local model's: the sentence-level features choose among the paths

TokenScores = dict[str, list[list[float]]]  # by network, then pair, then token


@dataclass(frozen=True)
class LearnedReward(Reward):
    """Needs no reference. R is comparable only between translations of one source."""

    steps: StepScores
    judges: Mapping[str, Network] = field(default_factory=dict)
    custom: Mapping[str, TextFunction] = field(default_factory=dict)  # users' own features
    weights: Mapping[str, float] = field(default_factory=lambda: {"steps": 1.0})  # others are 0
    filter_weights: Mapping[str, float] = field(default_factory=dict)  # see irl.uses.filtering
    length_ratio: float = 1.0  # the references' characters for each source character
    adequacy_floor: float = 0.0  # for each source character; below it, `inadequate` counts
    folder: Path | None = None  # where it was loaded from

    def __deepcopy__(self, memo: dict) -> "LearnedReward":
        return self  # Gymnasium copies an environment's options for each wrapper.

    @property
    def network(self) -> Network:
        return self.steps.network

    @property
    def vocabulary(self) -> Vocabulary:
        return self.network.vocabulary

    @property
    def feature_names(self) -> list[str]:
        derived = ["inadequate"] if "adequacy" in self.judges else []
        return ["steps", "length", *self.judges, *self.custom, *SURFACE, *derived]

    def with_weights(self, weights: Mapping[str, float]) -> "LearnedReward":
        """A reward that shares the networks, with these weights changed."""
        if unknown := set(weights) - set(self.feature_names):
            raise InputError(f"the reward has no feature named {', '.join(sorted(unknown))}")
        return replace(self, weights={**self.weights, **{k: float(v) for k, v in weights.items()}})

    @property
    def pair(self) -> str:
        return format_pair(self.network.languages)

    @property
    def actions(self) -> Actions:
        return Actions(self.vocabulary, self.folder)

    def total(self, sources: list[str], targets: list[str], references: References) -> np.ndarray:
        return np.array(self.score(sources, targets))

    def shares(self, sources: list[str], targets: list[str]) -> dict[str, np.ndarray]:
        columns = zip(self.feature_names, self.features(sources, targets).T, strict=True)
        return {name: self.weights.get(name, 0.0) * values for name, values in columns}

    def step_scorer(self, vocabulary: Vocabulary) -> Scorer | None:
        return self.scorer() if vocabulary.fingerprint == self.vocabulary.fingerprint else None

    def scorer(self) -> Scorer:
        """What each step pays, before the sentence-level features."""
        return self.steps.scorer(self.weights["steps"], self.weights.get("length", 0.0))

    def token_scores(self, sources: Sequence[str], targets: Sequence[str]) -> TokenScores:
        """What `steps` and each judge's feature are the sums of."""
        sources, targets, encoded, paths = self._prepare(sources, targets)
        steps = score_each_step(self.steps.scorer(), encoded, paths)
        return {"steps": steps, **self._judged(sources, targets, set(self.judges))}

    def features(
        self, sources: Sequence[str], targets: Sequence[str], scores: TokenScores | None = None
    ) -> np.ndarray:
        """(N, F) feature counts f(x, y), in the order of `feature_names`.

        Args:
            scores: these pairs' `token_scores`, if the caller has them already.
        """
        scores = scores or self.token_scores(sources, targets)
        sources, targets = list(map(clean, sources)), list(map(clean, targets))
        counts = self._counts(sources, targets, scores, set(self.custom))
        counts["length"] = np.array(list(map(len, scores["steps"])))
        return np.column_stack([counts[name] for name in self.feature_names])

    def ending(self, sources: list[str], targets: list[str]) -> np.ndarray:
        """(N,) what the last step pays beside its rho."""
        needed = {name for name, weight in self.weights.items() if weight}
        needed |= {"adequacy"} if "inadequate" in needed else set()
        counts = self._counts(sources, targets, self._judged(sources, targets, needed), needed)
        terms = (self.weights.get(name, 0.0) * values for name, values in counts.items())
        return sum(terms, np.zeros(len(sources)))

    def step_rewards(
        self, sources: list[str], encoded: Sequence[Tokens], paths: Sequence[Tokens]
    ) -> list[list[float]]:
        """What each action of finished paths is paid."""
        rewards = score_each_step(self.scorer(), encoded, paths)
        endings = self.ending(sources, self.vocabulary.decode(paths)).tolist()
        return [[*steps[:-1], steps[-1] + end] for steps, end in zip(rewards, endings, strict=True)]

    def explain(
        self, sources: Sequence[str], targets: Sequence[str], first_line: int = 1
    ) -> list[list[tuple[str, float]]]:
        """Each target token with its reward. The end token's includes the sentence features."""
        sources, _, encoded, paths = self._prepare(sources, targets, first_line)
        rewards = zip(paths, self.step_rewards(sources, encoded, paths), strict=True)
        return [list(zip(self.vocabulary.pieces(path), row, strict=True)) for path, row in rewards]

    def score(
        self, sources: Sequence[str], targets: Sequence[str], first_line: int = 1
    ) -> list[float]:
        """R(x, y) of each pair. An empty target is the end token alone."""
        sources, _, encoded, paths = self._prepare(sources, targets, first_line)
        return [sum(row) for row in self.step_rewards(sources, encoded, paths)]

    def rank_own(
        self, sources: list[str], paths: list[Hypothesis], texts: list[str]
    ) -> list[float]:
        """The `Ranker` for paths found with `scorer`: the whole of R, with no length penalty."""
        return (self.ending(sources, texts) + [path.score for path in paths]).tolist()

    def reranker(self, own_weight: float = 0.0) -> Ranker:
        """The `Ranker` for another model's paths: R + own_weight * that model's score."""

        def rank(sources: list[str], paths: list[Hypothesis], texts: list[str]) -> list[float]:
            scores = zip(self.score(sources, texts), paths, strict=True)
            return [score + own_weight * path.score for score, path in scores]

        return rank

    def translate(self, sources: Sequence[str], beam: int = REWARD_BEAM) -> list[str]:
        """Beam search on the summed step scores, then the finished path with the highest R."""
        return [
            best.text
            for best, *_ in ranked_translations(self.scorer(), self.rank_own, sources, beam)
        ]

    def _prepare(
        self, sources: Sequence[str], targets: Sequence[str], first_line: int = 1
    ) -> tuple[list[str], list[str], list[Tokens], list[Tokens]]:
        require_aligned("the source", len(sources), "the target", len(targets))
        sources, targets = list(map(clean, sources)), list(map(clean, targets))
        encode = self.vocabulary.encode_within_limit
        encoded = encode(sources, source=True, first_line=first_line)
        return sources, targets, encoded, encode(targets, first_line=first_line)

    def _judged(self, sources: list[str], targets: list[str], needed: set[str]) -> TokenScores:
        names = filter(needed.__contains__, self.judges)
        return {name: judge_scores(name, self.judges[name], sources, targets) for name in names}

    def _counts(
        self, sources: list[str], targets: list[str], scores: TokenScores, needed: set[str]
    ) -> dict[str, np.ndarray]:
        """(N,) for each of `scores`, each guard, and each user's feature that is `needed`."""
        rows = [
            surface_features(*pair, self.length_ratio)
            for pair in zip(sources, targets, strict=True)
        ]
        counts = dict(zip(SURFACE, np.reshape(rows, (-1, len(SURFACE))).T, strict=True))
        counts |= {name: np.array(list(map(sum, own))) for name, own in scores.items()}
        for name in filter(needed.__contains__, self.custom):
            counts[name] = call_checked(f"the feature {name}", self.custom[name], sources, targets)
        if "adequacy" in counts:
            floor = self.adequacy_floor * np.array([len(source) + 1 for source in sources])
            counts["inadequate"] = np.minimum(0, counts["adequacy"] - floor)
        return counts
