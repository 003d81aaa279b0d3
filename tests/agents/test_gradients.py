"""Each agent's expected gradient, on a problem whose seven episodes can be listed."""

from itertools import product

import numpy as np
import pytest
import torch

import agents
from agents import AgentConfig, TranslationPolicy
from nmt_env import make_sb3_env
from nmt_env.rewards.base import Actions, Reward
from nmt_env.toolkit.search.sampling import Sample
from nmt_env.toolkit.text.corpus import Corpus
from tests.toys import Letters, every_path, slow_steps, tiny_network

SOURCE, CAP, BETA, T = [3, 2], 2, 0.4, 0.7
EPISODES = [path[:CAP] for path in every_path(Letters("ab"), CAP)]  # four are ended by the cap
PAID = {"": -1.0, "a": 0.3, "b": 1.1, "a a": -0.4, "a b": 2.0, "b a": 0.1, "b b": -2.0}
REWARDS = torch.tensor([PAID[text] for text in Letters("ab").decode(EPISODES)]).double()


class Table(Reward):
    actions, pair = Actions(Letters("ab"), "tiny"), "xx-yy"

    def total(self, sources, targets, references):
        return np.array([PAID[target] for target in targets])


@pytest.fixture
def make(monkeypatch):
    """An agent whose policy has moved from its anchor, and whose updates only add up gradients."""

    def make(kind, **settings):
        monkeypatch.setattr("agents.policy.load_network", lambda *_: tiny_network())
        corpus = Corpus("toy", ("xx", "yy"), [], [], [], mono=["a"])
        env = make_sb3_env(1, reward=Table(), data=corpus, max_length=CAP)
        config = AgentConfig(batch_size=1, kl=BETA, dropout=0, update_epochs=1, **settings)
        agent = kind(TranslationPolicy, env, config, policy_kwargs={"temperature": T})
        agent.policy.network.load_state_dict(tiny_network(seed=1).state_dict())
        monkeypatch.setattr(agent, "apply_gradients", lambda: None)
        return agent

    return make


def log_probs(network):
    """(7,) of the chosen actions alone."""
    return torch.stack([slow_steps(network.scorer(T), SOURCE, path).sum() for path in EPISODES])


def returns(agent):
    """(7,) R - beta T log(policy / anchor), whose mean under the policy is the objective."""
    return REWARDS - BETA * T * (log_probs(agent.policy.network) - log_probs(agent.anchor))


def gradient(value, agent):
    parts = torch.autograd.grad(value, list(agent.policy.network.parameters()))
    return torch.cat([part.flatten() for part in parts])


def expected_ascent(agent, samples, module, monkeypatch):
    """Minus the loss's gradient, averaged over every way in which the samples can fall."""
    chances, total = log_probs(agent.policy.network).detach().exp(), 0
    assert chances.sum().item() == pytest.approx(1)
    for drawn in product(range(len(EPISODES)), repeat=samples):
        group = [Sample(EPISODES[index], chances[index].log().item()) for index in drawn]
        monkeypatch.setattr(f"{module}.sample", lambda *_, group=group: [group])
        agent.policy.zero_grad()
        agent.memory, agent.offset = {}, -0.5  # MAPO starts each trial afresh.
        agent.learn(1)
        grads = torch.cat([p.grad.flatten() for p in agent.policy.network.parameters()])
        total = total - chances[list(drawn)].prod() * grads
    return total


