"""Rank a parallel corpus, and drop misaligned, truncated and untranslated pairs.

The score is the probability that a pair is a real translation. The pairs kept are printed best
first, as source and target with a tab between: a corpus that --data reads.
"""

import logging
from argparse import ArgumentParser, Namespace

from nmt_env.toolkit.errors import InputError
lazy from irl.uses.filtering import filter_scores
lazy from nmt_env.rewards.folder import load_reward
lazy from nmt_env.toolkit.models.folder import within_run

from .. import options
from ..streams import Rows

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
    rows = Rows(args.source, args.target)

    features = options.read_features(args.feature)
    reward = load_reward(within_run(args.reward, "reward"), args.pair, features)
    filter_scores(reward, [], [])  # A reward that cannot filter is refused once, not for each line.

    def judge(sources: list[str], targets: list[str], first_line: int) -> list[float]:
        scores = filter_scores(reward, sources, targets)
        for index, (source, target) in enumerate(zip(sources, targets, strict=True)):
            if scores[index] == 0 and source and target:  # If it is too long, this says so.
                reward.score([source], [target], first_line + index)
        return scores

    total, passed = 0, []
    for pair, score in rows.answers(judge):
        total += 1
        if args.scores:
            print(f"{score or 0:.6g}")
        elif score is not None and (args.keep is not None or score >= args.threshold):
            passed.append((score, pair))
    if not args.scores:
        passed.sort(key=lambda row: -row[0])
        kept = passed if args.keep is None else passed[: round(args.keep * total)]
        for _, pair in kept:
            print(*map(_cell, pair), sep="\t")
        logger.info("kept %d of %d pairs", len(kept), total)
    rows.finish()


def _cell(text: str) -> str:
    """As it was given. Only a tab of its own, which would split the row, makes it need quotes."""
    return '"' + text.replace('"', '""') + '"' if "\t" in text else text
