"""What a policy reports to a reward learner. `agents` and `irl` meet only through this."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.models.network import Scorer
from nmt_env.toolkit.search.paths import score_paths
from nmt_env.toolkit.search.sampling import sample
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.text.lines import chunks


class Episodes(NamedTuple):
    """One source's episodes under the current policy q."""

    output: str  # what the agent takes to be the best translation
    samples: list[str]
    log_q: list[float]  # of the reference, and then of each sample


# The episodes of some agreed sources, and the weights now paid -> the weights to pay next.
Refit = Callable[[Sequence[Episodes], Mapping[str, float]], Mapping[str, float]]


def sample_rivals(
    scorer: Scorer, pairs: Sequence[Pair], count: int, max_length: int
) -> tuple[list[list[str]], list[list[float]]]:
    """The `samples` and `log_q` of each pair. q is of the text, split afresh into tokens."""
    (sources, references), vocabulary = sides(pairs), scorer.network.vocabulary
    encoded = vocabulary.encode(sources, source=True)
    with mixed_precision(scorer.network.device):
        groups = list(map(vocabulary.decode, sample(scorer, encoded, count, max_length)))
        texts = [t for gold, own in zip(references, groups, strict=True) for t in (gold, *own)]
        repeated = [tokens for tokens in encoded for _ in range(count + 1)]
        log_q = score_paths(scorer, repeated, vocabulary.encode(texts))
    return groups, list(chunks(log_q, count + 1))
