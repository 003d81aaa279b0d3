"""Do the whole job: train a translator, learn the reward, train the agent, and report.

With --model the translator is that model, fine-tuned. Without, it is trained from scratch.
DIR gets start/, anchor/, reward/, policy/, tensorboard/, translations/, results.json and
report.html, and from scratch also base/ and searched/.
After an interruption, the same command carries on.
"""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from agents.config import AgentConfig, TrainingConfig
from irl.config import RewardConfig
from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.corpus import Corpus
from nmt_env.toolkit.training.config import PretrainConfig

from .. import options
from ..pipeline.plan import (
    AnchorConfig,
    Plan,
    PolishConfig,
    from_pretrained,
    from_scratch,
    saved_settings,
    with_polish,
)
lazy from .. import tables
lazy from ..pipeline import stages, whole_run
lazy from ..pipeline.estimate import minutes


def add_arguments(parser: ArgumentParser) -> None:
    options.add_training(parser)
    options.add_features(parser)
    parser.add_argument("--model", metavar="MODEL", help="a pretrained translator to adapt")
    parser.add_argument(
        "--reverse", metavar="MODEL", help="with --model: a translator in the other direction"
    )
    parser.add_argument(
        "--encoder", metavar="NAME", help="add a multilingual sentence encoder to the reward"
    )
    parser.add_argument(
        "--settings",
        type=Path,
        metavar="FILE",
        help="take the settings from an earlier run's results.json; other options override them",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print the settings, stages and times, and stop"
    )
    options.add_settings(parser, PretrainConfig, only="seed vocabulary_size")
    sizes = "epochs width layers dropout learning_rate batch_size"
    options.add_settings(parser, PretrainConfig, "pretrain", only=sizes)
    options.add_settings(parser, RewardConfig, "reward", only="epochs judge_epochs")
    options.add_settings(parser, AnchorConfig, "anchor")
    options.add_settings(parser, TrainingConfig, only="algo temperature refits evaluations doubt")
    options.add_settings(parser, TrainingConfig, "agent", only="epochs minutes")
    # The pretraining has options of these names too, so the agent's are told apart by a prefix.
    shared = "learning_rate batch_size dropout"
    options.add_settings(parser, AgentConfig, "agent", only=shared)
    options.add_settings(parser, AgentConfig, without=shared)
    options.add_settings(parser, PolishConfig, "polish")


def main(args: Namespace) -> None:
    plan, corpus = _plan(args)
    if args.dry_run:
        print(
            json.dumps(plan.settings(), indent=2),
            tables.times_table(minutes(plan, corpus)),
            sep="\n\n",
        )
        return

    results = whole_run.run(corpus, plan, stages.Output(args.out, args.overwrite))
    stages.show(whole_run.summary(results))


def _plan(args: Namespace) -> tuple[Plan, Corpus]:
    saved = saved_settings(args.settings) if args.settings else {}
    plan = Plan(
        start=options.read_settings(args, PretrainConfig, "pretrain", saved.get("start")),
        reward=options.read_settings(args, RewardConfig, "reward", saved.get("reward")),
        training=options.read_settings(args, TrainingConfig, "agent", saved.get("training")),
        agent=options.read_settings(args, AgentConfig, "agent", saved.get("agent")),
        **{
            name: getattr(args, name) or saved.get(name) for name in ("model", "reverse", "encoder")
        },
        # A file never names code to import: only the command line does.
        features=tuple(args.feature),
    )
    if plan.reverse and not plan.model:
        raise InputError("--reverse goes with --model")
    corpus = options.read_corpus(args, plan.model)

    def epochs(stage: str) -> dict[str, float] | None:
        return {"epochs": (saved.get(stage) or {}).get("epochs", 0)} if "anchor" in saved else None

    anchor = options.read_settings(args, AnchorConfig, "anchor", epochs("anchor"))
    polish = options.read_settings(args, PolishConfig, "polish", epochs("polish"))
    if plan.model:
        if polish.epochs:
            raise InputError("--polish-epochs does not go with --model")
        return from_pretrained(plan, anchor, corpus)
    base = options.read_settings(args, PretrainConfig, "pretrain", saved.get("pretraining"))
    plan = from_scratch(replace(plan, pretraining=base), anchor, corpus)
    return with_polish(plan, polish, corpus), corpus
