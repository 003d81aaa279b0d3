"""Print the reward R(x, y) of each pair of lines.

R compares translations of one source. To compare across sources, use `filter --scores`.
"""

import json
from argparse import ArgumentParser, Namespace

from .. import options
from ..streams import Rows


def add_arguments(parser: ArgumentParser) -> None:
    options.add_parallel_files(parser)
    parser.add_argument(
        "--tokens", action="store_true", help="print JSON lines with each token's reward too"
    )


def main(args: Namespace) -> None:
    rows = Rows(args.source, args.target)
    from nmt_env.rewards.folder import load_reward
    from nmt_env.toolkit.models.folder import within_run

    features = options.read_features(args.feature)
    reward = load_reward(within_run(args.reward, "reward"), args.pair, features)
    if args.tokens:
        for _, steps in rows.answers(reward.explain):
            tokens, rewards = zip(*steps, strict=True) if steps else ((), ())
            row = {"score": sum(rewards) if steps else None, "tokens": tokens, "rewards": rewards}
            print(json.dumps(row, ensure_ascii=False))
    else:
        for _, score in rows.answers(reward.score):
            print("nan" if score is None else f"{score:.6f}")
    rows.finish()
