"""One agent's training run: which algorithm, and for how long."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sb3_contrib import MaskablePPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from agents.base import SentenceAgent
from agents.callbacks import DevCallback, RefitCallback
from agents.config import AgentConfig, TrainingConfig
from agents.expert_iteration import ExpertIteration
from agents.kl_anchor import KLAnchor
from agents.policy import TranslationPolicy
from agents.policy_gradient import (
    GRPO,
    RLOO,
    SAMPLING_TEMPERATURE,
    MinimumRisk,
    SentenceA2C,
    SentencePPO,
)
from agents.references import ReferenceCallback
from agents.supervisor import Supervisor, reward_weights
from nmt_env.rewards.refit import Refit
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.text.corpus import Corpus, Pair
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.loop import Budget, Workspace
from nmt_env.toolkit.training.selection import Best

AGENTS: dict[str, type[SentenceAgent]] = {
    "expert-iteration": ExpertIteration,
    "rloo": RLOO,
    "grpo": GRPO,
    "a2c": SentenceA2C,
    "ppo": SentencePPO,
    "mrt": MinimumRisk,
}
STOCK_AGENTS: dict[str, Any] = {"sb3-ppo": PPO, "sb3-a2c": A2C, "sb3-maskable-ppo": MaskablePPO}
STOCK_STEPS = 32  # in each environment, for each rollout of a stock algorithm
SAMPLED_SOURCES = 30_000  # the most that a sampling agent visits by default


@dataclass(frozen=True)
class TrainedAgent:
    network: Network  # at its best on dev
    best: Best
    weights: dict[str, float]  # of a learned reward, as last refitted
    stopped_early: bool  # because the reward rose while dev chrF fell


def train_agent(
    env: VecEnv,
    corpus: Corpus,
    config: TrainingConfig | None = None,
    agent: AgentConfig | None = None,
    *,
    refit: tuple[Refit, Sequence[Pair]] | None = None,
    workspace: Workspace | None = None,
) -> TrainedAgent:
    """Train the model behind the environment's actions, from its checkpoint if there is one.

    Args:
        corpus: gives `dev`, and the references to mix in. Sources come from `env`.
        refit: a function from episodes to reward weights, and the held-out pairs that it expects.
    """
    config, workspace = config or TrainingConfig(), workspace or Workspace("agent")
    agent = agent or AgentConfig()
    model = _build(env, corpus, config, agent)
    dev = DevCallback(corpus.dev, config.evaluations)
    # Expert iteration searches each source once, so later refits would change little.
    default_refits, repeats = (1, 3) if isinstance(model, ExpertIteration) else (8, 1)
    refits = default_refits if config.refits is None else config.refits
    refitter = RefitCallback(*refit, refits, repeats) if refit and refits else None
    budget = Budget(_rollouts(model, config), config.minutes)
    mixing = []
    if agent.references and config.algo in STOCK_AGENTS:
        mixing.append(ReferenceCallback(corpus.train, agent.references))
    Supervisor(budget, config.seed, workspace, dev, refitter).run(model, mixing)
    return TrainedAgent(dev.network, dev.best, reward_weights(model), dev.stopped)


def _build(
    env: VecEnv, corpus: Corpus, config: TrainingConfig, agent: AgentConfig
) -> OnPolicyAlgorithm:
    usual = AGENTS[config.algo].temperature if config.algo in AGENTS else SAMPLING_TEMPERATURE
    shared: dict[str, Any] = {
        "policy_kwargs": {"temperature": config.temperature or usual},
        "seed": config.seed,
    }
    if config.algo in AGENTS:
        if config.algo == "expert-iteration":
            agent = replace(agent, batch_size=agent.batch_size or corpus.batch_size)
        return AGENTS[config.algo](TranslationPolicy, env, agent, references=corpus.train, **shared)
    if ranks.count() > 1:
        raise InputError(f"{config.algo} runs in one process")
    anchored = KLAnchor(env, 0.05 if agent.kl is None else agent.kl)
    rate = 2e-5 if agent.learning_rate is None else agent.learning_rate
    shared |= {
        "gamma": 1.0,
        "gae_lambda": agent.gae_lambda,
        "n_steps": STOCK_STEPS,
        "learning_rate": rate,
    }
    if config.algo == "sb3-a2c":
        shared |= {"use_rms_prop": False, "normalize_advantage": True}
    else:
        size = STOCK_STEPS * min(env.num_envs, agent.batch_size or 16)
        shared |= {"batch_size": size, "n_epochs": 1, "clip_range": agent.clip_range}
    model = STOCK_AGENTS[config.algo](TranslationPolicy, anchored, **shared)
    anchored.attach(model.policy)
    return model


def _rollouts(model: OnPolicyAlgorithm, config: TrainingConfig) -> int:
    assert model.env is not None
    sources = len(model.env.get_attr("task", [0])[0])
    if not sources:
        raise InputError("the environment has no sentences to train on")
    if isinstance(model, ExpertIteration):
        default, each = min(5.0, max(2.0, 3 * (100_000 / sources) ** 0.3)), model.rollout_size
    elif isinstance(model, SentenceAgent):
        default, each = min(2.0, SAMPLED_SOURCES / sources), model.config.batch_size or 1
    else:  # A sentence is about 16 steps.
        default, each = min(1.0, SAMPLED_SOURCES / 4 / sources), model.n_envs * STOCK_STEPS // 16
    return int(np.ceil((default if config.epochs is None else config.epochs) * sources / each))
