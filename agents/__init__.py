"""Learning translation policies with Stable-Baselines3."""

lazy from agents.algorithms.a2c import SentenceA2C
lazy from agents.algorithms.expert_iteration import ExpertIteration
lazy from agents.algorithms.grpo import GRPO
lazy from agents.algorithms.mapo import MAPO
lazy from agents.algorithms.minimum_risk import MinimumRisk
lazy from agents.algorithms.ppo import SentencePPO
lazy from agents.algorithms.rloo import RLOO
lazy from agents.callbacks import DevCallback, KLCallback, RefitCallback
lazy from agents.config import AgentConfig, TrainingConfig
lazy from agents.kl_anchor import KLAnchor
lazy from agents.policy import TranslationPolicy
lazy from agents.policy_gradient import PolicyGradientAgent
lazy from agents.references import ReferenceCallback
lazy from agents.training import train_agent

__all__ = [
    "AgentConfig",
    "DevCallback",
    "ExpertIteration",
    "GRPO",
    "KLAnchor",
    "KLCallback",
    "MAPO",
    "MinimumRisk",
    "PolicyGradientAgent",
    "RLOO",
    "ReferenceCallback",
    "RefitCallback",
    "SentenceA2C",
    "SentencePPO",
    "TrainingConfig",
    "TranslationPolicy",
    "train_agent",
]
