"""Showing a policy's episodes to a reward learner, and paying the weights that come back."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from agents.base import SentenceAgent
from nmt_env.rewards.refit import Episodes, Refit, sample_episodes
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.search.translation import translate
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.training import ranks

SAMPLES = 3  # for each held-out source


def refit_reward(model: Any, refit: Refit, pairs: Sequence[Pair], repeats: int) -> dict[str, float]:
    """Returns the weights that the environment of the SB3 algorithm `model` now pays.

    Args:
        repeats: refits in a row, for an agent whose outputs follow the weights without training.
    """
    (task,), (weights,) = (model.env.get_attr(name, [0]) for name in ("task", "reward_weights"))
    if not weights:
        raise InputError("only a learned reward can be refitted")
    network, sources, drawn = model.policy.network, sides(pairs)[0], list[Episodes]()

    def refitted(weights: dict[str, float]) -> dict[str, float]:
        if not drawn:
            ranks.reseed(model.seed or 0, model.num_timesteps)
            scorer = network.scorer(model.policy.temperature)
            drawn.extend(sample_episodes(scorer, pairs, SAMPLES, task.max_length))
        with mixed_precision(network.device):
            own = isinstance(model, SentenceAgent)
            outputs = (
                model.outputs(sources) if own else translate(network, sources, 1, strict=False)
            )
        episodes = [e._replace(output=y) for e, y in zip(drawn, outputs, strict=True)]
        if not task.step_scorer():  # The reward has other tokens, and was paid on the text.
            episodes = [e._replace(actions=None) for e in episodes]
        return dict(refit(episodes, weights))

    for _ in range(repeats):
        weights = ranks.from_writer(partial(refitted, weights))
        model.env.env_method("set_weights", weights)
    return weights
