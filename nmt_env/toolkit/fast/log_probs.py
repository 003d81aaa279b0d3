"""The log-probabilities of chosen actions, in one table that is also their gradient's."""

from typing import Any

import torch
from torch import Tensor

from nmt_env.toolkit.fast.kernels import widen

BANNED_LOGIT = -100.0  # probability zero in float32, yet a finite reward


class ChosenLogProbs(torch.autograd.Function):
    """d log p(a) / dz = onehot(a) - p. Both passes overwrite the (U, V) logits z."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, banned: Tensor, rows: Tensor, actions: Tensor) -> Tensor:
        table = logits.detach().index_fill_(-1, banned, BANNED_LOGIT)
        ctx.save_for_backward(torch.log_softmax(table, -1, out=table), banned, rows, actions)
        return widen(table[rows, actions])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        table, banned, rows, actions = ctx.saved_tensors
        total = grad.new_zeros(len(table)).index_add_(0, rows, grad)
        table.exp_().mul_(-total[:, None].to(table.dtype))
        table.index_put_((rows, actions), grad.to(table.dtype), accumulate=True)
        return table.index_fill_(-1, banned, 0), None, None, None
