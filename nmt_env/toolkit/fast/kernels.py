"""Products, dropout and attention, each by the route that is fastest on the device."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from nmt_env.toolkit.fast import int8
from nmt_env.toolkit.models.hardware import compute_dtype

MASKED = -1e9  # finite, so that a row with nothing to attend to gives no NaN
_SMALL = 1 << 20  # multiplications below which calling oneDNN costs more than it saves
_NARROW = 1 << 18  # a matrix with fewer weights gains less there, and needs 16 times as many
_NOISE = 1 << 22
_packed: ContextVar[dict[tuple[Tensor, torch.dtype], Any]] = ContextVar("packed")


@cache
def _onednn_works() -> bool:
    """torch's oneDNN operators are private, so any release may change them: try them once."""
    if platform.machine() not in ("x86_64", "AMD64"):
        return False
    x = torch.arange(6, dtype=torch.float32, device="cpu").view(2, 3)
    try:
        products = [_onednn_linear(x, weight) for weight in (x, _pack(x))]
        return all(product.tolist() == [[5, 14], [14, 50]] for product in products)
    except AttributeError, RuntimeError, TypeError:
        return False


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def _pack(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, 256)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x W^T + b.

    On x86 this runs on oneDNN in float32 too, which beats torch's default of MKL on AMD.
    """
    rows = x.numel() // x.shape[-1]
    small = rows * weight.numel() < _SMALL * (16 if weight.numel() < _NARROW else 1)
    if small or not x.is_cpu or x.dtype == torch.float64 or not _onednn_works():
        return F.linear(x, weight, bias)
    tracked = torch.is_grad_enabled()
    flat = x.reshape(rows, -1)
    if padding := min(few_shapes(rows) - rows, -rows % 32 if tracked else rows):
        flat = F.pad(flat, (0, 0, 0, padding))
    dtype = compute_dtype(x)
    layout = dtype
    if int8.suits(weight):
        layout = torch.int8
    lasting = not tracked and (layout != torch.int8 or rows >= int8.LEAST_ROWS)
    packed = _packed_weight(weight, layout) if lasting else None
    if isinstance(packed, int8.Rounded):
        y = int8.product(flat, packed, bias)
    elif packed is not None:
        y = _onednn_linear(flat.to(dtype), packed, None if bias is None else bias.to(dtype))
    elif dtype != torch.float32:
        y = F.linear(flat, weight, bias)
    elif tracked:
        y = _OneDnnProduct.apply(flat, weight)
        y = y if bias is None else y + bias
    else:
        y = _onednn_linear(flat, weight, bias)
    return (y[:rows] if padding else y).view(*x.shape[:-1], -1)


@contextmanager
def constant_weights() -> Iterator[None]:
    """A promise that no weight changes, so that each is laid out for oneDNN only once."""
    token = _packed.set({})
    try:
        yield
    finally:
        _packed.reset(token)


def _packed_weight(weight: Tensor, dtype: torch.dtype) -> Tensor | int8.Rounded | None:
    """None on a weight's first use: packing pays only from the second."""
    known, key = _packed.get(None), (weight, dtype)
    if known is None or not isinstance(weight, nn.Parameter):
        return None
    if key not in known:
        known[key] = None
    elif known[key] is None:
        known[key] = int8.round_weight(weight) if dtype == torch.int8 else _pack(weight.to(dtype))
    return known[key]


def few_shapes(count: int, bits: int = 4) -> int:
    """`count` rounded up to its leading `bits`, because oneDNN compiles a kernel for each shape.

    Its cache of them is no cure: each holds about 0.5 MB.
    """
    return count + -count % (1 << max(0, count.bit_length() - bits))


class _OneDnnProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn_linear(x, weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        x, weight = ctx.saved_tensors
        grad_x = _onednn_linear(grad, weight.T) if ctx.needs_input_grad[0] else None
        return grad_x, transposed_product(grad, x) if ctx.needs_input_grad[1] else None


def transposed_product(a: Tensor, b: Tensor) -> Tensor:
    """a^T b, without a gradient: (N, A), (N, B) -> (A, B)."""
    if not (a.is_cpu and a.dtype == torch.float32 and _onednn_works()):
        return a.T @ b
    # oneDNN copies its first operand when that is transposed, so put the narrower one there.
    return _onednn_linear(a.T, b.T) if a.shape[1] <= b.shape[1] else _onednn_linear(b.T, a.T).T


def dropout(x: Tensor, rate: float) -> Tensor:
    """Dropout. The CPU draws random bits slowly, so there the mask is a slice of a stored one."""
    if rate == 0:
        return x
    if not x.is_cpu or x.numel() > _NOISE // 2:
        return F.dropout(x, rate)
    start = int(torch.randint(_NOISE - x.numel(), ()))
    return x * _noise(rate, x.dtype)[start : start + x.numel()].view(x.shape)


@cache
def _noise(rate: float, dtype: torch.dtype) -> Tensor:
    kept = torch.rand(_NOISE, generator=torch.Generator().manual_seed(0)) >= rate
    return (kept / (1 - rate)).to(dtype)


def attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, scale: float) -> Tensor:
    """softmax(scale q k^T + bias) v. At sentence lengths the CPU's fused kernel is the slower.

    Args:
        q: (N, H, T, d). k, v: (N, H, S, d). bias: broadcasts to (N, H, T, S).
    """
    if not q.is_cpu:
        # Not cuDNN's, which builds a plan for each new shape. Decoding meets one at every step.
        with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            return F.scaled_dot_product_attention(q, k, v, bias, scale=scale)
    operands = attention_operand(q), attention_operand(k), attention_operand(v)
    with torch.autocast("cpu", enabled=False):
        return _attend_on_cpu(*operands, bias, scale).to(q.dtype)


