"""The locally normalised loss."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from nmt_env.toolkit.fast.kernels import linear, transposed_product
from nmt_env.toolkit.models.hardware import compute_dtype
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.search.paths import Paths, hidden_states
from nmt_env.toolkit.text.vocabulary import Tokens

SMOOTHING = 0.1
_LOGITS = 1 << 22  # held at once on a CPU


def local_nll(
    network: Network, hidden: Tensor, paths: Paths, smoothing: float = SMOOTHING
) -> Tensor:
    """Label-smoothed negative log-likelihood, summed over the unmasked steps.

        L = sum_t log Z(s_t) - (1 - e) z(s_t, a_t) - e mean_a z(s_t, a)

    Args:
        hidden: (B, K, T, D) phi(s_t), from which the output layer gives the logits z.
    """
    weight, bias = network.output_layer()
    hidden, dtype = hidden.flatten(0, 2), compute_dtype(weight)
    with torch.autocast(hidden.device.type, enabled=False):
        return _FusedLoss.apply(
            hidden.to(dtype), weight, bias, paths.actions.flatten(), paths.mask.flatten(), smoothing
        )


def pairs_nll(
    network: Network, examples: Sequence[tuple[Tokens, Tokens]], smoothing: float = SMOOTHING
) -> Tensor:
    """`local_nll` of a batch of (source, target) pairs."""
    paths = Paths.of([[target] for _, target in examples], network.device)
    state = network.start([source for source, _ in examples])
    return local_nll(network, hidden_states(network, state, paths), paths, smoothing)


class _FusedLoss(torch.autograd.Function):
    """Takes the gradient, softmax - target, while each slice of logits is still in the cache."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        actions: Tensor,
        mask: Tensor,
        smoothing: float,
    ) -> Tensor:
        size, wide = len(weight), weight.dtype
        table, shift = weight.to(hidden.dtype), None if bias is None else bias.to(hidden.dtype)
        mean_logits = hidden.to(wide) @ weight.mean(0) + (0 if bias is None else bias.mean())
        loss = -smoothing * (mean_logits * mask).sum()
        grad_hidden, grad_weight, grad_bias = [], torch.zeros_like(weight), weight.new_zeros(size)
        rows = max(1, _LOGITS // size // 160) * 160 if hidden.is_cpu else 16_384
        for x, a, m in zip(hidden.split(rows), actions.split(rows), mask.split(rows), strict=True):
            a, m = a[:, None], m[:, None].to(x.dtype)
            logits = linear(x, table, shift)
            grad = logits.softmax(-1)
            probability = grad.gather(1, a).to(wide)
            # log Z = z_a - log p_a
            terms = smoothing * logits.gather(1, a) - probability.clamp(min=1e-30).log()
            loss += (terms * m).sum()
            grad.scatter_(1, a, (probability - (1 - smoothing)).to(x.dtype)).sub_(smoothing / size)
            grad_hidden.append(linear(grad, table.T) * m)
            if weight.requires_grad:
                grad_weight += transposed_product(grad, x * m)
                grad_bias += (m.T @ grad)[0]
        ctx.save_for_backward(torch.cat(grad_hidden), grad_weight, grad_bias)
        return loss

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(ctx.saved_tensors, ctx.needs_input_grad, strict=False)
        return (*(saved * grad if needed else None for saved, needed in pairs), None, None, None)
