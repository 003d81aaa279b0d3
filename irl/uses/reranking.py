"""Choosing among any systems' translations by the reward."""

from collections.abc import Sequence

from nmt_env.rewards.learned import LearnedReward
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.lines import require_aligned


def candidate_scores(
    reward: LearnedReward, sources: Sequence[str], candidates: Sequence[Sequence[str]]
) -> list[list[float]]:
    """R of each source's candidates. Equal texts are scored once, so they tie exactly."""
    if any(isinstance(texts, str) for texts in (sources, *candidates)):
        raise TypeError("expected a list of sources, and a list of candidates for each")
    require_aligned("the source", len(sources), "the list of candidates", len(candidates))
    groups = [[(x, y) for y in own] for x, own in zip(sources, candidates, strict=True)]
    pairs = list(dict.fromkeys(pair for group in groups for pair in group))
    scores = reward.score([x for x, _ in pairs], [y for _, y in pairs])
    known = dict(zip(pairs, scores, strict=True))
    return [[known[pair] for pair in group] for group in groups]


def rerank(
    reward: LearnedReward, sources: Sequence[str], candidates: Sequence[Sequence[str]]
) -> list[str]:
    """The best of each source's candidates, as it was given. The first wins a tie."""
    rows = list(zip(candidates, candidate_scores(reward, sources, candidates), strict=True))
    for number in (number for number, (own, _) in enumerate(rows, 1) if not own):
        raise InputError(f"source {number} has no candidate")
    return [own[scores.index(max(scores))] for own, scores in rows]
