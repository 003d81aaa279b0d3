import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.corpus import load_corpus
from nmt_env.toolkit.text.lines import clean
from nmt_env.toolkit.text.tables import read_table

PAIRS = [("A cow eats.", "Eine Kuh frisst."), ("It rains.", "Es regnet.")]
FORWARD = "".join(f"{en}\t{de}\n" for en, de in PAIRS)
BACKWARD = "".join(f"{de}\t{en}\n" for en, de in PAIRS)


@pytest.fixture
def read(tmp_path):
    def read(name, text, languages=("en", "de")):
        (tmp_path / name).write_bytes(text.encode())
        return [tuple(map(clean, row)) for row in read_table(tmp_path / name, languages)]

    return read


def tmx(*units, doctype=""):
    def variants(unit):
        return "".join(f'<tuv xml:lang="{k}"><seg>{v}</seg></tuv>' for k, v in unit.items())

    body = "".join(f"<tu>{variants(unit)}</tu>" for unit in units)
    return f'{doctype}<tmx version="1.4"><header srclang="de"/><body>{body}</body></tmx>'


@pytest.mark.parametrize(
    "header",
    [
        "deu|eng",
        "ger|en",
        "German|English",
        "Deutsch|Englisch",
        "de-DE|en-GB",
        "de_DE|en_XX",
        "deu_Latn|eng_Latn",
        "German (Austria)|English (US)",
        "Source (de)|Target (en)",
        "text_de|text_en",
        "Target text|Source text",
        "German|Source",
    ],
)
def test_a_header_names_languages_in_any_way(read, header):
    labels = header.split("|")
    assert read("a.tsv", "\t".join(labels) + "\n" + BACKWARD) == PAIRS
    lines = [json.dumps(dict(zip(labels, pair[::-1], strict=True))) for pair in PAIRS]
    assert read("a.jsonl", "\n".join(lines)) == read("a.json", f"[{','.join(lines)}]") == PAIRS


@pytest.mark.parametrize(
    ("header", "languages", "columns"),
    [
        ("pt-PT|pt-BR|en", ("en", "pt-BR"), ("2", "1")),
        ("pt-BR|pt-PT|en", ("pt", "pt-BR"), ("1", "0")),
        ("Chinese (Simplified)|Chinese (Traditional)|English", ("eng", "zh-TW"), ("2", "1")),
        ("yue|cmn_Hans|en", ("en", "zh"), ("2", "1")),
        ("source|nb|xx", ("xx", "no"), ("2", "1")),
    ],
)
def test_the_closest_variety_is_read(read, header, languages, columns):
    assert read("a.tsv", header.replace("|", "\t") + "\n0\t1\t2\n", languages) == [columns]


@pytest.mark.parametrize(
    "header", ["en|fr", "French|Spanish", "fra_Latn|ceb_Latn", "German|Notes", "Title\nen|fr"]
)
def test_a_header_of_other_languages_is_refused(read, header):
    with pytest.raises(InputError, match="the header names .* but en and de are needed"):
        read("a.tsv", header.replace("|", "\t") + "\n" + FORWARD)


@pytest.mark.parametrize(
    "pair",
    [
        ("yes", "ja"),
        ("German", "Deutsch"),
        ("English is easy", "Deutsch auch"),
        ("Germany", "Deutschland"),
        ('"Hello."', '"Hallo."'),
        ('"Hello', 'Hallo"'),
    ],
)
def test_a_first_pair_is_taken_neither_for_a_header_nor_for_quoting(read, pair):
    assert read("a.tsv", "\t".join(pair) + "\n" + FORWARD) == [pair, *PAIRS]


def test_a_quotation_over_several_rows_does_not_join_them(read):
    rows = [('"It rains.', "Es regnet."), ("It pours.", "Es gießt."), ('Stay."', "Bleib.")]
    assert read("a.tsv", "".join(f"{en}\t{de}\n" for en, de in rows)) == rows


def test_excel_quotes_cells_with_commas(read):
    assert read("a.txt", f'"Yes, now."\t"Ja, jetzt."\n{FORWARD}')[0] == ("Yes, now.", "Ja, jetzt.")


def rows_with(characters):
    cell = st.text(f'ab ,;"{characters}', max_size=6).map(lambda text: f"x{text}")
    return st.lists(st.tuples(cell, cell, cell), max_size=4)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(("name", "mark"), [("a.tsv", "\t"), ("a.csv", ","), ("a.csv", ";")])
