"""What the sampling agents share: one rollout. They differ only in their loss."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from agents.base import SentenceAgent
from agents.experience import Episode
from agents.references import add_reference_gradient
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.search.paths import Paths, action_scores, hidden_states, step_scores
from nmt_env.toolkit.search.sampling import sample
from nmt_env.toolkit.text.lines import chunks
from nmt_env.toolkit.text.vocabulary import Tokens
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.examples import backward_parts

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
    """Maximises E[R] - beta T KL(policy || anchor), from samples at temperature T."""

    family = "sampling"
    least_candidates = 1  # 2 where a source's samples are each other's baseline
    passes = 1
    rollout: list[Rollout]  # a part for each backward pass

    @abstractmethod
    def loss(self, rollout: Rollout, log_probs: Tensor, values: Tensor) -> Tensor:
        """Summed over the rollout. `log_probs` and `values` are (B, K, T)."""

    def play(self) -> list[Episode]:
        config, task, device = self.config, self.task, self.policy.network.device
        assert config.batch_size and config.candidates
        sentences = [task[i] for i in ranks.shard(self._alike_sources(config.batch_size))]
        self.rollout = []
        if not sentences:
            return []
        sources, temperature = [s.tokens for s in sentences], self.policy.temperature
        with torch.no_grad(), mixed_precision(device):
            scorer = self.policy.network.scorer(temperature)
            groups = sample(scorer, sources, config.candidates, task.max_length)
            repeated = [sentence for sentence in sentences for _ in range(config.candidates)]
            episodes = self.experience.play(repeated, [s.actions for g in groups for s in g])
        played = list(chunks(episodes, config.candidates))
        longest = [max((episode.actions for episode in own), key=len) for own in played]
        examples = list(zip(sources, longest, strict=True))
        self.rollout = [
            self._part([sources[row] for row in rows], [played[row] for row in rows])
            for rows in backward_parts(self.policy.network, examples, config.candidates)
        ]
        return episodes

    def train(self) -> None:
        # Dividing by the number of actions would bias the gradient, since the policy chose it.
        tokens = sum(ranks.gather(sum(len(s) for part in self.rollout for s in part.sources)))
        for index in range(self.passes):
            total = 0.0
            for part in self.rollout:
                loss = self._rollout_loss(part) / (tokens * part.paths.mask.shape[1])
                loss.backward()
                total += loss.item()
            self.logger.record("train/loss", total)
            if self.examples:
                count, weight = self.config.batch_size or 1, self.config.references or 0.0
                seed = [self.stream, self.rollouts, index]
                add_reference_gradient(self.policy.network, self.examples, count, weight, seed)
            self.apply_gradients()
        if self.rollout:
            self._record_divergences()

    def _part(self, sources: list[Tokens], groups: list[list[Episode]]) -> Rollout:
        device, anchor = self.anchor.device, None
        paths = Paths.of([[episode.actions for episode in group] for group in groups], device)
        if self.config.kl:
            # Run with gradients on, so that the same kernels are used and the KL is exactly 0
            # before the first update.
            with mixed_precision(device):
                anchor = step_scores(self.anchor.scorer(self.policy.temperature), sources, paths)
        paid = [reward for group in groups for episode in group for reward in episode.rewards]
        flat = torch.tensor(paid, device=device)
        rewards = flat.new_zeros(paths.mask.shape).masked_scatter(paths.mask, flat)
        return Rollout(sources, paths, rewards, anchor)

    def _record_divergences(self) -> None:
        """The entropy for each step, and the KL from the anchor for each episode."""
        own = anchored = steps = episodes = 0.0
        for part in self.rollout:
            assert part.old_log_probs is not None
            own += part.old_log_probs.sum().item()
            anchored += 0 if part.anchor_log_probs is None else part.anchor_log_probs.sum().item()
            steps, episodes = steps + int(part.paths.mask.sum()), episodes + part.returns.numel()
        self.logger.record("train/entropy", -own / steps)
        if self.config.kl:
            self.logger.record("train/kl", (own - anchored) / episodes)

    def _setup_model(self) -> None:
        super()._setup_model()
        if (self.config.candidates or 0) < self.least_candidates:
            raise InputError(
                f"{type(self).__name__} compares a source's samples with each other, "
                f"so candidates must be at least {self.least_candidates}"
            )

    def _alike_sources(self, count: int) -> list[int]:
        """The rollout's sources. They are of similar length, which spares most of the padding."""
        task = self.task
        rollouts = max(1, min(POOL, len(task) // count))
        draw, turn = divmod(self.rollouts, rollouts)
        pool = self.source_indices(rollouts * count, draw)
        pool.sort(key=lambda index: len(task.source(index)))
        start = count * np.random.default_rng([self.stream, draw]).permutation(rollouts)[turn]
        return pool[start : start + count]

    def _rollout_loss(self, rollout: Rollout) -> Tensor:
        network, mask = self.policy.network, rollout.paths.mask
        with mixed_precision(network.device):
            hidden = hidden_states(network, network.start(rollout.sources), rollout.paths)
            scorer = network.scorer(self.policy.temperature)
            log_probs = action_scores(scorer, hidden, rollout.paths)
        values = self.policy.values(hidden)[..., 0] * mask
        if rollout.old_log_probs is None:
            rollout.old_log_probs, rollout.old_values = log_probs.detach(), values.detach()
            if rollout.anchor_log_probs is not None:
                kl = rollout.old_log_probs - rollout.anchor_log_probs
                rollout.rewards = rollout.rewards - self.kl_weight * kl
        return self.loss(rollout, log_probs, values)
