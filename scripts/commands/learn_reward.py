"""Learn a reward from the references, by MaxEnt inverse RL."""

from argparse import ArgumentParser, Namespace

from irl.config import RewardConfig
from nmt_env.toolkit.errors import InputError

from .. import options
lazy from .. import tables
lazy from ..pipeline import stages
lazy from ..pipeline.reward_stage import reward_stage


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", nargs="?", metavar="MODEL", help=f"the pretrained network: {options.MODEL_HELP}"
    )
    parser.add_argument(
        "--encoder",
        metavar="NAME",
        help="add the features of a multilingual sentence encoder, such as "
        "sentence-transformers/LaBSE; MODEL is then optional",
    )
    parser.add_argument(
        "--negatives",
        nargs=2,
        action="append",
        default=[],
        metavar=("SOURCES", "TRANSLATIONS"),
        help="two aligned files: training sources and a machine's translations of them, for the "
        "references to beat; may be repeated",
    )
    options.add_training(parser)
    options.add_features(parser)
    options.add_settings(parser, RewardConfig)


def main(args: Namespace) -> None:
    config = options.read_settings(args, RewardConfig)
    if args.encoder and not (args.model or args.data):
        raise InputError("--encoder needs --data: pairs in the languages that the reward is for")
    corpus = options.read_corpus(args, args.model)

    out = stages.Output(args.out, args.overwrite)
    results = reward_stage(
        corpus,
        config,
        out,
        args.model,
        args.feature,
        encoder=args.encoder,
        negatives=args.negatives,
    )
    history = f"{tables.history_table(results)}\n\n" if results["history"] else ""
    counts = tables.features_table(results)
    stages.show(f"{corpus.name} {corpus.pair}\n{history}{counts}")
