"""Globally normalised losses. Axes: B sources, K candidates, F features."""

import torch
from torch import Tensor


def global_nll(scores: Tensor, valid: Tensor) -> Tensor:
    """The MaxEnt IRL loss (Ziebart et al., 2008), or globally normalised loss (Andor et al., 2016).

        L = log sum_k exp(R_k) - R_0

    Exact when the candidates are all paths, else a lower bound.

    Args:
        scores: (B, K) path scores. Gold is at k = 0.
        valid: (B, K) bool, False for padding.

    Returns:
        (B,) loss in nats.
    """
    if scores.ndim != 2 or valid.shape != scores.shape:
        raise ValueError(f"expected (B, K): {scores.shape}, {valid.shape}")
    return scores.masked_fill(~valid, -torch.inf).logsumexp(dim=1) - scores[:, 0]


def ranking_nce(scores: Tensor, log_q: Tensor, valid: Tensor) -> Tensor:
    """Ranking noise-contrastive estimation (Ma and Collins, 2018).

        L = log sum_k exp(R_k - log q_k) - (R_0 - log q_0)

    Consistent for any K >= 2 when candidates 1.. are independent samples from q, repeats kept.

    Args:
        scores, log_q, valid: (B, K). Gold is at k = 0.
    """
    return global_nll(scores - log_q.detach(), valid)


def expected_features(features: Tensor, log_weights: Tensor, valid: Tensor) -> Tensor:
    """E[f] = sum_k softmax(log_weights)_k f_k. Less f_0, this is the losses' gradient in theta.

    Args:
        features: (B, K, F). log_weights: (B, K), R for a set of paths or R - log q for samples.

    Returns:
        (B, F)
    """
    weights = log_weights.masked_fill(~valid, -torch.inf).softmax(dim=1)
    return (weights[..., None] * features).sum(dim=1)


def self_normalisation(scores: Tensor) -> Tensor:
    """(log sum_a exp rho(s, a))^2, zero when rho is a log-probability (Goyal et al., 2019).

    Args:
        scores: (N, V).
    """
    return scores.logsumexp(dim=-1).square()
