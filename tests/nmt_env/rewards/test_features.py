import pytest

from nmt_env.rewards.features.base import Texts
from nmt_env.rewards.features.guards import Guards
from nmt_env.rewards.features.right_to_left import RightToLeft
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
    values = Guards().values(Texts([SOURCE], [target]))
    assert {name for name, value in values.items() if value} == faults
    assert max(values.values()) <= 0


def test_right_to_left_reverses_all_but_the_end_token():
    assert RightToLeft.order([7, 8, 9, 2]) == [9, 8, 7, 2]
    assert RightToLeft.order([2]) == [2]


def test_the_reward_is_linear_in_its_features_and_adequacy_reads_backwards(reward):
    features = dict(zip(reward.feature_names, reward.features([SOURCE], [GOOD])[0], strict=True))
    total = sum(reward.weights[name] * value for name, value in features.items())
    assert reward.score([SOURCE], [GOOD]) == pytest.approx([total], abs=1e-3)
    source, target = reward.vocabulary.encode([SOURCE, GOOD])
    assert [features["adequacy"]] == score_paths(
        reward.parts[0].network.scorer(), [target], [source]
    )
