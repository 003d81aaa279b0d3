"""Scoring a finished run's models on the test sets."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from nmt_env.rewards.learned import REWARD_BEAM, LearnedReward
from nmt_env.toolkit.models.folder import load_network
from nmt_env.toolkit.search.translation import BEAM, translate
from nmt_env.toolkit.text.corpus import Corpus, Pair, sides
from nmt_env.toolkit.text.metrics import compare, sentence_scores, tokenizer_for
from nmt_env.toolkit.training.examples import encode_pairs
from nmt_env.toolkit.training.selection import DevSet

logger = logging.getLogger(__name__)

START, POLICY, REWARD = "start, greedy", "policy, greedy", f"reward as is, beam {REWARD_BEAM}"
ANCHOR = "anchor, greedy"
EXAMPLES = 5


def assess(folder: Path, corpus: Corpus, reward: LearnedReward) -> dict[str, Any]:
    """Write `translations/`. Returns `scores` by test set, `gains`, and `changed` lines."""
    base, start, policy = (load_network(folder / name) for name in ("base", "start", "policy"))
    dev = DevSet(base, corpus.dev)
    beam = max(
        (BEAM, REWARD_BEAM),
        key=lambda k: dev.evaluate(partial(translate, base, beam=k)).scores["bleu"],
    )
    baseline = f"base, beam {beam}"
    anchor = {}
    if (folder / "anchor").exists():
        anchor[ANCHOR] = partial(translate, load_network(folder / "anchor"), beam=1)
    systems: dict[str, Callable[[list[str]], list[str]]] = {
        START: partial(translate, start, beam=1),
        f"start, beam {BEAM}": partial(translate, start),
        **anchor,
        baseline: partial(translate, base, beam=beam),
        REWARD: reward.translate,
        POLICY: partial(translate, policy, beam=1),
        f"policy, beam {BEAM}": partial(translate, policy),
    }
    tests = {name: _translatable(reward, name, pairs) for name, pairs in corpus.tests.items()}
    tests = {name: pairs for name, pairs in tests.items() if pairs} or {
        "dev": list(map(Pair, dev.sources, dev.references))
    }
    tokenize, scores = tokenizer_for(corpus.languages[1]), {}
    pooled: dict[str, list[str]] = {system: [] for system in systems}
    (folder / "translations").mkdir(exist_ok=True)
    for name, pairs in tests.items():
        sources, references = sides(pairs)
        outputs = {system: function(sources) for system, function in systems.items()}
        for system, lines in outputs.items():
            path = (
                folder / "translations" / f"{name}.{system.replace(',', '').replace(' ', '-')}.txt"
            )
            path.write_bytes("".join(f"{line}\n" for line in lines).encode())
            pooled[system] += lines
        scores[name] = compare(outputs, references, tokenize)
    every = [pair for pairs in tests.values() for pair in pairs]
    references = sides(every)[1]
    if len(tests) > 1:
        scores[" + ".join(tests)] = compare(pooled, references, tokenize)
    gains = []
    for old, new in [(baseline, REWARD), (START, POLICY), *((name, POLICY) for name in anchor)]:
        rows = compare({old: pooled[old], new: pooled[new]}, references, tokenize)["systems"]
        gain = rows[new]["bleu"] - rows[old]["bleu"]
        gains.append({"system": new, "over": old, "bleu": gain, "p": rows[new]["bleu_p"]})
    return {"scores": scores, "gains": gains, "changed": _most_changed(reward, every, pooled)}


def _translatable(reward: LearnedReward, name: str, pairs: list[Pair]) -> list[Pair]:
    limit, examples = reward.vocabulary.max_tokens, encode_pairs(reward.vocabulary, pairs)
    kept = [pair for pair, (source, _) in zip(pairs, examples, strict=True) if len(source) <= limit]
    if len(kept) < len(pairs):
        logger.warning(
            "%s: %d sources over %d tokens are not scored", name, len(pairs) - len(kept), limit
        )
    return kept


def _most_changed(
    reward: LearnedReward, pairs: list[Pair], outputs: dict[str, list[str]]
) -> dict[str, list[dict[str, Any]]]:
    """The sentences whose chrF RL raised and lowered most, with each token's reward."""
    systems = (ANCHOR if ANCHOR in outputs else START, POLICY)
    old, new = (sentence_scores("chrf", outputs[system], sides(pairs)[1]) for system in systems)
    order = sorted(range(len(pairs)), key=lambda index: new[index] - old[index])

    def example(index: int) -> dict[str, Any]:
        texts = [outputs[system][index] for system in systems]
        start, policy = reward.explain([pairs[index].source] * 2, texts)
        change = new[index] - old[index]
        return {
            **pairs[index]._asdict(),
            "chrf": change,
            "start": start,
            "policy": policy,
        }

    return {
        "better": [example(i) for i in order[::-1][:EXAMPLES] if new[i] > old[i]],
        "worse": [example(i) for i in order[:EXAMPLES] if new[i] < old[i]],
    }
