"""Learning a reward, from folders to a folder."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

from irl.config import RewardConfig
from irl.learning import learn_reward
from nmt_env.rewards.folder import save_reward
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.builtin import BuiltinNetwork
from nmt_env.toolkit.models.folder import load_network
from nmt_env.toolkit.text.corpus import Corpus
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.config import PretrainConfig
from nmt_env.toolkit.training.loop import Workspace
from nmt_env.toolkit.training.pretraining import new_network

from ..options import read_features
from .stages import Output


def reward_stage(
    corpus: Corpus,
    config: RewardConfig,
    out: Output,
    model: str | None,
    features: Sequence[str] = (),
    workspace: Callable[[str], Workspace] | None = None,
) -> dict[str, Any]:
    """With `from_scratch`, `model` gives only the vocabulary and the shape, and may be None."""
    if model is None and not config.from_scratch:
        raise InputError("give a pretrained MODEL, or --from-scratch")
    functions = read_features(list(features))
    network = load_network(model, corpus.pair) if model else None
    if network is None or config.from_scratch:
        shape = PretrainConfig(seed=config.seed)
        if isinstance(network, BuiltinNetwork):
            own = network.config
            shape = replace(
                shape, architecture=own.architecture, width=own.width, layers=own.layers
            )
        elif network is not None:
            raise InputError("a Hugging Face model cannot be trained --from-scratch")
        network = new_network(corpus, shape, network.vocabulary if network else None)
    with out.stage(corpus, {"model": model}, reward=asdict(config), features=features) as stage:
        if stage.results is not None:
            return stage.results
        reward, results = learn_reward(
            network, corpus, config, features=functions, workspace=workspace or stage.workspace
        )
        ranks.from_writer(lambda: save_reward(reward, out.folder))
        return stage.finish(results)
