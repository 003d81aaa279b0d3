"""The natively batched Gymnasium vector environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from nmt_env.episodes import METADATA, Batch, Face, Observation
from nmt_env.task import Task
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.lines import require_aligned


class TranslateVectorEnv(Face, VectorEnv):
    """`TranslateEnv` in a batch. A row that ends starts again at the next step, which ignores
    its action. Each of `reset`'s options is one string for all rows, or a list with one for each.
    """

    metadata = {**METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, num_envs: int = 1, render_mode: str | None = None, **options: Any) -> None:
        self.num_envs, self.render_mode, self.task = num_envs, render_mode, Task(**options)
        self._batch = Batch(self.task, num_envs)
        self._rngs = [self.np_random] * num_envs
        self.single_observation_space = self._batch.observation_space
        self.single_action_space = self._batch.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, dict[str, Any]]:
        """`seed` is one for the batch, or one for each row. The option `reset_mask` picks rows."""
        options = dict(options or {})
        mask = self._by_row("the option reset_mask", options.pop("reset_mask", True))
        columns = {key: self._by_row(f"the option {key}", own) for key, own in options.items()}
        rows = np.flatnonzero(mask).tolist()
        if len(rows) < self.num_envs and not self._batch.started:
            raise InputError("the first reset must start every row")
        if seed is None or isinstance(seed, int):
            super().reset(seed=seed)
            seeds = [None if seed is None else self.np_random] * self.num_envs
        else:
            seeds = self._by_row("seed", seed)
        sentences = []
        for row in rows:
            if seeds[row] is not None:
                self._rngs[row] = np.random.default_rng(seeds[row])
            own = {key: column[row] for key, column in columns.items()}
            sentences.append(self._batch.choose(self._rngs[row], own))
        self._batch.start(rows, sentences)
        sources = {row: self._batch.source(row) for row in rows}
        return self._batch.observe(), self._info("source", sources)

    def step(self, actions: Any) -> tuple[Observation, Any, Any, Any, dict[str, Any]]:
        batch = self._batch
        waiting = np.flatnonzero(batch.done).tolist()
        rewards, ended = batch.step(actions)
        batch.start(waiting, [batch.choose(self._rngs[row]) for row in waiting])
        info = self._info("translation", ended)
        info |= self._info("source", {row: batch.source(row) for row in waiting})
        return batch.observe(), rewards, batch.done.copy(), np.zeros_like(batch.done), info

    def render(self) -> Any:
        return tuple(self._batch.render(row, self.render_mode) for row in range(self.num_envs))

    def action_masks(self) -> np.ndarray:
        return np.tile(self._batch.action_mask(), (self.num_envs, 1))

    def _by_row(self, name: str, value: Any) -> list[Any]:
        values = [value] * self.num_envs if isinstance(value, str | bool) else list(value)
        require_aligned("the batch", self.num_envs, name, len(values))
        return values

    def _info(self, key: str, values: dict[int, str]) -> dict[str, Any]:
        info: dict[str, Any] = {}
        for row, value in values.items():
            info = self._add_info(info, {key: value}, row)
        return info
