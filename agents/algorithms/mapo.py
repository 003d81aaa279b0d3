"""Memory-augmented policy optimisation (Liang et al., 2018): the default agent."""

import math
from statistics import median
from typing import Any, NamedTuple

import torch
from torch import Tensor

from agents import losses
from agents.experience import Episode
from agents.memory import Remembered, SearchAgent
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.search.paths import (
    Paths,
    action_scores,
    hidden_states,
    score_paths,
    step_scores,
)
from nmt_env.toolkit.search.sampling import sample
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.likelihood import local_nll

LEAST_DRAWS = 100  # of fresh samples, in each pass over the sources


class Fresh(NamedTuple):
    """A sample of the current policy."""

    row: int  # of its source in the batch
    episode: Episode
    value: float  # R + beta T log anchor
    log_prob: float


class MAPO(SearchAgent):
    """The policy gradient of E[R] - beta T KL(policy || anchor), in two parts.

    The best path known for a source has its term computed. The terms of all other paths are
    estimated from the policy's fresh samples, and one that is better takes the best path's place.
    """

    # A source's baseline is its remembered value plus this: what a typical sample of the last
    # draw earned beyond its own. So about half of the samples are reinforced.
    offset = 0.0
    _fresh: list[Fresh]
    _rest: dict[int, float]  # the weight that each row's remembered path leaves for its samples

    @property
    def interval(self) -> int:
        """Updates from one draw of samples to the next, which then stands for them all.

        Sampling a few sources takes nearly as long as sampling many, so a long run saves them up.
        """
        return max(1, int(min(1 / self.config.explore, self.rollouts_per_epoch() / LEAST_DRAWS)))

    def play(self) -> list[Episode]:
        remembered, batch = super().play(), self.rollout
        share = self.config.explore * self.interval * (self.rollouts % self.interval == 0)
        count = math.ceil(share * len(batch.indices))
        self._fresh = self._explore(torch.randperm(len(batch.indices))[:count].tolist())
        better = {
            batch.indices[row]: Remembered(path, sum(paid), value)
            for row, (path, paid), value, _ in self._fresh
            if value > (known := batch.remembered[row]).value and path != known.actions
        }
        for found in ranks.gather(better):
            self.memory |= found
        return remembered + [fresh.episode for fresh in self._fresh]

    def train(self) -> None:
        batch = self.rollout
        self._rest = {}
        loss = self.backward(batch.examples, self._known_loss)
        # A sample that is the remembered path adds nothing: that term is known.
        new = [f for f in self._fresh if f.episode.actions != batch.remembered[f.row].actions]
        drawn = [(batch.sentences[fresh.row].tokens, fresh.episode.actions) for fresh in new]
        loss += self.backward(drawn, lambda rows: self._sampled_loss([new[row] for row in rows]))
        self.logger.record("train/loss", loss)
        self.apply_gradients()
        gaps = [
            value - self.kl_weight * log_prob - batch.remembered[row].value
            for row, _, value, log_prob in self._fresh
        ]
        self.offset = median(
            [gap for share in ranks.gather(gaps) for gap in share] or [self.offset]
        )

    def training_state(self) -> dict[str, Any]:
        return super().training_state() | {"offset": self.offset}

    def load_training_state(self, state: dict[str, Any]) -> None:
        super().load_training_state(state)
        self.offset = state["offset"]

    def _explore(self, rows: list[int]) -> list[Fresh]:
        if not rows:
            return []
        sentences, temperature = [self.rollout.sentences[r] for r in rows], self.policy.temperature
        sources, network = [sentence.tokens for sentence in sentences], self.policy.network
        with torch.no_grad(), mixed_precision(network.device):
            drawn = [
                s for (s,) in sample(network.scorer(temperature), sources, 1, self.task.max_length)
            ]
            episodes = self.experience.play(sentences, [path for path, _ in drawn])
            paths = [episode.actions for episode in episodes]
            anchored = score_paths(self.anchor.scorer(temperature), sources, paths)
        log_prob, paid = sum(q for _, q in drawn), [sum(episode.rewards) for episode in episodes]
        self.logger.record("rollout/sample_reward", sum(paid) / len(rows))
        self.logger.record("train/entropy", -log_prob / sum(map(len, paths)))
        self.logger.record("train/kl", (log_prob - sum(anchored)) / len(rows))
        values = [r + self.kl_weight * log_p for r, log_p in zip(paid, anchored, strict=True)]
        return list(
            map(Fresh, rows, episodes, values, (log_prob for _, log_prob in drawn), strict=True)
        )

    def _known_loss(self, rows: list[int]) -> Tensor:
        """Of these rows of the batch's examples, read with dropout."""
        batch, network, examples = self.rollout, self.policy.network, self.rollout.examples
        own = [row for row in rows if row < len(batch.indices)]  # The references follow them.
        paths, count = Paths.of([[examples[row][1]] for row in rows], network.device), len(own)
        state = network.train().start([examples[row][0] for row in rows])
        hidden = hidden_states(network, state, paths)
        network.eval()
        loss = hidden.new_zeros((), dtype=torch.float32)
        if count < len(rows):
            loss = local_nll(network, hidden[count:], paths[count:])
        if not count:
            return loss
        scorer = network.scorer(self.policy.temperature)
        log_probs = action_scores(scorer, hidden[:count], paths[:count]).sum((1, 2))
        weights, rest = losses.memory_weights(log_probs, self.config.memory_floor)
        self._rest.update(zip(own, rest.tolist(), strict=True))
        return loss + self._term(log_probs, torch.full_like(log_probs, -self.offset), weights)

    def _sampled_loss(self, samples: list[Fresh]) -> Tensor:
        """Samples are read as they were drawn, without dropout."""
        batch, network, rows = self.rollout, self.policy.network, [own.row for own in samples]
        sources = [batch.sentences[row].tokens for row in rows]
        paths = Paths.of([[own.episode.actions] for own in samples], network.device)
        log_probs = step_scores(network.scorer(self.policy.temperature), sources, paths).sum((1, 2))
        gains = [own.value - batch.remembered[own.row].value - self.offset for own in samples]
        stands_for = self.interval * len(batch.indices) / len(self._fresh)  # sources
        weights = [self._rest[row] * stands_for for row in rows]
        return self._term(log_probs, *map(log_probs.new_tensor, (gains, weights)))

    def _term(self, log_probs: Tensor, gains: Tensor, weights: Tensor) -> Tensor:
        """Divided by the clip, so that a path counts at most as much as a reference. All (N,)."""
        clip = self.config.advantage_clip
        advantages = (gains - self.kl_weight * log_probs).clamp(-clip, clip) / clip
        return losses.policy_gradient(log_probs, weights * advantages)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_fresh", "_rest"]
