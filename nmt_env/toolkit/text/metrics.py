"""BLEU and chrF from sacreBLEU, with paired bootstrap resampling. Text is scored as it is given,
so that a score equals that of the `sacrebleu` command under the same signature."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import regex
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric
from sacrebleu.significance import estimate_ci

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.languages import script_of
from nmt_env.toolkit.text.lines import require_aligned

RESAMPLES = 1000
_CHUNK = 1000  # lines whose n-grams are held at once
# ISO 15924 has codes for mixtures and varieties of scripts, which Unicode has not.
_TYPICAL_SCRIPT = {"Hans": "Hani", "Hant": "Hani", "Jpan": "Hira", "Kore": "Hang"}


def tokenizer_for(language: str, references: Sequence[str] = ()) -> str:
    """BLEU's tokenizer: scripts written without spaces cannot be split on them. It follows the
    script of `language` and, where that needs nothing special, the script of the references."""
    tokenize = _tokenizer_for_script(script_of(language))
    if tokenize == "13a" and references:
        sample = references[:: len(references) // 1000 + 1]
        return _tokenizer_for_text("".join(sample))
    return tokenize


def count_words(texts: Sequence[str], tokenize: str = "13a") -> list[int]:
    """Lengths as BLEU counts them."""
    tokenizer = _bleu(tokenize).tokenizer
    return [len(tokenizer(text).split()) for text in texts]


def corpus_scores(
    hypotheses: Sequence[str], references: Sequence[str], tokenize: str = "13a"
) -> dict[str, float]:
    """`bleu`, `chrf`, and the `length_ratio` of hypotheses to references."""
    bleu, chrf = (
        _score(metric, _statistics(metric, hypotheses, [references]))
        for metric in (_bleu(tokenize), CHRF())
    )
    return {"bleu": bleu.score, "chrf": chrf.score, "length_ratio": bleu.ratio}


def sentence_scores(
    metric: str, hypotheses: Sequence[str], references: Sequence[str], tokenize: str = "13a"
) -> list[float]:
    """Sentence-level `bleu` or `chrf`, from 0 to 100."""
    scorer = _bleu(tokenize, effective_order=True) if metric == "bleu" else CHRF()
    pairs = zip(hypotheses, references, strict=True)
    return [scorer.sentence_score(text, [reference]).score for text, reference in pairs]


def compare(
    systems: Mapping[str, Sequence[str]],
    references: Sequence[str],
    tokenize: str = "13a",
    more_references: Sequence[Sequence[str]] = (),
) -> dict[str, Any]:
    """Each system's scores, 95% half-intervals (`_ci`) and p-values against the first (`_p`).

    These are the figures of sacreBLEU's paired bootstrap (Koehn, 2004), which holds all its
    resamples in memory. Here the same resamples are drawn one at a time.
    """
    seed = os.environ.get("SACREBLEU_SEED", "12345").lower()
    rows: dict[str, dict[str, float | None]] = {name: {} for name in systems}
    signatures = {}
    for key, metric in {"bleu": _bleu(tokenize), "chrf": CHRF()}.items():
        every = [references, *more_references]
        statistics = np.stack([_statistics(metric, lines, every) for lines in systems.values()])
        scores = [_score(metric, system) for system in statistics]
        samples = _resampled_scores(metric, statistics, None if seed == "none" else int(seed))
        for index, row in enumerate(rows.values()):
            if key == "bleu":
                row["length_ratio"] = scores[index].ratio
            gap = scores[index].score - scores[0].score
            row[key] = scores[index].score
            row[f"{key}_ci"] = float(estimate_ci(samples[index])[1])
            row[f"{key}_p"] = _p_value(gap, samples[index] - samples[0]) if index else None
        signature = metric.get_signature()
        signature.update("bs", RESAMPLES)
        signature.update("seed", seed)
        signatures[key] = str(signature)
    _warn_if_tokenised(systems)
    return {"systems": rows, "signatures": signatures}


def _statistics(
    metric: Metric, hypotheses: Sequence[str], references: Sequence[Sequence[str]]
) -> np.ndarray:
    """(N, C) counts, whose sums over the N lines decide the score."""
    for lines in references:
        require_aligned("the output", len(hypotheses), "the reference", len(lines))
    if not hypotheses:
        raise InputError("there are no lines to evaluate")
    parts = (slice(start, start + _CHUNK) for start in range(0, len(hypotheses), _CHUNK))
    extract = metric._extract_corpus_statistics
    return np.concatenate(
        [np.array(extract(hypotheses[p], [lines[p] for lines in references]), float) for p in parts]
    )


def _score(metric: Metric, statistics: np.ndarray) -> Any:
    return metric._compute_score_from_stats(statistics.sum(0).astype(int).tolist())


def _resampled_scores(metric: Metric, statistics: np.ndarray, seed: int | None) -> np.ndarray:
    """(S, N, C) counts of S systems -> (S, RESAMPLES) scores, on the same lines for each."""
    rng, lines, scores = np.random.default_rng(seed), statistics.shape[1], []
    for _ in range(RESAMPLES):
        times_drawn = np.bincount(rng.choice(lines, lines), minlength=lines)  # (N,)
        totals = (times_drawn @ statistics).astype(np.float32)  # (S, C), in sacreBLEU's precision
        scores.append([metric._compute_score_from_stats(total).score for total in totals])
    return np.array(scores).T


def _p_value(gap: float, resampled_gaps: np.ndarray) -> float:
    """How often a resample's gap exceeds the mean gap by more than the real one."""
    if np.isclose(gap, 0):  # sacreBLEU reports its smallest p-value for systems that tie.
        return 1.0
    sizes = np.abs(resampled_gaps)
    return (int(np.sum(sizes - sizes.mean() > abs(gap))) + 1) / (len(sizes) + 1)


