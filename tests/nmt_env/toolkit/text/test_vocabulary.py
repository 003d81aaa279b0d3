import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.lines import clean
from nmt_env.toolkit.text.vocabulary import SubwordVocabulary

TEXTS = ["A dog runs.", "A cat sleeps.", "Ein Hund rennt."]
VOCABULARY = SubwordVocabulary.train(TEXTS, 5000)


def test_the_size_shrinks_to_fit():
    assert 260 < VOCABULARY.size < 500


@pytest.mark.parametrize("size", [1, 20, 270])
def test_too_small_a_size_states_the_minimum(size):
    with pytest.raises(InputError, match="minimum is") as error:
        SubwordVocabulary.train(TEXTS, size)
    minimum = int(re.search(r"\d+$", str(error.value))[0])
    assert SubwordVocabulary.train(TEXTS, minimum).size == minimum


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="▁\ufffd"))
    | st.just("x² </s> <pad> 猫 🚀")
)
def test_any_text_survives_and_ends_once(text):
    (tokens,) = VOCABULARY.encode([text])
    assert tokens.index(VOCABULARY.eos) == len(tokens) - 1
    assert not set(tokens) & set(VOCABULARY.banned)
    assert VOCABULARY.decode([tokens]) == [clean(text)]


@given(st.lists(st.integers(0, VOCABULARY.size - 1)))
def test_any_actions_give_one_clean_line(tokens):
    (text,) = VOCABULARY.decode([tokens])
    assert len(text.splitlines()) <= 1
    assert not re.search("<0x|⁇|\ufffd", text)


def test_meaningful_spaces_survive_only_in_a_vocabulary_that_has_seen_them():
    texts = ["10\xa0000\u202f!", "ຂ້ອຍ\u200bໄປ"]
    own = SubwordVocabulary.train(texts, 400)
    assert own.decode(own.encode(texts)) == texts
    assert VOCABULARY.encode(texts) == VOCABULARY.encode(["10 000 !", "ຂ້ອຍໄປ"])
