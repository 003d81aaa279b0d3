"""Whole text in, whole text out: each sentence of a line, with its markup unchanged."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from heapq import nlargest
from math import inf
from typing import NamedTuple

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.network import Network, Scorer
from nmt_env.toolkit.search.beam import Hypothesis, n_best
from nmt_env.toolkit.text.lines import clean
from nmt_env.toolkit.text.sentences import join_sentences, keeps_sentences, split_sentences
from nmt_env.toolkit.text.verbatim import Attempt, Sentence
from nmt_env.toolkit.text.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

BEAM = 5
MARGIN = 2.5  # nats: a local model's prefix that trails by more hardly ever wins
MAX_LENGTH_PENALTY = 10  # far beyond any useful one, and far from overflowing

# (sources, hypotheses, their texts) -> the scores that rank them
Ranker = Callable[[list[str], list[Hypothesis], list[str]], Sequence[float]]


class Translation(NamedTuple):
    text: str
    score: float


def by_length_penalty(exponent: float) -> Ranker:
    """Rank by score / length ** exponent."""
    if not 0 <= exponent <= MAX_LENGTH_PENALTY:
        raise InputError(
            f"the length penalty must be from 0 to {MAX_LENGTH_PENALTY}, got {exponent}"
        )
    return lambda _, paths, __: [path.score / len(path.tokens) ** exponent for path in paths]


def translate(
    network: Network,
    texts: Sequence[str],
    beam: int = BEAM,
    *,
    split: bool = True,
    strict: bool = True,
) -> list[str]:
    """The best of a local model's `ranked_translations`, with its stored length penalty."""
    scorer, ranker = network.scorer(), by_length_penalty(network.length_penalty)
    lists = ranked_translations(
        scorer, ranker, texts, beam, margin=MARGIN, split=split, strict=strict
    )
    return [best.text for best, *_ in lists]


def ranked_translations(
    scorer: Scorer,
    ranker: Ranker,
    texts: Sequence[str],
    beam: int,
    first_line: int = 1,
    *,
    margin: float = inf,
    split: bool = True,
    strict: bool = True,
) -> list[list[Translation]]:
    """The distinct translations of each text, best first. A blank text translates to ''.

    Args:
        margin: of `beam_search`. A sentence with markup keeps its whole beam to choose from.
        split: translate each sentence alone, unless the network was trained on such lines and
            keeps all of their sentences. A split line's score is the sum of its sentences'.
        strict: refuse a sentence over the model's limit, naming its line. Otherwise that line
            translates to '', with a score of -inf: a dev or test line must not stop a run.
    """
    if isinstance(texts, str):
        raise TypeError("expected a list of texts, got one string")
    texts, language = list(map(clean, texts)), scorer.network.languages[0]
    lines = [split_sentences(text, language) if split else [text] * bool(text) for text in texts]
    found = _translate_in_context(scorer, ranker, dict(zip(texts, lines, strict=True)), beam)
    lines = [[text] if text in found else line for text, line in zip(texts, lines, strict=True)]

    vocabulary = scorer.network.vocabulary
    left = dict.fromkeys(text for line in lines for text in line if text not in found)
    sentences = [Sentence(text, vocabulary.lacking(text)) for text in left]
    too_long = _too_long(vocabulary, sentences)
    for number, line in enumerate(lines if strict and too_long else (), first_line):
        if length := max((too_long.get(text, 0) for text in line), default=0):
            raise InputError(
                f"source line {number} has {length} tokens in one sentence; "
                f"the limit is {vocabulary.max_tokens}"
            )

    usable = [sentence for sentence in sentences if sentence.text not in too_long]
    plain = [sentence for sentence in usable if sentence.gaps == [sentence.text]]
    found |= _translate_whole(scorer, ranker, plain, beam, margin)
    found |= _translate_whole(scorer, ranker, [s for s in usable if s.text not in found], beam)
    rest = [sentence for sentence in usable if sentence.text not in found]
    found |= _translate_in_fragments(scorer, ranker, rest, beam)
    broken = {sentence.text for sentence in rest if any(sentence.fragments())}
    for number, line in enumerate(lines if strict and broken else (), first_line):
        if not broken.isdisjoint(line):
            logger.warning("line %d was translated in fragments, to keep its markup", number)
    return [
        _combine([found[text] for text in line], beam)
        if too_long.keys().isdisjoint(line)
        else [Translation("", -inf)]
        for line in lines
    ]


