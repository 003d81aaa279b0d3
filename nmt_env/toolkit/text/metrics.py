"""BLEU and chrF from sacreBLEU, with paired bootstrap resampling."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.lines import clean, require_aligned


def tokenizer_for(language: str) -> str:
    """BLEU's tokenizer: scripts written without spaces cannot be split on them."""
    code = language.replace("-", "_").split("_")[0].lower()
    if code in ("zh", "zho"):
        return "zh"
    return "char" if code in ("ja", "jpn", "th", "tha", "km", "khm", "lo", "my", "mya") else "13a"


def count_words(texts: Sequence[str], tokenize: str = "13a") -> list[int]:
    """Lengths as BLEU counts them."""
    tokenizer = BLEU(tokenize=tokenize).tokenizer
    return [len(tokenizer(text).split()) for text in texts]


def corpus_scores(
    hypotheses: Sequence[str], references: Sequence[str], tokenize: str = "13a"
) -> dict[str, float]:
    """`bleu`, `chrf`, and the `length_ratio` of hypotheses to references."""
    hypotheses, references = _checked(hypotheses, references)
    bleu = BLEU(tokenize=tokenize, force=True).corpus_score(hypotheses, [references])
    chrf = CHRF().corpus_score(hypotheses, [references])
    return {"bleu": bleu.score, "chrf": chrf.score, "length_ratio": bleu.ratio}


def sentence_scores(
    metric: str, hypotheses: Sequence[str], references: Sequence[str], tokenize: str = "13a"
) -> list[float]:
    """Sentence-level `bleu` or `chrf`, from 0 to 100."""
    scorer = BLEU(effective_order=True, tokenize=tokenize) if metric == "bleu" else CHRF()
    pairs = zip(hypotheses, references, strict=True)
    return [scorer.sentence_score(text, [reference]).score for text, reference in pairs]


def compare(
    systems: Mapping[str, Sequence[str]], references: Sequence[str], tokenize: str = "13a"
) -> dict[str, Any]:
    """Each system's scores, 95% half-intervals (`_ci`) and p-values against the first (`_p`)."""
    outputs = [_checked(lines, references)[0] for lines in systems.values()]
    references = [clean(line) for line in references]
    metrics = {"bleu": BLEU(tokenize=tokenize, force=True), "chrf": CHRF()}
    named: list[tuple[str, Sequence[str]]] = list(zip(systems, outputs, strict=True))
    if len(named) == 1:  # The test needs a second system, even for intervals.
        named.append(("", outputs[0]))
    signatures, results = PairedTest(named, metrics, [references], test_type="bs")()
    rows: dict[str, dict[str, float | None]] = {}
    for index, name in enumerate(systems):
        rows[name] = {
            "length_ratio": metrics["bleu"].corpus_score(outputs[index], [references]).ratio
        }
        for key, column in zip(metrics, signatures, strict=True):
            result: Any = results[column][index]
            # sacreBLEU reports its smallest p-value for systems that score the same.
            tied = index > 0 and np.isclose(result.score, results[column][0].score)  # type: ignore[union-attr]
            p_value = 1.0 if tied else result.p_value
            rows[name] |= {key: result.score, f"{key}_ci": float(result.ci), f"{key}_p": p_value}
    names = {key: str(value) for key, value in zip(metrics, signatures.values(), strict=True)}
    return {"systems": rows, "signatures": names}


def _checked(hypotheses: Sequence[str], references: Sequence[str]) -> tuple[list[str], list[str]]:
    require_aligned("the output", len(hypotheses), "the reference", len(references))
    if not references:
        raise InputError("there are no lines to evaluate")
    return [clean(line) for line in hypotheses], [clean(line) for line in references]
