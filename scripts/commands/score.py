"""Print the reward R(x, y) of each pair of lines.

R compares translations of one source. To compare across sources, use `filter --scores`.
"""

import json
from argparse import ArgumentParser, Namespace

from .. import options
from ..streams import parallel_chunks


def add_arguments(parser: ArgumentParser) -> None:
    options.add_parallel_files(parser)
    parser.add_argument(
        "--tokens", action="store_true", help="print JSON lines with each token's reward too"
    )


def main(args: Namespace) -> None:
    pieces = parallel_chunks(args.source, args.target)
    from nmt_env.rewards.folder import load_reward

    reward = load_reward(args.reward, args.pair, options.read_features(args.feature))
    for first_line, sources, targets in pieces:
        if not args.tokens:
            print("\n".join(f"{score:.6f}" for score in reward.score(sources, targets, first_line)))
            continue
        for row in reward.explain(sources, targets, first_line):
            tokens, rewards = zip(*row, strict=True)
            print(
                json.dumps(
                    {"score": sum(rewards), "tokens": tokens, "rewards": rewards},
                    ensure_ascii=False,
                )
            )
