"""Which way of learning the reward is best, and what the reward is worth as is.

Every row starts from the run's base/ or reward/. The study resumes where it stopped.
"""

from argparse import Namespace
from functools import partial
from random import Random
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import irl
from benchmarks.study import Row, compute_rows, print_table, study_parser, test_pairs
from benchmarks.tuning import tune_for_bleu
from irl.corruptions import KINDS, Corrupter
from irl.learning import learn_step_scores
from irl.length import match_length
from nmt_env import load_corpus, load_network, load_reward, save_reward, translate
from nmt_env.rewards.learned import REWARD_BEAM, LearnedReward
from nmt_env.rewards.steps import StepScores
from nmt_env.toolkit.models.hardware import default_device, mixed_precision
from nmt_env.toolkit.text.corpus import Corpus, Pair, sides
from nmt_env.toolkit.text.metrics import corpus_scores, tokenizer_for
from nmt_env.toolkit.training.examples import short_enough
from nmt_env.toolkit.training.loop import Workspace
from nmt_env.toolkit.training.selection import DevSet

METHODS: dict[str, dict[str, Any]] = {
    "likelihood continued (control)": {"normalisation": "local"},
    "residual, word bonus alone": {"minutes": 0.0},
    "residual, early update": {},
    "residual, max-violation": {"estimator": "max-violation"},
    "residual, NCE": {"estimator": "nce"},
    "residual, last layer": {"train": "last-layer"},
    "raw, early update": {"scores": "raw", "likelihood_weight": 0.0},
    "raw, last layer": {"scores": "raw", "train": "last-layer"},
    "raw, self-normalised start": {"scores": "raw", "self_normalise": 0.3},
    "raw, from scratch": {"scores": "raw", "from_scratch": True},
}
BEAMS = (100, REWARD_BEAM, 5, 1)
METHOD_PROBES = 500  # pairs


def local_model(beam: int, args: Namespace, corpus: Corpus) -> Row:
    network = load_network(args.run / "base")
    return _measure(
        corpus, LearnedReward(StepScores(network)), partial(translate, network, beam=beam)
    )


def method(options: dict[str, Any], args: Namespace, corpus: Corpus) -> Row:
    """The step scores alone, as training leaves them: no selection on dev, and no judges."""
    config = irl.RewardConfig(**{"minutes": args.minutes, "keep_last": True, **options})
    network = load_network(args.run / "base")
    if config.from_scratch:
        network = irl.new_network(corpus, vocabulary=network.vocabulary)
    steps, best = learn_step_scores(network, corpus, config, Workspace())
    reward = LearnedReward(steps)
    local = config.normalisation == "local"
    if not local:  # As `learn-reward` does, so that no method loses by its length alone.
        pairs = list(short_enough(network.vocabulary, corpus.held_out, "held_out"))[:300]
        reward = reward.with_weights({"length": match_length(reward, pairs, config.beam)})
    row = _measure(
        corpus, reward, partial(translate, network) if local else partial(reward.translate, beam=5)
    )
    return {**row, "updates": best.step}


def as_is(beam: int, args: Namespace, corpus: Corpus) -> Row:
    with mixed_precision(default_device()):
        return {
            "outputs": load_reward(args.run / "reward").translate(
                sides(test_pairs(corpus))[0], beam
            )
        }


def whole_reward(tuned: bool, args: Namespace, corpus: Corpus) -> Row:
    reward = load_reward(args.run / "reward")
    reward = tune_for_bleu(reward, corpus) if tuned else reward
    return {**_measure(corpus, reward, reward.translate, None), "weights": dict(reward.weights)}


