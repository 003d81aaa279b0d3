import copy
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.logger import Logger

from agents import (
    GRPO,
    MAPO,
    AgentConfig,
    DevCallback,
    KLAnchor,
    ReferenceCallback,
    SentencePPO,
    TrainingConfig,
    TranslationPolicy,
    train_agent,
)
from agents.training import AGENTS
from nmt_env import load_network, make_sb3_env
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.search.paths import score_each_step
from nmt_env.toolkit.search.sampling import sample
from nmt_env.toolkit.text.corpus import sides

STOCK = {"gamma": 1.0, "gae_lambda": 1.0, "n_steps": 16, "seed": 0}


def brevity(sources, translations):
    return [40 - len(text.split()) for text in translations]


def mean_brevity(policy, corpus):
    torch.manual_seed(0)
    network = policy.network
    groups = sample(network.scorer(), network.vocabulary.encode(sides(corpus.dev[:60])[0]), 1)
    return np.mean(brevity([], network.vocabulary.decode([path for ((path, _),) in groups])))


@pytest.fixture
def toy(weak_model, corpus):
    """The toy task: say as little as possible."""
    return make_sb3_env(
        16, reward=brevity, data=corpus, vocabulary=weak_model, max_length=40, seed=0
    )


@pytest.mark.parametrize("name", AGENTS)
def test_each_sentence_level_agent_learns_the_toy_task(name, toy, corpus):
    config = AgentConfig(learning_rate=3e-3, batch_size=8, kl=0.01, candidates=6)
    agent = AGENTS[name](TranslationPolicy, toy, config, seed=0)
    before = mean_brevity(agent.policy, corpus)
    agent.learn(5000)
    # Search can only pick the shortest of the start's beam, whereas sampling can go on shrinking.
    assert mean_brevity(agent.policy, corpus) > before + (1 if agent.family == "search" else 2)


@pytest.mark.parametrize("kind", [PPO, A2C, MaskablePPO])
def test_stock_algorithms_learn_the_toy_task(kind, toy, corpus):
    options = (
        {"use_rms_prop": False, "normalize_advantage": True}
        if kind is A2C
        else {"n_epochs": 1, "batch_size": 256}
    )
    model = kind(TranslationPolicy, toy, learning_rate=3e-3, **STOCK, **options)
    before = mean_brevity(model.policy, corpus)
    model.learn(2500)
    assert mean_brevity(model.policy, corpus) > before + 2


@pytest.mark.parametrize(("mended", "kept"), [(13, 0), (40, 1)])
def test_only_a_gain_beyond_noise_replaces_the_start(mended, kept, toy, corpus, monkeypatch):
    """The second policy breaks ten lines, and mends some others."""
    pairs = list(dict.fromkeys(corpus.dev))[:100]
    good, bad = sides(pairs)[1], ["Hund " * len(target.split()) for _, target in pairs]
    outputs = iter([bad[:50] + good[50:], good[:mended] + bad[mended:60] + good[60:]])
    monkeypatch.setattr("agents.selection.translate", lambda *_, **__: next(outputs))
    agent, callback = GRPO(TranslationPolicy, toy), DevCallback(pairs)
    agent.set_logger(Logger(None, []))
    callback.init_callback(agent)
    for agent.num_timesteps in (0, 1):
        callback.act()
    first, second = (row["bleu"] + row["chrf"] for row in callback.best.history)
    assert second > first and callback.best.step == kept


def test_references_alone_teach_a_stock_algorithm(weak_model, corpus):
    def nothing(sources, translations):
        return [0] * len(sources)

    def likelihood():
        sources, targets = map(network.vocabulary.encode, sides(corpus.dev[:100]))
        return sum(map(sum, score_each_step(network.scorer(), sources, targets)))

    env = make_sb3_env(2, reward=nothing, data=corpus, vocabulary=weak_model)
    model = A2C(TranslationPolicy, env, use_rms_prop=False, seed=0)
    network = model.policy.network
    before = likelihood()
    assert model.learn(50) and likelihood() == before
    model.learn(300, ReferenceCallback(corpus.train))
    assert likelihood() > 0.96 * before


def test_rollouts_of_similar_length_still_visit_each_source_once(toy):
    agent, batches = GRPO(TranslationPolicy, toy, seed=0), []
    for agent.rollouts in range(32):
        batches.append(agent._alike_sources(8))
    assert len({index for batch in batches for index in batch}) == 256
    lengths = np.array([[len(agent.task.source(index)) for index in batch] for batch in batches])
    assert lengths.std(axis=1).mean() < lengths.std() / 3


@pytest.mark.parametrize("name", AGENTS)
def test_each_agent_raises_the_learned_reward_from_untranslated_text(
    name, weak_model, reward, corpus
):
    small = replace(corpus, dev=corpus.dev[:100])
    env = make_sb3_env(1, reward=reward, data=small, vocabulary=weak_model)
    searches = AGENTS[name].family == "search"
    config = TrainingConfig(algo=name, epochs=0.4 if searches else 0.1, evaluations=1)
    agent = AgentConfig(references=0, batch_size=32 if searches else 16)
    first, last = train_agent(env, small, config, agent).best.history
    assert last["reward"] > first["reward"] + 1
    assert not searches or last["bleu"] > first["bleu"] + 5


