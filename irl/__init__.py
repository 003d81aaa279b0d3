"""Learning a reward from reference translations."""

from nmt_env.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        ".config": "RewardConfig",
        "nmt_env.toolkit.training.config": "PretrainConfig",
        ".uses.filtering": "filter_scores",
        ".adaptation": "learn_adapted_reward",
        ".encoder": "learn_encoder_feature",
        ".judges": "train_judge",
        ".learning": "fit_reward learn_reward",
        "nmt_env.toolkit.training.pretraining": "learn_vocabulary new_network pretrain",
        ".corruptions": "UNSEEN",
        ".uses.probing": "probe",
        ".refitting": "Refitter feature_counts",
        ".trajectories": "Trajectory expert_trajectories",
    },
)
