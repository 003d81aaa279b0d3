"""The step scores rho(s, a)."""

import torch
from torch import Tensor, nn

from nmt_env.errors import require_choice
from nmt_env.models.kernels import linear
from nmt_env.models.network import Network, Scorer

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
        logits = self.network.logits(hidden)
        if "last_layer" in self.theta:
            logits = logits + linear(hidden, self.theta["last_layer"])
        dtype = torch.promote_types(logits.dtype, torch.float32)
        return logits.to(dtype) if self.scores == "raw" else logits.log_softmax(-1, dtype=dtype)

    def forward(self, hidden: Tensor, weight: float = 1.0, bonus: float = 0.0) -> Tensor:
        """weight * rho + bonus: (..., D) -> (..., V)."""
        theta, table = self.theta, self.table(hidden)
        offset = weight * ((hidden * theta["state"]).sum(-1, keepdim=True) + theta["word"]) + bonus
        if torch.is_grad_enabled():
            return torch.addcmul(offset, table, weight * theta["scale"])
        return table.mul_(weight * theta["scale"]).add_(offset)

    def scorer(self, weight: float = 1.0, bonus: float = 0.0) -> Scorer:
        return Scorer(self.network, lambda hidden: self(hidden, weight, bonus))
