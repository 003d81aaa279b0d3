import pytest
import torch
import torch.nn.functional as F

from nmt_env.models import kernels
from nmt_env.search.paths import score_each_step
from tests.toys import slow_steps, tiny_network

both = pytest.mark.parametrize("architecture", ["recurrent", "transformer"])
SOURCES = [[3, 2], [3, 4] * 10 + [2]]


@both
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


def gradients(function, *inputs):
    output = function(*inputs)
    return output, *torch.autograd.grad(output.square().sum(), inputs)


@pytest.mark.parametrize("outputs", [64, 300])
def test_linear_matches_torch_on_its_fast_route(outputs):
    inputs = [
        torch.randn(shape).mul(0.1).requires_grad_()
        for shape in [(7, 43, 128), (outputs, 128), outputs]
    ]
    torch.testing.assert_close(
        gradients(kernels.linear, *inputs), gradients(F.linear, *inputs), atol=1e-4, rtol=1e-4
    )
    with torch.no_grad():
        torch.testing.assert_close(kernels.linear(*inputs), F.linear(*inputs))


@pytest.mark.parametrize("length", [5, 40])
def test_attention_matches_torch(length):
    inputs = [
        torch.randn(3, 2, n, 8, dtype=torch.float64, requires_grad=True)
        for n in (4, length, length)
    ]
    bias = kernels.padding_bias(
        torch.arange(length) < torch.tensor([[1], [3], [length]]), torch.float64
    )
    torch.testing.assert_close(
        gradients(lambda *qkv: kernels.attend(*qkv, bias, 0.3), *inputs),
        gradients(lambda *qkv: F.scaled_dot_product_attention(*qkv, bias, scale=0.3), *inputs),
    )


def test_dropout_keeps_the_mean_and_varies():
    torch.manual_seed(0)
    first, second = (kernels.dropout(torch.ones(100_000), 0.3) for _ in range(2))
    assert first.mean().item() == pytest.approx(1, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(0.09, abs=0.01)
