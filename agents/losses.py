"""Advantages and policy losses. Axes: B sources, K samples of each, T steps.

Step tensors are zero at padding. Losses are sums: the agent divides by the number of tokens.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def leave_one_out(returns: Tensor) -> Tensor:
    """A_k = R_k - mean of the other samples' R (Kool et al., 2019). (B, K) -> (B, K)."""
    count = returns.shape[1]
    return (returns - returns.mean(dim=1, keepdim=True)) * count / max(1, count - 1)


def group_normalised(returns: Tensor) -> Tensor:
    """A_k = (R_k - mean R) / std R (Shao et al., 2024), zero for equal R. (B, K) -> (B, K)."""
    centred = returns - returns.mean(dim=1, keepdim=True)
    return centred / (centred.square().mean(dim=1, keepdim=True).sqrt() + 1e-3)


def generalised_advantages(rewards: Tensor, values: Tensor, mask: Tensor, lam: float) -> Tensor:
    """A_t = sum_l lam^l (r_{t+l} + V_{t+l+1} - V_{t+l}), with discount 1 (Schulman et al., 2016).

    Args:
        rewards, values, mask: (B, K, T).
    """
    values = values.detach() * mask
    errors = rewards + F.pad(values[..., 1:], (0, 1)) - values
    steps = torch.arange(errors.shape[-1], device=errors.device, dtype=errors.dtype)
    return errors @ (lam ** (steps[:, None] - steps).clamp(min=0)).tril()


def policy_gradient(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """L = -sum A log pi(a | s) (Williams, 1992).

    Args:
        log_probs: (B, K, T). advantages: (B, K, T) or (B, K, 1).
    """
    return -(log_probs * advantages.detach()).sum()


def clipped_surrogate(
    log_probs: Tensor, old_log_probs: Tensor, advantages: Tensor, mask: Tensor, clip: float
) -> Tensor:
    """L = -sum min(r A, clip(r, 1 - e, 1 + e) A), where r = pi / pi_old (Schulman et al., 2017).

    Args:
        log_probs, old_log_probs, advantages, mask: (B, K, T).
    """
    ratio, advantages = (log_probs - old_log_probs.detach()).exp(), advantages.detach() * mask
    return -torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages).sum()


def expected_risk(log_probs: Tensor, returns: Tensor, distinct: Tensor, sharpness: float) -> Tensor:
    """L = -sum_k Q_k R_k, with Q = softmax(alpha log pi) over distinct samples (Shen et al., 2016).

    Args:
        log_probs, returns: (B, K) of whole paths. distinct: (B, K) bool, False for repeats.
    """
    q = (sharpness * log_probs).masked_fill(~distinct, -torch.inf).softmax(dim=1)
    return -(q * returns.detach()).sum()


def memory_weights(log_probs: Tensor, floor: float) -> tuple[Tensor, Tensor]:
    """The weights of the remembered path m, and of a sample y that is not m (Liang et al., 2018).

        grad E[A] = pi(m) A(m) grad log pi(m) + E_y [y != m] A(y) grad log pi(y)

    So they are pi(m) and 1, which is exact. A good path that is still improbable would then be
    learned slowly, so its weight is raised to w = max(pi(m), floor), and the samples share 1 - w.

    Args:
        log_probs: (B,) log pi(m).

    Returns:
        (B,) w, and (B,) (1 - w) / (1 - pi(m)).
    """
    probabilities = log_probs.detach().exp()
    lowered = torch.where(probabilities < floor, (1 - floor) / (1 - probabilities), 1.0)
    return probabilities.clamp(min=floor), lowered
