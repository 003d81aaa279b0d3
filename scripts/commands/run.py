"""Do the whole job: pretrain, learn the reward, train the agent, and report.

DIR gets base/, reward/, start/, anchor/, policy/, tensorboard/, translations/, results.json and
report.html. After an interruption, the same command carries on.
"""

from argparse import ArgumentParser, Namespace

from agents.config import AgentConfig, TrainingConfig
from irl.config import RewardConfig
from nmt_env.toolkit.training.config import PretrainConfig

from .. import options
from ..pipeline.anchor import AnchorConfig


def add_arguments(parser: ArgumentParser) -> None:
    options.add_training(parser)
    options.add_features(parser)
    options.add_settings(parser, PretrainConfig, only="seed vocabulary_size")
    options.add_settings(parser, PretrainConfig, "pretrain", only="epochs width layers dropout")
    options.add_settings(parser, RewardConfig, "reward", only="epochs judge_epochs")
    options.add_settings(parser, AnchorConfig, "anchor")
    options.add_settings(parser, TrainingConfig, only="algo")
    options.add_settings(parser, TrainingConfig, "agent", only="epochs minutes")


def main(args: Namespace) -> None:
    configs = (
        options.read_settings(args, PretrainConfig, "pretrain"),
        options.read_settings(args, RewardConfig, "reward"),
        options.read_settings(args, AnchorConfig, "anchor"),
        options.read_settings(args, TrainingConfig, "agent"),
        AgentConfig(),
    )
    corpus = options.read_corpus(args)
    from ..pipeline import stages, whole_run

    results = whole_run.run(corpus, *configs, stages.Output(args.out, args.overwrite), args.feature)
    stages.show(whole_run.summary(results))
