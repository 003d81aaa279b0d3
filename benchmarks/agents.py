"""Every agent and its controls, each for the same time from the run's start/ and reward/.

The rows named "whole run" train for as long as `run` does, and expert iteration then takes over
from anchor/. The study resumes where it stopped.
"""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import Any

from nmt_cli.pipeline.anchor import ANCHOR_KL

import irl
from agents import AgentConfig, TrainingConfig, train_agent
from benchmarks.study import Row, compute_rows, print_table, study_parser, test_pairs
from benchmarks.tuning import tune_for_bleu
from nmt_env import load_corpus, load_network, load_reward, make_sb3_env, translate
from nmt_env.toolkit.models.hardware import mixed_precision
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.text.corpus import Corpus, sides
from nmt_env.toolkit.text.metrics import corpus_scores, tokenizer_for

ALGORITHMS = ("expert-iteration", "rloo", "grpo", "a2c", "ppo", "mrt", "sb3-ppo")


def constant(sources: list[str], translations: list[str]) -> list[float]:
    return [0.0] * len(sources)


def stored(name: str, args: Namespace, corpus: Corpus) -> Row:
    return _measure(load_network(args.run / name), corpus, {})


def likelihood(whole: bool, args: Namespace, corpus: Corpus) -> Row:
    """A long run needs a higher rate and more dropout to go on gaining."""
    network = load_network(args.run / "start")
    config = irl.PretrainConfig(minutes=args.minutes, learning_rate=1e-3, seed=7)
    if whole:
        config = irl.PretrainConfig(epochs=args.epochs, learning_rate=3e-3, dropout=0.3, seed=7)
    return _measure(network, corpus, irl.pretrain(network, corpus, config).history[-1])


def agent(
    algo: str,
    reward: str,
    args: Namespace,
    corpus: Corpus,
    *,
    model: str = "start",
    kl: float | None = None,
    seed: int = 0,
    whole: bool = False,
) -> Row:
    """With `whole`, this is `train-agent` at its default length."""
    paid: Any = {"constant": constant, "base": args.run / "base", "chrf": "chrf"}.get(reward)
    refit = None
    if paid is None:
        paid = load_reward(args.run / "reward")
        if reward == "tuned":
            paid = tune_for_bleu(paid, corpus)
        else:
            refitter = irl.Refitter(paid, corpus.held_out[: None if whole else 200], seed)
            refit = (refitter, refitter.pairs)
    env = make_sb3_env(64, reward=paid, data=corpus, vocabulary=args.run / model)
    config = TrainingConfig(algo=algo, seed=seed)
    if not whole:
        refits = None if algo == ALGORITHMS[0] else 3
        config = replace(config, minutes=args.minutes, evaluations=2, refits=refits)
    trained = train_agent(env, corpus, config, AgentConfig(kl=kl), refit=refit)
    return _measure(trained.network, corpus, trained.best.history[-1])


def _measure(network: Network, corpus: Corpus, last: dict[str, float]) -> Row:
    """`outputs` are of the state that is best on dev, and `last` is the dev scores at the end."""
    sources, references = sides(test_pairs(corpus))
    with mixed_precision(network.device):
        greedy, beam = (translate(network, sources, width) for width in (1, 5))
    bleu = corpus_scores(beam, references, tokenizer_for(corpus.languages[1]))["bleu"]
    return {"outputs": greedy, "beam": bleu, "last": last}


def main() -> None:
    parser = study_parser(__doc__, minutes=1.5)
    parser.add_argument("--epochs", type=float, default=64, help="of the long likelihood control")
    args = parser.parse_args()
    search = partial(agent, "expert-iteration")
    short = {
        "start": partial(stored, "start"),
        "likelihood continued (control)": partial(likelihood, False),
        **{algo: partial(agent, algo, "learned") for algo in ALGORITHMS},
        "self-training, no reward (control)": partial(search, "constant"),
        "grpo, constant reward (control)": partial(agent, "grpo", "constant"),
        "grpo, base's log-probability (control)": partial(agent, "grpo", "base"),
        "grpo, weights tuned for dev BLEU (control)": partial(agent, "grpo", "tuned"),
        "grpo, chrF (control)": partial(agent, "grpo", "chrf"),
    }
    anchored = partial(search, model="anchor", kl=ANCHOR_KL, whole=True)
    whole = {
        "whole run, likelihood (control)": partial(likelihood, True),
        "whole run, anchor": partial(stored, "anchor"),
        "whole run, seed 0": partial(stored, "policy"),
        **{f"whole run, seed {s}": partial(anchored, "learned", seed=s) for s in (1, 2)},
        "whole run, expert iteration from the start": partial(search, "learned", whole=True),
        "whole run, grpo": partial(agent, "grpo", "learned", whole=True),
        "whole run, grpo, kl 0.4": partial(agent, "grpo", "learned", kl=0.4, whole=True),
    }
    columns = {
        "BLEU, beam 5": lambda row: f"{row['beam']:.1f}",
        "last dev BLEU": lambda row: f"{row['last']['bleu']:.1f}" if row["last"] else "",
        "CPU minutes": lambda row: f"{row['cpu_seconds'] / 60:.1f}",
    }
    corpus, rows = load_corpus(args.data, args.pair), compute_rows(args, whole | short)
    for names in (short, whole):
        print_table(corpus, {name: rows[name] for name in names if name in rows}, columns)


if __name__ == "__main__":
    main()
