"""How often a reward prefers the reference to each kind of corrupted output."""

from collections.abc import Sequence

from irl.corruptions import KINDS, Corrupter
from nmt_env.rewards.learned import LearnedReward
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.training.examples import short_enough


def probe(reward: LearnedReward, pairs: Sequence[Pair], seed: int = 0) -> dict[str, float]:
    """For each kind, the share of pairs whose reference scores strictly higher."""
    pairs = list(short_enough(reward.vocabulary, pairs, "the probe"))
    corrupter = Corrupter(pairs, seed)
    rivals = [(pair, *item) for pair in pairs for item in corrupter.all_kinds(pair).items()]
    scored = [*pairs, *(Pair(pair.source, text) for pair, _, text in rivals)]
    scores = dict(zip(scored, reward.score(*sides(scored)), strict=True))
    wins: dict[str, list[bool]] = {kind: [] for kind in KINDS}
    for pair, kind, text in rivals:
        wins[kind].append(scores[pair] > scores[Pair(pair.source, text)])
    return {kind: sum(won) / len(won) for kind, won in wins.items() if won}
