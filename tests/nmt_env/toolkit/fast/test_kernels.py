"""Each fast path against its plain twin."""

import pytest
import torch
import torch.nn.functional as F

from nmt_env.toolkit.fast import int8, kernels
from nmt_env.toolkit.fast.lstm import one_step


@torch.no_grad()
def test_packed_weights_do_not_outlive_their_promise():
    x, weight = torch.randn(64, 128), torch.nn.Parameter(torch.randn(256, 128))
    for _ in range(2):
        with kernels.constant_weights():
            for _ in range(3):
                torch.testing.assert_close(
                    kernels.linear(x, weight), x @ weight.T, atol=1e-4, rtol=1e-4
                )
        weight.data.mul_(2)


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


@torch.no_grad()
def test_one_lstm_step_matches_torch():
    lstm, (x, h, c) = torch.nn.LSTM(8, 8).double(), torch.randn(3, 5, 8, dtype=torch.float64)
    _, (next_h, next_c) = lstm(x[None], (h[None], c[None]))
    torch.testing.assert_close(one_step(lstm, x, h, c), (next_h[0], next_c[0]))


@pytest.mark.parametrize("operator", ["_linear_pointwise", "_reorder_linear_weight"])
@pytest.mark.parametrize("changed", [None, lambda x, *_: x * 2])
def test_products_survive_a_change_to_torchs_private_operators(monkeypatch, operator, changed):
    monkeypatch.setattr(torch.ops.mkldnn, operator, changed, raising=False)
    monkeypatch.setattr(kernels, "_onednn_works", kernels._onednn_works.__wrapped__)
    x, weight = torch.randn(64, 128), torch.nn.Parameter(torch.randn(256, 128))
    with torch.no_grad(), kernels.constant_weights():
        for _ in range(3):
            torch.testing.assert_close(kernels.linear(x, weight), F.linear(x, weight))
        torch.testing.assert_close(kernels.transposed_product(x, x), x.T @ x)


@pytest.mark.skipif(not int8._works(), reason="needs oneDNN's integer products")
@pytest.mark.parametrize("outputs", [512, 5000])
def test_int8_products_are_close_and_used_only_when_allowed(outputs):
    torch.manual_seed(0)
    x, bias, weight = torch.randn(32, 512), torch.randn(outputs), torch.randn(outputs, 512)
    if outputs > 512:  # As in T5's output layer: one column is far wider, and one is off centre.
        weight[:, 0], x[:, 0], weight[:, 1] = 100 * weight[:, 0], x[:, 0] / 100, weight[:, 1] + 100
    weight, x[1] = torch.nn.Parameter(weight), 0
    exact = F.linear(x, weight, bias).detach()

    def error(allowed, gradients):
        with torch.set_grad_enabled(gradients), kernels.constant_weights(), int8.allowed(allowed):
            rounded = [kernels.linear(x, weight, bias) for _ in range(2)][-1]
        return ((rounded - exact).std() / exact.std(1).mean()).item()

    assert 1e-3 < error(True, False) < 0.03
    assert max(error(False, False), error(True, True)) < 1e-4
