"""Text in, text out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nmt_env.toolkit.models.network import Network, Scorer
from nmt_env.toolkit.search.beam import Hypothesis, n_best
from nmt_env.toolkit.text.lines import clean

BEAM = 5

# (sources, hypotheses, their texts) -> the scores that rank them
Ranker = Callable[[list[str], list[Hypothesis], list[str]], Sequence[float]]


class Translation(NamedTuple):
    text: str
    score: float


def by_length_penalty(exponent: float) -> Ranker:
    """Rank by score / length ** exponent."""
    return lambda _, paths, __: [path.score / len(path.tokens) ** exponent for path in paths]


def ranked_translations(
    scorer: Scorer, ranker: Ranker, texts: Sequence[str], beam: int, first_line: int = 1
) -> list[list[Translation]]:
    """The distinct translations of each text, best first. A blank text translates to ''."""
    vocabulary = scorer.network.vocabulary
    texts = [clean(text) for text in texts]
    encoded = vocabulary.encode_within_limit(texts, source=True, first_line=first_line)
    distinct = {text: tokens for text, tokens in zip(texts, encoded, strict=True) if text}
    found = dict(zip(distinct, n_best([scorer], list(distinct.values()), beam), strict=True))
    sources = [text for text, paths in found.items() for _ in paths]
    paths = [path for group in found.values() for path in group]
    outputs = vocabulary.decode([path.tokens for path in paths])
    scores = ranker(sources, paths, outputs) if paths else []
    ranked: dict[str, dict[str, float]] = {text: {} for text in found} | {"": {"": 0.0}}
    for index in sorted(range(len(paths)), key=lambda index: -scores[index]):
        ranked[sources[index]].setdefault(outputs[index], float(scores[index]))
    return [[Translation(*item) for item in ranked[text].items()] for text in texts]


def translate(network: Network, texts: Sequence[str], beam: int = BEAM) -> list[str]:
    """A local model's best translations, with its stored length penalty."""
    ranker = by_length_penalty(network.length_penalty)
    return [best.text for best, *_ in ranked_translations(network.scorer(), ranker, texts, beam)]
