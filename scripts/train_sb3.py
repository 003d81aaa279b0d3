"""Stock SB3 PPO on the built-in synthetic corpus. Copy this file and change it.

Usage: python scripts/train_sb3.py [TIME_STEPS]
"""

import sys

from stable_baselines3 import PPO

import irl
from agents import DevCallback, KLAnchor, TranslationPolicy
from nmt_env import load_corpus, load_reward, make_sb3_env

corpus = load_corpus()
venv = KLAnchor(make_sb3_env(64, seed=0), beta=0.05)  # pays the built-in learned reward
model = PPO(
    TranslationPolicy,  # type: ignore[arg-type]
    venv,
    gamma=1.0,
    gae_lambda=1.0,
    n_steps=32,
    batch_size=512,
    n_epochs=1,
    learning_rate=2e-4,
    seed=0,
)

# The policy is a copy of the reward's network. Start it afresh, so that it has something to learn.
start = irl.new_network(corpus, vocabulary=load_reward().vocabulary)
irl.pretrain(start, corpus, irl.PretrainConfig(epochs=7))
model.policy.network.load_state_dict(start.state_dict())  # type: ignore[union-attr]
venv.attach(model.policy)  # type: ignore[arg-type]

dev = DevCallback(corpus.dev, times=2)
model.learn(int(sys.argv[1]) if sys.argv[1:] else 10_000, callback=dev)
for row in dev.best.history:
    print("step {step:>7}  reward {reward:6.2f}  synthetic dev BLEU {bleu:5.1f}".format(**row))
print(f"The policy is left as it was at step {dev.best.step}, its best on dev.")
