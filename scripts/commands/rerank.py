"""Print the best translation of each line, among any systems' candidates.

Each CANDIDATES file is one system's output, with a line for each source line, or an n-best list:
that of `translate --n-best`, or Moses' `0 ||| text ||| features ||| score`. The candidate that is
listed first wins a tie.
"""

import math
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.lines import chunks, clean, display_name, require_aligned
from nmt_env.toolkit.text.streaming import line_blocks
lazy from irl.uses.reranking import candidate_scores
lazy from nmt_env.rewards.folder import load_reward
lazy from nmt_env.rewards.learned import LearnedReward
lazy from nmt_env.toolkit.models.folder import within_run

from .. import options

CHUNK = 512  # sources
_SCORE = r"(?P<score>[-+]?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)"
# Each format's rows, and the number that it gives to the first source line.
N_BEST = {
    re.compile(rf"(?P<line>\d{{1,12}})\t{_SCORE}\t(?P<text>.*)"): 1,
    re.compile(
        rf"(?P<line>\d{{1,12}}) \|\|\| ?(?P<text>.*?) \|\|\| [^|]*\|\|\| {_SCORE}(?: \|\|\|.*)?\s*"
    ): 0,
}


class Candidate(NamedTuple):
    text: str
    file: str
    own_score: float = 0.0


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reward", metavar="REWARD", help="a reward folder")
    parser.add_argument("--source", required=True, metavar="FILE", help="one sentence a line")
    parser.add_argument(
        "candidates", nargs="+", metavar="CANDIDATES", help="systems' files, or n-best lists"
    )
    parser.add_argument(
        "--own-weight",
        type=float,
        default=0.0,
        metavar="W",
        help="add W times the n-best list's own score (default: 0)",
    )
    parser.add_argument(
        "--scores",
        type=Path,
        metavar="FILE",
        help="write each candidate's line number, score, file and text here, best first",
    )
    options.add_pair(parser)
    options.add_features(parser)


def main(args: Namespace) -> None:
    inputs = [args.source, *args.candidates]
    if inputs.count("-") > 1:
        raise InputError("only one of the files can be standard input")
    if args.scores and args.scores.resolve() in {Path(name).resolve() for name in inputs}:
        raise InputError(f"--scores would overwrite the input {args.scores}")
    if not math.isfinite(args.own_weight):
        raise InputError(f"--own-weight must be finite, got {args.own_weight}")
    sources = _lines(args.source)
    groups: list[list[Candidate]] = [[] for _ in sources]
    faults = [source for source in sources if isinstance(source, InputError)]
    for name in args.candidates:
        for row in _read_candidates(name, args, len(sources)):
            if isinstance(row, InputError):
                faults.append(row)
            else:
                groups[row[0]].append(row[1])

    features = options.read_features(args.feature)
    reward = load_reward(within_run(args.reward, "reward"), args.pair, features)
    # A blank or unreadable source has nothing to choose for.
    texts = [clean(source) if isinstance(source, str) else "" for source in sources]
    with Path(args.scores or os.devnull).open("w", encoding="utf-8", newline="\n") as table:
        for numbers in chunks(range(1, len(sources) + 1), CHUNK):
            rows = [
                (n, texts[n - 1], own) for n in numbers for own in groups[n - 1] if texts[n - 1]
            ]
            scored: dict[int, list[tuple[float, Candidate]]] = {number: [] for number in numbers}
            for (number, _, own), score in zip(rows, _scores(reward, rows), strict=True):
                if isinstance(score, InputError):
                    faults.append(score)
                else:
                    scored[number].append((score + args.own_weight * own.own_score, own))
            for number, found in scored.items():
                if texts[number - 1] and not groups[number - 1]:
                    faults.append(InputError(f"source line {number} has no candidate"))
                found.sort(key=lambda row: -row[0])
                print(found[0][1].text if found else "")
                table.writelines(f"{number}\t{s:.6f}\t{c.file}\t{c.text}\n" for s, c in found)
    for fault in faults:
        print(f"nmt-irl: error: {fault}", file=sys.stderr)
    if faults:
        sys.stdout.flush()
        sys.exit(1)


def _lines(name: str) -> list[str | InputError]:
    return [line for block in line_blocks(name) for line in block]


def _read_candidates(
    name: str, args: Namespace, count: int
) -> Iterator[tuple[int, Candidate] | InputError]:
    """Each with the index of its source. The file's first line tells its format."""
    lines, shown = _lines(name), display_name(name)
    first = next((line for line in lines if isinstance(line, str)), "")
    pattern = next((own for own in N_BEST if own.fullmatch(first)), None)
    if pattern is None:
        require_aligned(args.source, count, name, len(lines))
        if args.own_weight:
            raise InputError(f"--own-weight needs n-best lists, and {shown} has no scores")
    for index, line in enumerate(lines):
        if isinstance(line, InputError):
            yield line
        elif pattern is None:
            yield index, Candidate(line, name)
        elif not (row := pattern.fullmatch(line)):
            yield InputError(f"{shown}, line {index + 1}: not an n-best row like the first")
        elif 0 <= (source := int(row["line"]) - N_BEST[pattern]) < count:
            yield source, Candidate(row["text"].strip(), name, float(row["score"]))
        else:
            raise InputError(
                f"{shown}, line {index + 1}: there is no source {row['line']} among the {count} "
                f"of {display_name(args.source)}, counting from {N_BEST[pattern]}"
            )


def _scores(
    reward: LearnedReward, rows: list[tuple[int, str, Candidate]]
) -> list[float | InputError]:
    """A candidate that the reward refuses, as too long for it, costs no other its score."""

    try:
        sources, candidates = [source for _, source, _ in rows], [[own.text] for *_, own in rows]
        return [score for (score,) in candidate_scores(reward, sources, candidates)]
    except InputError as error:
        if len(rows) > 1:
            half = len(rows) // 2
            return [*_scores(reward, rows[:half]), *_scores(reward, rows[half:])]
        number, _, own = rows[0]
        return [InputError(f"{own.file}: " + str(error).replace("line 1 ", f"line {number} ", 1))]
