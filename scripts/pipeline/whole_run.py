"""The stages joined into one run."""

import gc
import logging
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from irl.config import RewardConfig
from irl.judges import train_judge
from irl.uses.probing import probe
from nmt_env.rewards.features.encoder import load_encoder
from nmt_env.rewards.folder import load_reward
from nmt_env.toolkit.models.folder import CONFIG, write_json
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.text.corpus import Corpus
from nmt_env.toolkit.text.vocabulary import SubwordVocabulary
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.loop import Workspace
from nmt_env.toolkit.training.pretraining import learn_vocabulary

from .. import tables
from ..options import read_features
from . import adaptation, assessment, report, stages, workers
from .folder import Stage
from .plan import Plan
from .reward_stage import reward_stage

logger = logging.getLogger(__name__)

PROBED = 300  # dev pairs, or a third as many for a pretrained model
PACKAGES = ("nmt-irl", "torch", "gymnasium", "stable-baselines3", "sacrebleu", "sentencepiece")


def run(corpus: Corpus, plan: Plan, out: stages.Output) -> dict[str, Any]:
    """Returns what `summary` prints. Finished stages are not repeated."""
    functions, folder = read_features(list(plan.features)), out.folder
    # A size that is too small is refused before the folder is made.
    vocabulary = None if plan.model else learn_vocabulary(corpus, plan.start.vocabulary_size)
    if plan.encoder:
        load_encoder(plan.encoder)  # And so is a wrong name.
    with out.stage(corpus, {"given": plan.model}, **plan.settings()) as stage:
        if stage.results is not None:
            return stage.results
        logger.info(
            "%s %s: %d training pairs, %d held out, %d untranslated sources",
            *(corpus.name, corpus.pair, len(corpus.train), len(corpus.held_out), len(corpus.mono)),
        )
        if vocabulary:
            records = _from_scratch(corpus, plan, out, stage, vocabulary)
        else:
            records = adaptation.adapt(corpus, plan, out)
        results = {
            "corpus": _describe(corpus),
            "settings": plan.settings(),
            "anchor": plan.anchor_name,
            "versions": {package: version(package) for package in PACKAGES},
            "stages": records,
            "verdict": _verdict(plan, records),
        }
        return stage.finish(
            ranks.from_writer(lambda: _conclude(folder, corpus, plan, results, functions))
        )


def summary(results: dict[str, Any]) -> str:
    corpus = results["corpus"]
    parts = [
        f"{corpus['name']} {corpus['pair']}, {name} (p is against the first row)\n"
        f"{tables.systems_table(scores)}"
        for name, scores in results["scores"].items()
    ]
    parts.append(tables.signatures(next(iter(results["scores"].values()))))
    line = "{system}: {bleu:+.2f} BLEU over {over} (p = {p:.3f})"
    parts.append("\n".join(line.format(**gain) for gain in results.get("gains", [])))
    return "\n\n".join(filter(None, [*parts, results.get("verdict")]))


def _from_scratch(
    corpus: Corpus, plan: Plan, out: stages.Output, stage: Stage, vocabulary: SubwordVocabulary
) -> dict[str, Any]:
    """Train base/, start/, anchor/ and the judges side by side, and then the reward and agents."""
    assert plan.pretraining
    # The judges leave finished checkpoints, which the reward stage picks up. A saved reward
    # holds them already.
    judges = [
        partial(
            _train_judge, name, corpus, vocabulary.proto, plan.reward, stage.workspace(name, row)
        )
        for row, name in enumerate(reversed(plan.reward.judges), 2)
        if not (out.folder / "reward" / CONFIG).exists()
    ]
    records, base, *_ = workers.run_all(
        [
            partial(_train_start, corpus, plan, out),
            partial(stages.pretrain_stage, corpus, plan.pretraining, out.part("base")),
            *judges,
        ]
    )
    model = str(out.folder / "base")
    reward = reward_stage(
        corpus,
        plan.reward,
        out.part("reward"),
        model,
        plan.features,
        stage.workspace,
        encoder=plan.encoder,
    )
    return {"base": base, **records, "reward": reward, **_train_agents(corpus, plan, out)}


def _train_agents(corpus: Corpus, plan: Plan, out: stages.Output) -> dict[str, Any]:
    reward = str(out.folder / "reward")
    return {
        name: stages.agent_stage(
            corpus, config, agent, out.part(name), str(out.folder / anchor), reward, plan.features
        )
        for name, (anchor, config, agent) in plan.agents.items()
    }


def _verdict(plan: Plan, records: dict[str, Any]) -> str | None:
    """Why an agent was stopped or discarded, if one was."""
    said = [
        f"in {name}/, whose anchor is {anchor}/: {verdict}" if plan.polish else verdict
        for name, (anchor, *_) in plan.agents.items()
        if (verdict := records[name].get("verdict"))
    ]
    return "; ".join(said) or None


def _train_start(corpus: Corpus, plan: Plan, out: stages.Output) -> dict[str, Any]:
    records = {"start": stages.pretrain_stage(corpus, plan.start, out.part("start", 1))}
    if plan.anchor:
        start = str(out.folder / "start")
        records["anchor"] = stages.pretrain_stage(corpus, plan.anchor, out.part("anchor", 1), start)
    return records


def _train_judge(
    name: str, corpus: Corpus, proto: bytes, config: RewardConfig, workspace: Workspace
) -> None:
    train_judge(name, corpus, SubwordVocabulary(proto), config, workspace)


def _describe(corpus: Corpus) -> dict[str, Any]:
    splits = {"train": corpus.train, "held_out": corpus.held_out, "dev": corpus.dev, **corpus.tests}
    return {
        "name": corpus.name,
        "pair": corpus.pair,
        "lines": {name: len(pairs) for name, pairs in splits.items()} | {"mono": len(corpus.mono)},
        "dropped_empty": corpus.dropped,
        "overlap": corpus.overlap(),
        "sha256": corpus.checksums(),
    }


def _conclude(
    folder: Path, corpus: Corpus, plan: Plan, results: dict[str, Any], features: dict[str, Any]
) -> dict[str, Any]:
    logger.info("translating the test sets")
    gc.collect()  # the agent, with its optimiser
    reward = load_reward(folder / "reward", features=features)
    if corpus.dev:
        with mixed_precision(reward.network.device):
            probed = probe(reward, corpus.dev[: PROBED // 3 if plan.model else PROBED])
    else:
        probed = results["stages"]["reward"]["cross_validation"]["probe"]
    results = results | {"probe": probed} | assessment.assess(folder, corpus, plan, reward)
    report.write_report(folder / "report.html", results)
    write_json(folder / "results.json", results)
    return {key: results[key] for key in ("corpus", "scores", "gains", "verdict")}
