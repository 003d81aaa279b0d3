"""What each part of a finished run's reward adds, in BLEU and on the probe.

An ablation fits the weights again, matches the word bonus on the held-out pairs, and reranks the
beams that the whole reward found.
"""

from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from nmt_cli.options import add_corpus
from tabulate import tabulate

from benchmarks.study import print_table, test_pairs
from benchmarks.tuning import Beams, tune_for_bleu
from irl.corruptions import KINDS, UNSEEN, Corrupter
from irl.pool import Pool, build_pool, quickly
from irl.refitting import maxent_weights
from nmt_env import load_corpus, load_reward, translate
from nmt_env.rewards.features.base import Feature
from nmt_env.rewards.features.judge import Judge
from nmt_env.rewards.learned import LearnedReward
from nmt_env.toolkit.text.corpus import Pair, sides

OMISSIONS = ("halved", "no_modifier", "no_last_phrase")


def ablations(pool: Pool) -> Iterator[tuple[str, dict[str, float]]]:
    """The MaxEnt weights, with one part of the reward or of the pool left out."""
    reward, whole = pool.reward, pool.candidates

    def fit(**changes: torch.Tensor) -> dict[str, float]:
        return maxent_weights([replace(pool, candidates=replace(whole, **changes))])

    for part in reward.parts:
        kept = torch.tensor([name not in part.names for name in reward.feature_names])
        weights = fit(features=whole.features * kept) | dict.fromkeys(part.names, 0.0)
        yield f"without {type(part).__name__}", weights
    # The pool lists each reference, then its corruptions, and then the samples.
    most = np.diff(np.flatnonzero(np.array([*pool.kinds, "reference"]) == "reference")).max()
    place = torch.arange(whole.valid.shape[1])
    corrupted = (place > 0) & (place < most)
    yield "without the margin", fit(log_q=whole.log_q.masked_fill(corrupted, 0))
    yield "without corruptions", fit(valid=whole.valid & ~corrupted)
    yield "without samples", fit(valid=whole.valid & (place < most))
    with patch.object(Judge, "samples", Feature.samples):
        yield "without the judges' samples", maxent_weights([build_pool(reward, pool.pairs)])


def differences(reward: LearnedReward, pairs: list[Pair]) -> dict[str, np.ndarray]:
    """For each kind of corruption: (N, F) the features of the reference less its own."""
    corrupter, every = Corrupter(pairs), (*KINDS, *UNSEEN)
    bad = [(i, *item) for i, pair in enumerate(pairs) for item in corrupter.each(pair, every)]
    with quickly(reward):
        counts = reward.features(*sides([*pairs, *(Pair(pairs[i].source, t) for i, _, t in bad)]))
    gaps, kinds = counts[[i for i, *_ in bad]] - counts[len(pairs) :], np.array(bad)[:, 1]
    return {kind: gaps[kinds == kind] for kind in every if kind in kinds}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, required=True, help="a folder written by `nmt-irl run`")
    add_corpus(parser)
    parser.add_argument("--dev", action="store_true", help="measure on dev, not on the test sets")
    args = parser.parse_args()
    corpus, reward = load_corpus(args.data, args.pair), load_reward(args.run / "reward")
    corpus = replace(corpus, tests={"dev": corpus.dev}) if args.dev else corpus
    pairs, pool = test_pairs(corpus), build_pool(reward, corpus.held_out)
    held_out, beams = Beams(reward, pool.pairs), Beams(reward, pairs)

    def vector(weights: dict[str, float]) -> np.ndarray:
        return np.array([weights[name] for name in reward.feature_names])

    def for_decoding(weights: dict[str, float]) -> np.ndarray:
        moves = sorted(np.arange(-2, 2, 0.02), key=abs)
        tries = (vector(weights | {"length": weights["length"] + move}) for move in moves)
        return min(tries, key=lambda w: max(abs(held_out.bleu(w).ratio - 1), 0.005))

    systems = {
        "the whole reward": vector(reward.weights),
        "without the bonus for decoding": vector(maxent_weights([pool])),
        **{name: for_decoding(weights) for name, weights in ablations(pool)},
        "tuned for dev BLEU (control)": vector(tune_for_bleu(reward, corpus).weights),
    }
    with quickly(reward):
        base = translate(reward.network, sides(pairs)[0])
    systems = {"base": vector(dict.fromkeys(reward.weights, 0.0) | {"steps": 1.0}), **systems}
    rows, gaps = {}, differences(reward, pairs)
    for name, weights in systems.items():
        rows[name] = {kind: f"{np.mean(own @ weights > 0):.1%}" for kind, own in gaps.items()}
        rows[name]["outputs"] = base if name == "base" else beams.outputs(weights)
    print_table(corpus, rows, {k: lambda row, k=k: row[k] for k in OMISSIONS if k in gaps})
    shown = ["base", "the whole reward", "tuned for dev BLEU (control)"]
    lines = [[k, "no" if k in UNSEEN else "yes", *(rows[n][k] for n in shown)] for k in gaps]
    print(tabulate(lines, ["the reference beats", "in the fit", *shown], tablefmt="github"))


if __name__ == "__main__":
    main()
