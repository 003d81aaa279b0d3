"""The stages joined into one run."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from agents.config import AgentConfig, TrainingConfig
from irl.config import RewardConfig
from irl.judges import train_judge
from irl.uses.probing import probe
from nmt_env.rewards.folder import load_reward
from nmt_env.toolkit.models.folder import write_json
from nmt_env.toolkit.text.corpus import Corpus
from nmt_env.toolkit.text.vocabulary import SubwordVocabulary
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.config import PretrainConfig
from nmt_env.toolkit.training.examples import short_enough
from nmt_env.toolkit.training.loop import Workspace
from nmt_env.toolkit.training.pretraining import learn_vocabulary
from nmt_env.toolkit.training.selection import DEV_PAIRS

from .. import tables
from ..options import read_features
from . import assessment, report, stages, workers
from .anchor import ANCHOR_KL, AnchorConfig

logger = logging.getLogger(__name__)

PACKAGES = ("nmt-irl", "torch", "gymnasium", "stable-baselines3", "sacrebleu", "sentencepiece")


def run(
    corpus: Corpus,
    pretraining: PretrainConfig,
    reward: RewardConfig,
    anchor: AnchorConfig,
    training: TrainingConfig,
    agent: AgentConfig,
    out: stages.Output,
    features: Sequence[str] = (),
) -> dict[str, Any]:
    """Returns what `results.json` holds. Finished stages are not repeated."""
    functions, folder = read_features(list(features)), out.folder
    vocabulary = learn_vocabulary(corpus, pretraining.vocabulary_size)
    configs = {"pretraining": pretraining, "reward": reward, "training": training, "agent": agent}
    settings = {name: asdict(config) for name, config in configs.items()}
    if anchor.epochs is not None:
        settings["anchor"] = asdict(anchor)
    with out.stage(corpus, {}, **settings, features=features) as stage:
        if stage.results is not None:
            return stage.results
        logger.info(
            "%s %s: %d training pairs, %d held out, %d untranslated sources, %d subwords",
            *(corpus.name, corpus.pair, len(corpus.train), len(corpus.held_out)),
            *(len(corpus.mono), vocabulary.size),
        )

        def output(name: str, row: int = 0) -> stages.Output:
            return stages.Output(
                folder / name, tensorboard=folder / "tensorboard", name=name, row=row
            )

        deeper = replace(
            pretraining, architecture="transformer", seed=(pretraining.seed + 1) % 2**32
        )
        longer = anchor.pretraining(deeper, training, corpus)
        if (folder / "policy").exists() and not (folder / "anchor").exists():
            longer = None  # An agent that began from the start, as in 0.2.0, carries on from it.
        translators = [
            partial(_train_start, corpus, deeper, output("start", 1), longer, output("anchor", 1)),
            partial(stages.pretrain_stage, corpus, pretraining, output("base")),
        ]
        # The judges leave finished checkpoints, which the reward stage picks up.
        judges = [
            partial(
                _train_judge, name, corpus, vocabulary.proto, reward, stage.workspace(name, row)
            )
            for row, name in enumerate(reversed(reward.judges), 2)
        ]
        records, records["base"], *_ = workers.run_all([*translators, *judges])
        base, learned = str(folder / "base"), str(folder / "reward")
        records["reward"] = stages.reward_stage(
            corpus, reward, output("reward"), base, features, stage.workspace
        )
        dev = list(short_enough(vocabulary, corpus.dev[:DEV_PAIRS], "dev"))
        probed = ranks.from_writer(lambda: probe(load_reward(learned, features=functions), dev))
        logger.info("\nThe reward, probed on dev:\n%s\n", tables.probe_table(probed))
        start = str(folder / ("anchor" if longer else "start"))
        if longer and training.algo == "expert-iteration" and agent.kl is None:
            agent = replace(agent, kl=ANCHOR_KL)
        records["policy"] = stages.agent_stage(
            corpus, training, agent, output("policy"), start, learned, features
        )
        results = {
            "corpus": _describe(corpus),
            "settings": settings,
            "versions": {package: version(package) for package in PACKAGES},
            "probe": probed,
            "stages": records,
        }
        return stage.finish(
            ranks.from_writer(lambda: _conclude(folder, corpus, results, functions))
        )


def summary(results: dict[str, Any]) -> str:
    corpus = results["corpus"]
    parts = [
        f"{corpus['name']} {corpus['pair']}, {name} (p is against the first row)\n"
        f"{tables.systems_table(scores)}"
        for name, scores in results["scores"].items()
    ]
    return "\n\n".join([*parts, tables.signatures(next(iter(results["scores"].values())))])


def _train_start(
    corpus: Corpus,
    config: PretrainConfig,
    start: stages.Output,
    longer: PretrainConfig | None,
    anchor: stages.Output,
) -> dict[str, Any]:
    records = {"start": stages.pretrain_stage(corpus, config, start)}
    if longer:
        model = str(start.folder)
        records["anchor"] = stages.pretrain_stage(corpus, longer, anchor, model, judge_start=True)
    return records


def _train_judge(
    name: str, corpus: Corpus, proto: bytes, config: RewardConfig, workspace: Workspace
) -> None:
    train_judge(name, corpus, SubwordVocabulary(proto), config, workspace)


def _describe(corpus: Corpus) -> dict[str, Any]:
    splits = {"train": corpus.train, "held_out": corpus.held_out, "dev": corpus.dev, **corpus.tests}
    lines = {name: len(pairs) for name, pairs in splits.items()} | {"mono": len(corpus.mono)}
    described = {"name": corpus.name, "pair": corpus.pair, "lines": lines}
    return {**described, "dropped_empty": corpus.dropped, "sha256": corpus.checksums()}


def _conclude(
    folder: Path, corpus: Corpus, results: dict[str, Any], features: dict[str, Any]
) -> dict[str, Any]:
    logger.info("translating the test sets")
    results = results | assessment.assess(
        folder, corpus, load_reward(folder / "reward", features=features)
    )
    report.write_report(folder / "report.html", results)
    write_json(folder / "results.json", results)
    return {key: results[key] for key in ("corpus", "scores")}
