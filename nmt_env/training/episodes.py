"""What a policy reports to a reward learner. `agents` and `irl` meet only through this."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple


class Episodes(NamedTuple):
    """One source's episodes under the current policy q."""

    output: str  # what the agent takes to be the best translation
    samples: list[str]
    log_q: list[float]  # of the reference, and then of each sample


# The episodes of some agreed sources, and the weights now paid -> the weights to pay next.
Refit = Callable[[Sequence[Episodes], Mapping[str, float]], Mapping[str, float]]
