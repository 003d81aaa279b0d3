"""The policy's shortcuts give the states that reading each observation alone gives."""

import numpy as np
import pytest
import torch

import irl
from agents.observations import Follower, Observed, states
from nmt_env import make_sb3_env


@pytest.fixture(params=["recurrent", "transformer"])
def network(request, corpus, reward):
    config = irl.PretrainConfig(architecture=request.param, width=16, layers=2)
    return irl.new_network(corpus, config, reward.vocabulary)


def wander(vocabulary, steps, count=12):
    """Observations of episodes that end at random."""
    env, rng = make_sb3_env(count, seed=0), np.random.default_rng(0)
    observation = env.reset()
    for _ in range(steps):
        yield Observed.of({key: torch.as_tensor(value) for key, value in observation.items()})
        actions = np.where(rng.random(count) < 0.15, vocabulary.eos, rng.integers(300, 303, count))
        observation = env.step(actions)[0]


def alone(network, observed):
    def state(source, target):
        inputs = torch.tensor([[[network.bos, *target[target >= 0].tolist()]]])
        return network.decode(network.start([source[source >= 0].tolist()]), inputs)[0][0, 0, -1]

    return torch.stack(list(map(state, *observed, strict=True)))


def test_a_shuffled_rollout_is_read_by_episode(network):
    seen = list(wander(network.vocabulary, 30))
    order = torch.randperm(360, generator=torch.Generator().manual_seed(0))[:250]
    observed = Observed(*(torch.cat(side)[order] for side in zip(*seen, strict=True)))
    fast, slow = states(network, observed), alone(network, observed)
    torch.testing.assert_close(fast, slow, atol=1e-4, rtol=1e-4)
    weight = network.embedding.weight
    gradients = [torch.autograd.grad(own[:, 0].sum(), weight) for own in (fast, slow)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("fused", [False, True])
def test_the_cache_survives_updates_repeats_and_gaps(network, fused):
    follower, optimiser = Follower(network), torch.optim.AdamW(network.parameters(), fused=fused)
    for step, observed in enumerate(wander(network.vocabulary, 24)):
        if step == 8:
            states(network, observed)[:, 0].sum().backward()
            optimiser.step()
        with torch.no_grad():
            expected = alone(network, observed)
            for _ in range({5: 2, 16: 0}.get(step, 1)):
                found = follower.states(observed)
                torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
