"""Muon on hidden matrices and AdamW on the rest, with one schedule."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from nmt_env.toolkit.errors import TrainingError
from nmt_env.toolkit.models.hardware import fast_dtype
from nmt_env.toolkit.models.process import release_freed_memory
from nmt_env.toolkit.training import ranks

# Each is the quintic closest to 1 on the range that the one before leaves (Amsel et al., 2025).
# The last is scaled by 0.92, so that singular values in [0.008, 1] end in about [0.6, 1.25].
NEWTON_SCHULZ = ((8.0203, -22.5828, 16.0497), (3.6872, -2.6526, 0.4966), (2.5972, -1.8744, 0.3975))


def schedule(progress: float, warm_up: float = 0.03, decay: float = 0.7) -> float:
    """The rate's factor: up from zero, flat, then down to zero over the last `decay`."""
    return max(0.0, min(1.0, (progress + warm_up / 20) / warm_up, (1 - progress) / decay))


def orthogonalise(matrices: Tensor) -> Tensor:
    """U S V^T -> about U V^T, as in Muon (Jordan et al., 2024).

        X <- (a + b G + c G^2) X, where G = X X^T, for each (a, b, c) in NEWTON_SCHULZ

    Args:
        matrices: (N, R, C). Tall ones are multiplied on the right, where G is smaller.
    """
    x, wide = matrices, matrices.shape[1] <= matrices.shape[2]
    for step, (a, b, c) in enumerate(NEWTON_SCHULZ):
        gram = x @ x.mT if wide else x.mT @ x
        if step == 0:  # The norm of G bounds S^2 more tightly than the norm of X bounds S.
            scale = gram.norm(dim=(1, 2), keepdim=True).clamp(min=1e-18)
            gram /= scale
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        polynomial.diagonal(dim1=1, dim2=2).add_(a)
        if step == 0:
            polynomial *= scale.rsqrt()
        x = polynomial @ x if wide else x @ polynomial
    return x


def _size(weight: Tensor) -> float:
    """Its root mean square. A floor lets a bias move away from zero."""
    return max(1e-2, weight.detach().square().mean().sqrt().item())


class _Muon(torch.optim.Optimizer):
    """Unlike `torch.optim.Muon`, this batches matrices and never emulates bfloat16."""

    def __init__(self, matrices: list[nn.Parameter], rate: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                if "momentum" not in self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                by_shape[weight.shape].append(weight)
        for (rows, columns), weights in by_shape.items():
            dtype = fast_dtype(weights[0].device)
            updates = weights[0].new_empty(len(weights), rows, columns, dtype=dtype)
            for weight, update in zip(weights, updates, strict=True):
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 0.05)
                update.copy_(weight.grad.lerp_(momentum, 0.95))
            size = 0.2 * max(rows, columns) ** 0.5  # the RMS of an AdamW update
            for weight, update in zip(weights, orthogonalise(updates), strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update, alpha=-group["lr"] * size)


class Optimiser:
    """Sums gradients over processes, clips them, and refuses to apply non-finite ones."""

    def __init__(
        self,
        module: nn.Module,
        rate: float,
        *,
        muon: bool = True,
        weight_decay: float = 0.1,
        relative: bool = False,
        own_rates: Iterable[tuple[nn.Parameter, float]] = (),
    ) -> None:
        """Args:
        relative: AdamW's rate is a share of each tensor's size, as in Adafactor. The sizes of
            a pretrained model's weights differ tenfold between layers, and between families.
        own_rates: gives some parameters another rate, and no decay.
        """
        self._parameters = [p for p in module.parameters() if p.requires_grad]
        rates = dict(own_rates)
        tables = {m.weight for m in module.modules() if isinstance(m, nn.Embedding)}
        plain = [p for p in self._parameters if p not in rates]
        hidden = [p for p in plain if muon and p.ndim == 2 and min(p.shape) > 1 and p not in tables]
        rest = [p for p in plain if p not in set(hidden)]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in rest if p.ndim > 1], "weight_decay": weight_decay},
            {"params": [p for p in rest if p.ndim <= 1]},
            *({"params": [p], "lr": own} for p, own in rates.items()),
        ]
        if relative:
            groups[:2] = [
                group | {"params": [p], "lr": rate * _size(p)}
                for group in groups[:2]
                for p in group["params"]
            ]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, rate, (0.9, 0.98), weight_decay=0.0, fused=True)
        ]
        if hidden:
            self._parts.append(_Muon(hidden, rate, weight_decay))
        self._rate, self._rates = rate, [group["lr"] for group in self._groups()]

    def step(self, factor: float = 1.0) -> dict[str, float]:
        """Apply the gradients at `factor` times the rates, and clear them. Returns what to log."""
        ranks.sum_gradients(self._parameters)
        norm = nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=True)
        if not norm.isfinite():
            raise TrainingError("the loss is not finite; training stopped before that update")
        for group, rate in zip(self._groups(), self._rates, strict=True):
            group["lr"] = rate * factor
        for part in self._parts:
            part.step()
            part.zero_grad()
        release_freed_memory()
        return {"gradient_norm": norm.item(), "learning_rate": self._rate * factor}

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self._parts]}

    def load_state_dict(self, state: dict[str, Any], strict: bool = True) -> None:
        for part, saved in zip(self._parts, state["parts"], strict=strict):
            part.load_state_dict(part.state_dict() | {"state": saved["state"]})

    def _groups(self) -> list[dict[str, Any]]:
        return [group for part in self._parts for group in part.param_groups]
