"""The settings of the agents. Importing this does not import torch."""

from dataclasses import dataclass

from nmt_env.toolkit.errors import MAX_BEAM
from nmt_env.toolkit.settings import Settings, setting

SENTENCE_LEVEL = ("expert-iteration", "rloo", "grpo", "a2c", "ppo", "mrt")
STOCK = ("sb3-ppo", "sb3-a2c", "sb3-maskable-ppo")


@dataclass(frozen=True, kw_only=True)
class AgentConfig(Settings):
    """A setting left as None takes the agent's own default."""

    learning_rate: float | None = setting(None, "peak learning rate", least=0)
    batch_size: int | None = setting(None, "sources in an update", least=1)
    candidates: int | None = setting(
        None, "samples for each source, or the beam's width", least=1, most=MAX_BEAM
    )
    kl: float | None = setting(None, "beta: the weight of the anchor to the start", least=0)
    references: float | None = setting(None, "weight of the references; 0 uses none", least=0)
    dropout: float = setting(0.1, "while learning by likelihood", least=0, most=0.9)
    update_epochs: int = setting(2, "PPO: passes over a rollout", least=1)
    clip_range: float = setting(0.2, "PPO: how far the probability ratio may move", least=0)
    gae_lambda: float = setting(1.0, "A2C and PPO: lambda of the advantages", least=0, most=1)
    sharpness: float = setting(0.05, "minimum risk: alpha", least=0)


@dataclass(frozen=True, kw_only=True)
class TrainingConfig(Settings):
    """One training run, from a start model to the policy that is best on dev."""

    algo: str = setting("expert-iteration", "the agent", choices=SENTENCE_LEVEL + STOCK)
    epochs: float | None = setting(None, "passes over the sources", least=0)
    minutes: float | None = setting(None, "train for this long instead", least=0)
    temperature: float | None = setting(None, "of the policy's samples", least=0.01)
    refits: int | None = setting(None, "times a learned reward is refitted; 0 freezes it", least=0)
    evaluations: int = setting(8, "times the policy is judged on dev", least=1)
    seed: int = setting(0, "random seed", least=0, most=2**32 - 1)
