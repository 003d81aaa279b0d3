"""The Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from nmt_env.episodes import METADATA, Core, Observation
from nmt_env.task import Task
from nmt_env.toolkit.errors import InputError, require_choice
from nmt_env.toolkit.text.vocabulary import Tokens


class TranslateEnv(gymnasium.Env[Any, Any]):
    """`nmt_env:Translate-v0`: write a translation, one subword at a time.

    Observation: `source` and `target` (the prefix so far) as padded ids, with `source_length`
        and `target_length`. It never holds the reference.
    Action: the next subword's id.
    Reward: rho(s, a) at each step, and the sentence-level features at the last, so that an
        episode's rewards sum to R(x, y). Other rewards are paid at the last step only.
    Ending: the end token or `max_length` actions terminate. Nothing truncates.
    Info: `source` at reset, and `translation` at the last step.

    `Task` lists the options. `reset` takes the options `source` and `reference`.
    """

    metadata = METADATA

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        if render_mode is not None:
            require_choice("render_mode", render_mode, METADATA["render_modes"])
        self.task, self.render_mode = Task(**options), render_mode
        self._core = Core(self.task, 1)
        self.observation_space = self._core.observation_space
        self.action_space = self._core.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._core.start([0], [self._core.choose(self.np_random, options)])
        return self._core.observe(0), {"source": self._core.source(0)}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._core.done[0]:
            raise InputError("no episode is in progress: call reset")
        rewards, ended = self._core.step(action)
        if self.render_mode == "human":
            self.render()
        info = {"translation": ended[0]} if ended else {}
        return self._core.observe(0), float(rewards[0]), bool(ended), False, info

    def render(self) -> Any:
        return self._core.render(0, self.render_mode)

    def action_masks(self) -> np.ndarray:
        return self._core.action_mask()

    def actions_for(self, text: str) -> Tokens:
        return self._core.actions_for(text)


def make_env(render_mode: str | None = None, **options: Any) -> TranslateEnv:
    """SB3 asks every environment that it makes by id for `rgb_array`, which text has not."""
    return TranslateEnv(None if render_mode == "rgb_array" else render_mode, **options)
