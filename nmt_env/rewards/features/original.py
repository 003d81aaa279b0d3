"""The pretrained translator as it was before fine-tuning, beside the fine-tuned one."""

import numpy as np

from nmt_env.rewards.features.base import Columns, Texts
from nmt_env.rewards.features.judge import Judge

CLIP = 6.0  # nats: one token that fine-tuning has all but ruled out must not decide a sentence


class Original(Judge):
    """It must have the tokens of the reward's translator. With d_t = log p_t - log original_t:

        original = sum_t log original_t        abandoned = sum_t clip(d_t, -CLIP, 0)

    `original` holds back a translator that has overfitted. `abandoned` marks the wording that
    fine-tuning turned away from, such as a register that the references never use.
    """

    names = ("original", "abandoned")
    either_sign = ("original",)

    def samples(self, sources: list[str], count: int) -> list[list[str]]:
        return []  # Its greedy translations are among the negatives, at a fraction of the cost.

    def values(self, texts: Texts) -> Columns:
        rows = zip(texts.step_scores, self.log_probs(texts), strict=True)
        ratios = [np.subtract(tuned, original).clip(-CLIP, 0).sum() for tuned, original in rows]
        return {**super().values(texts), "abandoned": np.array(ratios)}
