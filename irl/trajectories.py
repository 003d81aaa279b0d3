"""Reference translations as expert trajectories."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium

from nmt_env.episodes import Observation
from nmt_env.toolkit.search.decoding import closed, length_cap
from nmt_env.toolkit.text.vocabulary import Vocabulary
from nmt_env.toolkit.training.examples import Example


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


def expert_paths(
    vocabulary: Vocabulary, examples: Sequence[Example], max_length: int | None = None
) -> list[Example]:
    """The actions of `expert_trajectories`, without stepping, and closed by the end token."""
    return [
        (source, closed(path[: length_cap(vocabulary, source, max_length)], vocabulary.eos))
        for source, path in examples
    ]
