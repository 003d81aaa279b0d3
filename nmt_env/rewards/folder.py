"""Reward folders: a model folder, the step weights, and a model folder for each judge."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import load_file, save

from nmt_env.rewards.features import JUDGES, TextFunction
from nmt_env.rewards.learned import LearnedReward
from nmt_env.rewards.steps import StepScores
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.folder import load_network, read_config, reading, save_network

BUILT_IN = Path(__file__).parents[1] / "builtin_reward"
STEP_WEIGHTS = "steps.safetensors"


def is_reward_folder(name: str | Path) -> bool:
    return "reward" in (read_config(name) or {})


def save_reward(reward: LearnedReward, folder: str | Path) -> None:
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name, judge in reward.judges.items():
        save_network(judge, folder / name)
    (folder / STEP_WEIGHTS).write_bytes(save(reward.steps.theta.state_dict()))
    settings = {
        "scores": reward.steps.scores,
        "judges": list(reward.judges),
        "custom_features": list(reward.custom),
        "weights": dict(reward.weights),
        "filter_weights": dict(reward.filter_weights),
        "length_ratio": reward.length_ratio,
        "adequacy_floor": reward.adequacy_floor,
    }
    save_network(reward.network, folder, reward=settings)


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
    network, folder, features = load_network(name, pair), Path(name), dict(features or {})
    origin = folder.resolve() if folder.exists() else folder
    settings = (read_config(name) or {}).get("reward")
    if settings is None:
        return LearnedReward(StepScores(network).eval(), folder=origin)
    with reading(folder):
        if set(settings["custom_features"]) != set(features):
            raise InputError(
                f"{folder} was learned with the user's features {settings['custom_features']}, "
                f"but {list(features)} were given; pass each with --feature or features="
            )
        theta = load_file(folder / STEP_WEIGHTS)
        steps = StepScores(network, settings["scores"], "last_layer" in theta).eval()
        steps.theta.load_state_dict(theta)
        judges = {key: load_network(folder / key) for key in JUDGES if key in settings["judges"]}
        reward = LearnedReward(
            steps,
            judges,
            features,
            filter_weights=settings["filter_weights"],
            length_ratio=float(settings["length_ratio"]),
            adequacy_floor=float(settings["adequacy_floor"]),
            folder=origin,
        )
        return reward.with_weights(settings["weights"])