class Places(NamedTuple):
    """Where N rows stand among B * K, when the others have ended and are left out."""

    indices: Tensor  # (N,)
    total: int  # B * K


def attend_source(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor, scale: float, places: Places | None
) -> Tensor:
    """`attend` to a source's keys and values, which all of its K paths share.

    Args:
        q: (B * K, T, D), or (N, T, D) with `places`. k, v: (B, H, S, d).
    """
    if places:
        q = q.new_zeros(places.total, *q.shape[1:]).index_copy_(0, places.indices, q)
    grouped = split_heads(q.reshape(len(k), -1, q.shape[-1]), k.shape[1])  # (B, H, K * T, d)
    mixed = merge_heads(attend(grouped, k, v, bias, scale)).reshape(q.shape)
    return mixed.index_select(0, places.indices) if places else mixed


def append(cache: Tensor | None, new: Tensor, past: int) -> Tensor:
    """Keys or values with `new` after the first `past`: (N, H, T, d), where T may leave room.

    Without gradients this writes into `cache`, so that a long path is not copied at every step.
    """
    new, end = attention_operand(new), past + new.shape[2]
    if cache is None:
        return new
    if torch.is_grad_enabled():
        return torch.cat([cache[:, :, :past], new], dim=2)
    if cache.shape[2] < end:
        cache = F.pad(cache, (0, 0, 0, end + max(2, end // 8) - cache.shape[2]))
    cache[:, :, past:end] = new
    return cache


def place(cache: Tensor | None, new: Tensor, positions: Tensor) -> Tensor:
    """`append` of one position, (N, H, 1, d), at each row's own (N,) place, without gradients."""
    new = attention_operand(new)
    cache = torch.zeros_like(new) if cache is None else cache
    if (more := int(positions.max()) + 1 - cache.shape[2]) > 0:
        cache = F.pad(cache, (0, 0, 0, more + 8))
    cache[torch.arange(len(new), device=new.device), :, positions] = new[:, :, 0]
    return cache


def attention_operand(x: Tensor) -> Tensor:
    """Dense within each head, and on a CPU without gradients in float32: decoding meets a new
    shape at every step, and oneDNN would compile and keep a bfloat16 kernel for each."""
    narrow = x.is_cpu and x.dtype == torch.bfloat16 and not torch.is_grad_enabled()
    x = x.to(torch.float32, memory_format=torch.contiguous_format) if narrow else x
    dense = x.stride()[2:] == (x.shape[3], 1) and x.stride(0) == x.shape[1] * x.stride(1)
    return x if dense else x.contiguous()


def _attend_on_cpu(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, scale: float) -> Tensor:
    scores = _Similarity.apply(q, k) if torch.is_grad_enabled() else q @ k.mT
    scores = scores * scale if bias is None else torch.add(bias, scores, alpha=scale)
    if scores.shape[-1] >= 32:
        return scores.softmax(-1) @ v
    # Rows shorter than a vector register are not vectorised, but columns are.
    columns = scores.flatten(0, 2).T.contiguous().softmax(0)
    return columns.T.contiguous().view(scores.shape) @ v


class _Similarity(torch.autograd.Function):
    """q k^T. Autograd would give k a transposed gradient, which is slow to copy."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor) -> Tensor:
        ctx.save_for_backward(q, k)
        return q @ k.mT

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        q, k = ctx.saved_tensors
        return grad @ k, grad.mT @ q


def widen(x: Tensor) -> Tensor:
    """In at least float32."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)  # (N, T, D) -> (N, H, T, d)


def merge_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)  # (N, H, T, d) -> (N, T, D)


def padding_bias(valid: Tensor, dtype: torch.dtype) -> Tensor:
    return (~valid[:, None, None]).to(dtype) * MASKED  # (B, S) -> (B, 1, 1, S)


def causal_bias(new: int, past: int, like: Tensor) -> Tensor | None:
    """(new, past + new): hides later positions. One new position has nothing to hide."""
    return like.new_full((new, past + new), MASKED).triu(past + 1) if new > 1 else None
