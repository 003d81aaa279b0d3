"""Learning a reward from reference translations."""

lazy from irl.adaptation import learn_adapted_reward
lazy from irl.config import RewardConfig
lazy from irl.corruptions import UNSEEN
lazy from irl.encoder import learn_encoder_feature
lazy from irl.judges import train_judge
lazy from irl.learning import fit_reward, learn_reward
lazy from irl.refitting import Refitter, feature_counts
lazy from irl.trajectories import Trajectory, expert_trajectories
lazy from irl.uses.filtering import filter_scores
lazy from irl.uses.probing import probe
lazy from nmt_env.toolkit.training.config import PretrainConfig
lazy from nmt_env.toolkit.training.pretraining import learn_vocabulary, new_network, pretrain

__all__ = [
    "PretrainConfig",
    "Refitter",
    "RewardConfig",
    "Trajectory",
    "UNSEEN",
    "expert_trajectories",
    "feature_counts",
    "filter_scores",
    "fit_reward",
    "learn_adapted_reward",
    "learn_encoder_feature",
    "learn_reward",
    "learn_vocabulary",
    "new_network",
    "pretrain",
    "probe",
    "train_judge",
]
