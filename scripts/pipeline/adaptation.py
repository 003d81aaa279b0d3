"""`run --model`: fine-tune a pretrained translator, and learn a reward on it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

from irl.adaptation import cross_validate, learn_adapted_reward
from irl.encoder import learn_encoder_feature
from nmt_env.rewards.features.adequacy import Adequacy
from nmt_env.rewards.features.base import Feature
from nmt_env.rewards.features.encoder import load_encoder
from nmt_env.rewards.features.function import Function
from nmt_env.rewards.folder import save_reward
from nmt_env.toolkit.models.folder import load_network, save_network
from nmt_env.toolkit.text.corpus import Corpus, Pair, format_pair
from nmt_env.toolkit.text.sentences import split_sentences
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.averaging import average_if_better
from nmt_env.toolkit.training.pretraining import pretrain
from nmt_env.toolkit.training.selection import DevSet

from ..options import read_features
from . import stages
from .plan import Plan

NOISE = 2.0  # in BLEU + chrF, on the few pairs that cross-validation has


def adapt(corpus: Corpus, plan: Plan, out: stages.Output) -> dict[str, Any]:
    """Write start/, anchor/, reward/ and policy/. Returns each stage's record."""
    assert plan.model
    parts: list[Feature] = [Function(*item) for item in read_features(list(plan.features)).items()]
    if plan.reverse:  # A wrong name is refused before any training.
        parts.append(Adequacy(load_network(plan.reverse, format_pair(corpus.languages[::-1]))))
    encoder = load_encoder(plan.encoder) if plan.encoder else None

    def parts_for(pairs: Sequence[Pair]) -> list[Feature]:
        return (
            [*parts, learn_encoder_feature(encoder, pairs, plan.start.seed)[0]]
            if encoder
            else parts
        )

    records = {"start": stages.pretrain_stage(corpus, plan.start, out.part("start"), plan.model)}
    if plan.anchor:
        records["anchor"] = _anchor_stage(corpus, plan, out)
    records["reward"] = _reward_stage(corpus, plan, out, parts_for)

    training, verdict = plan.training, None
    if checked := records["reward"].get("cross_validation"):
        greedy, preferred = (checked[name] for name in ("greedy", "preferred"))
        if preferred["bleu"] + preferred["chrf"] < greedy["bleu"] + greedy["chrf"] - NOISE:
            training = replace(training, epochs=0, minutes=None)
            verdict = (
                "in cross-validation the translations that the reward prefers were worse than the "
                "fine-tuned model's, so no agent was trained and that model is kept"
            )
    models = str(out.folder / plan.anchor_name), str(out.folder / "reward")
    record = stages.agent_stage(
        for_practice(corpus), training, plan.agent, out.part("policy"), *models, plan.features
    )
    return records | {"policy": record | {"verdict": verdict or record["verdict"]}}


def for_practice(corpus: Corpus) -> Corpus:
    """The agent's corpus. The model translates a sentence at a time, so it practises on those."""
    lines = corpus.mono or [source for source, _ in corpus.train]
    mono = [part for line in lines for part in split_sentences(line, corpus.languages[0])]
    return replace(corpus, mono=list(dict.fromkeys(mono)), dev=corpus.dev or corpus.train)


def _anchor_stage(corpus: Corpus, plan: Plan, out: stages.Output) -> dict[str, Any]:
    """Fine-tune again with another seed, and take the mean of the two models' weights."""
    assert plan.model and plan.anchor
    start, own = str(out.folder / "start"), out.part("anchor")
    inputs: dict[str, str | None] = {"model": plan.model, "start": start}
    with own.stage(corpus, inputs, pretraining=asdict(plan.anchor)) as stage:
        if stage.results is not None:
            return stage.results
        second = load_network(plan.model, corpus.pair)
        pretrain(second, replace(corpus, dev=[]), plan.anchor, stage.workspace("anchor"))

        def average() -> dict[str, Any]:
            network = load_network(start, corpus.pair)
            best = average_if_better(network, second, DevSet(network, corpus.dev))
            save_network(network, own.folder)
            return {"history": best.history, "best_step": best.step}

        return stage.finish(ranks.from_writer(average))


def _reward_stage(
    corpus: Corpus, plan: Plan, out: stages.Output, parts: Callable[[Sequence[Pair]], list[Feature]]
) -> dict[str, Any]:
    assert plan.model
    anchor = str(out.folder / plan.anchor_name)
    inputs = {"model": anchor, "original": plan.model, "reverse": plan.reverse}
    settings = {"folds": asdict(plan.start), "features": plan.features, "encoder": plan.encoder}
    with out.part("reward").stage(corpus, inputs, **settings) as stage:
        if stage.results is not None:
            return stage.results
        original, tuned = (load_network(name, corpus.pair) for name in (plan.model, anchor))
        reward, folds, record = learn_adapted_reward(
            original, tuned, corpus, plan.start, parts, stage.workspace
        )
        if not corpus.dev:
            beam, kl = plan.agent.candidates or 1, plan.agent.kl or 0.0
            record["cross_validation"] = ranks.from_writer(lambda: cross_validate(folds, beam, kl))
        ranks.from_writer(lambda: save_reward(reward, out.folder / "reward"))
        return stage.finish(record)
