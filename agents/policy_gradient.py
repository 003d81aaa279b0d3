"""Sentence-level policy-gradient agents. They share one rollout, and differ only in their loss."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from agents import losses
from agents.base import SentenceAgent
from agents.config import AgentConfig
from agents.references import add_reference_gradient
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.search.paths import Paths, action_scores, hidden_states, step_scores
from nmt_env.toolkit.search.sampling import sample
from nmt_env.toolkit.text.vocabulary import Tokens
from nmt_env.toolkit.training import ranks

# At 1, label smoothing puts a stray token in most samples, and the updates go to removing those.
SAMPLING_TEMPERATURE = 0.7
POOL = 16  # rollouts whose sources are drawn together, and dealt out by length


@dataclass
class Rollout:
    """K sampled episodes for each of B sources. Step tensors are (B, K, T), zero for padding."""

    sources: list[Tokens]
    paths: Paths
    rewards: Tensor  # the first update takes the KL term off these
    anchor_log_probs: Tensor | None
    old_log_probs: Tensor | None = None  # set by the first update
    old_values: Tensor | None = None

    @property
    def returns(self) -> Tensor:
        return self.rewards.sum(-1)


class PolicyGradientAgent(SentenceAgent):
    """Maximises E[R] - beta KL(policy || its start), with the KL estimated from the samples."""

    defaults = AgentConfig(learning_rate=2e-4, batch_size=32, candidates=4, kl=0.05, references=0)
    temperature = SAMPLING_TEMPERATURE
    passes = 1
    rollout: Rollout | None = None

    @abstractmethod
    def loss(self, rollout: Rollout, log_probs: Tensor, values: Tensor) -> Tensor:
        """Summed over the rollout. `log_probs` and `values` are (B, K, T)."""

    def play(self) -> list[tuple[float, int]]:
        config, task, device = self.config, self.task, self.policy.network.device
        assert config.batch_size and config.candidates
        sentences = self._sentences(ranks.shard(self._alike_sources(config.batch_size)))
        self.rollout = None
        if not sentences:
            return []
        sources, temperature = [s.tokens for s in sentences], self.policy.temperature
        with torch.no_grad(), mixed_precision(device):
            scorer = self.policy.network.scorer(temperature)
            drawn = sample(scorer, sources, config.candidates, task.max_length)
            groups = [[path for path, _ in group] for group in drawn]
            paths, episodes = Paths.of(groups, device), [path for group in groups for path in group]
            paid = task.score_episodes([s for s in sentences for _ in groups[0]], episodes)
        anchor = None
        if config.kl:  # Frozen, but in gradient mode: it then rounds as the policy will.
            with mixed_precision(device):
                scorer = self.anchor.requires_grad_(False).scorer(temperature)
                anchor = step_scores(scorer, sources, paths)
        flat = torch.tensor([reward for row in paid for reward in row], device=device)
        rewards = flat.new_zeros(paths.mask.shape).masked_scatter(paths.mask, flat)
        self.rollout = Rollout(sources, paths, rewards, anchor)
        return [(sum(row), len(row)) for row in paid]

    def train(self) -> None:
        rollout = self.rollout
        steps = sum(ranks.gather(int(rollout.paths.mask.sum()) if rollout else 0))
        for _ in range(self.passes):
            if rollout:
                loss = self._rollout_loss(rollout) / steps
                loss.backward()
                self.logger.record("train/loss", loss.item())
            if self.examples:
                count, weight = self.config.batch_size or 1, self.config.references or 0.0
                seed = [self.stream, self._n_updates]
                add_reference_gradient(self.policy.network, self.examples, count, weight, seed)
            self.optimiser.step(self.rate_factor)
            self._n_updates += 1

    def _alike_sources(self, count: int) -> list[int]:
        """The rollout's sources. They are of similar length, which spares most of the padding."""
        task = self.task
        rollouts = max(1, min(POOL, len(task) // count))
        draw, turn = divmod(self.rollouts, rollouts)
        pool = self._source_indices(rollouts * count, draw)
        pool.sort(key=lambda index: len(task.source(index)))
        start = count * np.random.default_rng([self.stream, draw]).permutation(rollouts)[turn]
        return pool[start : start + count]

    def _rollout_loss(self, rollout: Rollout) -> Tensor:
        network, mask = self.policy.network, rollout.paths.mask
        with mixed_precision(network.device):
            hidden = hidden_states(network, network.start(rollout.sources), rollout.paths)
            log_probs = action_scores(
                network.scorer(self.policy.temperature), hidden, rollout.paths
            )
        values = self.policy.values(hidden)[..., 0] * mask
        if rollout.old_log_probs is None:
            rollout.old_log_probs, rollout.old_values = log_probs.detach(), values.detach()
            self.logger.record("train/entropy", -rollout.old_log_probs[mask].mean().item())
            if rollout.anchor_log_probs is not None:
                kl = rollout.old_log_probs - rollout.anchor_log_probs
                rollout.rewards = rollout.rewards - (self.config.kl or 0.0) * kl
                self.logger.record("train/kl", kl.sum(-1).mean().item())
        return self.loss(rollout, log_probs, values)


class RLOO(PolicyGradientAgent):
    """REINFORCE, with the other samples of a source as the baseline."""

    def loss(self, rollout: Rollout, log_probs: Tensor, values: Tensor) -> Tensor:
        return losses.policy_gradient(log_probs, losses.leave_one_out(rollout.returns)[..., None])


class GRPO(PolicyGradientAgent):
    """REINFORCE, with returns normalised within each source's samples."""

    def loss(self, rollout: Rollout, log_probs: Tensor, values: Tensor) -> Tensor:
        return losses.policy_gradient(
            log_probs, losses.group_normalised(rollout.returns)[..., None]
        )


class MinimumRisk(PolicyGradientAgent):
    """The expected reward under the policy, renormalised over the distinct samples."""

    def loss(self, rollout: Rollout, log_probs: Tensor, values: Tensor) -> Tensor:
        actions = rollout.paths.actions
        repeated = (actions[:, :, None] == actions[:, None]).all(-1).tril(-1).any(-1)  # (B, K)
        sharpness = self.config.sharpness
        return losses.expected_risk(log_probs.sum(-1), rollout.returns, ~repeated, sharpness)


class SentenceA2C(PolicyGradientAgent):
    """Advantage actor-critic: each token is credited by a learned value."""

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
        return (
            self._actor_loss(rollout, log_probs, losses.whiten(advantages, mask))
            + 1e-3 * value_loss
        )

    def _actor_loss(self, rollout: Rollout, log_probs: Tensor, advantages: Tensor) -> Tensor:
        return losses.policy_gradient(log_probs, advantages)


class SentencePPO(SentenceA2C):
    """A2C with several clipped passes over each rollout."""

    @property
    def passes(self) -> int:  # type: ignore[override]
        return self.config.update_epochs

    def _actor_loss(self, rollout: Rollout, log_probs: Tensor, advantages: Tensor) -> Tensor:
        assert rollout.old_log_probs is not None
        return losses.clipped_surrogate(
            log_probs, rollout.old_log_probs, advantages, rollout.paths.mask, self.config.clip_range
        )
