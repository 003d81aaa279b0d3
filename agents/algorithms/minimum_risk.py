"""Minimum risk training (Shen et al., 2016)."""

from torch import Tensor

from agents import losses
from agents.policy_gradient import PolicyGradientAgent, Rollout


class MinimumRisk(PolicyGradientAgent):
    """The expected reward under the policy, renormalised over the distinct samples."""

    least_candidates = 2

    def loss(self, rollout: Rollout, log_probs: Tensor, values: Tensor) -> Tensor:
        actions = rollout.paths.actions
        repeated = (actions[:, :, None] == actions[:, None]).all(-1).tril(-1).any(-1)  # (B, K)
        sharpness = self.config.sharpness
        return losses.expected_risk(log_probs.sum(-1), rollout.returns, ~repeated, sharpness)
