import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text import synthetic
from nmt_env.toolkit.text.corpus import load_corpus, parse_pair

ROWS = [
    ('"Stop," he says.', "„Halt“, sagt er."),
    ('A 5" nail.', "Ein Nagel."),
    ("A dog.", "Ein Hund."),
]


def saved_by_a_spreadsheet(quoting):
    text = io.StringIO()
    csv.writer(text, "excel-tab", quoting=quoting).writerows([("en", "de"), *ROWS])
    return text.getvalue()


TSV = "".join(f"{en}\t{de}\n" for en, de in ROWS)
FORMS = {
    "plain.tsv": TSV,
    "header.tsv": f"\ufeffEN\tDE\r\n{TSV}\t\n\n",
    "joined.tsv": "en\tde\n" + TSV.replace("\nA dog", "\n\ufeffen\tde\nA dog"),
    "title.tsv": "My corpus\t\n\nde\ten\n" + "".join(f"{de}\t{en}\n" for en, de in ROWS),
    "excel.tsv": saved_by_a_spreadsheet(csv.QUOTE_MINIMAL),
    "quoted.tsv": saved_by_a_spreadsheet(csv.QUOTE_ALL),
    "columns.tsv": "id\tde\ten\n" + "".join(f"1\t{de}\t{en}\t\n" for en, de in ROWS),
    "flat.jsonl": "".join(json.dumps({"en": en, "de": de}) + "\n" for en, de in ROWS),
    "nested.jsonl": "\n\n".join(
        json.dumps({"translation": {"de": de, "en": en}}) for en, de in ROWS
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_corpus_in_one_file(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name].encode())
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress(FORMS[name].encode()))
    assert load_corpus(tmp_path / name, "en-de").train == ROWS
    assert load_corpus(tmp_path / f"{name}.gz", "en-de").train == ROWS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "a\tb\nc\td\te\n"),
        ("a.tsv", "a\tb\nc;d\n"),
        ("a.jsonl", '{"en": "a", "de": "b"}\n{"en": "a", "fr": "b"}\n'),
        ("a.jsonl", '{"en": "a", "de": "b"}\n{"en": "a", "de": 1}\n'),
        ("a.jsonl", '{"en": "a", "de": "b"}\n[\n'),
    ],
)
def test_an_ambiguous_row_is_refused_by_line(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}, line 2"):
        load_corpus(tmp_path / name, "en-de")


@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=40))
def test_empty_sides_drop_whole_pairs(tmp_path_factory, present):
    folder, present = tmp_path_factory.mktemp("corpus"), [(True, True), *present, (True, True)]
    for side, code in enumerate(("en", "de")):
        lines = [f"{code} {n}" if row[side] else " \u200b" for n, row in enumerate(present)]
        (folder / f"train.{code}").write_text("\n".join(lines), "utf-8")
    corpus = load_corpus(folder, "en-de")
    whole = {(f"en {n}", f"de {n}") for n, row in enumerate(present) if all(row)}
    assert {*corpus.train, *corpus.held_out, *corpus.dev} == whole
    assert corpus.dropped == len(present) - len(whole)


def test_dev_and_held_out_are_set_aside_by_source(tmp_path):
    (tmp_path / "a.tsv").write_text("".join(f"s{n % 100}\tt{n}\n" for n in range(200)))
    corpus = load_corpus(tmp_path / "a.tsv", "en-de")
    parts = [{pair.source for pair in part} for part in (corpus.train, corpus.held_out, corpus.dev)]
    assert [len(part) for part in parts] == [81, 9, 10]
    assert len(set.union(*parts)) == 100


def write(folder, **files):
    for name, lines in files.items():
        (folder / name.replace("_", ".")).write_text("".join(f"{x}\n" for x in lines), "utf-8")


@pytest.mark.parametrize("count", [4, 9, 11, 40])
def test_pairs_set_aside_reach_no_training(tmp_path, count):
    sources = [f"s{n}" for n in range(count)]
    write(tmp_path, train_en=sources, train_de=range(count), mono_en=[*sources, "new"])
    corpus = load_corpus(tmp_path, "en-de")
    assert corpus.dev and corpus.held_out and not corpus.dev_given
    assert len(corpus.train + corpus.held_out + corpus.dev) == count
    assert corpus.mono == [*(pair.source for pair in corpus.train), "new"]
    whole = corpus.rejoined()
    assert sorted(whole.train) == sorted((f"s{n}", str(n)) for n in range(count))
    assert whole.held_out == whole.dev == []


def test_with_nothing_to_spare_dev_is_train_and_it_is_said(tmp_path, caplog):
    write(tmp_path, train_en="abc", train_de="xyz")
    corpus = load_corpus(tmp_path, "en-de")
    assert corpus.dev == corpus.train == corpus.rejoined().train
    assert "no pair to spare" in caplog.text


def test_overlap_is_counted_and_test_sets_keep_every_line(tmp_path, caplog):
    write(tmp_path, train_en="abcd", train_de="ABCD", dev_en="ae", dev_de="AE", mono_en="m")
    sources, references = ["b ", "m", "x", "", "y"], ["B", "M", "", "Z", "Y\xadY"]
    write(tmp_path, test_en=sources, test_de=references)
    corpus = load_corpus(tmp_path, "en-de")
    assert corpus.overlap() == {
        "dev": {"lines": 2, "train": 1, "mono": 0, "seen": 1},
        "test": {"lines": 5, "train": 1, "mono": 1, "seen": 2},
    }
    assert "test: 2 of 5 sources" in caplog.text
    assert corpus.as_given("test") == list(zip(sources, references, strict=True))
    assert corpus.unseen("test") == [False, False, True, True, True]
    assert corpus.tests["test"] == [("b", "B"), ("m", "M"), ("y", "YY")]
    assert corpus.dev_given and corpus.rejoined().dev == corpus.dev


def test_a_dev_set_and_mono_may_be_the_whole_corpus(tmp_path):
    write(tmp_path, dev_en="ab", dev_de="AB")
    with pytest.raises(InputError, match="needs both a dev set and mono"):
        load_corpus(tmp_path, "en-de", needs_train=False)
    write(tmp_path, mono_en="mn")
    corpus = load_corpus(tmp_path, "en-de", needs_train=False)
    assert (corpus.train, corpus.held_out, len(corpus.dev), corpus.mono) == ([], [], 2, ["m", "n"])
    with pytest.raises(InputError, match="no train.en"):
        load_corpus(tmp_path, "en-de")


def test_a_missing_side_is_named(tmp_path):
    (tmp_path / "train.en").write_text("a\nb\n")
    with pytest.raises(InputError, match="no train.de"):
        load_corpus(tmp_path, "en-de")


def test_language_pairs():
    assert parse_pair("en:pt-BR") == ("en", "pt-BR")
    for bad in ("en", "en-en", "en-pt-BR", "en-../de"):
        with pytest.raises(InputError, match="language pair"):
            parse_pair(bad)


def test_the_synthetic_corpus_repeats_and_has_german_grammar():
    splits = synthetic.generate()
    assert splits == synthetic.generate()
    rows = [row for part in splits.values() for row in part]
    assert len(dict(rows)) == len(rows)
    assert ("A dog runs.", "Ein Hund rennt.") in rows
    for en, de in rows:
        if en.endswith("because a dog sleeps."):
            assert de.endswith((", weil ein Hund schläft.", ", da ein Hund schläft."))
        if " follows the dog." in en:
            assert "dem Hund" in de
    other = dict(row for part in synthetic.generate(1).values() for row in part)
    assert any(other.get(en, de) != de for en, de in rows)  # several right translations
