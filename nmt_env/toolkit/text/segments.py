"""Cut pairs of several sentences into pairs of single ones, which is what networks know."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, pairwise

from nmt_env.toolkit.text.corpus import Pair
from nmt_env.toolkit.text.sentences import join_sentences, split_sentences

_split_source = lru_cache(256)(split_sentences)  # A source comes with many translations.


def segments(
    source: str, target: str, languages: tuple[str, str], most: int = 1
) -> list[tuple[str, str]]:
    """As many pairs as the side with fewer sentences has. No text is left out.

    Args:
        most: a source of up to this many sentences stays whole.
    """
    sources = _split_source(source, languages[0])
    targets = split_sentences(target, languages[1]) if len(sources) > most else []
    if len(targets) < 2:
        return [(source, target)]
    return list(zip(_grouped(sources, targets), _grouped(targets, sources), strict=True))


def by_sentence(pairs: Iterable[Pair], languages: tuple[str, str]) -> list[Pair]:
    return [Pair(*own) for pair in pairs for own in segments(*pair, languages)]


def _grouped(sentences: list[str], others: list[str]) -> list[str]:
    """Join neighbours until they are no more than `others`, and end at about the same places."""
    if len(sentences) <= len(others):
        return sentences
    ends, cuts = _ends(sentences), [0]
    for index, end in enumerate(_ends(others)[:-1], 1):
        possible = range(cuts[-1] + 1, len(sentences) - len(others) + index + 1)
        cuts.append(min((abs(ends[cut - 1] - end), cut) for cut in possible)[1])
    return [join_sentences(sentences[a:b]) for a, b in pairwise([*cuts, len(sentences)])]


def _ends(sentences: list[str]) -> list[float]:
    """Where each sentence ends, as a share of the line."""
    ends = list(accumulate(map(len, sentences)))
    return [end / ends[-1] for end in ends]
