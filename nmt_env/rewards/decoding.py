"""Translating with a reward, and ranking another model's translations by it."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from nmt_env.rewards.base import Reward
from nmt_env.toolkit.models.network import Scorer
from nmt_env.toolkit.search.beam import Hypothesis
from nmt_env.toolkit.search.translation import Ranker, ranked_translations

REWARD_BEAM = 12  # wider than a local model's: the sentence-level features choose among the paths


class SearchableReward(Reward):
    """A reward that needs no reference, and whose step scores can guide a search."""

    @abstractmethod
    def scorer(self) -> Scorer:
        """What each step pays, before the sentence-level features."""

    def rank_own(
        self, sources: list[str], paths: list[Hypothesis], texts: list[str]
    ) -> list[float]:
        """The `Ranker` for paths found with `scorer`: the whole of R, with no length penalty."""
        return (self.ending(sources, texts) + [path.score for path in paths]).tolist()

    def reranker(self, own_weight: float = 0.0) -> Ranker:
        """The `Ranker` for another model's paths: R + own_weight * that model's score."""

        def rank(sources: list[str], paths: list[Hypothesis], texts: list[str]) -> list[float]:
            scores = self.total(sources, texts, [None] * len(texts))
            return (scores + [own_weight * path.score for path in paths]).tolist()

        return rank

    def translate(
        self, sources: Sequence[str], beam: int = REWARD_BEAM, **options: Any
    ) -> list[str]:
        """Beam search on the summed step scores, then the finished path with the highest R.

        Takes the `options` of `ranked_translations`.
        """
        options = {"margin": self.margin, **options}
        lists = ranked_translations(self.scorer(), self.rank_own, sources, beam, **options)
        return [best.text for best, *_ in lists]
