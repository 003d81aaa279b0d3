"""Cut a line into sentences and join their translations: models learn one sentence at a time."""

from collections.abc import Iterable
from functools import cache

import regex
import sentencex

_LETTER = regex.compile(r"\p{Letter}")
# Chinese and Japanese, with their punctuation, put no space between sentences.
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}"
    r"\p{Block=CJK_Symbols_and_Punctuation}\p{Block=Halfwidth_and_Fullwidth_Forms}]"
)


def split_sentences(text: str, language: str) -> list[str]:
    """The sentences of `text`, without the spaces around them. Blank text has none.

    `language` is any code or name. It selects the abbreviations that end no sentence.
    """
    sentences: list[str] = []
    for piece in sentencex.segment(_rules(language), text):
        if sentences and not _is_boundary(sentences[-1], piece):
            sentences[-1] += piece
        else:
            sentences.append(piece)
    return [sentence.strip() for sentence in sentences if sentence.strip()]


def join_sentences(sentences: Iterable[str]) -> str:
    """One line, with a space between sentences in the scripts that use one."""
    line = ""
    for sentence in filter(None, sentences):
        unspaced = not line or _UNSPACED.match(line[-1])
        line += sentence if unspaced else f" {sentence}"
    return line


def _is_boundary(before: str, after: str) -> bool:
    """Not within `file.Name`, and not around a piece without words, such as `1.` or an emoji."""
    apart = before[-1].isspace() or not before[-1].isascii() or _UNSPACED.match(after)
    return bool(apart and _LETTER.search(before) and _LETTER.search(after))


@cache
def _rules(language: str) -> str:
    """sentencex knows `de`, but not `deu`, `de-DE` or `German`. Its fallback is English."""
    import langcodes

    try:
        if langcodes.tag_is_valid(language):
            return langcodes.Language.get(language).language or "en"
        return langcodes.find(language).language or "en"
    except LookupError:
        return "en"
