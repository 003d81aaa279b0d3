"""Muon on hidden matrices and AdamW on the rest, with one schedule."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from nmt_env.errors import TrainingError
from nmt_env.models.hardware import fast_dtype, release_freed_memory
from nmt_env.training import ranks


def schedule(progress: float, warm_up: float = 0.03, decay: float = 0.7) -> float:
    """The rate's factor: up from zero, flat, then down to zero over the last `decay`."""
    return max(0.0, min(1.0, (progress + warm_up / 20) / warm_up, (1 - progress) / decay))


def orthogonalise(matrices: Tensor, steps: int = 5) -> Tensor:
    """U S V^T -> about U V^T, by the Newton-Schulz iteration of Muon (Jordan et al., 2024).

    Args:
        matrices: (N, R, C) with R <= C.
    """
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(steps):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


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
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 0.05)
                update = weight.grad.lerp(momentum, 0.95).to(fast_dtype(weight.device))
                by_shape[weight.shape].append((weight, update))
        for (rows, columns), pairs in by_shape.items():
            updates = torch.stack([update for _, update in pairs])
            updates = orthogonalise(updates) if rows <= columns else orthogonalise(updates.mT).mT
            size = 0.2 * max(rows, columns) ** 0.5  # the RMS of an AdamW update
            for (weight, _), update in zip(pairs, updates, strict=True):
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
        own_rates: Iterable[tuple[nn.Parameter, float]] = (),
    ) -> None:
        """`own_rates` gives some parameters another rate, and no decay."""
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
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, rate, (0.9, 0.98), weight_decay=0.0, fused=True)
        ]
        if hidden:
            self._parts.append(_Muon(hidden, rate, weight_decay))
        self._rates = [group["lr"] for group in self._groups()]

    def step(self, factor: float = 1.0) -> None:
        """Apply the gradients at `factor` times the rates, and clear them."""
        ranks.sum_gradients(self._parameters)
        if not nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=True).isfinite():
            raise TrainingError("the loss is not finite; training stopped before that update")
        for group, rate in zip(self._groups(), self._rates, strict=True):
            group["lr"] = rate * factor
        for part in self._parts:
            part.step()
            part.zero_grad()
        release_freed_memory()

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self._parts]}

    def load_state_dict(self, state: dict[str, Any], strict: bool = True) -> None:
        for part, saved in zip(self._parts, state["parts"], strict=strict):
            part.load_state_dict(saved)

    def _groups(self) -> list[dict[str, Any]]:
        return [group for part in self._parts for group in part.param_groups]
