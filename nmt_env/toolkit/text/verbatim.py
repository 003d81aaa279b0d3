"""Text that a translation must carry unchanged, and ways of showing it to a model.

A *span* is such a stretch of a sentence: markup, or a word that the model's vocabulary cannot
spell. A *stand-in* is a short name, such as X1, that models tend to copy.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

import regex

TAG = r"</?\w[\w:.-]*+(?:\s[^<>]*)?/?>|<!--[^<>]*-->"
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}"  # no word spaces
MARKUP = regex.compile(
    r"""TAG
    | (?:(?<![a-z])(?:https?|ftp|file)://|(?<![a-z])www\.)                 # URLs
      (?:[^\s<>"()UNSPACED，。！？、；：]|\(\S{0,99}?\)|(?<=[/=])\w+)+(?<![.,;:!?'\]\p{Pi}\p{Pf}])
    | (?<![a-zA-Z\d.+_-])[a-zA-Z\d.+_-]++@[a-zA-Z\d-]++(?:\.[a-zA-Z\d-]++)+  # e-mail addresses
    | (?<!\S)(?:[A-Z]:\\|~/|/[a-z]++/)[a-zA-Z\d_./\\-]+(?<!\.)                # file paths
    | [$%\#]?\{(?:[^{}]++|\{[^{}]*+\})*+\}                                 # {count}, {{user}}, ${x}
    | (?<!\w)%[A-Z_]{2,}% | \#[A-Z][A-Z\d_]*\# | (?<!\w)\$[a-zA-Z_][a-zA-Z\d_]+
    | (?<!\d)%(?:\d+\$|\(\w+\))?[-+0\#]?\d*(?:\.\d+)?l{0,2}[sdifuxX@](?![a-z])  # %s, %1$d, %(n)s
    | \[\[[^\[\]]++\]\] | (?<!\w)__[^\W_]\w*__ | (?<!\w)`[^`]++`
    | &(?!amp;|quot;|apos;|lt;|gt;)[a-z]{2,8};        # Tokenised corpora use those five as text.
    """.replace("TAG", TAG).replace("UNSPACED", UNSPACED),
    regex.VERBOSE,
)
LETTER = regex.compile(r"\p{Letter}")

_TAG = regex.compile(TAG)
_SPACED = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]", regex.V1)
_WORD_OR_SIGN = regex.compile(rf"{_SPACED.pattern}+|\X", regex.V1)
_STAND_INS = {"X{}": r"(?<![a-zA-Z\d])X(\d+)", "[{}]": r"\[(\d+)\]"}  # how written, how found
# Quotes and dashes belong to the sentence. A vocabulary that lacks one is shown its plain form.
_PLAIN_FORMS = {
    **dict.fromkeys("‘’‚ʼ`", "'"),
    **dict.fromkeys("“”„«»", '"'),
    **dict.fromkeys("‐‑–—", "-"),
}


class Attempt(NamedTuple):
    shown: str  # what the model reads
    restore: Callable[[str], str | None]  # its output with the spans in place; None if it lost one


class Sentence:
    """A sentence as N spans and the N + 1 gaps around them.

    Args:
        lacking: those of its characters that the vocabulary lacks.
    """

    def __init__(self, text: str, lacking: Collection[str] = ()) -> None:
        self.text = text
        places = _find_spans(text, set(lacking) - _PLAIN_FORMS.keys())
        edges = [0, *(edge for place in places for edge in place), len(text)]
        parts = [text[start:end] for start, end in zip(edges, edges[1:], strict=False)]
        plain = {ord(sign): _PLAIN_FORMS[sign] for sign in lacking if sign in _PLAIN_FORMS}
        self.gaps, self.spans = [gap.translate(plain) for gap in parts[::2]], parts[1::2]
        # Tags around the whole sentence stay there, so the model need not see them.
        self._opening = self._closing = ""
        if self.spans and not self.gaps[0] and _only_tags(self.spans[0]):
            self._opening = self.gaps.pop(0) + self.spans.pop(0) + " " * (self.gaps[0][:1] == " ")
        if self.spans and not self.gaps[-1] and _only_tags(self.spans[-1]):
            self._closing = self.gaps.pop() + " " * (self.gaps[-1][-1:] == " ") + self.spans.pop()
        self._readable = not any(sign in span for span in self.spans for sign in lacking)
        self._has_words = not places or any(map(LETTER.search, self.gaps))

    def attempts(self) -> list[Attempt]:
        """Ways to translate it whole, the most natural first: as it is, then with stand-ins."""
        if not self._has_words:
            return []
        attempts = [Attempt(self._shown(self.spans), self._checked)] if self._readable else []
        for written, found in _STAND_INS.items():
            if self.spans and not any(regex.search(found, gap) for gap in self.gaps):
                names = [written.format(index + 1) for index in range(len(self.spans))]
                attempts.append(Attempt(self._shown(names, " "), partial(self._swapped, found)))
        return attempts

    def fragments(self) -> list[str]:
        """The last resort: the words of each gap, to translate alone. "" where a gap has none."""
        return [gap.strip(" ,;:.)") if LETTER.search(gap) else "" for gap in self.gaps]

    def assemble(self, translations: Sequence[str]) -> str:
        """The sentence from the translations of its `fragments`, less the stops that models add."""
        gaps = list(self.gaps)
        for index, (fragment, text) in enumerate(zip(self.fragments(), translations, strict=True)):
            if fragment:
                before, _, after = gaps[index].partition(fragment)
                gaps[index] = (before or " ") + text.rstrip(".。") + (after or " ")
        return self._filled(gaps, range(len(self.spans)))

    def _shown(self, names: list[str], apart: str = "") -> str:
        """With `names` for the spans, and `apart` between each and a word that it touches."""
        text = self.gaps[0]
        for name, gap in zip(names, self.gaps[1:], strict=True):
            text += apart * text[-1:].isalnum() + name + apart * gap[:1].isalnum() + gap
        return text.strip()

    def _checked(self, output: str) -> str | None:
        if self.spans:
            wanted, found = MARKUP.findall(self._shown(self.spans)), MARKUP.findall(output)
            if Counter(wanted) != Counter(found) or _tags(wanted) != _tags(found):
                return None
        return self._opening + output + self._closing

    def _swapped(self, stand_in: str, output: str) -> str | None:
        parts = regex.split(stand_in, output)
        order = [int(number) - 1 for number in parts[1::2]]
        if sorted(order) != list(range(len(self.spans))):
            return None
        if _tags([self.spans[index] for index in order]) != _tags(self.spans):
            return None
        return self._filled(parts[::2], order)

    def _filled(self, gaps: list[str], order: Sequence[int]) -> str:
        """Put the spans between `gaps`, with no space where the source had none."""
        text = gaps[0]
        for index, gap in zip(order, gaps[1:], strict=True):
            span, before, after = self.spans[index], self.gaps[index], self.gaps[index + 1]
            if _touches(span, before[-1:], text.rstrip()[-1:]):
                text = text.rstrip()
            if _touches(span, after[:1], gap.lstrip()[:1]):
                gap = gap.lstrip()
            text += span + gap
        return self._opening + text.strip() + self._closing


def _find_spans(text: str, lacking: set[str]) -> list[tuple[int, int]]:
    """(start, end) of each span. Spans with only spaces between them become one."""
    found = [match.span() for match in MARKUP.finditer(text)]
    if lacking:
        found += [m.span() for m in _WORD_OR_SIGN.finditer(text) if not lacking.isdisjoint(m[0])]
    places: list[tuple[int, int]] = []
    for start, end in sorted(found):
        if places and not text[places[-1][1] : start].strip():
            start, earlier_end = places.pop()
            end = max(end, earlier_end)
        places.append((start, end))
    return places


def _touches(span: str, source_neighbour: str, neighbour: str) -> bool:
    """A span touches the character that it touched in the source, and a tag touches its word."""
    return source_neighbour == neighbour or bool(
        _only_tags(span) and _SPACED.match(source_neighbour)
    )


def _only_tags(span: str) -> bool:
    return not _TAG.sub("", span).strip()


def _tags(spans: Sequence[str]) -> list[str]:
    """In order, which must be kept for them to nest."""
    return _TAG.findall("".join(spans))
