"""Search-guided training."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agents.base import SentenceAgent
from agents.config import AgentConfig
from nmt_env.task import Sentence
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.models.network import Scorer
from nmt_env.toolkit.search.beam import n_best
from nmt_env.toolkit.search.paths import score_paths
from nmt_env.toolkit.search.sampling import sample
from nmt_env.toolkit.text.vocabulary import Tokens
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.examples import Example, shuffled_batches
from nmt_env.toolkit.training.likelihood import pairs_nll

UPDATES = 16  # for each rollout: enough sentences to batch them by length


class ExpertIteration(SentenceAgent):
    """Learns from the candidates that the reward picks out of a beam.

    The policy that maximises E[R] - beta KL(policy || start) is start * exp(R / beta). Search
    finds its mode, the best R + beta log start, and the policy learns that by likelihood, with
    dropout. The mode does not depend on the policy, so each source is searched only once.
    """

    defaults = AgentConfig(learning_rate=3e-4, batch_size=160, candidates=4, kl=0.6, references=1.0)
    muon_rate = 3e-3
    found: dict[int, tuple[Tokens, float]]  # what search found, by the source's index in the task
    rollout: list[Example]

    @property
    def rollout_size(self) -> int:
        return min(len(self.task), UPDATES * (self.config.batch_size or 1))

    def play(self) -> list[tuple[float, int]]:
        indices = self._source_indices(self.rollout_size, self.rollouts)
        new = ranks.shard([index for index in dict.fromkeys(indices) if index not in self.found])
        for share in ranks.gather(dict(zip(new, self.search(self._sentences(new)), strict=True))):
            self.found |= share
        sentences = zip(indices, self._sentences(indices), strict=True)
        self.rollout = [(sentence.tokens, self.found[index][0]) for index, sentence in sentences]
        return [(self.found[index][1], len(self.found[index][0])) for index in ranks.shard(indices)]

    def search(self, sentences: Sequence[Sentence]) -> list[tuple[Tokens, float]]:
        """The best path for each source, and its R + beta log start."""
        if not sentences:
            return []
        task, anchor, beta = self.task, self.anchor, self.config.kl or 0.0
        # A reward that pays every step guides the beam. Any other only picks from it.
        if steps := task.step_scorer():
            scorers = [steps, Scorer(anchor, lambda hidden: anchor.log_probs(hidden).mul_(beta))]
            weight = 1.0
        else:
            scorers, weight = [anchor.scorer()], beta
        with mixed_precision(anchor.device):
            sources = [sentence.tokens for sentence in sentences]
            lists = n_best(scorers, sources, self.config.candidates or 1, task.max_length)
            repeated = [s for s, paths in zip(sentences, lists, strict=True) for _ in paths]
            endings = iter(
                task.ending(repeated, [path.tokens for paths in lists for path in paths])
            )
        totals = [
            [(path.tokens, weight * path.score + float(next(endings))) for path in paths]
            for paths in lists
        ]
        return [max(candidates, key=lambda candidate: candidate[1]) for candidates in totals]

    def outputs(self, sources: list[str]) -> list[str]:
        found = self.search([self.task.sentence(source) for source in sources])
        return self.task.vocabulary.decode([path for path, _ in found])

    def train(self) -> None:
        assert self.config.batch_size
        rng, network = np.random.default_rng([self.stream, self.rollouts]), self.policy.network
        examples = self.rollout + self._references(rng)
        network.train()
        for batch in shuffled_batches(examples, self.config.batch_size, rng):
            if share := ranks.shard(batch):
                with mixed_precision(network.device):
                    loss = pairs_nll(network, share) / sum(len(target) for _, target in batch)
                loss.backward()
                self.logger.record_mean("train/loss", loss.item() * ranks.count())
            self.optimiser.step(self.rate_factor)
            self._n_updates += 1
        network.eval()
        self._log_divergence()

    def training_state(self) -> dict[str, Any]:
        return {**super().training_state(), "found": self.found}

    def load_training_state(self, state: dict[str, Any]) -> None:
        super().load_training_state(state)
        self.found = state["found"]

    def _setup_model(self) -> None:
        super()._setup_model()
        self.found = {}

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "found"]  # A loaded agent may get other sources.

    def _log_divergence(self) -> None:
        """Entropy for each token and KL for each sentence, from a few of the policy's samples."""
        sources, policy = [source for source, _ in self.rollout[:32]], self.policy.network
        with mixed_precision(policy.device):
            paths = [path for ((path, _),) in sample(policy.scorer(), sources, 1)]
            now, start = (
                sum(score_paths(n.scorer(), sources, paths)) for n in (policy, self.anchor)
            )
        self.logger.record("train/entropy", -now / sum(map(len, paths)))
        self.logger.record("train/kl", (now - start) / len(paths))

    def _references(self, rng: np.random.Generator) -> list[Example]:
        """At weight 1, a pass over the sources holds as many references as there are."""
        share = (self.config.references or 0.0) * len(self.rollout) / len(self.task)
        count = min(round(share * len(self.examples)), 4 * len(self.rollout))
        chosen = rng.choice(len(self.examples), count, replace=count > len(self.examples))
        return [self.examples[index] for index in chosen]
