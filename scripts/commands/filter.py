"""Rank a parallel corpus, and drop misaligned, truncated and untranslated pairs.

The score is the probability that a pair is a real translation. The pairs kept are printed best
first, as source and target with a tab between: a corpus that --data reads.
"""

import logging
from argparse import ArgumentParser, Namespace

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.lines import clean

from .. import options
from ..streams import parallel_chunks

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_parallel_files(parser)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--threshold",
        type=float,
        default=0.5,
        metavar="P",
        help="the least score kept (default: 0.5)",
    )
    choice.add_argument("--keep", type=float, metavar="SHARE", help="keep this share, such as 0.8")
    choice.add_argument(
        "--scores", action="store_true", help="print only each line's score, in order"
    )


def main(args: Namespace) -> None:
    if not (0 <= args.threshold <= 1 and 0 <= (args.keep or 0) <= 1):
        raise InputError("--threshold and --keep must be from 0 to 1")
    pieces = parallel_chunks(args.source, args.target)
    from irl.uses.filtering import filter_scores
    from nmt_env.rewards.folder import load_reward

    reward = load_reward(args.reward, args.pair, options.read_features(args.feature))
    rows: list[tuple[float, str, str]] = []
    for _, sources, targets in pieces:
        scores = filter_scores(reward, sources, targets)
        if args.scores:
            print("\n".join(f"{score:.6g}" for score in scores))
        else:
            rows += zip(scores, sources, targets, strict=True)
    if args.scores:
        return
    rows.sort(key=lambda row: -row[0])
    passed = sum(score >= args.threshold for score, _, _ in rows)
    count = passed if args.keep is None else round(args.keep * len(rows))
    for _, source, target in rows[:count]:
        print(f"{clean(source)}\t{clean(target)}")
    logger.info("kept %d of %d pairs", count, len(rows))
