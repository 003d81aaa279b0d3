"""A batch of episodes. Every face of the environment steps this."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from nmt_env.stepper import CachedStepper, PrefixStepper
from nmt_env.task import Sentence, Task
from nmt_env.toolkit.errors import InputError, require_at_least
from nmt_env.toolkit.search.paths import score_each_step
from nmt_env.toolkit.text.vocabulary import Tokens

Observation = dict[str, np.ndarray]
METADATA: dict[str, Any] = {"render_modes": ["ansi", "human"], "render_fps": 4}


class ObservationSpace(spaces.Dict):
    """Also names the model behind the actions, because an SB3 policy is shown only the spaces."""

    model: str | None = None
    folders: Mapping[str, str] = {}  # where each MODEL that a policy was given by name lies
    pair: str | None = None
    fingerprint: str | None = None

    @classmethod
    def of(cls, task: Task) -> ObservationSpace:
        def box(high: int, size: int) -> spaces.Box:
            return spaces.Box(0, high, (size,), np.int64)

        last, length = task.vocabulary.size - 1, task.max_length
        parts = {"source": box(last, length), "source_length": box(length, 1)}
        space = cls({**parts, "target": box(last, length), "target_length": box(length, 1)})
        space.model = None if task.model is None else str(task.model)
        space.pair, space.fingerprint = task.pair, task.vocabulary.fingerprint
        return space


class Batch:
    """N episodes, which start and end at different times."""

    def __init__(self, task: Task, count: int) -> None:
        require_at_least(1, num_envs=count)
        self.task = task
        self.observation_space = ObservationSpace.of(task)
        self.action_space: spaces.Discrete = spaces.Discrete(task.vocabulary.size)
        self.done = np.ones(count, dtype=bool)
        self._sentences = [Sentence("", [])] * count
        self._arrays = {
            key: np.zeros((count, *(box.shape or ())), dtype=np.int64)
            for key, box in self.observation_space.items()
        }
        self._stepper: PrefixStepper | CachedStepper | None = None
        self._caps = np.zeros(count, dtype=np.int64)
        if scorer := task.step_scorer():
            network = scorer.network
            kind = CachedStepper if network.rows_may_differ else PrefixStepper
            self._stepper = kind(network, count)

    @property
    def started(self) -> bool:
        return bool(self._caps.all())

    def choose(
        self, rng: np.random.Generator, options: Mapping[str, Any] | None = None
    ) -> Sentence:
        """The sentence that reset's `options` name, or else a random one."""
        options = options or {}
        if unknown := set(options) - {"source", "reference"}:
            raise InputError(f"reset takes the options source and reference, not {sorted(unknown)}")
        if options:
            if not isinstance(options.get("source"), str):
                raise InputError('the option "source" must be given, as a string')
            return self.task.sentence(options["source"], options.get("reference"))
        if not len(self.task):
            raise InputError('there are no sentences: pass data=, or options={"source": ...}')
        return self.task[int(rng.integers(len(self.task)))]

    def start(self, rows: Sequence[int], sentences: Sequence[Sentence]) -> None:
        arrays = self._arrays
        for row, sentence in zip(rows, sentences, strict=True):
            self._sentences[row], self.done[row] = sentence, False
            self._caps[row] = self.task.cap(sentence)
            arrays["source"][row] = arrays["target"][row] = self.task.vocabulary.pad
            arrays["source"][row, : len(sentence.tokens)] = sentence.tokens
            arrays["source_length"][row], arrays["target_length"][row] = len(sentence.tokens), 0
        if self._stepper and len(rows):
            self._stepper.restart(rows, [sentence.tokens for sentence in sentences])

    def step(self, actions: Any) -> tuple[np.ndarray, dict[int, str]]:
        """Returns the (N,) rewards, and the translation of each row that has just ended.

        Rows that had ended before stand still, and are paid nothing.
        """
        actions, task = self._checked(actions), self.task
        live = np.flatnonzero(~self.done)
        lengths = self._arrays["target_length"][:, 0]
        self._arrays["target"][live, lengths[live]] = actions[live]
        lengths[live] += 1
        rewards, scorer = np.zeros(len(actions)), task.step_scorer()
        if self._stepper and scorer:
            rewards[live] = self._stepper.pay(scorer, actions)[live]
        eos = task.vocabulary.eos
        ended = live[(actions[live] == eos) | (lengths[live] == self._caps[live])]
        if not len(ended):
            return rewards, {}
        paths = [self._path(row) for row in ended]
        rewards[ended] += task.ending([self._sentences[row] for row in ended], paths)
        if scorer and (capped := [row for row in ended if actions[row] != eos]):
            sources = [self._sentences[row].tokens for row in capped]
            scores = score_each_step(scorer, sources, [[*self._path(row), eos] for row in capped])
            rewards[capped] += [row[-1] for row in scores]
        self.done[ended] = True
        return rewards, dict(zip(ended.tolist(), task.vocabulary.decode(paths), strict=True))

    def observe(self, rows: int | slice = slice(None)) -> Observation:
        return {key: array[rows].copy() for key, array in self._arrays.items()}

    def source(self, row: int) -> str:
        return self._sentences[row].source

    def action_mask(self) -> np.ndarray:
        """(V,) bool, the same in every state. A masked action is tolerated and writes nothing."""
        mask = np.ones(self.task.vocabulary.size, dtype=bool)
        mask[self.task.vocabulary.banned] = False
        return mask

    def render(self, row: int, mode: str | None) -> str | None:
        text = f"{self.source(row)}\n> {self.task.vocabulary.decode([self._path(row)])[0]}"
        if mode == "human":
            print(text)
        return text if mode == "ansi" else None

    def _path(self, row: int) -> Tokens:
        return self._arrays["target"][row, : self._arrays["target_length"][row, 0]].tolist()

    def _checked(self, actions: Any) -> np.ndarray:
        if not self.started:
            raise InputError("call reset before step")
        actions, size = np.asarray(actions).reshape(-1), self.task.vocabulary.size
        integers = actions.dtype.kind in "iu" and len(actions) == len(self.done)
        if not integers or actions.min() < 0 or actions.max() >= size:
            raise InputError(f"expected {len(self.done)} integer action(s) from 0 to {size - 1}")
        return actions.astype(np.int64)


class Face:
    """What every face of the environment offers. SB3's `get_attr` and `env_method` reach these
    through any wrapper, and in another process too."""

    task: Task

    @property
    def reward_weights(self) -> dict[str, float]:
        return dict(self.task.reward.weights)

    def set_weights(self, weights: Mapping[str, float]) -> None:
        self.task.set_weights(weights)

    def actions_for(self, text: str) -> Tokens:
        """The actions that write `text`, ending with the end token."""
        return self.task.vocabulary.encode([text])[0]
