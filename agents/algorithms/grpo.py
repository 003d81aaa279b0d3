"""Group relative policy optimisation (Shao et al., 2024)."""

from torch import Tensor

from agents import losses
from agents.policy_gradient import PolicyGradientAgent, Rollout


class GRPO(PolicyGradientAgent):
    """REINFORCE, with returns normalised within each source's samples.

    The reward's scale then does not matter. With two samples, this maximises the chance of
    beating the other.
    """

    least_candidates = 2

    def loss(self, rollout: Rollout, log_probs: Tensor, values: Tensor) -> Tensor:
        advantages = losses.group_normalised(rollout.returns)
        return losses.policy_gradient(log_probs, advantages[..., None])
