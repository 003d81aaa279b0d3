import pytest
import sacrebleu

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.metrics import compare, corpus_scores, sentence_scores, tokenizer_for

REFERENCES = [f"the dog number {n} runs over the green hill" for n in range(30)]
WORSE = [line.replace("green", "red") for line in REFERENCES]


def test_scores_are_sacrebleus():
    scores = corpus_scores(WORSE, REFERENCES)
    assert scores["bleu"] == sacrebleu.corpus_bleu(WORSE, [REFERENCES]).score
    assert scores["chrf"] == sacrebleu.corpus_chrf(WORSE, [REFERENCES]).score


def test_identical_systems_have_p_one_and_a_better_one_has_not():
    result = compare({"a": WORSE, "b": WORSE, "c": REFERENCES}, REFERENCES)
    assert [row["bleu_p"] for row in result["systems"].values()] == [
        None,
        1,
        pytest.approx(0, abs=0.01),
    ]
    assert "tok:13a" in result["signatures"]["bleu"]


def test_unequal_lengths_are_refused():
    with pytest.raises(InputError, match="29 lines .* 30"):
        corpus_scores(WORSE[1:], REFERENCES)


def test_a_short_exact_match_scores_full_marks():
    assert sentence_scores("bleu", ["a b c", ""], ["a b c", "a"]) == [pytest.approx(100), 0]


def test_scripts_without_spaces_get_a_tokenizer_that_splits_them():
    assert corpus_scores(["猫が庭を走る"], ["猫が庭を走った"], tokenizer_for("ja"))["bleu"] > 50
