"""How often a reward built on t5-small orders two translations of one source as raters did.

The ratings are the TED English-German MQM files of Freitag et al. (2021), from
github.com/google/wmt-mqm-human-evaluation. The reward is learned from the corpus, with the run's
judges, and sees no rating.
"""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from tabulate import tabulate

import irl
from benchmarks.peers import T5
from benchmarks.study import study_parser
from irl.learning import learn_step_scores, learn_weights
from nmt_env import load_corpus, load_network, load_reward, save_reward
from nmt_env.toolkit.models.hardware import default_device, mixed_precision
from nmt_env.toolkit.text.corpus import Pair, sides
from nmt_env.toolkit.text.lines import clean
from nmt_env.toolkit.training.loop import Workspace

DEV_PAIRS = 300  # for choosing the step scores


def read_ratings(folder: Path) -> dict[Pair, float]:
    """The mean rating of each distinct translation. Higher is better."""
    errors, means = (
        (folder / f"mqm_ted_ende{kind}.tsv").read_text("utf-8").rstrip("\n").split("\n")[1:]
        for kind in ("", ".avg_seg_scores")
    )
    texts, ratings = {}, defaultdict(list)
    for system, _, _, segment, _, *pair in (line.split("\t")[:7] for line in errors):
        texts[system, segment] = Pair(*(clean(re.sub("</?v>", "", text)) for text in pair))
    for system, rating, segment in map(str.split, means):
        if rating != "None":
            ratings[texts[system.replace("ref-A", "ref"), segment]].append(float(rating))
    return {pair: float(np.mean(values)) for pair, values in ratings.items()}


def agreement(ratings: dict[Pair, float], scores: np.ndarray) -> np.ndarray:
    """(sources, 2): the pairs ordered as rated, a tied score counting half, and those compared."""
    groups = defaultdict(list)
    for (pair, rating), score in zip(ratings.items(), scores, strict=True):
        groups[pair.source].append((rating, score))
    signs = [
        [np.sign((a - b) * (x - y)) for (a, x), (b, y) in combinations(group, 2) if a != b]
        for group in groups.values()
    ]
    return np.array([((sum(own) + len(own)) / 2, len(own)) for own in signs])


def main() -> None:
    parser = study_parser(__doc__, minutes=1)
    parser.add_argument("--mqm", type=Path, required=True, help="the folder of the two TSV files")
    args = parser.parse_args()
    ratings, folder = read_ratings(args.mqm), args.out / "t5-reward"
    if not (folder / "config.json").exists():
        corpus = load_corpus(args.data, args.pair)
        corpus = replace(corpus, dev=corpus.dev[:DEV_PAIRS])
        config, network = irl.RewardConfig(minutes=args.minutes), load_network(T5, corpus.pair)
        steps, _ = learn_step_scores(network, corpus, config, Workspace())
        judges = load_reward(args.run / "reward").judges
        save_reward(learn_weights(steps, judges, {}, corpus, config.seed)[0], folder)
    reward, (sources, targets) = load_reward(folder), sides(ratings)
    with mixed_precision(default_device()):
        features = reward.features(sources, targets)
        log_probability = np.array(load_reward(T5, "en-de").score(sources, targets))
    weights = np.array([reward.weights.get(name, 0.0) for name in reward.feature_names])
    tokens = features[:, reward.feature_names.index("length")]
    systems = {
        "the reward": features @ weights,
        "its step scores and word bonus alone": features[:, :2] @ weights[:2],
        "t5-small's log-probability": log_probability,
        "the same for each token": log_probability / tokens,
        "the shorter one": -np.array(list(map(len, targets))),
    }
    rows = []
    for name, scores in systems.items():
        counts = agreement(ratings, scores)
        drawn = counts[np.random.default_rng(0).integers(len(counts), size=(1000, len(counts)))]
        (agreed, compared), totals = counts.sum(0), drawn.sum(1)
        interval = 1.96 * np.std(totals[:, 0] / totals[:, 1])
        rows.append([name, f"{agreed / compared:.1%} ± {interval:.1%}", f"{compared:,.0f}"])
    print(tabulate(rows, ["", "agreement", "pairs"], tablefmt="github"))


if __name__ == "__main__":
    main()
