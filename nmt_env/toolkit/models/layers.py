"""The layers of the built-in networks. Each maps (N, T, D) to (N, T, D)."""

from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor, nn

from nmt_env.toolkit.fast.kernels import (
    Places,
    append,
    attend,
    attend_source,
    attention_operand,
    causal_bias,
    linear,
    merge_heads,
    padding_bias,
    place,
    split_heads,
    widen,
)
from nmt_env.toolkit.fast.lstm import one_step


class Linear(nn.Linear):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight)


class FeedForward(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(Linear(width, 2 * width), nn.ReLU(), Linear(2 * width, width))


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.inputs, self.output = Linear(width, 3 * width), Linear(width, width)

    def forward(self, x: Tensor, valid: Tensor, bias: Tensor) -> Tensor:
        """Read a whole source."""
        return self._attend(*self._project(x), bias)

    def step(
        self, x: Tensor, cache: list[Tensor], past: int | Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """Read further target positions, after the `past` ones that are in `cache`."""
        q, *new = self._project(x)
        if isinstance(past, Tensor):  # (N, 1): each row stands at a position of its own
            cache = [place(old, own, past[:, 0]) for old, own in zip_longest(cache, new)]
            seen = torch.arange(int(past.max()) + 1, device=x.device) <= past
            k, v = (part[:, :, : seen.shape[1]] for part in cache)
            return self._attend(q, k, v, padding_bias(seen, q.dtype)), cache
        cache = [append(old, own, past) for old, own in zip_longest(cache, new)]
        k, v = (part[:, :, : past + x.shape[1]] for part in cache)
        return self._attend(q, k, v, causal_bias(x.shape[1], past, q)), cache

    def _project(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        q, k, v = (split_heads(part, self.heads) for part in self.inputs(x).chunk(3, dim=-1))
        return q, k, v

    def _attend(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> Tensor:
        return self.output(merge_heads(attend(q, k, v, bias, q.shape[-1] ** -0.5)))


class CrossAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.memory = Linear(width, width), Linear(width, 2 * width)
        self.output = Linear(width, width)

    def remember(self, encoded: Tensor) -> list[Tensor]:
        """The (B, H, S, d) keys and values of the sources."""
        parts = self.memory(encoded).chunk(2, dim=-1)
        return [attention_operand(split_heads(part, self.heads)) for part in parts]

    def forward(
        self, x: Tensor, memory: list[Tensor], bias: Tensor, places: Places | None
    ) -> Tensor:
        k, v = memory
        return self.output(attend_source(self.query(x), k, v, bias, k.shape[-1] ** -0.5, places))


class _LSTM(nn.LSTM):
    def train(self, mode: bool = True) -> _LSTM:
        """cuDNN has gradients in training mode only. Without dropout the modes agree."""
        return super().train(True)

    def forward(self, x: Tensor, state: Any = None) -> Any:  # type: ignore[override]
        if not x.is_cuda:
            return super().forward(x, state)
        # Autocast would run cuDNN in float16, in which unscaled gradients underflow.
        with torch.autocast("cuda", enabled=False):
            y, state = super().forward(widen(x), state)
        return y.to(x.dtype), state


class BidirectionalLSTM(nn.Module):
    """Reverses each row within its length, because packed sequences have no fused CPU kernel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.rightward = _LSTM(width, width // 2, batch_first=True)
        self.leftward = _LSTM(width, width // 2, batch_first=True)
        self.output = Linear(width, width)

    def forward(self, x: Tensor, valid: Tensor, bias: Tensor) -> Tensor:
        count, length = valid.shape
        mirrored = (valid.sum(1, keepdim=True) - 1 - torch.arange(length, device=x.device)) % length
        order = (mirrored + length * torch.arange(count, device=x.device)[:, None]).flatten()

        def flip(y: Tensor) -> Tensor:
            return y.flatten(0, 1).index_select(0, order).view(y.shape)

        both = [self.rightward(x)[0], flip(self.leftward(flip(x))[0])]
        return self.output(torch.cat(both, dim=-1))


class CausalLSTM(nn.Module):
    """No input feeding, so that teacher forcing is one fused call."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = _LSTM(width, width, batch_first=True)

    def step(
        self, x: Tensor, cache: list[Tensor], past: int | Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        if cache and x.is_cpu and x.shape[1] == 1 and not torch.is_grad_enabled():
            h, c = one_step(self.lstm, x[:, 0], *cache)
            return h[:, None].to(x.dtype), [h, c]
        y, (h, c) = self.lstm(x, (cache[0][None], cache[1][None]) if cache else None)
        return y, [h[0], c[0]]
