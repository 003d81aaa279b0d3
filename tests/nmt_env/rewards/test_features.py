import pytest

from nmt_env.rewards.features import JUDGES, SURFACE, surface_features
from nmt_env.toolkit.search.paths import score_paths

SOURCE = "The old dog sees the red ball in the garden."
GOOD = "Der alte Hund sieht den roten Ball im Garten."


@pytest.mark.parametrize(
    ("target", "faults"),
    [
        (GOOD, set()),
        ("", {"empty", "too_short", "unfinished"}),
        ("Der alte Hund.", {"too_short"}),
        (GOOD[:-1], {"unfinished"}),
        (SOURCE, {"copied"}),
        (f"{GOOD} {GOOD}", {"too_long", "repeated"}),
    ],
)
def test_each_surface_feature_marks_its_own_fault(target, faults):
    values = dict(zip(SURFACE, surface_features(SOURCE, target, 1.0), strict=True))
    assert {name for name, value in values.items() if value} == faults
    assert max(values.values()) <= 0


def test_right_to_left_reverses_all_but_the_end_token():
    assert JUDGES["right_to_left"]([5, 2], [7, 8, 9, 2]) == ([5, 2], [9, 8, 7, 2])
    assert JUDGES["right_to_left"]([5, 2], [2]) == ([5, 2], [2])


def test_the_reward_is_linear_in_its_features_and_adequacy_reads_backwards(reward):
    features = dict(zip(reward.feature_names, reward.features([SOURCE], [GOOD])[0], strict=True))
    total = sum(reward.weights[name] * value for name, value in features.items())
    assert reward.score([SOURCE], [GOOD]) == pytest.approx([total], abs=1e-3)
    source, target = reward.vocabulary.encode([SOURCE, GOOD])
    assert [features["adequacy"]] == score_paths(
        reward.judges["adequacy"].scorer(), [target], [source]
    )