@given(rows=rows_with("\t") | rows_with("\n"))  # With both, a cell can look like whole rows.
def test_what_a_spreadsheet_saves_is_read_back(tmp_path_factory, name, mark, quoting, rows):
    path, text = tmp_path_factory.mktemp("table") / name, io.StringIO()
    csv.writer(text, delimiter=mark, quoting=quoting).writerows([("de", "note", "en"), *rows])
    path.write_bytes(text.getvalue().encode())
    found = [tuple(map(clean, row)) for row in read_table(path, ("en", "de"))]
    assert found == [(clean(en), clean(de)) for de, _, en in rows]


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("a.txt", "{en}\t{de}\tCC-BY, by someone"),
        ("a.tsv", "17\t{en}\t18\t{de}"),
        ("a.tsv", "https://example.org/a\t0.9\t{en}\t{de}"),
        ("a.csv", "{en},{de}"),
        ("a.csv", '{en}; "{de}";'),
    ],
)
def test_without_a_header_the_first_columns_of_text_are_read(read, name, row):
    assert read(name, "\n".join(row.format(en=en, de=de) for en, de in PAIRS)) == PAIRS


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", 'en,de\n"open,x\ny,z\n', "line 2: badly quoted"),
        ("a.csv", "en,de\nYes, now.,Ja.\n", "line 2: expected 2 columns, found 3"),
        ("a.txt", "A cow eats.\nIt rains.\n", "line 1: expected 2 columns, found 1"),
        ("a.tsv", "key\tleft\tright\n1\ta b\tc d\n", "cannot tell which of its 3 columns"),
        ("news.de-en.tsv", BACKWARD, "the target may be the first column"),
        pytest.param("a.json", "[" * 10**6 + "]" * 10**6, "not a JSON array", id="deep array"),
        ("a.jsonl", '{"en":' + "[" * 20_000 + "]" * 20_000 + "}", "line 1: expected one JSON"),
        ("a.tmx", tmx({"en": "\0"}), "not valid TMX: .*line 1"),
        ("a.tmx", "<tmx><body>", "not valid TMX"),
        ("a.tmx", "<html/>", "not valid TMX"),
        ("a.tmx", tmx({"en": "a", "fr": "b"}), "has the languages en, fr, but en and de"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unclear_table_is_refused(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)


def test_a_translation_memory_keeps_its_markup(tmp_path):
    bold = '<bpt i="1">&lt;b&gt;</bpt>{}<ept i="1">&lt;/b&gt;</ept>!'.format
    units = [
        {"de-AT": bold("Halt"), "fr": "Stop", "EN-US": bold("Stop")},
        {"en": "Alone."},
        {"en": "Q &amp; A", "de": "Fragen"},
    ]
    (tmp_path / "a.tmx.gz").write_bytes(gzip.compress(tmx(*units).encode()))
    corpus = load_corpus(tmp_path / "a.tmx.gz", "en-de")
    assert corpus.train == [("<b>Stop</b>!", "<b>Halt</b>!"), ("Q & A", "Fragen")]
    assert corpus.dropped == 1


@pytest.mark.parametrize("value", ['"text"', 'SYSTEM "other.txt"'])
def test_a_translation_memory_expands_no_entity(read, value):
    with pytest.raises(InputError, match="the entity &e; is not expanded"):
        read(
            "a.tmx", tmx({"en": "&e;", "de": "b"}, doctype=f"<!DOCTYPE tmx [<!ENTITY e {value}>]>")
        )


def fill(folder, names):
    """Every line is its file's name."""
    for name in names.split():
        (folder / name).write_text(f"{name} 1\n{name} 2\n")


@pytest.mark.parametrize(
    "names",
    [
        "valid.en valid.de",
        "val.eng val.deu",
        "validation.en_US validation.de_DE",
        "Dev.EN Dev.DE",
        "dev.en.txt dev.de.txt",
        "dev_en.txt dev_de.txt",
        "dev.de-en.en dev.de-en.de",
        "dev.src dev.tgt",
    ],
)
def test_a_split_goes_by_many_names(tmp_path, caplog, names):
    fill(tmp_path, f"train.en-de.en train.en-de.de {names} README.txt")
    assert load_corpus(tmp_path, "en-de").dev[0] == tuple(f"{name} 1" for name in names.split())
    assert "not used" not in caplog.text


def test_a_region_is_not_taken_for_the_other_language(tmp_path):
    fill(tmp_path, "train.ca-ES train.es-ES")
    assert load_corpus(tmp_path, "es-ca").train[0] == ("train.es-ES 1", "train.ca-ES 1")


def test_a_folder_of_tables(tmp_path):
    (tmp_path / "train.tsv").write_text(FORWARD)
    (tmp_path / "valid.jsonl").write_text('{"en": "v", "de": "V"}\n')
    (tmp_path / "Test-News.en-de.csv").write_text("de,en\nT,t\n,u\n")
    (tmp_path / "test.tmx").write_text(tmx({"en": "x", "de": "X"}))
    (tmp_path / "mono.csv").write_text('English\n"m, n"\n')
    corpus = load_corpus(tmp_path, "en-de")
    assert (corpus.train, corpus.dev, corpus.mono) == (PAIRS, [("v", "V")], ["m, n"])
    assert corpus.tests == {"test": [("x", "X")], "test-News": [("t", "T")]}
    assert corpus.as_given("test-News") == [("t", "T"), ("u", "")]


def test_files_that_look_like_splits_are_named_as_unused(tmp_path, caplog):
    unused = "extra.tmx mono.de newstest2014.en test.fr.txt train.tsv train2.en val.de val.en"
    fill(tmp_path, f"train.en train.de dev.en dev.de mono.txt LICENSE {unused}")
    corpus = load_corpus(tmp_path, "en-de")
    assert (corpus.dev[0].source, corpus.mono[0], corpus.tests) == ("dev.en 1", "mono.txt 1", {})
    assert f"not used: {unused.replace(' ', ', ')} (" in caplog.text


def test_half_a_dev_set_is_refused(tmp_path):
    fill(tmp_path, "train.en train.de valid.en")
    with pytest.raises(InputError, match="no valid.de"):
        load_corpus(tmp_path, "en-de")
