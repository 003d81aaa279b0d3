"""Translate standard input, one line for each line.

A reward folder decodes by its summed score, with no length penalty.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

from nmt_env.toolkit.errors import InputError, require_at_least, require_beam
from nmt_env.toolkit.text.lines import chunks, raw_lines

from .. import options
from ..streams import CHUNK


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    parser.add_argument(
        "--beam", type=int, metavar="K", help="1 is greedy (default: 5, or 12 with a reward)"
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
    options.add_pair(parser)
    options.add_features(parser)


def main(args: Namespace) -> None:
    for width in (args.beam, args.n_best):
        if width is not None:
            require_beam(width)
    require_at_least(0, length_penalty=args.length_penalty, own_weight=args.own_weight)
    size = (
        1 if sys.stdin.isatty() else max(64, 5 * CHUNK // max(5, args.beam or 0, args.n_best or 0))
    )
    search = _searcher(args)
    for index, lines in enumerate(chunks(raw_lines("-"), size)):
        for number, found in enumerate(
            search(lines, first_line=index * size + 1), index * size + 1
        ):
            if args.n_best is None:
                print(found[0].text)
            for text, score in found[: args.n_best or 0]:
                print(f"{number}\t{score:.6f}\t{text}")
        sys.stdout.flush()


def _searcher(args: Namespace) -> Callable[..., Any]:
    from nmt_env.rewards.folder import is_reward_folder, load_reward
    from nmt_env.rewards.learned import REWARD_BEAM
    from nmt_env.toolkit.models.folder import load_network
    from nmt_env.toolkit.search.translation import (
        BEAM,
        Ranker,
        by_length_penalty,
        ranked_translations,
    )
    from nmt_env.toolkit.text.corpus import format_pair

    features, pair = options.read_features(args.feature), args.pair
    as_is = is_reward_folder(args.model)
    if args.length_penalty is not None and (as_is or args.rerank):
        raise InputError("a reward ranks without a length penalty")
    beam = args.beam or max(args.n_best or 0, REWARD_BEAM if as_is or args.rerank else BEAM)
    ranker: Ranker
    if as_is:
        reward = load_reward(args.model, pair, features)
        scorer, ranker = reward.scorer(), reward.rank_own
    else:
        network = load_network(args.model, pair)
        penalty = network.length_penalty if args.length_penalty is None else args.length_penalty
        scorer, ranker = network.scorer(), by_length_penalty(penalty)
    if args.rerank:
        judge = load_reward(args.rerank, format_pair(scorer.network.languages), features)
        ranker = judge.reranker(args.own_weight)
    return partial(ranked_translations, scorer, ranker, beam=beam)
