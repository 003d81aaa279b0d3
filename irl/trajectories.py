"""Reference translations as expert trajectories."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import gymnasium

from nmt_env.episodes import Observation


class Trajectory(NamedTuple):
    """`actions[t]` is taken in `states[t]` and paid `rewards[t]`."""

    source: str
    states: list[Observation]
    actions: list[int]
    rewards: list[float]


def expert_trajectories(
    env: gymnasium.Env[Observation, Any], pairs: Iterable[tuple[str, str]]
) -> Iterator[Trajectory]:
    """Replay each (source, reference) in the environment."""
    for source, reference in pairs:
        state, _ = env.reset(options={"source": source, "reference": reference})
        trajectory = Trajectory(source, [], [], [])
        for action in env.get_wrapper_attr("actions_for")(reference):
            trajectory.states.append(state)
            trajectory.actions.append(action)
            state, reward, terminated, _, _ = env.step(action)
            trajectory.rewards.append(float(reward))
            if terminated:
                break
        yield trajectory