def _warn_if_tokenised(systems: Mapping[str, Sequence[str]]) -> None:
    """sacreBLEU warns at 100 lines that end in " .". Show it those, so that it warns once."""
    for lines in systems.values():
        suspects = list(islice((x for x in map(str.rstrip, lines) if x.endswith(" .")), 100))
        if len(suspects) == 100:
            BLEU(tokenize="none").corpus_score(suspects, [suspects])
            return


@cache
def _bleu(tokenize: str, effective_order: bool = False) -> BLEU:
    try:
        return BLEU(tokenize=tokenize, effective_order=effective_order, force=True)
    except RuntimeError:  # MeCab is not installed.
        raise InputError(f"{tokenize} needs: pip install 'sacrebleu[{tokenize[:2]}]'") from None


@cache
def _tokenizer_for_script(script: str) -> str:
    characters = "".join(map(chr, range(0x10000)))
    try:
        letters = regex.findall(rf"\p{{Script={_TYPICAL_SCRIPT.get(script, script)}}}", characters)
    except regex.error:
        return "13a"
    return _tokenizer_for_text("".join(letters))


def _tokenizer_for_text(text: str) -> str:
    def share(characters: str) -> float:
        return len(regex.findall(rf"(?=\p{{L}})[{characters}]", text)) / letters

    letters = len(regex.findall(r"\p{L}", text)) or 1
    han, kana = share(r"\p{Han}"), share(r"\p{Hiragana}\p{Katakana}")
    # A fifth of the letters is enough: names and terms in Latin script take many more each.
    if share(r"\p{Hangul}") > 0.2:
        return _if_installed("ko-mecab", "13a")
    if han + kana > 0.2:
        return _if_installed("ja-mecab", "char") if kana > 0.1 * han else "zh"
    return "char" if share(r"\p{Line_Break=Complex_Context}\p{Tibetan}\p{Yi}") > 0.2 else "13a"


def _if_installed(tokenize: str, otherwise: str) -> str:
    try:
        _bleu(tokenize)
    except InputError:
        return otherwise
    return tokenize
