"""Translation as a Gymnasium environment. Importing this registers it, without importing torch."""

from typing import Any

import gymnasium
lazy from stable_baselines3.common.vec_env import VecEnv, VecMonitor

lazy from nmt_env.rewards.base import Reward
lazy from nmt_env.rewards.features.base import Feature
lazy from nmt_env.rewards.features.encoder import load_encoder
lazy from nmt_env.rewards.folder import load_reward, save_reward
lazy from nmt_env.sb3 import TranslateVecEnv
lazy from nmt_env.toolkit.errors import InputError, TrainingError
lazy from nmt_env.toolkit.models.folder import load_network, save_network
lazy from nmt_env.toolkit.models.network import Network
lazy from nmt_env.toolkit.text.corpus import load_corpus
lazy from nmt_env.translating import n_best, translate
lazy from nmt_env.trl import trl_reward

gymnasium.register(
    "Translate-v0",
    entry_point="nmt_env.single:make_env",
    vector_entry_point="nmt_env.vector:TranslateVectorEnv",
)

__all__ = [
    "Feature",
    "InputError",
    "Network",
    "Reward",
    "TrainingError",
    "load_corpus",
    "load_encoder",
    "load_network",
    "load_reward",
    "make_sb3_env",
    "n_best",
    "save_network",
    "save_reward",
    "translate",
    "trl_reward",
]


def make_sb3_env(num_envs: int = 1, *, seed: int | None = None, **options: Any) -> VecEnv:
    """A natively batched, monitored SB3 `VecEnv`. Takes the options of `gym.make`."""
    env = TranslateVecEnv(num_envs, **options)
    if seed is not None:
        env.seed(seed)
    return VecMonitor(env)
