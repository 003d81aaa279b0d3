import json
import random

import pytest
import sacrebleu
from sacrebleu.significance import PairedTest

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text import metrics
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


@pytest.mark.parametrize(
    ("languages", "text", "tokenize"),
    [
        ("zh yue cmn_Hans zho_Hant zh-TW wuu Chinese", "我们用 Python 写程序。", "zh"),
        ("lo lao lao_Laoo", "ຂ້ອຍໄປ", "char"),
        ("th km mya shn bo dz", "ฉันไปตลาด", "char"),
        ("de hi ar ru zh-Latn xx", "Das Zeichen 猫 heißt Katze.", "13a"),
    ],
)
def test_the_tokenizer_follows_the_script(languages, text, tokenize):
    assert {tokenizer_for(language) for language in languages.split()} == {tokenize}
    assert tokenizer_for("", [text]) == tokenizer_for("xx", [text]) == tokenize


def test_japanese_and_korean_use_mecab_where_it_is_installed(monkeypatch):
    texts = (["猫が庭を走る"], ["고양이가 달린다"])
    monkeypatch.setattr(metrics, "_bleu", lambda tokenize: None)
    assert [tokenizer_for("", text) for text in texts] == ["ja-mecab", "ko-mecab"]

    def missing(tokenize):
        raise InputError(tokenize)

    monkeypatch.setattr(metrics, "_bleu", missing)
    assert [tokenizer_for("", text) for text in texts] == ["char", "13a"]


def test_the_bootstrap_gives_sacrebleus_figures(monkeypatch):
    monkeypatch.setattr(metrics, "_CHUNK", 7)
    rng = random.Random(0)
    a, b, first, second = (
        [" ".join(word for word in line.split() if rng.random() < 0.8) for line in REFERENCES[1:]]
        for _ in range(4)
    )
    ours = compare({"a": a, "b": b}, first, "13a", [second])
    scorers = {"bleu": sacrebleu.BLEU(), "chrf": sacrebleu.CHRF()}
    signatures, results = PairedTest([("a", a), ("b", b)], scorers, [first, second], "bs")()
    for key, column in zip(scorers, signatures, strict=True):
        assert ours["signatures"][key] == str(signatures[column])
        for row, theirs in zip(ours["systems"].values(), results[column], strict=True):
            assert (row[key], row[f"{key}_p"]) == (theirs.score, theirs.p_value)
            assert row[f"{key}_ci"] == pytest.approx(theirs.ci, abs=1e-4)


def test_sacrebleus_warning_about_tokenised_text_shows_once(caplog, monkeypatch):
    monkeypatch.setattr(metrics, "_CHUNK", 50)
    lines = ["a dog runs ."] * 120
    compare({"a": lines, "b": lines}, lines)
    assert caplog.text.count("forgot to detokenize") == 1


def test_evaluate_scores_raw_text_against_every_reference(cli, tmp_path):
    files = {
        "hyp": ["Der Bär schläft heute im Gartenhaus.", "Es regnet schon den ganzen Tag."],
        "one": ["Der Ba\u0308r schläft heute im Garten\xadhaus.", ""],
        "two": ["Heute ruht der Bär.", "Es regnet schon den ganzen Morgen."],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")
    references = ["--reference", tmp_path / "one", "--reference", tmp_path / "two"]
    result = json.loads(cli("evaluate", "--json", *references, tmp_path / "hyp"))
    (row,), (hypotheses, *references) = result["systems"].values(), files.values()
    assert row["bleu"] == sacrebleu.corpus_bleu(hypotheses, references).score
    assert row["chrf"] == sacrebleu.corpus_chrf(hypotheses, references).score
    assert "nrefs:2" in result["signatures"]["bleu"]
