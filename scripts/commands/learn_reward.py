"""Learn a reward from the references, by MaxEnt inverse RL."""

from argparse import ArgumentParser, Namespace

from irl.config import RewardConfig

from .. import options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", nargs="?", metavar="MODEL", help=f"the pretrained network: {options.MODEL_HELP}"
    )
    options.add_training(parser)
    options.add_features(parser)
    options.add_settings(parser, RewardConfig)


def main(args: Namespace) -> None:
    config = options.read_settings(args, RewardConfig)
    corpus = options.read_corpus(args, args.model)
    from .. import tables
    from ..pipeline import stages
    from ..pipeline.reward_stage import reward_stage

    out = stages.Output(args.out, args.overwrite)
    results = reward_stage(corpus, config, out, args.model, args.feature)
    history, counts = (
        tables.history_table(results),
        tables.features_table(results["feature_counts"]),
    )
    stages.show(f"{corpus.name} {corpus.pair}\n{history}\n\n{counts}")
