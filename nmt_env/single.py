"""The Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from nmt_env.episodes import METADATA, Batch, Face, Observation
from nmt_env.task import Task
from nmt_env.toolkit.errors import InputError, require_choice


class TranslateEnv(Face, gymnasium.Env[Any, Any]):
    """`nmt_env:Translate-v0`: write a translation, one subword at a time.

    Observation: `source` and `target` (the prefix so far) as padded ids, with `source_length`
        and `target_length`. It never holds the reference.
    Action: the next subword's id.
    Reward: rho(s, a) at each step, and the sentence-level features at the last, so that an
        episode's rewards sum to R(x, y). Other rewards are paid at the last step only.
    Ending: the end token terminates, and so does the last action under the length cap.
        Nothing truncates.
    Info: `source` at reset, and `translation` at the last step.

    `Task` lists the options. `reset` takes the options `source` and `reference`.
    """

    metadata = METADATA

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        if render_mode is not None:
            require_choice("render_mode", render_mode, METADATA["render_modes"])
        self.task, self.render_mode = Task(**options), render_mode
        self._batch = Batch(self.task, 1)
        self.observation_space = self._batch.observation_space
        self.action_space = self._batch.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.start([0], [self._batch.choose(self.np_random, options)])
        return self._batch.observe(0), {"source": self._batch.source(0)}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._batch.done[0]:
            raise InputError("no episode is in progress: call reset")
        rewards, ended = self._batch.step(action)
        if self.render_mode == "human":
            self.render()
        info = {"translation": ended[0]} if ended else {}
        return self._batch.observe(0), float(rewards[0]), bool(ended), False, info

    def render(self) -> Any:
        return self._batch.render(0, self.render_mode)

    def action_masks(self) -> np.ndarray:
        return self._batch.action_mask()


def make_env(render_mode: str | None = None, **options: Any) -> TranslateEnv:
    """SB3 asks every environment that it makes by id for `rgb_array`, which text has not."""
    return TranslateEnv(None if render_mode == "rgb_array" else render_mode, **options)
