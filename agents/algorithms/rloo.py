"""REINFORCE leave-one-out (Kool et al., 2019)."""

from torch import Tensor

from agents import losses
from agents.policy_gradient import PolicyGradientAgent, Rollout


class RLOO(PolicyGradientAgent):
    """REINFORCE, with the other samples of a source as the baseline."""

    least_candidates = 2

    def loss(self, rollout: Rollout, log_probs: Tensor, values: Tensor) -> Tensor:
        return losses.policy_gradient(log_probs, losses.leave_one_out(rollout.returns)[..., None])
