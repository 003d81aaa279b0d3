"""A finished run's agent beside its controls, all from its anchor.

Each agent trains as `train-agent` does. The study resumes where it stopped.
"""

from argparse import Namespace
from dataclasses import replace
from functools import partial

from nmt_cli.pipeline.adaptation import for_practice
from nmt_cli.pipeline.estimate import minutes
from nmt_cli.pipeline.plan import Plan, pairs_for_adapting
from nmt_cli.pipeline.record import Record

import irl
from agents import AgentConfig, TrainingConfig, train_agent
from benchmarks.study import Row, compute_rows, print_table, study_parser, test_pairs
from nmt_env import load_corpus, load_network, load_reward, make_sb3_env, translate
from nmt_env.toolkit.models.network import Network
from nmt_env.toolkit.text.corpus import Corpus, sides


def constant(sources: list[str], translations: list[str]) -> list[float]:
    return [0.0] * len(sources)


def stored(name: str, args: Namespace, corpus: Corpus) -> Row:
    return _measure(load_network(args.run / name), corpus, {})


def likelihood(args: Namespace, corpus: Corpus) -> Row:
    """The anchor's own training, for as long as `run --dry-run` allows the agents."""
    plan = _plan(args)
    config, times = plan.anchor or plan.start, minutes(plan, corpus)
    longer = sum(times[name] for name in plan.agents) / times[plan.anchor_name]
    config = replace(config, epochs=round(longer * config.epochs), seed=8)
    network = load_network(args.run / plan.anchor_name)
    best = irl.pretrain(network, corpus, config)
    return _measure(network, corpus, best.history[-1])


def agent(algo: str, learned: bool, args: Namespace, corpus: Corpus) -> Row:
    """Its last state is kept: a control that falls back on the anchor would say nothing."""
    plan, config = _plan(args), TrainingConfig(algo=algo, refits=1)
    if plan.model:  # As `run --model` does.
        corpus = for_practice(pairs_for_adapting(corpus))
        config = (
            replace(plan.training, algo=algo) if plan.training.family == config.family else config
        )
    paid = load_reward(args.run / "reward") if learned else constant
    refitter = irl.Refitter(paid, corpus.held_out) if learned and corpus.held_out else None
    env = make_sb3_env(64, reward=paid, data=corpus, vocabulary=args.run / plan.anchor_name)
    config = replace(config, evaluations=1, keep_last=True)
    trained = train_agent(env, corpus, config, refit=refitter and (refitter, refitter.pairs))
    return _measure(trained.network, corpus, trained.best.history[-1])


def _plan(args: Namespace) -> Plan:
    """From the run's record, so that a control can begin before the run has finished."""
    saved = Record.read(args.run).settings
    kinds = dict.fromkeys(("pretraining", "start", "anchor"), irl.PretrainConfig)
    kinds |= {"reward": irl.RewardConfig, "agent": AgentConfig}
    kinds |= dict.fromkeys(("training", "polish"), TrainingConfig)
    saved["reward"]["judges"] = tuple(saved["reward"]["judges"])
    stages = {name: kind(**saved[name]) for name, kind in kinds.items() if saved.get(name)}
    return Plan(**stages, model=saved["model"])


def _measure(network: Network, corpus: Corpus, last: dict[str, float]) -> Row:
    """Greedy `outputs` on the test sets. `last` is the dev scores at the end of training."""
    return {"outputs": translate(network, sides(test_pairs(corpus))[0], 1), "last": last}


def main() -> None:
    args = study_parser(__doc__).parse_args()
    plan = _plan(args)
    jobs = {
        "policy": partial(stored, "policy"),
        **({"mapo": partial(stored, "searched")} if plan.polish else {}),
        "anchor": partial(stored, plan.anchor_name),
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
