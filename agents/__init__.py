"""Learning translation policies with Stable-Baselines3."""

from nmt_env.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        ".algorithms.a2c": "SentenceA2C",
        ".algorithms.expert_iteration": "ExpertIteration",
        ".algorithms.grpo": "GRPO",
        ".algorithms.mapo": "MAPO",
        ".algorithms.minimum_risk": "MinimumRisk",
        ".algorithms.ppo": "SentencePPO",
        ".algorithms.rloo": "RLOO",
        ".callbacks": "DevCallback KLCallback RefitCallback",
        ".config": "AgentConfig TrainingConfig",
        ".kl_anchor": "KLAnchor",
        ".policy": "TranslationPolicy",
        ".policy_gradient": "PolicyGradientAgent",
        ".references": "ReferenceCallback",
        ".training": "train_agent",
    },
)