def assert_same(actual, expected):
    assert expected.norm() > 1e-3 and (actual - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize("kind", [agents.RLOO, agents.SentenceA2C, agents.SentencePPO])
def test_reinforce_and_actor_critic_ascend_the_objective(kind, make, monkeypatch):
    agent = make(kind, candidates=2)
    torch.nn.init.normal_(agent.policy.value_net.weight)  # A wrong critic adds no bias.
    objective = log_probs(agent.policy.network).exp() @ returns(agent)
    ascent = expected_ascent(agent, 2, "agents.policy_gradient", monkeypatch)
    assert_same(ascent * len(SOURCE), gradient(objective, agent))


def test_grpo_ascends_the_chance_of_beating_another_sample(make, monkeypatch):
    agent = make(agents.GRPO, candidates=2)
    gaps = (returns(agent)[:, None] - returns(agent)).detach()
    chances = log_probs(agent.policy.network).exp()
    margin = chances @ (gaps / (gaps.abs() + 2e-3)) @ chances.detach()  # P(win) - P(lose)
    ascent = expected_ascent(agent, 2, "agents.policy_gradient", monkeypatch)
    assert_same(ascent * len(SOURCE), gradient(margin, agent))


def test_minimum_risk_ascends_the_return_renormalised_over_its_samples(make, monkeypatch):
    agent = make(agents.MinimumRisk, candidates=2, sharpness=0.5)
    log_pi, paid = log_probs(agent.policy.network), returns(agent).detach()
    first = (0.5 * (log_pi[:, None] - log_pi)).sigmoid()
    mean = first * paid[:, None] + (1 - first) * paid
    objective = log_pi.detach().exp() @ mean @ log_pi.detach().exp()
    ascent = expected_ascent(agent, 2, "agents.policy_gradient", monkeypatch)
    assert_same(ascent * 2 * len(SOURCE), gradient(objective, agent))


@pytest.mark.parametrize("floor", [0.0, 0.9])
@pytest.mark.parametrize("width", [1, 8])  # With 1, some samples are better than the memory.
def test_mapo_ascends_the_objective_with_the_remembered_path_at_its_floor(
    floor, width, make, monkeypatch
):
    agent = make(agents.MAPO, candidates=width, memory_floor=floor, advantage_clip=100)
    (known,) = agent.search([agent.task[0]])
    index, log_pi = EPISODES.index(known.actions), log_probs(agent.policy.network)
    assert known.reward == pytest.approx(REWARDS[index].item(), abs=1e-5)
    objective = log_pi.exp() @ returns(agent)
    if floor:
        weights = log_pi.detach().exp()
        weights *= (1 - floor) / (1 - weights[index].clone())
        weights[index] = floor
        objective = (weights * (returns(agent).detach() - (known.value - 0.5))) @ log_pi
    ascent = expected_ascent(agent, 1, "agents.algorithms.mapo", monkeypatch)
    assert_same(ascent * 100 * len(known.actions), gradient(objective, agent))


def test_mapo_has_the_same_mean_gradient_when_it_saves_its_samples_up(make, monkeypatch):
    agent = make(agents.MAPO, candidates=8, explore=0.5, memory_floor=0, advantage_clip=100)
    steady = expected_ascent(agent, 1, "agents.algorithms.mapo", monkeypatch)
    monkeypatch.setattr(agent, "rollouts_per_epoch", lambda: 1000)
    assert agent.interval == 2
    # Seven trials each, so each episode is drawn once on an update that samples.
    first, second = (
        expected_ascent(agent, 1, "agents.algorithms.mapo", monkeypatch) for _ in range(2)
    )
    assert_same(100 * (first + second) / 2, 100 * steady)
    assert (first - steady).norm() > 1e-3 * steady.norm()


def test_a_sample_that_beats_the_remembered_path_takes_its_place(make, monkeypatch):
    agent = make(agents.MAPO, candidates=1)
    best = EPISODES[(REWARDS + BETA * T * log_probs(agent.anchor)).argmax()]
    assert agent.search([agent.task[0]])[0].actions != best
    monkeypatch.setattr("agents.algorithms.mapo.sample", lambda *_: [[Sample(best, -1.0)]])
    assert agent.learn(1).memory[0].actions == best


def test_expert_iteration_imitates_the_mode_of_the_best_policy(make):
    agent = make(agents.ExpertIteration, candidates=8)
    best = (REWARDS + BETA * T * log_probs(agent.anchor)).argmax()
    assert agent.learn(1).memory[0].actions == EPISODES[best]
    assert agent.ep_info_buffer[0]["r"] == pytest.approx(REWARDS[best].item(), abs=1e-5)


@pytest.mark.parametrize("temperature", [0.5, 1.0])
def test_beta_means_the_same_at_every_temperature(temperature, make):
    """For one decision, the gradient vanishes at the untempered policy anchor * exp(R / beta)."""
    agent, anchor = make(agents.RLOO), torch.randn(7).double()
    agent.policy.temperature = temperature
    logits = (anchor + REWARDS / BETA).requires_grad_()
    now, before = ((z / temperature).log_softmax(0) for z in (logits, anchor))
    (now.exp() @ (REWARDS - agent.kl_weight * (now - before))).backward()
    assert logits.grad.abs().max() < 1e-9
