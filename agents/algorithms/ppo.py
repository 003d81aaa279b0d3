"""Proximal policy optimisation (Schulman et al., 2017) on whole sentences."""

from torch import Tensor

from agents import losses
from agents.algorithms.a2c import SentenceA2C
from agents.policy_gradient import Rollout


class SentencePPO(SentenceA2C):
    """A2C with several clipped passes over each rollout."""

    @property
    def passes(self) -> int:  # type: ignore[override]
        return self.config.update_epochs

    def actor_loss(self, rollout: Rollout, log_probs: Tensor, advantages: Tensor) -> Tensor:
        assert rollout.old_log_probs is not None
        return losses.clipped_surrogate(
            log_probs, rollout.old_log_probs, advantages, rollout.paths.mask, self.config.clip_range
        )
