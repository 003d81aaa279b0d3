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
