"""Fitting sentence-level weights to finished candidates. The loss is convex in the weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from irl.losses import expected_features, ranking_nce


@dataclass(frozen=True)
class Candidates:
    """Up to K finished translations for each of B sources. The reference is at k = 0."""

    features: Tensor  # (B, K, F)
    valid: Tensor  # (B, K) bool, False for padding
    log_q: Tensor  # (B, K) for samples from q; zero for a set that was not sampled

    @classmethod
    def of(cls, features: np.ndarray, log_q: Sequence[Sequence[float]]) -> Candidates:
        """From (N, F) counts, in groups as long as the rows of `log_q`."""
        sizes = torch.tensor([len(row) for row in log_q])
        valid = torch.arange(int(sizes.max())) < sizes[:, None]
        padded = torch.zeros(*valid.shape, features.shape[1], dtype=torch.float64)
        noise = padded.new_zeros(valid.shape)
        padded[valid] = torch.from_numpy(features)
        noise[valid] = noise.new_tensor([value for row in log_q for value in row])
        return cls(padded, valid, noise)

    def joined(self, other: Candidates) -> Candidates:
        """With the negatives of `other`, each as heavy beside the reference as it was there."""
        log_q = other.log_q[:, 1:] - other.log_q[:, :1] + self.log_q[:, :1]
        return Candidates(
            torch.cat([self.features, other.features[:, 1:]], dim=1),
            torch.cat([self.valid, other.valid[:, 1:]], dim=1),
            torch.cat([self.log_q, log_q], dim=1),
        )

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
    pools: Sequence[Candidates], prior: Tensor, at_least_zero: Tensor, strength: float = 1.0
) -> Tensor:
    """argmin of the MaxEnt loss over all the sources of `pools` + strength |weights - prior|^2 / 2.

    Args:
        prior: (F,) float64. at_least_zero: (F,) bool.
    """

    def loss(weights: Tensor) -> Tensor:
        penalty = strength * (weights - prior).square().sum() / 2
        return sum((pool.loss(weights) for pool in pools), penalty)

    return minimise(loss, prior, at_least_zero)
