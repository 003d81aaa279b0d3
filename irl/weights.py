"""Fitting sentence-level weights to finished candidates. The loss is convex in the weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from irl.losses import expected_features, ranking_nce
from nmt_env.rewards.learned import LearnedReward


@dataclass(frozen=True)
class Candidates:
    """Up to K finished translations for each of B sources. The reference is at k = 0."""

    features: Tensor  # (B, K, F)
    valid: Tensor  # (B, K) bool, False for padding
    log_q: Tensor  # (B, K) for samples from q; zero for a set that was not sampled

    @classmethod
    def of(
        cls,
        reward: LearnedReward,
        sources: Sequence[str],
        groups: Sequence[Sequence[str]],
        log_q: Sequence[Sequence[float]] | None = None,
    ) -> "Candidates":
        sizes = torch.tensor([len(group) for group in groups])
        valid = torch.arange(int(sizes.max())) < sizes[:, None]
        repeated = [source for source, group in zip(sources, groups, strict=True) for _ in group]
        counts = torch.from_numpy(reward.features(repeated, [t for group in groups for t in group]))
        features = counts.new_zeros(*valid.shape, counts.shape[1])
        features[valid] = counts
        noise = counts.new_zeros(valid.shape)
        if log_q is not None:
            noise[valid] = counts.new_tensor([value for row in log_q for value in row])
        return cls(features, valid, noise)

    def loss(self, weights: Tensor) -> Tensor:
        return ranking_nce(self.features @ weights, self.log_q, self.valid).sum()

    def expected(self, weights: Tensor) -> Tensor:
        """(B, F) E[f] under exp R / Z: each sample counts exp R / q within its source."""
        return expected_features(self.features, self.features @ weights - self.log_q, self.valid)


def minimise(loss: Callable[[Tensor], Tensor], start: Tensor, at_least_zero: Tensor) -> Tensor:
    """Newton's method on a convex loss, holding at zero the marked weights that would go below.

    Args:
        start: (F,) float64. at_least_zero: (F,) bool.
    """
    weights = start.clone()
    for _ in range(100):
        gradient = torch.func.grad(loss)(weights)
        free = ~(at_least_zero & (weights <= 0) & (gradient > 0))
        hessian = torch.autograd.functional.hessian(loss, weights)
        step, before = torch.zeros_like(weights), loss(weights)
        step[free] = torch.linalg.solve(hessian[free][:, free], gradient[free])
        for size in 0.5 ** np.arange(30):
            moved = weights - size * step
            moved = torch.where(at_least_zero, moved.clamp(min=0), moved)
            if loss(moved) < before:
                break
        if not before - loss(moved) > 1e-9:
            break
        weights = moved
    return weights


def fit_weights(
    sets: Sequence[tuple[float, Candidates]],
    start: Tensor,
    free: Tensor,
    at_least_zero: Tensor,
    strength: float = 1.0,
) -> Tensor:
    """argmin over the `free` weights of sum share * loss(set) + strength |weights - start|^2 / 2.

    Args:
        sets: each with its share. start: (F,) float64. free, at_least_zero: (F,) bool.
    """

    def loss(values: Tensor) -> Tensor:
        weights, penalty = start.masked_scatter(free, values), (values - start[free]).square().sum()
        return sum((share * own.loss(weights) for share, own in sets), strength * penalty / 2)

    return start.masked_scatter(free, minimise(loss, start[free], at_least_zero[free]))
