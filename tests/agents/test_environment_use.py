"""Agents get experience from their VecEnv, so wrappers and callbacks mean what they do in SB3."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import TimeLimit, TransformAction, TransformReward
from stable_baselines3 import PPO
from stable_baselines3.common import callbacks
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from agents import GRPO, MAPO, RLOO, AgentConfig, KLAnchor, RefitCallback, TranslationPolicy
from agents.experience import Experience
from agents.training import AGENTS
from nmt_env import InputError, make_sb3_env

ID, SMALL = "nmt_env:Translate-v0", AgentConfig(batch_size=2)


@pytest.fixture
def options(reward, small_corpus):
    return {"reward": reward, "data": small_corpus}


def returns(agent):
    return [episode["r"] for episode in agent.ep_info_buffer]


@pytest.mark.parametrize("name", AGENTS)
def test_the_wrapped_reward_is_the_one_trained_on(name, options):
    env = TransformReward(gym.make(ID, **options), lambda _: 0.0)
    agent = AGENTS[name](TranslationPolicy, env, AgentConfig(batch_size=1, kl=0)).learn(1)
    assert returns(agent) == pytest.approx([0] * len(returns(agent)), abs=1e-6) and returns(agent)
    if name != "expert-iteration":  # Nothing is paid, so there is no gradient.
        torch.testing.assert_close(
            agent.policy.network.output_bias, agent.anchor.output_bias, atol=0, rtol=0
        )


def test_stepping_pays_what_the_bare_environment_pays_at_once(options):
    bare = Experience(make_sb3_env(3, **options))
    stepped = Experience(VecNormalize(make_sb3_env(3, **options), False, False, False))
    assert bare.bare and not stepped.bare
    sentences = [bare.task[index] for index in range(5)]
    paths = [[2], [300, 2], [301] * bare.task.cap(sentences[2]), [400, 0, 402, 2], [300] * 6 + [2]]
    for whole, step in zip(*(e.play(sentences, paths) for e in (bare, stepped)), strict=True):
        assert step.actions == whole.actions
        assert step.rewards == pytest.approx(whole.rewards, abs=2e-3)


def test_a_time_limit_ends_episodes(options):
    agent = RLOO(TranslationPolicy, TimeLimit(gym.make(ID, **options), 3), SMALL).learn(1)
    assert {episode["l"] for episode in agent.ep_info_buffer} == {3}


def test_a_kl_anchor_charges_a_sentence_level_agent(small_corpus, reward):
    nothing = {"reward": lambda x, _: [0] * len(x), "vocabulary": reward.folder}
    env = KLAnchor(make_sb3_env(4, data=small_corpus, **nothing), beta=1.0)
    agent = RLOO(TranslationPolicy, env, SMALL, seed=0)
    env.attach(agent.policy)
    agent.policy.network.output_bias.data[300] += 50
    assert max(returns(agent.learn(1))) < -10


def test_a_wrapper_that_cannot_be_honoured_is_named(options):
    env = gym.make(ID, **options)
    for wrapped in (
        TransformAction(env, lambda action: 300, env.action_space),
        VecNormalize(make_sb3_env(2, **options)),
    ):
        with pytest.raises(InputError, match="cannot honour"):
            GRPO(TranslationPolicy, wrapped, SMALL).learn(1)
    with pytest.raises(InputError, match="norm_obs=False"):
        PPO(TranslationPolicy, wrapped).learn(1)


@pytest.mark.parametrize("kind", [GRPO, MAPO])
def test_sb3s_callbacks_fire_at_the_time_steps_at_which_they_do_for_ppo(kind, options, tmp_path):
    def agent():
        return kind(TranslationPolicy, make_sb3_env(4, **options), SMALL, seed=0)

    evaluate = callbacks.EvalCallback(
        make_sb3_env(1, **options), n_eval_episodes=1, eval_freq=30, log_path=tmp_path / "logs"
    )
    agent().learn(240, [callbacks.CheckpointCallback(25, tmp_path, "at"), evaluate])
    assert {"at_100_steps.zip", "at_200_steps.zip"} <= {path.name for path in tmp_path.iterdir()}
    assert evaluate.evaluations_timesteps[:2] == [120, 240]
    stopped = agent().learn(10**9, callbacks.StopTrainingOnMaxEpisodes(3))
    assert 12 <= len(stopped.ep_info_buffer) < 16


def test_the_learning_rate_may_be_a_number_or_a_schedule(options):
    def rates(rate):
        agent, seen = (
            GRPO(TranslationPolicy, make_sb3_env(**options), SMALL, learning_rate=rate),
            [],
        )
        step = agent.optimiser.step
        agent.optimiser.step = lambda factor: seen.append(step(factor)["learning_rate"]) or {}
        agent.learn(1500)  # However long the samples are, one starts where the rate is flat.
        return seen

    seen = rates(1e-5)
    assert seen[0] < seen[1] > seen[-1] and max(seen) == pytest.approx(1e-5)
    falling = rates(lambda remaining: 1e-4 * remaining)
    assert falling[0] == pytest.approx(1e-4) and (np.diff(falling) < 0).all()


@pytest.mark.parametrize("kind", [DummyVecEnv, partial(SubprocVecEnv, start_method="spawn")])
def test_refitted_weights_reach_every_environment(kind, corpus):
    env = kind([partial(gym.make, ID)] * 2)
    refit = RefitCallback(lambda _, weights: {**weights, "length": 7.0}, corpus.held_out[:2], 1)
    agent = GRPO(TranslationPolicy, env, SMALL).learn(1, refit)
    assert [task.reward.weights["length"] for task in env.get_attr("task")] == [7, 7]
    assert min(returns(agent)) > 7
    env.close()


def test_what_search_found_does_not_outlive_its_reward_or_its_environment(options, corpus, reward):
    agent = MAPO(TranslationPolicy, make_sb3_env(**options), SMALL, seed=0).learn(1)
    agent.env.env_method("set_weights", {"length": reward.weights["length"] + 5})
    assert min(path.reward for path in agent.learn(1).memory.values()) > 5
    agent.set_env(make_sb3_env(reward=reward, data=corpus, split="dev"))
    for index, path in agent.learn(1).memory.items():
        (paid,) = agent.task.score_episodes([agent.task[index]], [path.actions])
        assert path.reward == pytest.approx(sum(paid), abs=0.5)


@pytest.mark.parametrize("name", ["rloo", "grpo", "mrt"])
def test_one_candidate_is_refused_where_it_gives_no_gradient(name, options):
    with pytest.raises(InputError, match="at least 2"):
        AGENTS[name](TranslationPolicy, make_sb3_env(**options), AgentConfig(candidates=1))


def test_a_policy_made_with_a_relative_path_loads_from_elsewhere(reward_copy, monkeypatch):
    monkeypatch.chdir(reward_copy.parent)
    model = PPO(TranslationPolicy, make_sb3_env(), policy_kwargs={"model": reward_copy.name})
    model.save("ppo")
    monkeypatch.chdir(reward_copy)
    assert PPO.load("../ppo").policy.translate(["A dog runs."]) == ["Ein Hund rennt."]
