import gzip
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmt_env.toolkit.errors import MAX_LINE_BYTES, InputError
from nmt_env.toolkit.text.lines import clean, plain, raw_lines, read_lines, read_parallel

LINES = ["A dog runs.", "A cat sleeps.", "Ein Bär singt."]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffA dog runs.\r\nA cat sleeps.\r\n\ufeffEin Bär singt.",
        "A dog\u2028runs.\nA cat\rsleeps.\nEin Bär\x85singt.\x0c\n",
        unicodedata.normalize(
            "NFD", " A  dog\xa0runs. \nA\u3000cat\tsleeps.\nEin Bär\u200b singt.\n"
        ),
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(tmp_path, text):
    (tmp_path / "a").write_bytes(text.encode())
    (tmp_path / "a.gz").write_bytes(gzip.compress(text.encode()))
    assert read_lines(tmp_path / "a") == read_lines(tmp_path / "a.gz") == LINES


@pytest.mark.parametrize(("encoding", "line"), [("latin-1", 3), ("utf-16", 1), ("utf-16-le", 1)])
def test_other_encodings_are_refused_by_file_and_line(tmp_path, encoding, line):
    (tmp_path / "old.de").write_bytes("\n".join(LINES).encode(encoding))
    with pytest.raises(InputError, match=f"old.de, line {line}: UTF-8"):
        read_lines(tmp_path / "old.de")


def test_a_huge_line_names_the_limit(tmp_path):
    (tmp_path / "a").write_text("short\n" + "x" * (MAX_LINE_BYTES + 1))
    with pytest.raises(InputError, match=f"line 2: .*{MAX_LINE_BYTES}"):
        read_lines(tmp_path / "a")


def test_a_file_without_lf_is_not_read_as_one_line(tmp_path):
    (tmp_path / "a").write_bytes(b"one\rtwo\r")
    with pytest.raises(InputError, match="CR alone"):
        read_lines(tmp_path / "a")


def test_a_cut_off_archive_is_an_error(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"line\n" * 100)[:-10])
    with pytest.raises(InputError, match="cannot read .*a.gz"):
        read_lines(tmp_path / "a.gz")


def test_a_gzip_bomb_is_refused_before_its_first_line(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"\n" * 2**22) * 600)
    with pytest.raises(InputError, match="a.gz expands over 100 times"):
        next(raw_lines(tmp_path / "a.gz"))


def test_unequal_files_name_both_counts(tmp_path):
    (tmp_path / "a").write_text("1\n2\n3\n")
    (tmp_path / "b").write_text("1\n2\n")
    with pytest.raises(InputError, match="a has 3 lines but .*b has 2"):
        read_parallel(tmp_path / "a", tmp_path / "b")


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n\0"))))
def test_only_lf_ends_a_line(tmp_path_factory, lines):
    path = tmp_path_factory.mktemp("lines") / "a"
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    assert read_lines(path) == [clean(line) for line in lines]


@given(st.text())
def test_cleaning_is_stable_and_gives_one_line(text):
    assert clean(clean(text)) == clean(text)
    assert len(clean(text).splitlines()) <= 1


@given(st.text("1a?«%ᠠລ \xa0\u202f\u200b\xad\u0301\n"))
def test_cleaning_is_stable_around_special_spaces(text):
    assert clean(clean(text)) == clean(text)
    assert plain(clean(text)) == plain(text)


@pytest.mark.parametrize(
    "text",
    [
        "ຂ້ອຍ\u200bໄປ\u200bParis",
        "ខ្ញុំ\u200bទៅ",
        "10\xa0000 ou 1\u202f250\u202f000\xa0€",
        "«\xa0Vraiment\u202f?\xa0»",
        "ᠮᠣᠩᠭᠣᠯ\u202fᠤᠨ",
        "می\u200cروم",
    ],
)
def test_invisible_characters_that_carry_meaning_survive(text):
    assert clean(f"\u200b{text}\xa0") == text


@pytest.mark.parametrize("space", ["\xa0", "\u202f", "\u2009", "\xa0\xa0", " \u200b", "\u200b "])
def test_other_spaces_between_words_are_plain_spaces(space):
    text = "Number 28 runs 120 m, and waits."
    assert clean(text.replace(" ", space) + space) == text
