"""The maths of MaxEnt IRL, on problems small enough to list every path."""

import math
from dataclasses import replace

import pytest
import torch

from irl.config import RewardConfig
from irl.estimators import all_paths, beam_candidates
from irl.losses import global_nll
from irl.step_training import global_loss, local_loss, new_step_scores
from irl.weights import Candidates, fit_weights
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.network import Network, State
from nmt_env.toolkit.search.beam import n_best
from nmt_env.toolkit.search.paths import score_paths
from tests.toys import Letters, every_path, slow_steps, tiny_network

SOURCE, LENGTH = [3, 4, 2], 3
EXACT = RewardConfig(train="last-layer", estimator="exact", max_length=LENGTH)
BATCH = [(SOURCE, [3, 4, 2]), (SOURCE, [4, 2]), (SOURCE, [3, 3, 4, 2])]


@torch.no_grad()
def path_features(network, path):
    """(log-probability, length, sum of phi(s)): what the residual last layer is linear in."""
    inputs = torch.tensor([[[network.bos, *path[:-1]]]])
    hidden = network.decode(network.start([SOURCE]), inputs)[0][0, 0]
    log_prob = slow_steps(network.scorer(), SOURCE, path).sum()
    return torch.cat([torch.stack([log_prob, torch.tensor(float(len(path)))]), hidden.sum(0)])


def flat(steps, part=lambda p: p):
    return torch.cat([part(steps.theta[name]).reshape(-1) for name in ("scale", "word", "state")])


def expected_less_expert(steps):
    network = steps.network
    features = torch.stack(
        [path_features(network, p) for p in every_path(network.vocabulary, LENGTH)]
    )
    weights = [math.exp(score) for score in (features @ flat(steps)).tolist()]
    expected = sum(w * f for w, f in zip(weights, features, strict=True)) / sum(weights)
    return sum(expected - path_features(network, gold) for _, gold in BATCH)


def optimise(parameters, loss, iterations=200):
    optimiser = torch.optim.LBFGS(parameters, max_iter=iterations, line_search_fn="strong_wolfe")

    def closure():
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value

    optimiser.step(closure)


def test_the_gradient_is_expected_minus_expert_features():
    steps = new_step_scores(tiny_network(), EXACT)
    steps.theta["state"].data.normal_(std=0.1)
    global_loss(steps, BATCH, EXACT)[0].backward()
    torch.testing.assert_close(flat(steps, lambda p: p.grad), expected_less_expert(steps))
    assert all(parameter.grad is None for parameter in steps.network.parameters())


@pytest.mark.parametrize("scores", ["residual", "raw"])
def test_the_last_layer_loss_is_convex(scores):
    config = replace(EXACT, scores=scores)
    steps = new_step_scores(tiny_network(), config)
    trained = [parameter for parameter in steps.parameters() if parameter.requires_grad]

    @torch.no_grad()
    def loss(values):
        for parameter, value in zip(trained, values, strict=True):
            parameter.copy_(value)
        return global_loss(steps, BATCH, config)[0].item()

    for _ in range(20):
        a, b = ([torch.randn_like(parameter) for parameter in trained] for _ in range(2))
        assert loss([(x + y) / 2 for x, y in zip(a, b, strict=True)]) < (loss(a) + loss(b)) / 2


def test_feature_expectations_match_at_the_optimum():
    steps = new_step_scores(tiny_network(), EXACT)
    assert expected_less_expert(steps).abs().max() > 0.5
    optimise(steps.theta.values(), lambda: global_loss(steps, BATCH, EXACT)[0])
    assert expected_less_expert(steps).abs().max() < 1e-2


def test_a_beam_that_holds_every_path_gives_the_exact_loss():
    steps = new_step_scores(tiny_network(), EXACT)
    for estimator in ("early-update", "max-violation"):
        loss, figures = global_loss(steps, BATCH, replace(EXACT, estimator=estimator, beam=20))
        torch.testing.assert_close(loss, global_loss(steps, BATCH, EXACT)[0])
        assert figures["gold_survival"] == 1


@pytest.mark.parametrize("max_violation", [False, True])
def test_beam_candidates_hold_gold_once_and_compare_like_with_like(max_violation):
    network = tiny_network()
    golds, scorer = every_path(network.vocabulary, 5), network.scorer()
    groups, whole = beam_candidates(
        scorer, [SOURCE] * len(golds), golds, 3, max_violation=max_violation, max_length=5
    )
    assert sum(whole) == 3
    for gold, (prefix, *rivals), survived in zip(golds, groups, whole, strict=True):
        assert prefix == gold[: len(prefix)] and rivals and prefix not in rivals
        assert all((rival[-1] == 2) == (prefix == gold) for rival in rivals)
        if prefix != gold:
            assert {len(rival) for rival in rivals} == {len(prefix)}
        assert prefix == gold or not survived


def test_max_violation_picks_a_worse_step_than_early_update():
    network = tiny_network()
    golds, scorer = every_path(network.vocabulary, 6), network.scorer()

    def violations(**option):
        groups, _ = beam_candidates(scorer, [SOURCE] * len(golds), golds, 2, max_length=6, **option)
        scores = [score_paths(scorer, [SOURCE] * len(group), group) for group in groups]
        return torch.tensor([max(row) - row[0] for row in scores])

    gain = violations(max_violation=True) - violations()
    assert gain.max() > 0.1 and gain.mean() > 0


