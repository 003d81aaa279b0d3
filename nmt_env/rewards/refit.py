"""What a policy reports to a reward learner. `agents` and `irl` meet only through this."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.models.network import Scorer
from nmt_env.toolkit.search.decoding import length_cap
from nmt_env.toolkit.search.paths import score_paths
from nmt_env.toolkit.search.sampling import sample
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.text.vocabulary import Tokens


class Episodes(NamedTuple):
    """One source's episodes under a policy q."""

    output: str  # what the agent takes to be the best translation
    samples: list[str]
    log_q: list[float]  # of the reference, and then of each sample
    # What each sample chose, if the reward pays for these tokens. Its text may split otherwise.
    actions: list[Tokens] | None = None


# The episodes of some agreed sources, and the weights now paid -> the weights to pay next.
Refit = Callable[[Sequence[Episodes], Mapping[str, float]], Mapping[str, float]]


def sample_episodes(
    scorer: Scorer, pairs: Sequence[Pair], count: int, max_length: int | None = None
) -> list[Episodes]:
    """`count` samples for each pair's source. `output` is left empty."""
    (sources, references), vocabulary = sides(pairs), scorer.network.vocabulary
    encoded = vocabulary.encode(sources, source=True)
    experts = [
        path[: length_cap(vocabulary, source, max_length)]
        for source, path in zip(encoded, vocabulary.encode(references), strict=True)
    ]
    with mixed_precision(scorer.network.device):
        groups = sample(scorer, encoded, count, max_length)
        expert_log_q = score_paths(scorer, encoded, experts)
    episodes = []
    for first, group in zip(expert_log_q, groups, strict=True):
        actions, log_q = map(list, zip(*group, strict=True))
        episodes.append(Episodes("", vocabulary.decode(actions), [first, *log_q], actions))
    return episodes
