"""What the searching agents share: the best path known for each source, and batches of them."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.base import SentenceAgent
from agents.experience import Episode, Experience
from nmt_env.task import Sentence
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.models.network import Scorer
from nmt_env.toolkit.models.twins import Twins
from nmt_env.toolkit.search.beam import n_best
from nmt_env.toolkit.search.paths import score_each_step, score_paths
from nmt_env.toolkit.text.vocabulary import Tokens
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.examples import Example, backward_parts, shuffled_indices

POOL = 16  # updates that are planned together: enough sentences to batch them by length


class Remembered(NamedTuple):
    """A source's best known path. Its value is R + beta T log anchor."""

    actions: Tokens
    reward: float
    value: float


class Batch(NamedTuple):
    """This process's share of one update."""

    indices: list[int]  # of its sources in the task
    sentences: list[Sentence]
    remembered: list[Remembered]
    references: list[Example]
    tokens: int  # in the remembered paths and references of all processes

    @property
    def examples(self) -> list[Example]:
        """Each source with its remembered path, and then the references."""
        rows = zip(self.sentences, self.remembered, strict=True)
        return [(sentence.tokens, path.actions) for sentence, path in rows] + self.references


class SearchAgent(SentenceAgent):
    """E[R] - beta T KL(policy || anchor) is highest at anchor * exp(R / beta T), whose mode is the
    path with the highest value. That does not depend on the policy, so one search of a source
    serves all of training.
    """

    family = "search"
    rollout: Batch
    memory: dict[int, Remembered]  # by the source's index in the task
    _plan: list[tuple[list[int], list[int]]]  # each update's sources and references
    _searched_in: Experience | None

    def play(self) -> list[Episode]:
        if self.experience.reward_changed() or self.experience is not self._searched_in:
            self._forget()
        if not self._plan:
            self._plan = self._next_plan()
        indices, references = self._plan.pop()
        tokens = sum(len(self.memory[index].actions) for index in indices)
        tokens += sum(len(self.examples[index][1]) for index in references)
        indices, references = ranks.shard(indices), ranks.shard(references)
        remembered = [self.memory[index] for index in indices]
        sentences, examples = (
            [self.task[i] for i in indices],
            [self.examples[i] for i in references],
        )
        self.rollout = Batch(indices, sentences, remembered, examples, tokens)
        return [Episode(path, [0.0] * (len(path) - 1) + [paid]) for path, paid, *_ in remembered]

    def search(self, sentences: Sequence[Sentence]) -> list[Remembered]:
        """The path with the highest value in each source's beam."""
        if not sentences:
            return []
        task, weight = self.task, self.kl_weight
        anchor, sources = self.anchor.scorer(self.policy.temperature), [s.tokens for s in sentences]
        # A reward that pays every step guides the beam. Any other, or a wrapped one, only picks.
        steps = task.step_scorer() if self.experience.bare else None
        with mixed_precision(self.anchor.device):
            scorers = _added(steps, anchor, weight) if steps else [anchor]
            margin = task.reward.margin if steps else inf
            lists = n_best(scorers, sources, self.config.candidates or 1, task.max_length, margin)
            found = [(s, path) for s, paths in zip(sentences, lists, strict=True) for path in paths]
            repeated, paths = [s for s, _ in found], [p.tokens[: task.cap(s)] for s, p in found]
            scores = np.array([path.score for _, path in found])
            if steps:
                values = scores + task.ending(repeated, paths)
            else:
                paid = [sum(episode.rewards) for episode in self.experience.play(repeated, paths)]
                values = weight * scores + paid
            # The anchor did not choose an end token that the length cap added.
            capped = [i for i, (_, path) in enumerate(found) if path.tokens != paths[i]]
            rows = [repeated[i].tokens for i in capped], [found[i][1].tokens for i in capped]
            values[capped] -= [weight * row[-1] for row in score_each_step(anchor, *rows)]
            groups = np.split(np.arange(len(found)), np.cumsum(list(map(len, lists)))[:-1])
            best = [group[values[group].argmax()] for group in groups]
            log_probs = score_paths(anchor, sources, [paths[index] for index in best])
        return [
            Remembered(paths[index], float(values[index] - weight * log_p), float(values[index]))
            for index, log_p in zip(best, log_probs, strict=True)
        ]

    def backward(self, examples: list[Example], loss: Callable[[list[int]], Tensor]) -> float:
        """Add the gradient of the examples' `loss`, which is given the rows of each pass."""
        network, total = self.policy.network, 0.0
        for rows in backward_parts(network, examples):
            with mixed_precision(network.device):
                part = loss(rows) / self.rollout.tokens
            part.backward()
            total += part.item()
        return total

    def outputs(self, sources: list[str]) -> list[str]:
        found = self.search([self.task.sentence(source) for source in sources])
        return self.task.vocabulary.decode([path.actions for path in found])

    def rollouts_per_epoch(self) -> float:
        sources = len(self.task)
        return (sources + self._reference_count(sources)) / (self.config.batch_size or 1)

    def training_state(self) -> dict[str, Any]:
        memory = {index: tuple(path) for index, path in self.memory.items()}
        own = {"memory": memory, "plan": self._plan, "pools": self._pools}
        return super().training_state() | own

    def load_training_state(self, state: dict[str, Any]) -> None:
        super().load_training_state(state)
        self.memory = {index: Remembered(*path) for index, path in state["memory"].items()}
        self._plan, self._pools, self._searched_in = state["plan"], state["pools"], self.experience
        self.experience.reward_changed()  # This memory is of the weights that are paid now.

    def _setup_model(self) -> None:
        super()._setup_model()
        self.memory, self._plan, self._searched_in = {}, [], None
        self._pools = getattr(self, "_pools", 0)  # SB3's `load` has set it already.

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "memory", "_plan", "_searched_in"]

    def _forget(self) -> None:
        self.memory, self._plan, self._searched_in = {}, [], self.experience

    def _next_plan(self) -> list[tuple[list[int], list[int]]]:
        """Search the next pool of sources, and batch their paths with references of like length."""
        if not self.experience.bare:  # A wrapper may pay otherwise by now.
            self._forget()
        size, task = self.config.batch_size or 1, self.task
        indices = self.source_indices(min(len(task), POOL * size), self._pools)
        new = ranks.shard([index for index in dict.fromkeys(indices) if index not in self.memory])
        for share in ranks.gather(dict(zip(new, self.search([task[i] for i in new]), strict=True))):
            self.memory |= share
        rng, known = np.random.default_rng([self.stream, self._pools]), len(self.examples)
        count = self._reference_count(len(indices))
        references = rng.choice(known, count, replace=count > known).tolist()
        examples = [(task[index].tokens, self.memory[index].actions) for index in indices]
        examples += [self.examples[index] for index in references]
        self._pools += 1
        return [
            (
                [indices[row] for row in rows if row < len(indices)],
                [references[row - len(indices)] for row in rows if row >= len(indices)],
            )
            for rows in shuffled_indices(examples, size, rng)
        ]

    def _reference_count(self, sources: int) -> int:
        """At weight 1, a pass over the sources holds as many references as there are."""
        share = (self.config.references or 0.0) * sources / max(1, len(self.task))
        return min(round(share * len(self.examples)), 4 * sources)


def _added(steps: Scorer, anchor: Scorer, weight: float) -> list[Scorer]:
    """steps + weight * anchor. Where the reward is built on the anchor, one decoder serves both."""
    weighted = Scorer(anchor.network, lambda hidden: anchor.head(hidden).mul_(weight))
    both = steps.network
    first, width = both.first if isinstance(both, Twins) else both, anchor.network.width
    ours, theirs = list(first.parameters()), list(anchor.network.parameters())
    if len(ours) == len(theirs) and all(map(torch.equal, ours, theirs, strict=True)):
        return [Scorer(both, lambda h: steps.head(h).add_(weighted.head(h[..., :width])))]
    return [steps, weighted]
