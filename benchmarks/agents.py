"""Every agent and its controls, each for the same time from the run's start/ and reward/.

The study resumes where it stopped.
"""

from argparse import Namespace
from functools import partial
from typing import Any

import irl
from agents import AgentConfig, TrainingConfig, train_agent
from benchmarks.study import Row, compute_rows, print_table, study_parser, test_pairs
from benchmarks.tuning import tune_for_bleu
from nmt_env import load_corpus, load_network, load_reward, make_sb3_env, translate
from nmt_env.models.network import Network
from nmt_env.text.corpus import Corpus, sides
from nmt_env.text.metrics import corpus_scores, tokenizer_for

ALGORITHMS = ("expert-iteration", "rloo", "grpo", "a2c", "ppo", "mrt", "sb3-ppo")


def constant(sources: list[str], translations: list[str]) -> list[float]:
    return [0.0] * len(sources)


def likelihood(trained: bool, args: Namespace, corpus: Corpus) -> Row:
    network = load_network(args.run / "start")
    if not trained:
        return _measure(network, corpus, {})
    best = irl.pretrain(
        network, corpus, irl.PretrainConfig(minutes=args.minutes, learning_rate=1e-3, seed=7)
    )
    return _measure(network, corpus, best.history[-1])


def agent(algo: str, reward: str, args: Namespace, corpus: Corpus, seed: int = 0) -> Row:
    paid: Any = {"constant": constant, "base": args.run / "base", "chrf": "chrf"}.get(reward)
    refit = None
    if paid is None:
        paid = load_reward(args.run / "reward")
        if reward == "tuned":
            paid = tune_for_bleu(paid, corpus)
        else:
            refitter = irl.Refitter(paid, corpus.held_out[:200], seed)
            refit = (refitter, refitter.pairs)
    env = make_sb3_env(64, reward=paid, data=corpus, vocabulary=args.run / "start")
    config = TrainingConfig(
        algo=algo,
        minutes=args.minutes,
        evaluations=3,
        seed=seed,
        refits=None if algo == ALGORITHMS[0] else 3,
    )
    trained = train_agent(env, corpus, config, AgentConfig(), refit=refit)
    return _measure(trained.network, corpus, trained.best.history[-1])


def _measure(network: Network, corpus: Corpus, last: dict[str, float]) -> Row:
    sources, references = sides(test_pairs(corpus))
    beam = corpus_scores(
        translate(network, sources), references, tokenizer_for(corpus.languages[1])
    )
    return {"outputs": translate(network, sources, beam=1), "beam": beam["bleu"], "last": last}


def main() -> None:
    args = study_parser(__doc__, minutes=3).parse_args()
    search = partial(agent, "expert-iteration")
    jobs = {
        "start": partial(likelihood, False),
        "likelihood continued (control)": partial(likelihood, True),
        **{algo: partial(agent, algo, "learned") for algo in ALGORITHMS},
        **{
            f"expert-iteration, seed {seed}": partial(search, "learned", seed=seed)
            for seed in (1, 2)
        },
        "self-training, no reward (control)": partial(search, "constant"),
        "grpo, constant reward (control)": partial(agent, "grpo", "constant"),
        "base's log-probability as the reward (control)": partial(search, "base"),
        "weights tuned for dev BLEU (control)": partial(search, "tuned"),
        "chrF as the reward (control)": partial(search, "chrf"),
    }
    columns = {
        "BLEU, beam 5": lambda row: f"{row['beam']:.1f}",
        "last dev BLEU": lambda row: f"{row['last']['bleu']:.1f}" if row["last"] else "",
        "CPU minutes": lambda row: f"{row['cpu_seconds'] / 60:.1f}",
    }
    print_table(load_corpus(args.data, args.pair), compute_rows(args, jobs), columns)


if __name__ == "__main__":
    main()
