"""Learning translation policies with Stable-Baselines3."""

from nmt_env.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        ".callbacks": "DevCallback RefitCallback",
        ".config": "AgentConfig TrainingConfig",
        ".expert_iteration": "ExpertIteration",
        ".kl_anchor": "KLAnchor",
        ".policy": "TranslationPolicy",
        ".policy_gradient": "GRPO RLOO MinimumRisk PolicyGradientAgent SentenceA2C SentencePPO",
        ".references": "ReferenceCallback",
        ".training": "train_agent",
    },
)
