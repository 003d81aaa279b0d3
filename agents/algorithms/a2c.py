"""Advantage actor-critic on whole sentences."""

import torch.nn.functional as F
from torch import Tensor

from agents import losses
from agents.policy_gradient import PolicyGradientAgent, Rollout


class SentenceA2C(PolicyGradientAgent):
    """Each token is credited by a learned value."""

    def loss(self, rollout: Rollout, log_probs: Tensor, values: Tensor) -> Tensor:
        assert rollout.old_values is not None
        mask, old = rollout.paths.mask, rollout.old_values
        # The other samples' mean return is taken off the last reward, so the critic need not
        # learn how hard each source is.
        returns, last = rollout.returns, mask & ~F.pad(mask[..., 1:], (0, 1))
        baseline = (returns - losses.leave_one_out(returns)) * (returns.shape[1] > 1)
        rewards = rollout.rewards - baseline[..., None] * last
        advantages = losses.generalised_advantages(rewards, old, mask, self.config.gae_lambda)
        value_loss = (values - (advantages + old)).square()[mask].sum()
        # The value head is apart from the translator. Scaled down, it does not affect clipping.
        return self.actor_loss(rollout, log_probs, advantages) + 1e-3 * value_loss

    def actor_loss(self, rollout: Rollout, log_probs: Tensor, advantages: Tensor) -> Tensor:
        return losses.policy_gradient(log_probs, advantages)
