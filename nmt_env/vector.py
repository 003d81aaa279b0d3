"""The natively batched Gymnasium vector environment."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from nmt_env.episodes import METADATA, Core, Observation
from nmt_env.task import Task
from nmt_env.toolkit.text.lines import require_aligned
from nmt_env.toolkit.text.vocabulary import Tokens


class TranslateVectorEnv(VectorEnv):
    """`TranslateEnv` in a batch. A row that ends starts again at the next step, which ignores
    its action. Each of `reset`'s options is one string for all rows, or a list with one for each.
    """

    metadata = {**METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(self, num_envs: int = 1, render_mode: str | None = None, **options: Any) -> None:
        self.num_envs, self.render_mode, self.task = num_envs, render_mode, Task(**options)
        self._core = Core(self.task, num_envs)
        self.single_observation_space = self._core.observation_space
        self.single_action_space = self._core.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        rows: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for key, value in (options or {}).items():
            values = [value] * self.num_envs if isinstance(value, str) else value
            require_aligned("the batch", self.num_envs, f"the option {key}", len(values))
            for row, own in zip(rows, values, strict=True):
                row[key] = own
        sentences = [self._core.choose(self.np_random, row) for row in rows]
        self._core.start(range(self.num_envs), sentences)
        sources = {row: sentence.source for row, sentence in enumerate(sentences)}
        return self._core.observe(), self._info("source", sources)

    def step(self, actions: Any) -> tuple[Observation, Any, Any, Any, dict[str, Any]]:
        core = self._core
        waiting = np.flatnonzero(core.done).tolist()
        rewards, ended = core.step(actions)
        core.start(waiting, [core.choose(self.np_random) for _ in waiting])
        info = self._info("translation", ended)
        info |= self._info("source", {row: core.source(row) for row in waiting})
        return core.observe(), rewards, core.done.copy(), np.zeros_like(core.done), info

    def render(self) -> Any:
        return tuple(self._core.render(row, self.render_mode) for row in range(self.num_envs))

    def action_masks(self) -> np.ndarray:
        return np.tile(self._core.action_mask(), (self.num_envs, 1))

    def actions_for(self, text: str) -> Tokens:
        return self._core.actions_for(text)

    def _info(self, key: str, values: dict[int, str]) -> dict[str, Any]:
        info: dict[str, Any] = {}
        for row, value in values.items():
            info = self._add_info(info, {key: value}, row)
        return info
