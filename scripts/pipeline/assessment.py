"""Scoring a finished run's models on the test sets."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

from nmt_env.rewards.learned import REWARD_BEAM, LearnedReward
from nmt_env.toolkit.models.folder import load_network
from nmt_env.toolkit.search.translation import BEAM, translate
from nmt_env.toolkit.text.corpus import Corpus, Pair, sides
from nmt_env.toolkit.text.metrics import compare, sentence_scores, tokenizer_for
from nmt_env.toolkit.training.examples import TRAINING_TOKENS, encode_pairs
from nmt_env.toolkit.training.selection import DevSet

from .plan import Plan

POLICY = "policy, greedy"
EXAMPLES = 5

Outputs = dict[str, list[str]]  # by system


def assess(folder: Path, corpus: Corpus, plan: Plan, reward: LearnedReward) -> dict[str, Any]:
    """Write `translations/`. Returns `scores` by test set, `gains`, and `changed` lines."""
    systems, gains = _systems(folder, corpus, plan, reward)
    if not corpus.tests and not corpus.dev:
        corpus = replace(corpus, tests={"train": corpus.train})
    tests = {name: corpus.as_given(name) for name in corpus.tests or ["dev"]}
    every = [pair for pairs in tests.values() for pair in pairs]
    sources, references = sides(every)
    outputs = {system: function(sources) for system, function in systems.items()}
    tokenize = tokenizer_for(corpus.languages[1], references)

    def scored(chosen: list[bool], names: Any = systems) -> dict[str, Any]:
        own = {name: list(compress(outputs[name], chosen)) for name in names}
        return compare(own, list(compress(references, chosen)), tokenize)

    homes = [name for name, pairs in tests.items() for _ in pairs]
    subsets = {name: [home == name for home in homes] for name in tests}
    (folder / "translations").mkdir(exist_ok=True)
    for name, chosen in subsets.items():
        for system, lines in outputs.items():
            file = f"{name}.{system.replace(',', '').replace(' ', '-')}.txt"
            text = "".join(f"{line}\n" for line in compress(lines, chosen))
            (folder / "translations" / file).write_bytes(text.encode())
    whole = subsets[" + ".join(tests)] = [True] * len(every)
    unseen = [new for name in tests for new in corpus.unseen(name)]
    if any(unseen) and not all(unseen):
        subsets["unseen lines"] = unseen

    def gain(old: str, new: str) -> dict[str, Any]:
        before, after = scored(whole, (old, new))["systems"].values()
        return {
            "system": new,
            "over": old,
            "bleu": after["bleu"] - before["bleu"],
            "p": after["bleu_p"],
        }

    return {
        "scores": {name: scored(chosen) for name, chosen in subsets.items()},
        "gains": [gain(*pair) for pair in gains],
        "changed": _most_changed(reward, every, outputs[gains[0][0]], outputs[POLICY]),
    }


def _systems(
    folder: Path, corpus: Corpus, plan: Plan, reward: LearnedReward
) -> tuple[dict[str, Callable[[list[str]], list[str]]], list[tuple[str, str]]]:
    """How to translate with each system, and which (old, new) to compare. The anchor is first."""

    def system(model: str | Path, beam: int) -> Callable[[list[str]], list[str]]:
        return lambda lines: translate(load_network(model, corpus.pair), lines, beam, strict=False)

    anchor, searched = f"{plan.anchor_name}, greedy", f"{plan.anchor_name}, beam {BEAM}"
    systems = {anchor: system(folder / plan.anchor_name, 1)}
    systems[searched] = system(folder / plan.anchor_name, BEAM)
    systems["start, greedy"] = system(folder / "start", 1)
    if plan.model:
        systems["as given, greedy"] = system(plan.model, 1)
        baseline, width = searched, BEAM
    else:
        base = load_network(folder / "base")
        dev = DevSet(base, corpus.dev)
        beam = max(
            (BEAM, REWARD_BEAM),
            key=lambda k: dev.evaluate(partial(translate, base, beam=k)).scores["bleu"],
        )
        baseline, width = f"base, beam {beam}", REWARD_BEAM
        systems[baseline] = system(folder / "base", beam)
    as_is = f"reward as is, beam {width}"
    systems[as_is] = partial(reward.translate, beam=width, strict=False)
    if plan.polish:
        systems["searched, greedy"] = system(folder / "searched", 1)
    systems[POLICY] = system(folder / "policy", 1)
    if not plan.model:
        systems[f"policy, beam {BEAM}"] = system(folder / "policy", BEAM)
    control = [("start, greedy", POLICY)] if plan.model and plan.anchor else []
    control += [("searched, greedy", POLICY)] if plan.polish else []
    return systems, [(anchor, POLICY), (baseline, as_is), *control]


def _most_changed(
    reward: LearnedReward, pairs: list[Pair], before: list[str], after: list[str]
) -> dict[str, list[dict[str, Any]]]:
    """The sentences whose chrF RL raised and lowered most, with each token's reward."""
    old, new = (sentence_scores("chrf", lines, sides(pairs)[1]) for lines in (before, after))
    lengths = [len(source) for source, _ in encode_pairs(reward.vocabulary, pairs)]
    shown = [index for index, length in enumerate(lengths) if length <= TRAINING_TOKENS]
    order = sorted(shown, key=lambda index: new[index] - old[index])

    def example(index: int) -> dict[str, Any]:
        anchor, policy = reward.explain([pairs[index].source] * 2, [before[index], after[index]])
        change = new[index] - old[index]
        return {**pairs[index]._asdict(), "chrf": change, "anchor": anchor, "policy": policy}

    return {
        "better": [example(i) for i in order[::-1][:EXAMPLES] if new[i] > old[i]],
        "worse": [example(i) for i in order[:EXAMPLES] if new[i] < old[i]],
    }
