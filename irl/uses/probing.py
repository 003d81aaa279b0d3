"""How often a reward prefers the reference to each kind of corrupted output."""

from collections.abc import Sequence

from irl.corruptions import KINDS, UNSEEN, Corrupter
from irl.pool import usable
from nmt_env.rewards.learned import LearnedReward
from nmt_env.toolkit.text.corpus import Pair, sides


def probe(reward: LearnedReward, pairs: Sequence[Pair], seed: int = 0) -> dict[str, float]:
    """For each kind, the share of pairs whose reference scores strictly higher.

    The weights were fitted against `KINDS`, and never against `UNSEEN`.
    """
    pairs = usable(reward, pairs, "the probe")
    corrupter = Corrupter(pairs, seed)
    wins: dict[str, list[bool]] = {kind: [] for kind in (*KINDS, *UNSEEN)}
    bad = [(pair, *item) for pair in pairs for item in corrupter.each(pair, list(wins))]
    scored = [*pairs, *(Pair(pair.source, text) for pair, _, text in bad)]
    scores = dict(zip(scored, reward.score(*sides(scored)), strict=True))
    for pair, kind, text in bad:
        wins[kind].append(scores[pair] > scores[Pair(pair.source, text)])
    return {kind: sum(won) / len(won) for kind, won in wins.items() if won}
