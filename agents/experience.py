"""How an agent's episodes are paid by the `VecEnv` that it was given."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor

from nmt_env.sb3 import TranslateVecEnv
from nmt_env.single import TranslateEnv
from nmt_env.task import Sentence, Task
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.lines import chunks
from nmt_env.toolkit.text.vocabulary import Tokens


class Episode(NamedTuple):
    actions: Tokens
    rewards: list[float]  # one for each action


class Experience:
    """The MDP is deterministic, so a policy can decode with its cache, and then act out its paths.

    Under any wrapper the environment is stepped through them, so the wrapped rewards are the ones
    trained on. A `bare` one pays whole episodes in one call, which gives the same rewards.
    """

    def __init__(self, env: VecEnv) -> None:
        self.env, self._tasks = env, env.get_attr("task")
        if len({(len(task), task.max_length) for task in self._tasks}) > 1:
            raise InputError("a sentence-level agent needs the same sentences in each environment")
        self.bare = _is_bare(env) and all(
            t.reward_name == self.task.reward_name for t in self._tasks
        )
        self._weights = dict(self.task.reward.weights)

    @property
    def task(self) -> Task:
        """The sources and the length cap. From another process, this is a copy."""
        return self._tasks[0]

    def reward_changed(self) -> bool:
        """Whether the environment has been given new weights since the last call."""
        before, (self._weights,) = self._weights, self.env.get_attr("reward_weights", [0])
        return before != self._weights

    def play(self, sentences: Sequence[Sentence], paths: Sequence[Tokens]) -> list[Episode]:
        """Each path's episode. A wrapper such as `TimeLimit` may end one early."""
        if self.bare:
            return list(
                map(Episode, paths, self.task.score_episodes(sentences, paths), strict=True)
            )
        episodes: dict[int, Episode] = {}
        by_length = sorted(range(len(paths)), key=lambda index: len(paths[index]))
        for batch in chunks(by_length, self.env.num_envs):
            rows = np.resize(batch, self.env.num_envs)  # Spare rows play the same episodes again.
            played = self._step_through([sentences[i] for i in rows], [paths[i] for i in rows])
            episodes.update(zip(batch, played, strict=False))
        return [episodes[index] for index in range(len(paths))]

    def _step_through(self, sentences: list[Sentence], paths: list[Tokens]) -> list[Episode]:
        self.env.set_options([{"source": s.source, "reference": s.reference} for s in sentences])
        observation = self.env.reset()
        episodes, live = [Episode([], []) for _ in paths], set(range(len(paths)))
        while live:
            # A row that has ended marks time in its next episode, which the next reset discards.
            actions = [path[0] for path in paths]
            for row in live:
                taken = episodes[row].actions
                _require_state(observation, row, sentences[row].tokens, taken)
                if len(taken) == len(paths[row]):
                    raise InputError(_UNHONOURED)
                actions[row] = paths[row][len(taken)]
            observation, rewards, dones, _ = self.env.step(np.array(actions))
            for row in live:
                episodes[row].actions.append(actions[row])
                episodes[row].rewards.append(float(rewards[row]))
            live -= set(np.flatnonzero(dones).tolist())
        return episodes


_UNHONOURED = (
    "a wrapper changes the observations, the actions or the choice of source, which a "
    "sentence-level agent cannot honour (with VecNormalize, pass norm_obs=False)"
)


def _require_state(observation: Any, row: int, source: Tokens, prefix: Tokens) -> None:
    """The environment must show the state in which the policy chose its action."""
    for key, expected in (("source", source), ("target", prefix)):
        if (
            not isinstance(observation, dict)
            or not {key, f"{key}_length"} <= observation.keys()
            or observation[f"{key}_length"][row].tolist() != [len(expected)]
            or observation[key][row, : len(expected)].tolist() != expected
        ):
            raise InputError(_UNHONOURED)


def _is_bare(env: VecEnv | gymnasium.Env) -> bool:
    """Whether it has only wrappers that change nothing and write nothing."""
    kind: Any = type(env)
    wrapper: Any = env
    if kind in (VecMonitor, Monitor) and wrapper.results_writer:
        return False
    if kind is VecMonitor:
        return _is_bare(wrapper.venv)
    if kind is DummyVecEnv:
        return all(map(_is_bare, wrapper.envs))
    if kind in (Monitor, OrderEnforcing, PassiveEnvChecker):
        return _is_bare(wrapper.env)
    return kind in (TranslateEnv, TranslateVecEnv)
