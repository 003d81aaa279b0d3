"""The natively batched SB3 vector environment."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from nmt_env.episodes import METADATA, Batch, Face, Observation
from nmt_env.task import Task


class TranslateVecEnv(Face, VecEnv):
    """`TranslateEnv` in a batch. As SB3 expects, a row that ends starts again in the same step."""

    def __init__(self, num_envs: int, render_mode: str | None = None, **options: Any) -> None:
        self.task, self.render_mode = Task(**options), render_mode
        self._batch = Batch(self.task, num_envs)
        self._rng = np.random.default_rng()
        self._actions = np.zeros(num_envs, dtype=np.int64)
        super().__init__(num_envs, self._batch.observation_space, self._batch.action_space)
        self.metadata = METADATA

    def reset(self) -> Observation:
        if self._seeds[0] is not None:  # One stream, so that seeds 0 and 1 share no episodes.
            self._rng = np.random.default_rng(self._seeds[0])
        self._start(list(range(self.num_envs)))
        self._reset_seeds()
        self._reset_options()
        return self._batch.observe()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        rewards, ended = self._batch.step(self._actions)
        dones = self._batch.done.copy()
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": False} for _ in dones]
        for row, text in ended.items():
            infos[row] |= {"translation": text, "terminal_observation": self._batch.observe(row)}
        self._start(list(ended), use_options=False)
        return self._batch.observe(), rewards.astype(np.float32), dones, infos

    def render(self, mode: str | None = None) -> Any:
        texts = [self._batch.render(row, mode or self.render_mode) for row in range(self.num_envs)]
        return "\n\n".join(filter(None, texts)) or None

    def action_masks(self) -> np.ndarray:
        return self._batch.action_mask()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """The rows share one object, so the method is called once."""
        result = getattr(self, method_name)(*args, **kwargs)
        return [result for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        """There is nothing to release."""

    def _start(self, rows: list[int], use_options: bool = True) -> None:
        options = [self._options[row] if use_options else None for row in rows]
        self._batch.start(rows, [self._batch.choose(self._rng, own) for own in options])
        for row in rows:
            self.reset_infos[row] = {"source": self._batch.source(row)}
