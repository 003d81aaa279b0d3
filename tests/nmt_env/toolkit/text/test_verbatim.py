import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmt_env.toolkit.text.verbatim import Sentence

SPANS = [
    *("{n}", "{{user.name}}", "${HOME}", "{n, plural, one {# file}}", "%s", "%1$d", "%(n).2f"),
    *("%USER%", "#NAME#", "$PATH", "[[link]]", "__N__", "`ls -l`", "&nbsp;", "<br/>", "<0>"),
    *('<a href="x?a=1&b=2">', "https://a.org/b_(c)?lang=en&p=3", "www.a.org", "a.b@c.org"),
    *("C:\\Users\\me", "~/notes.txt", "/usr/bin"),
]


@pytest.mark.parametrize("span", SPANS)
def test_markup_is_found_without_the_punctuation_around_it(span):
    assert Sentence(f"See {span}, or {span}.").spans == [span, span]


@pytest.mark.parametrize(
    "text", ["50% off, 5 %, $5 and/or #1.", "a < b > c", "don`t, can`t", "it &apos;s R&D"]
)
def test_prose_is_not_markup(text):
    assert [attempt.shown for attempt in Sentence(text).attempts()] == [text]


def test_what_the_vocabulary_lacks_is_replaced_by_word_or_by_sign():
    first, second = Sentence("From Łódź it’s <5 km 👍🏽.", "Łź’<👍").attempts()
    assert first.shown == "From X1 it's X2 5 km X3."
    assert first.restore("X2 5 km von X1 X3 .") == "<5 km von Łódź 👍🏽."
    assert second.shown == "From [1] it's [2] 5 km [3]."
    assert Sentence("他叫王堃吗", "堃").attempts()[0].shown == "他叫王 X1 吗"


def test_an_output_that_loses_repeats_or_crosses_spans_is_rejected():
    as_is, standing_in, _ = Sentence("<p>Press <b>Save</b> for {n}.</p>").attempts()
    assert as_is.shown == "Press <b>Save</b> for {n}."
    assert as_is.restore("Für {n} <b>Sichern</b>.") == "<p>Für {n} <b>Sichern</b>.</p>"
    assert standing_in.restore("Für X3 X1 Sichern X2.") == "<p>Für {n} <b>Sichern</b>.</p>"
    for output in ("<b>a</b>", "<b>a</b> {m}", "</b>a<b> {n}", "<b>a</b> {n} {n}"):
        assert as_is.restore(output) is None
    for output in ("X1 X2", "X1 X2 X3 X3", "X2 X1 X3", "X1 X2 X3 X4"):
        assert standing_in.restore(output) is None


def test_a_stand_in_that_the_text_holds_is_not_used():
    assert [a.shown for a in Sentence("The X1 ø.", "ø").attempts()] == ["The X1 [1]."]


def test_fragments_keep_the_punctuation_between_them():
    sentence = Sentence("Hello {name}, press <b>Save</b>.")
    assert sentence.fragments() == ["Hello", "press", "Save", ""]
    assembled = sentence.assemble(["Hallo.", "drücke", "Sichern.", ""])
    assert assembled == "Hallo {name}, drücke <b>Sichern</b>."


@given(st.lists(st.sampled_from([*SPANS, "word", "Łódź", "a<b>c</b>", "(so)"]), min_size=1))
def test_a_model_that_copies_gives_the_sentence_back(words):
    sentence = Sentence(text := " ".join(words), "Ł")
    assert sentence.assemble(sentence.fragments()) == text
    assert all(attempt.restore(attempt.shown) == text for attempt in sentence.attempts())
