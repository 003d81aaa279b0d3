"""Translation as a Gymnasium environment. Importing this registers it, without importing torch."""

from typing import TYPE_CHECKING, Any

import gymnasium

from nmt_env.lazy import lazy_exports

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

gymnasium.register(
    "Translate-v0",
    entry_point="nmt_env.single:make_env",
    vector_entry_point="nmt_env.vector:TranslateVectorEnv",
)

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        ".toolkit.errors": "InputError TrainingError",
        ".toolkit.models.folder": "load_network save_network",
        ".toolkit.models.network": "Network",
        ".rewards.base": "Reward",
        ".rewards.features.base": "Feature",
        ".rewards.features.encoder": "load_encoder",
        ".rewards.folder": "load_reward save_reward",
        ".translating": "n_best translate",
        ".trl": "trl_reward",
        ".toolkit.text.corpus": "load_corpus",
    },
)
__all__ += ["make_sb3_env"]


def make_sb3_env(num_envs: int = 1, *, seed: int | None = None, **options: Any) -> "VecEnv":
    """A natively batched, monitored SB3 `VecEnv`. Takes the options of `gym.make`."""
    from stable_baselines3.common.vec_env import VecMonitor

    from nmt_env.sb3 import TranslateVecEnv

    env = TranslateVecEnv(num_envs, **options)
    if seed is not None:
        env.seed(seed)
    return VecMonitor(env)
