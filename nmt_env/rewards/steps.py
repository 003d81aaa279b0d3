"""The step scores rho(s, a)."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from nmt_env.toolkit.errors import require_choice
from nmt_env.toolkit.fast.kernels import linear
from nmt_env.toolkit.models.network import Network, Scorer, widen
from nmt_env.toolkit.search.paths import score_each_step
from nmt_env.toolkit.text.vocabulary import Tokens

SCORES = ("residual", "raw")


class StepScores(nn.Module):
    """rho(s, a) = scale * t(s, a) + word + state . phi(s).

    With `residual` scores t is the network's log-probability, so rho starts out equal to the
    pretrained model. With `raw` scores t is its logit, phi(s) . theta_a.

    Args:
        own_last_layer: add a trainable copy of the output layer's change, because the network's
            own is tied to its embeddings and so cannot train alone.
    """

    def __init__(
        self, network: Network, scores: str = "residual", own_last_layer: bool = False
    ) -> None:
        super().__init__()
        require_choice("scores", scores, SCORES)
        self.network, self.scores = network, scores
        weight = network.output_layer()[0]
        theta = {
            "scale": weight.new_ones(()),
            "word": weight.new_zeros(()),
            "state": weight.new_zeros(network.width),
        }
        if own_last_layer:
            theta["last_layer"] = torch.zeros_like(weight)
        self.theta = nn.ParameterDict({name: nn.Parameter(value) for name, value in theta.items()})

    def table(self, hidden: Tensor) -> Tensor:
        """t(s, a): (..., D) -> (..., V)."""
        if self._is_log_probability:
            return self.network.log_probs(hidden)
        logits = self.network.logits(hidden)
        if "last_layer" in self.theta:
            logits = logits + linear(hidden, self.theta["last_layer"])
        return widen(logits) if self.scores == "raw" else widen(logits).log_softmax(-1)

    def forward(self, hidden: Tensor, weight: float = 1.0, bonus: float = 0.0) -> Tensor:
        """weight * rho + bonus: (..., D) -> (..., V)."""
        table, offset = self.table(hidden), (weight * self._offset(hidden) + bonus)[..., None]
        out = None if torch.is_grad_enabled() else table
        return torch.addcmul(offset, table, weight * self.theta["scale"], out=out)

    def scorer(self, weight: float = 1.0, bonus: float = 0.0) -> Scorer:
        def chosen(hidden: Tensor, rows: Tensor, actions: Tensor) -> Tensor:
            table = self.network.chosen_log_probs(hidden, rows, actions)
            return weight * (self.theta["scale"] * table + self._offset(hidden)[rows]) + bonus

        head = partial(self, weight=weight, bonus=bonus)
        return Scorer(self.network, head, chosen if self._is_log_probability else None)

    def each(self, sources: Sequence[Tokens], paths: Sequence[Tokens]) -> list[list[float]]:
        """rho of each action of these paths."""
        return score_each_step(self.scorer(), sources, paths)

    @property
    def _is_log_probability(self) -> bool:
        return self.scores == "residual" and "last_layer" not in self.theta

    def _offset(self, hidden: Tensor) -> Tensor:
        return (hidden * self.theta["state"]).sum(-1) + self.theta["word"]
