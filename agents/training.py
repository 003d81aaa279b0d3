"""One agent's training run: which algorithm, and for how long."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sb3_contrib import MaskablePPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from agents.algorithms.a2c import SentenceA2C
from agents.algorithms.expert_iteration import ExpertIteration
from agents.algorithms.grpo import GRPO
from agents.algorithms.mapo import MAPO
from agents.algorithms.minimum_risk import MinimumRisk
from agents.algorithms.ppo import SentencePPO
from agents.algorithms.rloo import RLOO
from agents.base import SentenceAgent
from agents.callbacks import KLCallback
from agents.config import AgentConfig, TrainingConfig
from agents.job import STOCK_ROUND, AgentJob
from agents.kl_anchor import KLAnchor
from agents.policy import TranslationPolicy
from agents.references import ReferenceCallback
from agents.selection import Referee
from nmt_env.rewards.refit import Refit
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.hardware import default_device
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.text.corpus import Corpus, Pair
from nmt_env.toolkit.text.vocabulary import SubwordVocabulary
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.loop import Budget, Workspace, drive
from nmt_env.toolkit.training.selection import Best, DevSet

AGENTS: dict[str, type[SentenceAgent]] = {
    "mapo": MAPO,
    "expert-iteration": ExpertIteration,
    "rloo": RLOO,
    "grpo": GRPO,
    "a2c": SentenceA2C,
    "ppo": SentencePPO,
    "mrt": MinimumRisk,
}
STOCK_AGENTS: dict[str, Any] = {"sb3-ppo": PPO, "sb3-a2c": A2C, "sb3-maskable-ppo": MaskablePPO}
STOCK_STEPS = 32  # in each environment, for each rollout of a stock algorithm: about two sentences


@dataclass(frozen=True)
class TrainedAgent:
    network: Network  # at its best on dev
    best: Best
    weights: dict[str, float]  # of a learned reward, as last refitted
    stopped_early: bool  # because the reward rose while dev chrF fell
    verdict: str | None  # why it stopped early or is still the anchor, if so


def resolve(
    env: VecEnv, corpus: Corpus, config: TrainingConfig, agent: AgentConfig
) -> tuple[TrainingConfig, AgentConfig]:
    """The settings with their defaults filled in."""
    (task,) = env.get_attr("task", [0])
    if not len(task):
        raise InputError("the environment has no sentences to train on")
    built_in = isinstance(task.vocabulary, SubwordVocabulary)
    return config.resolved(len(task), built_in), agent.resolved(
        config.family, built_in, corpus.batch_size, len(task)
    )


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
    config, agent = resolve(env, corpus, config or TrainingConfig(), agent or AgentConfig())
    shared: Any = {"policy_kwargs": {"temperature": config.temperature}, "seed": config.seed}
    callbacks: list[BaseCallback] = []
    if config.algo in AGENTS:
        model = AGENTS[config.algo](
            TranslationPolicy, env, agent, references=corpus.train, **shared
        )
        per_epoch = model.rollouts_per_epoch()
    else:
        model = _stock(config.algo, env, agent, shared)
        per_epoch = len(env.get_attr("task", [0])[0]) / (2 * env.num_envs * STOCK_ROUND)
        callbacks.append(KLCallback())
        if agent.references:
            callbacks.append(ReferenceCallback(corpus.train, agent.references))
    referee = Referee(DevSet(model.policy.network, corpus.dev), config.doubt or 0.0)
    job = AgentJob(model, referee, callbacks, refit, config)
    budget = Budget(math.ceil((config.epochs or 0) * per_epoch), config.minutes)
    workspace = workspace or Workspace("agent")
    best = drive(job, budget, workspace, evaluations=config.evaluations or 0, judge_start=True)
    return TrainedAgent(job.module, best, job.weights, referee.stopped, referee.verdict(best))  # type: ignore[arg-type]


def _stock(algo: str, env: VecEnv, agent: AgentConfig, options: dict[str, Any]) -> Any:
    if ranks.count() > 1:
        raise InputError(f"{algo} runs in one process")
    options |= {"gamma": 1.0, "gae_lambda": agent.gae_lambda, "n_steps": STOCK_STEPS}
    options["device"] = default_device()
    if algo == "sb3-a2c":
        options |= {"use_rms_prop": False, "normalize_advantage": True}
    else:
        size = STOCK_STEPS * min(env.num_envs, agent.batch_size or 1)
        options |= {"batch_size": size, "n_epochs": 1, "clip_range": agent.clip_range}
    anchored = KLAnchor(env, agent.kl or 0.0)
    model = STOCK_AGENTS[algo](TranslationPolicy, anchored, agent.learning_rate, **options)
    anchored.attach(model.policy)
    return model
