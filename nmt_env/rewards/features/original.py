"""The pretrained translator as it was before fine-tuning, beside the fine-tuned one."""

from collections.abc import Mapping

from nmt_env.rewards.features.judge import Judge
from nmt_env.toolkit.models.network import Network

MOST_SHARE = 1 / 3  # of the two models' weight; chosen on dev


class Original(Judge):
    """log p(y | x) under the model as given, which holds back a translator that has overfitted."""

    names = ("original",)
    either_sign = ("original",)

    @property
    def twin(self) -> Network:
        return self.network

    def samples(self, sources: list[str], count: int) -> list[list[str]]:
        return []  # Its greedy translations are among the negatives, at a fraction of the cost.

    def for_decoding(self, weights: Mapping[str, float]) -> dict[str, float]:
        """A fine-tuned translator is overconfident, so the fit may move all of its weight here.
        Its best paths are still the better."""
        total = weights["steps"] + weights["original"]
        shared = {"steps": (1 - MOST_SHARE) * total, "original": MOST_SHARE * total}
        return shared if weights["original"] > MOST_SHARE * total else {}
