import math
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from nmt_env.rewards.steps import StepScores
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.search.beam import beam_search, best_extensions, n_best
from nmt_env.toolkit.search.paths import score_paths
from nmt_env.toolkit.search.sampling import sample
from nmt_env.toolkit.search.translation import translate
from tests.toys import every_path, slow_steps, tiny_network

SOURCES = [[3, 2], [4, 3, 3, 4, 2]]
sources = st.lists(
    st.lists(st.integers(3, 5), max_size=6).map(lambda s: [*s, 2]), min_size=1, max_size=12
)


@pytest.mark.parametrize("architecture", ["recurrent", "transformer"])
@pytest.mark.parametrize("bonus", [0.0, 3.0])  # with the bonus, scores rise along a path
def test_a_wide_beam_gives_the_enumerated_z_and_no_fillers(architecture, bonus):
    network = tiny_network(architecture)
    scorer, paths = (
        StepScores(network, "raw").scorer(bonus=bonus),
        every_path(network.vocabulary, 4),
    )
    for source, found in zip(SOURCES, n_best([scorer], SOURCES, 40, max_length=4), strict=True):
        scores = {tuple(path): slow_steps(scorer, source, path).sum().item() for path in paths}
        assert [tuple(path.tokens) for path in found] == sorted(
            scores, key=scores.get, reverse=True
        )
        z = sum(math.exp(path.score) for path in found)
        assert z == pytest.approx(sum(map(math.exp, scores.values())))


def slow_beam(scorer, source, width, max_length, margin):
    live, finished, pace = [[]], [], -math.inf
    for step in range(max_length + 1):
        actions = [2] if step == max_length else [2, 3, 4, 5]
        grown = [[*path, action] for path in live for action in actions]
        scores = score_paths(scorer, [source] * len(grown), grown)
        least = max([*scores, pace * (step + 1)]) - margin
        kept = sorted(zip(scores, grown, strict=True), reverse=True)[: width - len(finished)]
        kept = [(score, path) for score, path in kept if score >= least]
        finished += [path for _, path in kept if path[-1] == 2]
        pace = max([pace, *(score / len(path) for score, path in kept if path[-1] == 2)])
        live = [path for _, path in kept if path[-1] != 2]
    return finished


@pytest.mark.parametrize("margin", [math.inf, 0.7, 0.0])
@given(sources, st.integers(1, 5), st.sampled_from(["recurrent", "transformer"]), st.integers(0, 3))
def test_batched_search_equals_a_plain_one(margin, sources, width, architecture, seed):
    scorer = tiny_network(architecture, "abc", seed).scorer()
    found = n_best([scorer], sources, width, max_length=6, margin=margin)
    for index in {0, len(sources) - 1}:
        expected = slow_beam(scorer, sources[index], width, 6, margin)
        assert expected and sorted(path.tokens for path in found[index]) == sorted(expected)


def test_several_scorers_are_added():
    scorers = [tiny_network(name).scorer() for name in ("recurrent", "transformer")]
    for path in n_best(scorers, SOURCES[:1], 3, max_length=5)[0]:
        total = sum(slow_steps(scorer, SOURCES[0], path.tokens).sum().item() for scorer in scorers)
        assert path.score == pytest.approx(total)


def test_following_gold_changes_nothing_up_to_where_it_falls_out():
    network = tiny_network()
    golds = every_path(network.vocabulary, 5)
    batch = [SOURCES[1]] * len(golds)
    (full,) = beam_search([network.scorer()], batch[:1], 3, max_length=5)
    followed = beam_search([network.scorer()], batch, 3, max_length=5, gold=golds)
    for gold, beam in zip(golds, followed, strict=True):
        step = full.survival(gold) + 1
        assert beam.survival(gold) == step - 1
        if step < len(gold):
            assert [p.tokens for p in beam.prefixes(step)] == [
                p.tokens for p in full.prefixes(step)
            ]
        else:
            assert [p.tokens for p in beam.finished()] == [p.tokens for p in full.finished()]


@given(st.integers(1, 3000), st.integers(1, 9) | st.just(200))
def test_the_best_extensions_are_those_of_a_full_sort(size, width):
    generator = torch.Generator().manual_seed(size)
    table = torch.randperm(5 * size, generator=generator).float().view(5, size)
    scores = torch.tensor([[0.25, -7.5, -torch.inf], [0.5, 0.25, 0.125]])
    rows = torch.tensor([[4, 1, 0], [0, 2, 3]])
    totals, parents, actions = best_extensions(scores, rows, table, width)
    every = (scores[..., None] + table[rows]).flatten(1)
    expected = every.topk(min(width, 3 * size))
    count, live = expected.values.shape[1], expected.values.isfinite()
    assert totals[:, :count].equal(expected.values) and totals[:, count:].isneginf().all()
    assert (parents * size + actions)[:, :count][live].equal(expected.indices[live])
    assert parents.max() < 3 and actions.max() < size


def test_samples_follow_the_model():
    scorer = tiny_network("transformer").scorer(temperature=0.7)
    for source, samples in zip(SOURCES, sample(scorer, SOURCES, 4000, max_length=2), strict=True):
        counts = Counter(tuple(actions) for actions, _ in samples)
        reported = {tuple(actions): log_prob for actions, log_prob in samples}
        for path in every_path(scorer.network.vocabulary, 2):
            actions = tuple(path[:2])  # An end token after the cap is not drawn.
            log_prob = slow_steps(scorer, source, actions).sum().item()
            assert counts[actions] / 4000 == pytest.approx(math.exp(log_prob), abs=0.03)
            assert reported.get(actions, log_prob) == pytest.approx(log_prob, abs=1e-5)


@pytest.mark.parametrize("architecture", ["recurrent", "transformer"])
def test_samples_that_end_at_different_steps_keep_their_own_states(architecture, monkeypatch):
    """Each draw takes the best token, or ends at random: so every path is a prefix of greedy."""

    def best_or_end(probabilities, count):
        best = probabilities.argmax(-1, keepdim=True).expand(-1, count)
        return best.masked_fill(torch.rand(best.shape) < 0.15, 2)

    monkeypatch.setattr("nmt_env.toolkit.search.sampling.draw", best_or_end)
    scorer = tiny_network(architecture, "abcdefgh").scorer()
    batch = [[3 + i % 8, 3 + i // 8, 4, 2] for i in range(24)]
    for (greedy,), paths in zip(n_best([scorer], batch, 1), sample(scorer, batch, 5), strict=True):
        assert all(path[:-1] == greedy.tokens[: len(path) - 1] for path, _ in paths)


def test_blank_lines_stay_blank_and_long_ones_are_refused(reward):
    lines = ["A dog runs.", "", " \u200b", "A  dog runs. "]
    assert translate(reward.network, lines) == ["Ein Hund rennt.", "", "", "Ein Hund rennt."]
    with pytest.raises(InputError, match="line 2 has .* the limit is 1024"):
        translate(reward.network, ["A dog.", "dog " * 2000])
