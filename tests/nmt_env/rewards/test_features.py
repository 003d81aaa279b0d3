import pytest

from nmt_env.rewards.features.base import Texts
from nmt_env.rewards.features.guards import Guards
from nmt_env.rewards.features.lexicon import Lexicon
from nmt_env.rewards.features.right_to_left import RightToLeft
from nmt_env.toolkit.search.paths import score_paths
from nmt_env.toolkit.training.examples import encode_pairs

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


@pytest.mark.parametrize(
    "target",
    [
        *("کتا دوڑتا ہے۔", "Շունը վազում է։", "ခွေးပြေးသည်။", "ឆ្កែរត់។", "ཁྱི་རྒྱུག།", "犬が走る．"),
        *("Τρέχει ο σκύλος;", "สุนัขวิ่ง", "कुत्ता दौड़ता है।", "「犬が走る。」", "„Er rennt!“", "Er …"),
    ],
)
def test_a_sentence_ends_in_any_script(target):
    unfinished = Guards().values(Texts(["A dog runs."] * 3, [target, "Er rennt;", "犬が走る、"]))
    assert unfinished["unfinished"].tolist() == [0, -1, -1]


@pytest.mark.parametrize(
    "text", ["茶色の犬が庭を走っている。", "一只狗在花园里跑。", "สุนัขสีน้ำตาลวิ่งอยู่ในสวน"]
)
def test_repeats_and_copies_count_without_spaces(text):
    values = Guards().values(Texts([SOURCE, SOURCE, text], [text, text * 2, f"{text[:-1]} Hund"]))
    assert values["repeated"][0] == 0 > values["repeated"][1]
    assert values["copied"][0] == 0 > values["copied"][2]


def test_the_lexicon_finds_the_source_word_that_has_no_translation(reward, corpus):
    lexicon = Lexicon.train(reward.vocabulary, encode_pairs(reward.vocabulary, corpus.train[:2000]))
    texts = Texts([SOURCE] * 2, [GOOD, GOOD.replace("roten ", "")])
    values = lexicon.values(texts)
    assert values["lexicon"][0] > values["lexicon"][1] + 2
    assert values["unlinked"][0] > values["unlinked"][1]
    _, dropped = lexicon.token_values(texts)["lexicon"]
    assert min(dropped, key=lambda item: item[1])[0] == "▁red"
