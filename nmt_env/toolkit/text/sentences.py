"""Cut a line into sentences and join their translations: models learn one sentence at a time."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate, pairwise

import regex
import sentencex

from nmt_env.toolkit.text.languages import identify
from nmt_env.toolkit.text.verbatim import LETTER, MARKUP

_INNER_STOP = regex.compile(r"\p{Sentence_Terminal}\s+\w")
_QUOTED = regex.compile(r"""[("„“«»「『]([^()"„“”«»「」『』]++)[)"“”«»」』]""")
_OPENING_TAGS = regex.compile(r"(?r)(?:<\w[^<>]*>\s*)+")  # matched backwards from a cut
# Chinese and Japanese, with their punctuation, put no space between sentences.
_JOINED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}"
    r"\p{Block=CJK_Symbols_and_Punctuation}\p{Block=Halfwidth_and_Fullwidth_Forms}]"
)


def split_sentences(text: str, language: str) -> list[str]:
    """The sentences of `text`, without the spaces around them. Blank text has none.

    `language` is any code or name. It selects the abbreviations that end no sentence.
    """
    rules, masked = _rules(language), MARKUP.sub(_mask, text)
    cuts = _cuts(masked, rules)
    for quoted in _QUOTED.finditer(masked):  # sentencex leaves these whole, however long.
        cuts += [quoted.start(1) + cut for cut in _cuts(quoted[1], rules)]
    starts = [0]
    for cut, following in pairwise([*sorted(set(cuts)), len(text)]):
        if _is_boundary(masked[starts[-1] : cut], masked[cut:following]):
            tags = _OPENING_TAGS.match(text, starts[-1], cut)
            starts.append(tags.start() if tags else cut)
    sentences = (text[start:end].strip() for start, end in pairwise([*starts, len(text)]))
    return list(filter(None, sentences))


def join_sentences(sentences: Iterable[str]) -> str:
    """One line, with a space between sentences in the scripts that use one."""
    line = ""
    for sentence in filter(None, sentences):
        unspaced = not line or _JOINED.match(line[-1])
        line += sentence if unspaced else f" {sentence}"
    return line


def usual_most_sentences(lines: Sequence[str], language: str) -> int:
    """The most sentences that at least 20 of the lines hold, and at least 2% of them."""
    sample = lines[:: 1 + len(lines) // 4000]
    counts = sorted((len(split_sentences(line, language)) for line in sample), reverse=True)
    enough = max(20, len(counts) // 50)
    return max(1, counts[enough - 1]) if len(counts) >= enough else 1


def keeps_sentences(source: str, translation: str, languages: tuple[str, str]) -> bool:
    """Whether it has as many. Languages' rules differ, so as many inner stops will do too."""
    before, after = map(len, map(split_sentences, (source, translation), languages, strict=True))
    stops = [len(_INNER_STOP.findall(text)) for text in (source, translation)]
    return after >= before or stops[1] >= stops[0] >= before - 1


def _mask(markup: regex.Match) -> str:
    """Of the same length, with no stop in it. A tag reads as space, and other markup as a word."""
    return (" " if markup[0].startswith("<") else "X") * len(markup[0])


def _cuts(text: str, rules: str) -> list[int]:
    """Where each sentence but the first starts."""
    return list(accumulate(map(len, sentencex.segment(rules, text))))[:-1]


def _is_boundary(before: str, after: str) -> bool:
    """Not within `file.Name`, and not around a piece without words, such as `1.` or an emoji."""
    apart = before[-1].isspace() or not before[-1].isascii() or _JOINED.match(after)
    return bool(apart and LETTER.search(before) and LETTER.search(after))


@cache
def _rules(language: str) -> str:
    """sentencex knows `de`, but not `deu`, `de-DE` or `German`. Its fallback is English."""
    found = identify(language)
    return (found and found.prefer_macrolanguage().language) or "en"
