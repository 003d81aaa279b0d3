import pytest
import torch

from nmt_env.rewards.steps import StepScores
from nmt_env.toolkit.search.paths import Paths, score_each_step, step_scores
from tests.toys import every_path, slow_steps, tiny_network

both = pytest.mark.parametrize("architecture", ["recurrent", "transformer"])
SOURCES = [[3, 2], [3, 4] * 10 + [2]]


@both
@torch.no_grad()
def test_cached_steps_equal_whole_sequences_after_reordering(architecture):
    network = tiny_network(architecture)
    inputs = torch.randint(3, 5, (2, 3, 6))
    _, state = network.decode(network.start(SOURCES), inputs[..., :3])
    state = state.select(torch.tensor([5, 3, 3]), torch.tensor([1]))
    inputs = inputs[1:, [2, 0, 0]]
    whole, _ = network.decode(network.start(SOURCES[1:]), inputs)
    for step in range(3, 6):
        hidden, state = network.decode(state, inputs[..., step : step + 1])
        torch.testing.assert_close(hidden[:, :, 0], whole[:, :, step])


@both
def test_scores_are_the_same_batched_or_alone(architecture):
    scorer = tiny_network(architecture).scorer(temperature=0.7)
    paths = [[2], [3, 4, 2], [3, 4, 4, 2], [3, 4, 2], [4] * 9 + [2]]
    pairs = [(source, path) for source in SOURCES for path in paths][1:]
    batched = score_each_step(scorer, *zip(*pairs, strict=True))
    for pair, scores in zip(pairs, batched, strict=True):
        assert scores == pytest.approx(slow_steps(scorer, *pair).tolist())


@both
@pytest.mark.parametrize("kind", ["policy", "reward"])
def test_paths_that_share_states_keep_their_own_scores_and_gradients(architecture, kind):
    network = tiny_network(architecture)
    steps = StepScores(network)
    torch.nn.init.normal_(steps.theta["state"])
    scorer = network.scorer(0.7) if kind == "policy" else steps.scorer(0.5, 0.3)
    short = every_path(network.vocabulary, 4)
    groups = [[[3] * 30 + [2], *short, [3, 3], [1, 2]], short[::-1][:5]]  # 1 is banned.
    paths = Paths.of(groups, network.device)
    fast = step_scores(scorer, SOURCES, paths)[paths.mask]
    pairs = [(s, path) for s, group in zip(SOURCES, groups, strict=True) for path in group]
    slow = torch.cat([slow_steps(scorer, *pair) for pair in pairs])
    torch.testing.assert_close(fast, slow)
    weights, parameters = torch.randn_like(slow), list(network.parameters())
    torch.testing.assert_close(
        *(torch.autograd.grad(s @ weights, parameters) for s in (fast, slow))
    )
