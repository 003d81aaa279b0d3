"""Learning a reward, from folders to a folder."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

from irl.config import RewardConfig
from irl.encoder import learn_encoder_feature
from irl.learning import learn_reward
from nmt_env.rewards.features.encoder import load_encoder
from nmt_env.rewards.folder import save_reward
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.builtin import BuiltinNetwork
from nmt_env.toolkit.models.folder import load_network
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.text.corpus import Corpus, Pair
from nmt_env.toolkit.text.lines import read_parallel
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
    *,
    encoder: str | None = None,
    negatives: Sequence[Sequence[str]] = (),
) -> dict[str, Any]:
    """With `from_scratch`, `model` gives only the vocabulary and the shape, and may be None.

    Args:
        encoder: a sentence encoder's name or folder. With one, `model` may be None.
        negatives: pairs of aligned files: training sources, and machine translations of them.
    """
    functions, translates = read_features(list(features)), bool(model or config.from_scratch)
    machine = _read_negatives(negatives, corpus.held_out + ([] if translates else corpus.train))
    if translates:
        network = _network(corpus, config, model)
    elif not encoder:
        raise InputError("give a pretrained MODEL, --encoder or --from-scratch")
    elif config.resolved(corpus).train != "weights":
        raise InputError("the options that train step scores need a MODEL")
    else:
        network = None
    loaded = load_encoder(encoder) if encoder else None
    settings: dict[str, Any] = {"reward": asdict(config), "features": features}
    if loaded:
        settings["encoder"] = [loaded.name, loaded.revision]
    if machine:
        settings["negatives"] = hashlib.sha256(json.dumps(machine).encode()).hexdigest()
    with out.stage(corpus, {"model": model}, **settings) as stage:
        if stage.results is not None:
            return stage.results
        parts = []
        if loaded:
            feature, rest = learn_encoder_feature(loaded, corpus.train, config.seed)
            parts.append(feature)
            if not translates:  # The rest fit the weights, and first those that have negatives.
                corpus = replace(corpus, train=sorted(rest, key=lambda p: p.source not in machine))
        reward, results = learn_reward(
            network,
            corpus,
            config,
            features=functions,
            parts=parts,
            negatives=machine,
            workspace=workspace or stage.workspace,
        )
        ranks.from_writer(lambda: save_reward(reward, out.folder))
        return stage.finish(results)


def _network(corpus: Corpus, config: RewardConfig, model: str | None) -> Network:
    network = load_network(model, corpus.pair) if model else None
    if network is not None and not config.from_scratch:
        return network
    shape = PretrainConfig(seed=config.seed)
    if isinstance(network, BuiltinNetwork):
        own = network.config
        shape = replace(shape, architecture=own.architecture, width=own.width, layers=own.layers)
    elif network is not None:
        raise InputError("a Hugging Face model cannot be trained --from-scratch")
    return new_network(corpus, shape, network.vocabulary if network else None)


def _read_negatives(files: Sequence[Sequence[str]], pairs: list[Pair]) -> dict[str, list[str]]:
    """The machine translations of the sources of `pairs`."""
    known, found = {pair.source for pair in pairs}, defaultdict(list)
    for sources, translations in files:
        rows = dict.fromkeys(zip(*read_parallel(sources, translations), strict=True))
        if known.isdisjoint(source for source, _ in rows):
            raise InputError(f"{sources} has none of the training sources that fit the weights")
        for source, translation in rows:
            if source in known:
                found[source].append(translation)
    return dict(found)
