"""Translate standard input, one line for each line.

A reward folder decodes by its summed score, with no length penalty.
"""

from argparse import ArgumentParser, Namespace

lazy from nmt_env.translating import searcher

from .. import options
from ..streams import CHUNK, Rows


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    parser.add_argument(
        "--beam", type=int, metavar="K", help="1 is greedy (default: 5, or 12 with a reward)"
    )
    parser.add_argument(
        "--margin",
        type=float,
        metavar="M",
        help="drop prefixes M below the best (default: 2.5 for a local model, else wider)",
    )
    parser.add_argument("--rerank", metavar="REWARD", help="pick from the beam by this reward")
    parser.add_argument(
        "--own-weight",
        type=float,
        default=0.0,
        metavar="W",
        help="with --rerank, add W times MODEL's own score (default: 0)",
    )
    parser.add_argument(
        "--length-penalty",
        type=float,
        metavar="A",
        help="rank by score / length**A (default: the model's own, tuned on dev)",
    )
    parser.add_argument(
        "--n-best", type=int, metavar="N", help="print up to N rows of line number, score and text"
    )
    parser.add_argument(
        "--no-split", action="store_true", help="give the model whole lines, not single sentences"
    )
    parser.add_argument(
        "--int8", action="store_true", help="faster for a large model on a CPU, and nearly exact"
    )
    options.add_pair(parser)
    options.add_features(parser)


def main(args: Namespace) -> None:

    search = searcher(
        args.model,
        n=1 if args.n_best is None else args.n_best,
        beam=args.beam,
        margin=args.margin,
        rerank=args.rerank,
        own_weight=args.own_weight,
        length_penalty=args.length_penalty,
        pair=args.pair,
        features=options.read_features(args.feature),
        split=not args.no_split,
        int8=args.int8,
    )
    rows, size = Rows("-"), max(64, 5 * CHUNK // max(5, args.beam or 0, args.n_best or 0))
    for number, (_, found) in enumerate(rows.answers(search, size), 1):
        if args.n_best is None:
            print(found[0].text if found else "")
        for text, score in (found or [])[: args.n_best or 0]:
            print(f"{number}\t{score:.6f}\t{text}")
    rows.finish()
