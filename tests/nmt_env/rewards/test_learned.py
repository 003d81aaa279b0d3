import json
import shutil
from pathlib import Path

import gymnasium as gym
import pytest
import torch

import irl
from nmt_env import InputError, load_reward
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.text.segments import segments

TESTS = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def doubled(corpus):
    pairs = zip(corpus.dev[:30], corpus.dev[30:60], strict=True)
    return [Pair(f"{a.source} {b.source}", f"{a.target} {b.target}") for a, b in pairs]


def test_two_sentences_score_as_each_does_alone_and_half_loses(reward, corpus, doubled):
    sources, whole = sides(doubled)[0], torch.tensor(reward.score(*sides(doubled)))
    alone = torch.tensor(reward.score(*sides(corpus.dev[:60]))).view(2, 30).sum(0)
    torch.testing.assert_close(whole, alone, atol=1e-3, rtol=0)
    assert sum(score >= 0.5 for score in irl.filter_scores(reward, *sides(doubled))) >= 27
    one_wrong = [
        f"{a.target} {b.target}" for a, b in zip(corpus.dev[:30], corpus.dev[60:], strict=False)
    ]
    for bad in (sides(corpus.dev[:30])[1], sides(corpus.dev[30:60])[1], one_wrong):
        assert (torch.tensor(reward.score(sources, bad)) < whole).all()
        assert sum(score >= 0.5 for score in irl.filter_scores(reward, sources, bad)) <= 3


def test_an_episode_of_two_sentences_is_paid_its_score(reward, doubled):
    env, scores = gym.make("nmt_env:Translate-v0", reward=reward), reward.score(*sides(doubled[:2]))
    paid = [sum(own.rewards) for own in irl.expert_trajectories(env, doubled[:2])]
    explained = [sum(value for _, value in row) for row in reward.explain(*sides(doubled[:2]))]
    assert paid == pytest.approx(scores, abs=1e-2) and explained == pytest.approx(scores)


def test_sentences_that_were_merged_stay_together():
    source, target = (
        "It rains. It is cold. We stay at home.",
        "Es regnet und ist kalt. Wir bleiben da.",
    )
    assert segments(source, target, ("en", "de")) == [
        ("It rains. It is cold.", "Es regnet und ist kalt."),
        ("We stay at home.", "Wir bleiben da."),
    ]
    assert segments(source, target, ("en", "de"), most=3) == [(source, target)]
    assert segments(source, "", ("en", "de")) == [(source, "")]


def test_no_lines_give_no_scores_and_a_string_is_no_list(reward):
    assert reward.score([], []) == reward.explain([], []) == irl.filter_scores(reward, [], []) == []
    assert reward.features([], []).shape == (0, len(reward.feature_names))
    for call in (reward.score, reward.explain, lambda *texts: irl.filter_scores(reward, *texts)):
        with pytest.raises(TypeError, match="one string"):
            call("a", "b")


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_a_weight_must_be_finite(reward, value):
    with pytest.raises(InputError, match="length must be finite"):
        reward.with_weights({"length": value})


def test_loading_and_fitting_leave_the_random_generator_alone(corpus):
    before = torch.get_rng_state()
    irl.feature_counts(load_reward(TESTS / "format_3/reward"), corpus.dev[:2])
    assert torch.equal(torch.get_rng_state(), before)


def test_a_reward_of_format_3_still_opens():
    expected = json.loads((TESTS / "format_3/expected.json").read_text("utf-8"))
    reward, pairs = (
        load_reward(TESTS / "format_3/reward"),
        (expected["sources"], expected["targets"]),
    )
    assert reward.score(*pairs) == pytest.approx(expected["scores"], abs=1e-3)
    assert irl.filter_scores(reward, *pairs) == pytest.approx(expected["filter"], abs=1e-3)


@pytest.mark.parametrize("kept", ["format_2", "format_3"])
def test_swapped_judges_are_refused_by_name(kept, tmp_path):
    folder = shutil.copytree(TESTS / kept / "reward", tmp_path / "reward")
    for old, new in [("adequacy", "x"), ("right_to_left", "adequacy"), ("x", "right_to_left")]:
        (folder / old).rename(folder / new)
    with pytest.raises(InputError, match="adequacy"):
        load_reward(folder)
