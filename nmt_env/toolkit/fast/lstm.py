"""One step of an LSTM. torch's fused kernel would lay its weights out again for each step."""

import torch
from torch import Tensor, nn

from nmt_env.toolkit.fast.kernels import linear, widen


def one_step(lstm: nn.LSTM, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """The next (h, c) of a one-layer `lstm`, without gradients. All are (N, D)."""
    ((input_weight, state_weight, input_bias, state_bias),) = lstm.all_weights
    gates = widen(linear(x, input_weight, input_bias)).add_(linear(h, state_weight, state_bias))
    enter, forget, new, leave = gates.chunk(4, dim=-1)
    new.mul_(2)  # tanh z = 2 sigmoid(2 z) - 1, so one pass serves all four gates.
    gates.sigmoid_()
    c = torch.addcmul(forget * c, enter, new.mul_(2).sub_(1))
    return leave * c.mul(2).sigmoid_().mul_(2).sub_(1), c
