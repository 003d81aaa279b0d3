"""Report how often a reward prefers the reference to each kind of corrupted output."""

import json
from argparse import ArgumentParser, Namespace

from nmt_env.toolkit.errors import InputError, require_choice
from nmt_env.toolkit.text.corpus import Pair
from nmt_env.toolkit.text.lines import read_parallel
lazy from irl.uses.probing import probe
lazy from nmt_env.rewards.folder import load_reward
lazy from nmt_env.toolkit.models.folder import within_run

from .. import options
lazy from .. import tables


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reward", metavar="REWARD", help="a reward folder, or any MODEL")
    options.add_corpus(parser)
    parser.add_argument("--split", nargs="+", default=["dev"], help="of the corpus (default: dev)")
    parser.add_argument("--source", metavar="FILE", help="with --target, in place of a corpus")
    parser.add_argument("--target", metavar="FILE", help="the references")
    options.add_features(parser)
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


def main(args: Namespace) -> None:
    if bool(args.source) != bool(args.target):
        raise InputError("--source and --target go together")

    name = str(within_run(args.reward, "reward"))
    if args.source:
        title = args.target
        pairs = list(filter(all, map(Pair, *read_parallel(args.source, args.target), strict=True)))
    else:
        corpus = options.read_corpus(args, name)
        splits = {"dev": corpus.dev, "held_out": corpus.held_out, **corpus.tests}
        for split in args.split:
            require_choice("--split", split, splits)
        title = f"{corpus.name} {corpus.pair}, {' + '.join(args.split)}"
        pairs = [pair for split in args.split for pair in splits[split]]
    if not pairs:
        raise InputError("there are no pairs to probe with")

    features = options.read_features(args.feature)
    shares = probe(load_reward(name, args.pair, features), pairs)
    print(json.dumps(shares, indent=2) if args.json else f"{title}\n{tables.probe_table(shares)}")
