"""How informal the translations of a finished `run --model` are, and whether its reward cares.

MARKED holds formal.de and informal.de: the test references, with the deciding phrases between [F]
and [/F]. An output has a register if it holds a phrase of that one and none of the other.
"""

import re
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from tabulate import tabulate

from nmt_env import load_reward
from nmt_env.toolkit.text.lines import read_lines


def holds(output: str, marked: str) -> bool:
    words, phrases = set(re.findall(r"\w+", output)), re.findall(r"\[F\](.*?)\[/F\]", marked)
    return any(words.issuperset(re.findall(r"\w+", phrase)) for phrase in phrases)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, required=True, help="a folder written by `nmt-irl run`")
    parser.add_argument("--source", required=True, help="the test set's sources")
    parser.add_argument("--marked", type=Path, required=True, metavar="MARKED")
    parser.add_argument("--lines", type=int, default=200, help="on which the reward is asked")
    args, rows = parser.parse_args(), []
    marked = [read_lines(args.marked / f"{register}.de") for register in ("informal", "formal")]
    for path in sorted(args.run.glob("translations/test.*.txt")):
        du, sie = (np.array(list(map(holds, read_lines(path), own, strict=True))) for own in marked)
        informal, formal = (du & ~sie).sum(), (sie & ~du).sum()
        rows.append([path.stem[5:], informal, formal, f"{informal / (informal + formal):.1%}"])
    print(tabulate(rows, ["", "informal", "formal", "share"], tablefmt="github"))

    reward, sources = load_reward(args.run / "reward"), read_lines(args.source)[: args.lines]
    plain = [re.sub(r"\[/?F\]", "", line) for own in marked for line in own[: args.lines]]
    gaps = np.subtract(*np.split(reward.features(2 * sources, plain), 2))
    weights = np.array([reward.weights[name] for name in reward.feature_names])
    for name, own in [("The reward", gaps @ weights), ("The fine-tuned likelihood", gaps[:, 0])]:
        wins, ties = np.mean(own > 1e-6), np.mean(abs(own) <= 1e-6)
        print(f"{name} prefers the informal reference on {wins:.1%} of lines; {ties:.1%} are ties")


if __name__ == "__main__":
    main()
