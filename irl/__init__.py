"""Learning a reward from reference translations."""

from nmt_env.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        ".config": "PretrainConfig RewardConfig",
        ".filtering": "filter_scores",
        ".learning": "learn_reward",
        ".pretraining": "learn_vocabulary new_network pretrain",
        ".probing": "probe",
        ".refitting": "Refitter feature_counts",
        ".trajectories": "Trajectory expert_trajectories",
    },
)