def _too_long(vocabulary: Vocabulary, sentences: list[Sentence]) -> dict[str, int]:
    """The lengths of those that are over the limit even between their spans."""
    gaps = [(sentence.text, gap) for sentence in sentences for gap in sentence.gaps]
    lengths = map(len, vocabulary.encode([gap for _, gap in gaps], source=True))
    return {
        text: n for (text, _), n in zip(gaps, lengths, strict=True) if n > vocabulary.max_tokens
    }


def _translate_in_context(
    scorer: Scorer, ranker: Ranker, lines: dict[str, list[str]], beam: int
) -> dict[str, list[Translation]]:
    """The plain lines of several sentences that the network can translate unsplit, losing none."""
    network = scorer.network

    def checked(source: str, output: str) -> str | None:
        return output if keeps_sentences(source, output, network.languages) else None

    attempts = {
        text: Attempt(text, partial(checked, text))
        for text, sentences in lines.items()
        if 1 < len(sentences) <= network.most_sentences
        and Sentence(text, network.vocabulary.lacking(text)).gaps == [text]
    }
    return _search(scorer, ranker, attempts, beam) if attempts else {}


def _translate_whole(
    scorer: Scorer, ranker: Ranker, sentences: list[Sentence], beam: int, margin: float = inf
) -> dict[str, list[Translation]]:
    """Each sentence by its first attempt that keeps its spans. It is left out if none does."""
    found: dict[str, list[Translation]] = {}
    left = {sentence.text: sentence.attempts() for sentence in sentences}
    while left := {text: rest for text, rest in left.items() if rest and text not in found}:
        attempts = {text: rest.pop(0) for text, rest in left.items()}
        found |= _search(scorer, ranker, attempts, beam, margin)
    return found


def _translate_in_fragments(
    scorer: Scorer, ranker: Ranker, sentences: list[Sentence], beam: int
) -> dict[str, list[Translation]]:
    """One translation of each sentence, from the best of each gap between its spans."""
    attempts = {text: Attempt(text, str) for s in sentences for text in s.fragments() if text}
    found = {"": [Translation("", 0.0)]} | _search(scorer, ranker, attempts, beam)
    results = {}
    for sentence in sentences:
        texts, scores = zip(*(found[text][0] for text in sentence.fragments()), strict=True)
        results[sentence.text] = [Translation(sentence.assemble(texts), sum(scores))]
    return results


def _search(
    scorer: Scorer, ranker: Ranker, attempts: dict[str, Attempt], beam: int, margin: float = inf
) -> dict[str, list[Translation]]:
    """For each source whose attempt gives any, the outputs that kept their spans, ranked."""
    vocabulary = scorer.network.vocabulary
    encoded = vocabulary.encode([attempt.shown for attempt in attempts.values()], source=True)
    inputs = {
        source: tokens
        for source, tokens in zip(attempts, encoded, strict=True)
        if len(tokens) <= vocabulary.max_tokens
    }
    rows, lists = [], n_best([scorer], list(inputs.values()), beam, margin=margin)
    for source, paths in zip(inputs, lists, strict=True):
        for path, output in zip(paths, vocabulary.decode([p.tokens for p in paths]), strict=True):
            if (text := attempts[source].restore(output)) is not None:
                rows.append((source, path, text))
    scores = ranker(*map(list, zip(*rows, strict=True))) if rows else []
    ranked: dict[str, dict[str, float]] = {}
    for score, (source, _, text) in sorted(zip(scores, rows, strict=True), key=lambda r: -r[0]):
        ranked.setdefault(source, {}).setdefault(text, float(score))
    return {source: [Translation(*item) for item in own.items()] for source, own in ranked.items()}


def _combine(lists: list[list[Translation]], count: int) -> list[Translation]:
    """The `count` best ways to take one translation of each sentence. Their scores add up."""
    best = lists[0] if lists else [Translation("", 0.0)]
    for options in lists[1:]:
        # The i-th of one list with the j-th of the other is no better than i j - 1 other pairs.
        pairs = [(a, b) for rank, a in enumerate(best, 1) for b in options[: count // rank]]
        joined: dict[str, float] = {}
        for a, b in nlargest(count, pairs, key=lambda pair: pair[0].score + pair[1].score):
            joined.setdefault(join_sentences([a.text, b.text]), a.score + b.score)
        best = [Translation(*item) for item in joined.items()]
    return best
