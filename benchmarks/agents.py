"""A finished run's agent beside its controls, all from its anchor.

Each agent trains as `train-agent` does. The study resumes where it stopped.
"""

import json
from argparse import Namespace
from dataclasses import replace
from functools import partial

from nmt_cli.pipeline.adaptation import for_practice
from nmt_cli.pipeline.plan import pairs_for_adapting

import irl
from agents import TrainingConfig, train_agent
from benchmarks.study import Row, compute_rows, print_table, study_parser, test_pairs
from nmt_env import load_corpus, load_network, load_reward, make_sb3_env, translate
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.text.corpus import Corpus, sides


def constant(sources: list[str], translations: list[str]) -> list[float]:
    return [0.0] * len(sources)


def stored(name: str, args: Namespace, corpus: Corpus) -> Row:
    return _measure(load_network(args.run / name), corpus, {})


def likelihood(args: Namespace, corpus: Corpus) -> Row:
    """The anchor's own training over again, which takes about as long as one agent does."""
    results = _results(args)
    name = results["anchor"]
    config = irl.PretrainConfig(**results["settings"][name] | {"seed": 8})
    network = load_network(args.run / name)
    return _measure(network, corpus, irl.pretrain(network, corpus, config).history[-1])


def agent(algo: str, learned: bool, args: Namespace, corpus: Corpus) -> Row:
    """Its last state is kept: a control that falls back on the anchor would say nothing."""
    results, config = _results(args), TrainingConfig(algo=algo, refits=1)
    if results["settings"]["model"]:  # As `run --model` does.
        corpus = for_practice(pairs_for_adapting(corpus))
        same = TrainingConfig(**results["settings"]["training"])
        config = replace(same, algo=algo) if same.family == config.family else config
    paid = load_reward(args.run / "reward") if learned else constant
    refitter = irl.Refitter(paid, corpus.held_out) if learned and corpus.held_out else None
    anchor = args.run / results["anchor"]
    env = make_sb3_env(64, reward=paid, data=corpus, vocabulary=anchor)
    config = replace(config, evaluations=1, keep_last=True)
    trained = train_agent(env, corpus, config, refit=refitter and (refitter, refitter.pairs))
    return _measure(trained.network, corpus, trained.best.history[-1])


def _results(args: Namespace) -> Row:
    return json.loads((args.run / "results.json").read_bytes())


def _measure(network: Network, corpus: Corpus, last: dict[str, float]) -> Row:
    """Greedy `outputs` on the test sets. `last` is the dev scores at the end of training."""
    return {"outputs": translate(network, sides(test_pairs(corpus))[0], 1), "last": last}


def main() -> None:
    args = study_parser(__doc__).parse_args()
    jobs = {
        "policy": partial(stored, "policy"),
        **({"mapo": partial(stored, "searched")} if (args.run / "searched").exists() else {}),
        "anchor": partial(stored, _results(args)["anchor"]),
        "constant reward (control)": partial(agent, "mapo", False),
        "likelihood (control)": likelihood,
        **{algo: partial(agent, algo, True) for algo in ("expert-iteration", "grpo")},
    }
    columns = {
        "last dev BLEU": lambda row: f"{row['last']['bleu']:.1f}" if row["last"] else "",
        "CPU minutes": lambda row: f"{row['cpu_seconds'] / 60:.1f}" if row["last"] else "",
    }
    print_table(load_corpus(args.data, args.pair), compute_rows(args, jobs), columns)


if __name__ == "__main__":
    main()