@pytest.mark.parametrize("kind", [GRPO, MAPO])
def test_agents_repeat_under_a_seed_and_survive_save_and_load(kind, weak_model, corpus, tmp_path):
    def trained():
        env = gym.make("nmt_env:Translate-v0", data=corpus, vocabulary=weak_model)
        config = AgentConfig(batch_size=2, references=1.0)
        return kind(TranslationPolicy, env, config, references=corpus.train, seed=3).learn(300)

    agent = trained()
    torch.testing.assert_close(
        agent.policy.state_dict(), trained().policy.state_dict(), atol=0, rtol=0
    )
    agent.save(tmp_path / "agent")
    loaded, observation = kind.load(tmp_path / "agent", agent.env), agent.env.reset()
    torch.testing.assert_close(loaded.policy.state_dict(), agent.policy.state_dict())
    torch.testing.assert_close(loaded.anchor.state_dict(), load_network(weak_model).state_dict())
    assert (
        loaded.predict(observation, deterministic=True)[0]
        == agent.predict(observation, deterministic=True)[0]
    )
    assert loaded.learn(1, reset_num_timesteps=False).num_timesteps > agent.num_timesteps


def test_without_a_model_the_policy_is_a_copy_of_the_rewards_network(reward, tmp_path):
    model = PPO(
        TranslationPolicy, make_sb3_env(2, reward=reward), batch_size=31, n_epochs=1, **STOCK
    )
    before = copy.deepcopy(reward.network.state_dict())
    torch.testing.assert_close(model.policy.network.state_dict(), before)
    model.learn(32).save(tmp_path / "ppo")  # Its last minibatch is one step.
    assert all(
        parameter.isfinite().all() for parameter in PPO.load(tmp_path / "ppo").policy.parameters()
    )
    torch.testing.assert_close(reward.network.state_dict(), before, atol=0, rtol=0)


def test_a_policy_with_other_tokens_is_refused(reward):
    with pytest.raises(InputError, match="vocabulary="):
        PPO(
            TranslationPolicy,
            make_sb3_env(1, reward=reward),
            policy_kwargs={"model": "tests/format_1/model"},
        )


def test_the_policy_reads_observations_as_teacher_forcing_does(weak_model):
    env = KLAnchor(make_sb3_env(2, vocabulary=weak_model))
    policy = PPO(TranslationPolicy, env, policy_kwargs={"temperature": 0.7}).policy
    env.attach(policy)
    policy.set_training_mode(True)  # The model has dropout, which must stay off.
    sources = ["dog", "dog " * 19]
    env.set_options([{"source": source} for source in sources])
    observation, paths = env.reset(), [[300, 301, 302], [400, 0, 402]]
    expected = score_each_step(
        policy.network.scorer(0.7), policy.network.vocabulary.encode(sources), paths
    )
    for step, actions in enumerate(np.array(paths).T):
        _, log_probs, _ = policy.evaluate_actions(
            policy.obs_to_tensor(observation)[0], torch.tensor(actions)
        )
        assert log_probs.tolist() == pytest.approx([row[step] for row in expected], abs=1e-4)
        observation, _, _, infos = env.step(actions)
        assert [info["kl"] for info in infos] == [0, 0]


def test_the_kl_anchor_charges_for_moving(toy):
    env = KLAnchor(toy, beta=0.5)
    policy = PPO(TranslationPolicy, env).policy
    env.attach(policy)
    policy.network.output_bias.data[300] += 3
    env.reset()
    _, rewards, _, infos = env.step(np.full(16, 300))
    assert all(0 < info["kl"] <= 3.001 for info in infos)
    assert rewards == pytest.approx([-0.5 * info["kl"] for info in infos])


def test_before_the_first_update_kl_is_zero_and_the_ppo_ratio_one(toy):
    ratios = []

    class Watched(SentencePPO):
        def loss(self, rollout, log_probs, values):
            ratios.append((log_probs - rollout.old_log_probs).abs().max().item())
            assert torch.equal(rollout.old_log_probs, rollout.anchor_log_probs)
            return super().loss(rollout, log_probs, values)

    Watched(
        TranslationPolicy, toy, AgentConfig(learning_rate=0.0), policy_kwargs={"temperature": 0.7}
    ).learn(1)
    assert ratios == [0, 0]


@pytest.mark.parametrize("name", AGENTS)
def test_ending_at_once_with_equal_rewards_gives_finite_weights(name, toy):
    agent = AGENTS[name](TranslationPolicy, toy, AgentConfig(batch_size=1, candidates=2))
    for network in (agent.policy.network, agent.anchor):
        network.output_bias.data[network.vocabulary.eos] += 50
    agent.learn(16)
    assert {episode["l"] for episode in agent.ep_info_buffer} == {1}
    assert all(parameter.isfinite().all() for parameter in agent.policy.parameters())


def test_reward_hacking_stops_training_and_keeps_the_start(toy, corpus, weak_model, caplog):
    agent = GRPO(TranslationPolicy, toy, AgentConfig(learning_rate=5e-3, batch_size=8), seed=0)
    dev = DevCallback(corpus.dev[:50], times=20)
    agent.learn(40_000, dev)
    assert dev.stopped and agent.num_timesteps < 20_000
    assert "while dev chrF fell" in caplog.text
    torch.testing.assert_close(
        agent.policy.network.state_dict(), load_network(weak_model).state_dict()
    )


@pytest.mark.parametrize("name", AGENTS)
def test_a_batch_taken_in_parts_gives_the_same_gradient(name, toy, corpus, monkeypatch):
    monkeypatch.setattr("nmt_env.toolkit.models.hardware.fast_dtype", lambda _: torch.float32)

    def gradient(pass_tokens):
        config = AgentConfig(batch_size=12, dropout=0, explore=0.5, references=1)
        agent = AGENTS[name](TranslationPolicy, toy, config, references=corpus.train, seed=0)
        agent.policy.network.pass_tokens = pass_tokens
        monkeypatch.setattr(agent, "apply_gradients", lambda: None)
        agent.learn(1)
        return torch.cat([p.grad.flatten() for p in agent.policy.network.parameters()])

    whole = gradient(None)
    assert 0 < (gradient(40) - whole).norm() < 1e-3 * whole.norm()
