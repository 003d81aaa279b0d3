"""Print the reward R(x, y) of each pair of lines.

R compares translations of one source. To compare across sources, use `filter --scores`.
"""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

lazy from nmt_env.rewards.features.encoder import EncoderFeature
lazy from nmt_env.rewards.folder import load_reward
lazy from nmt_env.toolkit.models.folder import within_run

from .. import options
from ..streams import Rows

WORD_FAULTS = ("unsupported", "missing", "disfluent")


def add_arguments(parser: ArgumentParser) -> None:
    options.add_parallel_files(parser)
    parser.add_argument(
        "--tokens",
        action="store_true",
        help="print JSON lines with each token's reward, and an encoder's faults of each word",
    )


def main(args: Namespace) -> None:
    rows = Rows(args.source, args.target)

    features = options.read_features(args.feature)
    reward = load_reward(within_run(args.reward, "reward"), args.pair, features)

    def explain(sources: list[str], targets: list[str], first_line: int) -> list[dict[str, Any]]:
        lines = sources, targets, first_line
        found = reward.token_values(*lines) if has_encoder else {"rewards": reward.explain(*lines)}
        words = {name: found[name] for name in WORD_FAULTS if name in found}
        return [
            {"score": sum(paid for _, paid in steps)}
            | dict(zip(("tokens", "rewards"), zip(*steps, strict=True), strict=True))
            | {name: own[index] for name, own in words.items()}
            for index, steps in enumerate(found["rewards"])
        ]

    has_encoder = any(isinstance(part, EncoderFeature) for part in reward.parts)
    if args.tokens:
        for _, row in rows.answers(explain):
            shown = row or {"score": None, "tokens": [], "rewards": []}
            print(json.dumps(shown, ensure_ascii=False))
    else:
        for _, score in rows.answers(reward.score):
            print("nan" if score is None else f"{score:.6f}")
    rows.finish()