def test_the_nce_gradient_approaches_the_exact_one():
    steps = new_step_scores(tiny_network(), EXACT)
    steps.theta["word"].data.fill_(0.5)

    def error(samples):
        torch.manual_seed(0)
        steps.zero_grad()
        global_loss(steps, BATCH, replace(EXACT, estimator="nce", beam=samples))[0].backward()
        return (flat(steps, lambda p: p.grad) - expected_less_expert(steps)).norm()

    assert error(1000) < 0.15 * error(2)


@pytest.mark.parametrize("estimator", ["exact", "nce"])
def test_a_planted_reward_is_recovered(estimator):
    torch.manual_seed(0)
    paths = every_path(Letters("ab"), 5)
    counts = torch.tensor([[p.count(3), p.count(4), p[0] == 4] for p in paths], dtype=torch.float64)
    planted = torch.tensor([0.4, -0.8, 1.0], dtype=torch.float64)
    expert = torch.multinomial((counts @ planted).exp(), 8000, replacement=True)[:, None]
    log_q = torch.zeros(len(paths), dtype=torch.float64)
    if estimator == "exact":
        others = (expert + torch.arange(1, len(paths))) % len(paths)
    else:  # Four samples from a q that is far from the expert.
        log_q = (counts @ torch.tensor([-0.5, 0.2, 0.0], dtype=torch.float64)).log_softmax(0)
        others = torch.multinomial(log_q.exp(), 4 * 8000, replacement=True).view(-1, 4)
    chosen = torch.cat([expert, others], dim=1)
    candidates = Candidates(counts[chosen], torch.ones_like(chosen).bool(), log_q[chosen])
    learned = fit_weights([candidates], 0 * planted, planted > 9, strength=0)
    torch.testing.assert_close(learned, planted, atol=0.1, rtol=0)
    torch.testing.assert_close(candidates.expected(learned).mean(0), counts[expert[:, 0]].mean(0))


def test_a_weight_that_must_not_be_negative_stops_at_zero():
    features = torch.tensor([[[0.0, 1.0], [1.0, 0.0]]] * 9, dtype=torch.float64)
    candidates = Candidates(features, torch.ones(9, 2, dtype=torch.bool), torch.zeros(9, 2))
    weights = fit_weights([candidates], torch.ones(2).double(), torch.ones(2).bool())
    assert weights[0] == 0 and weights[1] > 1


def test_padding_never_enters_z():
    loss = global_nll(torch.tensor([[0.0, 0.0, 99.0]]), torch.tensor([[True, True, False]]))
    assert loss.item() == pytest.approx(math.log(2))


class NoLookahead(Network):
    """At step t it sees source token t and the last output: phi(s) is that pair, one-hot."""

    def __init__(self):
        super().__init__(Letters("abceABCDE"), ("xx", "yy"), bos=1)
        self.size = self.vocabulary.size
        self.weight = torch.nn.Parameter(torch.zeros(self.size, self.size**2, dtype=torch.float64))

    def encode(self, source, valid):
        return State([source])

    def decode(self, state, inputs):
        end = state.length + inputs.shape[-1]
        seen = state.memory[0][:, None, state.length : end]
        hidden = torch.nn.functional.one_hot(seen * self.size + inputs, self.size**2).double()
        return hidden, State(state.memory, [], end)

    def output_layer(self):
        return self.weight, None

    def save_weights(self, folder):
        raise NotImplementedError


def test_label_bias():
    """Andor et al. (2016): a b c -> A B C and a b e -> A D E, which part before c or e."""
    config = RewardConfig(scores="raw", estimator="exact", max_length=3, likelihood_weight=0)
    encode = NoLookahead().vocabulary.encode
    batch = list(zip(encode(["a b c", "a b e"]), encode(["A B C", "A D E"]), strict=True))

    local = new_step_scores(NoLookahead(), replace(config, normalisation="local"))
    optimise([local.network.weight], lambda: local_loss(local, batch, penalty=1e-9))
    probabilities = map(math.exp, score_paths(local.network.scorer(), *zip(*batch, strict=True)))
    assert 0.99 < sum(probabilities) <= 1 + 1e-9  # as good as a local model can be

    steps = new_step_scores(NoLookahead(), config)
    optimise([steps.network.weight], lambda: global_loss(steps, batch, config)[0], iterations=20)
    assert sum(math.exp(-global_loss(steps, [pair], config)[0].item()) for pair in batch) > 1.99
    best = [paths[0].tokens for paths in n_best([steps.scorer()], [s for s, _ in batch], 50, 3)]
    assert best == [gold for _, gold in batch]


def test_impossible_methods_are_refused_with_the_reason():
    with pytest.raises(InputError, match="untrained network's features"):
        RewardConfig(train="last-layer", from_scratch=True)
    with pytest.raises(InputError, match="lists every path"):
        all_paths(Letters("abcdefgh"), 9)
