"""Products of 8-bit integers on oneDNN, with a scale for each row of either operand."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

# A narrower matrix costs more to round for than it saves, and so do fewer rows of input.
LEAST_WIDTH, LEAST_ROWS = 512, 16
_allowed = ContextVar("int8", default=False)


class Rounded(NamedTuple):
    """An (R, C) weight W, as about mean + scales * integers * spread."""

    integers: Tensor  # in oneDNN's layout
    scales: Tensor  # (R,)
    mean: Tensor | None  # (C,) for an output layer
    spread: Tensor | None  # (C,)


@contextmanager
def allowed(enabled: bool = True) -> Iterator[None]:
    """Let a CPU search and score with wide weights rounded. Gradients never use them."""
    token = _allowed.set(enabled or _allowed.get())
    try:
        yield
    finally:
        _allowed.reset(token)


def suits(weight: Tensor) -> bool:
    return _allowed.get() and min(weight.shape) >= LEAST_WIDTH and _works()


def round_weight(weight: Tensor) -> Rounded:
    """An output layer's columns are standardised first: in T5 a few would drown all the others."""
    mean = spread = None
    if len(weight) > 8 * weight.shape[1]:
        weight = weight - (mean := weight.mean(0))
        spread = (weight.norm(dim=0) / len(weight) ** 0.5).clamp_(min=1e-30)
        weight /= spread
    # Without VNNI a CPU adds pairs of products in 16 bits, which 8-bit weights could overflow.
    scales = _largest(weight) / (127 if torch.cpu.get_capabilities().get("avx512_vnni") else 63)
    integers = (weight / scales).round_().to(torch.int8)
    packed = torch.ops.onednn.qlinear_prepack(integers, [256, weight.shape[1]])
    return Rounded(packed, scales[:, 0], mean, spread)


def product(x: Tensor, weight: Rounded, bias: Tensor | None = None) -> Tensor:
    """About x W^T + b: (N, C) -> (N, R), in float32."""
    x = x.float()
    spread = x if weight.spread is None else x * weight.spread
    scales, zeros = _largest(spread) / 127, torch.zeros_like(weight.scales, dtype=torch.long)
    integers = torch.addcdiv(x.new_tensor(128.5), spread, scales).to(torch.uint8)
    y = torch.ops.onednn.qlinear_pointwise(
        integers, 1.0, 128, *weight[:2], zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )
    if weight.mean is None:
        y *= scales
    else:
        torch.addcmul((x * weight.mean).sum(1, keepdim=True), y, scales, out=y)
    return y if bias is None else y.add_(bias)


@cache
def _works() -> bool:
    """torch's oneDNN operators are private, so any release may change them: try them once."""
    x = torch.ones(2, 64, device="cpu")
    try:
        return bool((product(x, round_weight(x)) - 64).abs().max() < 0.1)
    except AttributeError, RuntimeError, TypeError:
        return False


def _largest(matrix: Tensor) -> Tensor:
    """(R, C) -> (R, 1) each row's largest magnitude, and never zero."""
    return torch.maximum(matrix.amax(1), -matrix.amin(1)).clamp_(min=1e-30)[:, None]
