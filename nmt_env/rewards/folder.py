"""Reward folders: a model folder, the step weights, and sub-folders for the features' files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save

from nmt_env.rewards.features import KINDS, TextFunction, feature_class
from nmt_env.rewards.features.base import Feature
from nmt_env.rewards.learned import LearnedReward
from nmt_env.rewards.steps import StepScores
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.folder import (
    CONFIG,
    FORMAT,
    fingerprint,
    load_network,
    read_config,
    reading,
    save_network,
    write_json,
)
from nmt_env.toolkit.text.corpus import parse_pair

BUILT_IN = Path(__file__).parents[1] / "builtin_reward"
STEP_WEIGHTS = "steps.safetensors"


def is_reward_folder(name: str | Path) -> bool:
    return "reward" in (read_config(name) or {})


def save_reward(reward: LearnedReward, folder: str | Path) -> None:
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    settings = {
        "scores": reward.steps.scores if reward.steps else None,
        "features": [_save_feature(part, folder) for part in reward.parts],
        "weights": dict(reward.weights),
        "uses": dict(reward.uses),
    }
    if reward.steps:
        (folder / STEP_WEIGHTS).write_bytes(save(reward.steps.theta.state_dict()))
        save_network(reward.network, folder, reward=settings)
    else:
        write_json(folder / CONFIG, {"format": FORMAT, "pair": reward.pair, "reward": settings})


def load_reward(
    name: str | Path = BUILT_IN,
    pair: str | None = None,
    features: Mapping[str, TextFunction] | None = None,
) -> LearnedReward:
    """Load a reward folder. Any other model gives a reward equal to its log-probability.

    Args:
        features: the user's own features that the reward was learned with. A folder stores their
            names and weights, and never code.
    """
    config, folder, functions = read_config(name) or {}, Path(name), dict(features or {})
    origin = folder.resolve() if folder.exists() else folder
    if "reward" not in config:
        return LearnedReward(StepScores(load_network(name, pair)).eval(), folder=origin)
    with reading(folder):
        settings, languages, steps = _migrated(config["reward"]), parse_pair(config["pair"]), None
        if settings["scores"]:
            network, theta = load_network(name, pair), load_file(folder / STEP_WEIGHTS)
            steps = StepScores(network, settings["scores"], "last_layer" in theta).eval()
            steps.theta.load_state_dict(theta)
        elif pair is not None and parse_pair(pair) != languages:
            raise InputError(f"{folder} was learned for {config['pair']}, not {pair}")
        needed = [own["name"] for own in settings["features"] if own["kind"] == "function"]
        if set(needed) != set(functions):
            raise InputError(
                f"{folder} was learned with the user's features {needed}, "
                f"but {list(functions)} were given; pass each with --feature or features="
            )
        parts = [
            _load_feature(folder, {**own, "pair": config["pair"]}, functions)
            for own in settings["features"]
        ]
        reward = LearnedReward(steps, parts, {}, languages, settings["uses"], origin)
        return reward.with_weights(dict.fromkeys(reward.feature_names, 0.0) | settings["weights"])


def _save_feature(feature: Feature, folder: Path) -> dict[str, Any]:
    kind, name = type(feature).__module__.rpartition(".")[2], feature.names[0]
    if KINDS.get(kind) != type(feature).__name__:
        raise InputError(
            f"{name} cannot be saved: its class is not in nmt_env.rewards.features.KINDS"
        )
    settings = {"kind": kind, "name": name, **feature.save(folder / name)}
    has_files = kind != "function" and (folder / name).is_dir()
    return {**settings, "sha256": fingerprint(folder / name)} if has_files else settings


def _load_feature(
    folder: Path, settings: dict[str, Any], functions: Mapping[str, TextFunction]
) -> Feature:
    name = settings["name"]
    if "sha256" in settings and fingerprint(folder / name) != settings["sha256"]:
        raise InputError(f"{folder} is damaged: {name}/ is not what this reward was saved with")
    settings = {**settings, "function": functions.get(name)}
    return feature_class(settings["kind"]).load(folder / name, settings)


def _migrated(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings of formats 1 and 2, as format 3 has them."""
    if "features" in settings:
        return settings
    floor = settings["adequacy_floor"]
    features = [
        *({"kind": name, "name": name, "floor": floor} for name in settings["judges"]),
        *({"kind": "function", "name": name} for name in settings["custom_features"]),
        {"kind": "guards", "name": "empty", "length_ratio": settings["length_ratio"]},
    ]
    return {**settings, "features": features, "uses": {"filter": settings["filter_weights"]}}
