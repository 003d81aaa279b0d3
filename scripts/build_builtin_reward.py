"""Rebuild the reward that ships in the package, for the built-in synthetic corpus.

Usage: python scripts/build_builtin_reward.py
"""

import shutil

import torch

import irl
from nmt_env import load_corpus, save_reward
from nmt_env.rewards.features.judge import Judge
from nmt_env.rewards.folder import BUILT_IN

torch.set_num_threads(1)
corpus = load_corpus()
network = irl.new_network(corpus, irl.PretrainConfig(vocabulary_size=768))
irl.pretrain(network, corpus, irl.PretrainConfig(epochs=20))
reward, _ = irl.learn_reward(
    network, corpus, irl.RewardConfig(judges=("adequacy",), judge_epochs=20)
)
assert reward.steps
for module in (reward.steps, *(part.network for part in reward.parts if isinstance(part, Judge))):
    module.half()  # Stored in half the space. Loading restores float32.
shutil.rmtree(BUILT_IN, ignore_errors=True)
save_reward(reward, BUILT_IN)
