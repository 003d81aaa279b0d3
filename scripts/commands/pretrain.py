"""Train a translator on the references, by likelihood.

Sizes and training length follow the corpus unless they are given.
"""

from argparse import ArgumentParser, Namespace

from nmt_env.toolkit.training.config import PretrainConfig

from .. import options
lazy from .. import tables
lazy from ..pipeline import stages


def add_arguments(parser: ArgumentParser) -> None:
    options.add_training(parser)
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--model", metavar="MODEL", help="carry on training this model")
    origin.add_argument("--vocabulary", metavar="MODEL", help="use this model's vocabulary")
    options.add_settings(parser, PretrainConfig)


def main(args: Namespace) -> None:
    config = options.read_settings(args, PretrainConfig)
    corpus = options.read_corpus(args, args.model or args.vocabulary)

    out = stages.Output(args.out, args.overwrite)
    results = stages.pretrain_stage(corpus, config, out, args.model, args.vocabulary)
    stages.show(f"{corpus.name} {corpus.pair}\n{tables.history_table(results)}")
