"""The mean of two fine-tunings of one model often beats both (Wortsman et al., 2022)."""

import torch

from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.search.translation import translate
from nmt_env.toolkit.training.selection import Best, DevSet


@torch.no_grad()
def average_if_better(network: Network, other: Network, dev: DevSet) -> Best:
    """Give `network` the mean of its weights and `other`'s, unless that is no better on dev.

    Returns:
        Both evaluations: step 0 is `network` as it was, and step 1 the mean.
    """
    best = Best()

    def judge(step: int) -> None:
        evaluation = dev.evaluate(lambda sources: translate(network, sources, 1, strict=False))
        best.offer(network, evaluation, step)

    judge(0)
    for ours, theirs in zip(network.parameters(), other.parameters(), strict=True):
        ours.lerp_(theirs, 0.5)
    judge(1)
    best.restore(network)
    return best