def filtering(args: Namespace, corpus: Corpus) -> Row:
    """Corrupt a fifth of the pairs, learn a reward from the result, and rank those same pairs."""
    rng, pairs = Random(0), corpus.train
    corrupter, kinds, noisy = Corrupter(pairs, seed=1), [], []
    for pair in pairs:
        kind = rng.choice(KINDS) if rng.random() < 0.2 else None
        text = corrupter.corrupt(pair, kind) if kind else None
        kinds.append("" if text is None else kind)
        noisy.append(pair if text is None else Pair(pair.source, text))
    path = args.out / "noisy.tsv"
    path.write_text("".join(f"{source}\t{target}\n" for source, target in noisy), "utf-8")
    if not (args.out / "noisy-reward" / "config.json").exists():
        own = load_corpus(path, corpus.pair)
        network = irl.new_network(own)
        irl.pretrain(network, own)
        save_reward(irl.learn_reward(network, own)[0], args.out / "noisy-reward")
    reward = load_reward(args.out / "noisy-reward")
    with mixed_precision(default_device()):
        scores, labels = np.array(irl.filter_scores(reward, *sides(noisy))), np.array(kinds)
    clean = scores[labels == ""]
    row = {kind: _auc(clean, scores[labels == kind]) for kind in KINDS}
    row |= {"all": _auc(clean, scores[labels != ""])}
    row |= {"all but swapped": _auc(clean, scores[(labels != "") & (labels != "swapped")])}
    row |= {"all, after 6,000": _auc(*(scores[6000:][(labels[6000:] == "") == c] for c in (1, 0)))}
    kept = {"clean": (clean >= 0.5).mean(), "corrupted": (scores[labels != ""] >= 0.5).mean()}
    return {"auc": row, "kept at 0.5": kept}


def _auc(clean: np.ndarray, corrupted: np.ndarray) -> float:
    """The chance that a clean pair outscores a corrupted one."""
    ranks = [np.searchsorted(np.sort(corrupted), clean, side) for side in ("left", "right")]
    return float(np.mean(ranks) / len(corrupted))


def _measure(
    corpus: Corpus, reward: LearnedReward, decode: Any, probes: int | None = METHOD_PROBES
) -> Row:
    pairs, dev = test_pairs(corpus), DevSet(reward.network, corpus.dev)
    with mixed_precision(default_device()):
        outputs, shares = decode(sides(pairs)[0]), irl.probe(reward, pairs[:probes])
    return {"outputs": outputs, "probe": shares, "dev": dev.evaluate(decode).scores["bleu"]}


def plot(args: Namespace, corpus: Corpus, rows: dict[str, Row]) -> None:
    figure = Figure(figsize=(5.5, 3.2), layout="constrained")
    axes, references = figure.subplots(), sides(test_pairs(corpus))[1]
    for system in ("reward as is", "base"):
        beams = [beam for beam in BEAMS if f"{system}, beam {beam}" in rows]
        outputs = [rows[f"{system}, beam {beam}"]["outputs"] for beam in beams]
        tokenize = tokenizer_for(corpus.languages[1])
        axes.plot(
            beams,
            [corpus_scores(o, references, tokenize)["bleu"] for o in outputs],
            "o-",
            label=system,
        )
    axes.set(xscale="log", xlabel="beam size", ylabel="BLEU", title=f"{corpus.name} {corpus.pair}")
    axes.set_xticks(BEAMS, map(str, BEAMS))
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(args.out / "beam.png", dpi=110)


def main() -> None:
    parser = study_parser(__doc__, minutes=1)
    args = parser.parse_args()
    base = {f"base, beam {beam}": partial(local_model, beam) for beam in (5, REWARD_BEAM, 1)}
    methods = {name: partial(method, options) for name, options in METHODS.items()}
    whole = {
        "whole reward": partial(whole_reward, False),
        "weights tuned for dev BLEU (control)": partial(whole_reward, True),
    }
    widths = {f"reward as is, beam {beam}": partial(as_is, beam) for beam in BEAMS}
    rows = compute_rows(args, {**widths, "filter": filtering, **base, **whole, **methods})
    corpus = load_corpus(args.data, args.pair)
    columns = {
        "dev BLEU": lambda row: f"{row['dev']:.1f}",
        "probe, mean": lambda row: f"{np.mean(list(row['probe'].values())):.1%}",
        "probe, worst": lambda row: f"{min(row['probe'].values()):.1%}",
        "ms an update": lambda row: (
            f"{60_000 * args.minutes / row['updates']:.0f}" if row.get("updates") else ""
        ),
    }
    print_table(
        corpus, {name: rows[name] for name in [*base, *methods, *whole] if name in rows}, columns
    )
    print_table(corpus, {name: rows[name] for name in widths if name in rows}, {})
    for name in filter(rows.__contains__, whole):
        print(f"{name}: probe {rows[name]['probe']}\n  weights {rows[name]['weights']}")
    print(f"filter: {rows.get('filter')}")
    plot(args, corpus, rows)


if __name__ == "__main__":
    main()
