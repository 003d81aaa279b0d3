"""Speed beside the peers: each ratio from one run, with the same threads, data and model size."""

import os
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from nmt_cli.options import add_corpus
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv
from tabulate import tabulate

import irl
from agents import AgentConfig, SentencePPO, TranslationPolicy
from benchmarks import peers
from irl.step_training import global_loss, local_loss, new_step_scores
from nmt_env import load_corpus, load_network, load_reward, make_sb3_env
from nmt_env.models.hardware import fast_dtype, mixed_precision
from nmt_env.text.corpus import Corpus, sides
from nmt_env.text.metrics import corpus_scores
from nmt_env.training.examples import BatchStream, encode_pairs, training_examples
from nmt_env.training.likelihood import pairs_nll
from nmt_env.training.optimiser import Optimiser

ID = "nmt_env:Translate-v0"
Line = tuple[str, str, str, str]  # work, ours, peer, ratio


def rate(work: Callable[[int], float], warm: int, timed: int) -> float:
    """Units for each second, where `work(step)` returns the units that it did."""
    for step in range(warm):
        work(step)
    started = time.perf_counter()
    return sum(work(warm + step) for step in range(timed)) / (time.perf_counter() - started)


def command(*arguments: object, text: str = "") -> tuple[float, list[str]]:
    started = time.perf_counter()
    output = subprocess.run(
        [sys.executable, *map(str, arguments)],
        input=text,
        capture_output=True,
        text=True,
        check=True,
    )
    return time.perf_counter() - started, output.stdout.splitlines()


def startup(args: Namespace, corpus: Corpus) -> Iterator[Line]:
    for name, arguments in [
        ("--help", ("-m", "nmt_cli", "--help")),
        ("import nmt_env", ("-c", "import nmt_env")),
    ]:
        yield f"`{name}`", f"{min(command(*arguments)[0] for _ in range(3)):.2f} s", "", ""


def pretraining(args: Namespace, corpus: Corpus) -> Iterator[Line]:
    vocabulary, python = irl.learn_vocabulary(corpus), peers.joey_python(args.joey)
    batches = BatchStream(training_examples(vocabulary, corpus.train), corpus.batch_size, 0)
    for architecture in ("recurrent", "transformer"):
        with tempfile.TemporaryDirectory() as folder:
            peer, size = peers.joey_tokens_per_second(
                python, Path(folder), corpus, vocabulary, architecture
            )
        for setting in ("1", ""):
            os.environ["NMT_IRL_FLOAT32"] = setting
            fast_dtype.cache_clear()
            network = irl.new_network(
                corpus, irl.PretrainConfig(architecture=architecture), vocabulary
            )
            optimiser = Optimiser(network.train(), 1e-3)

            def update(step: int, network=network, optimiser=optimiser) -> float:
                with mixed_precision(network.device):
                    loss = pairs_nll(network, batches[step % 10])
                loss.backward()
                optimiser.step()
                return sum(len(target) for _, target in batches[step % 10])

            ours, own = rate(update, 10, 10), sum(p.numel() for p in network.parameters())
            work = f"Pretraining, {architecture}, {str(fast_dtype(network.device)).split('.')[1]}"
            yield (
                work,
                f"{ours:,.0f} tokens/s ({own / 1e6:.1f}M)",
                f"Joey NMT {peer:,.0f} ({size / 1e6:.1f}M)",
                f"{ours / peer:.1f}x",
            )


def global_training(args: Namespace, corpus: Corpus) -> Iterator[Line]:
    config = irl.RewardConfig()
    steps = new_step_scores(load_network(args.run / "base"), config)
    optimiser = Optimiser(steps, 0.0, muon=False)
    batches = BatchStream(
        training_examples(steps.network.vocabulary, corpus.train), config.batch_size, 0
    )

    def speed(loss: Callable) -> float:
        def update(step: int) -> float:
            loss(batches[step % 16]).backward()
            optimiser.step(0.0)
            return len(batches[step % 16])

        return rate(update, 16, 16)

    ours, local = (
        speed(lambda b: global_loss(steps, b, config)[0]),
        speed(lambda b: local_loss(steps, b)),
    )
    yield (
        "Global training, beam 5",
        f"{ours:.0f} sentences/s",
        f"our likelihood step {local:.0f}",
        f"{local / ours:.1f}x the cost",
    )


def environment(args: Namespace, corpus: Corpus) -> Iterator[Line]:
    """Each environment writes the references of the sources that it draws."""
    reward = load_reward(args.run / "reward")
    options = {"reward": reward, "data": corpus, "split": "train"}
    golds = {
        tuple(source): target for source, target in encode_pairs(reward.vocabulary, corpus.train)
    }

    def speed(observation: dict, step: Callable, warm: int, timed: int) -> float:
        def work(_: int) -> float:
            nonlocal observation
            columns = (
                np.atleast_2d(observation[key])
                for key in ("source", "source_length", "target_length")
            )
            paths = [
                (golds[tuple(s[: n[0]].tolist())], t[0]) for s, n, t in zip(*columns, strict=True)
            ]
            observation = step(np.array([path[min(at, len(path) - 1)] for path, at in paths]))
            return sum(at < len(path) for path, at in paths)

        return rate(work, warm, timed)

    single, batched, sb3 = (
        gym.make(ID, **options),
        gym.make_vec(ID, 256, **options),
        make_sb3_env(256, **options),
    )

    def step_single(actions: np.ndarray) -> dict:
        observation, _, terminated, *_ = single.step(actions[0])
        return single.reset()[0] if terminated else observation

    one = speed(single.reset(seed=0)[0], step_single, 200, 600)
    bare = rate(lambda i: _bare_steps(reward, corpus.train[256 * i : 256 * i + 256]), 1, 2)
    yield (
        "The bare reward, 256 at once",
        f"{bare:,.0f} steps/s",
        f"one `gym.make` {one:,.0f}",
        f"{bare / one:.0f}x",
    )
    for name, ours in [
        ("gym.make_vec", speed(batched.reset(seed=0)[0], lambda a: batched.step(a)[0], 30, 40)),
        ("make_sb3_env", speed(sb3.reset(), lambda a: sb3.step(a)[0], 30, 40)),
    ]:
        yield (
            f"`{name}`, 256 at once",
            f"{ours:,.0f} steps/s",
            f"the bare reward {bare:,.0f}",
            f"{ours / bare:.0%}",
        )


@torch.no_grad()
def _bare_steps(reward, pairs) -> int:
    """Encode once, take an average reference's steps in lockstep, and pay the ending."""
    examples, (network, head, _) = encode_pairs(reward.vocabulary, pairs), reward.scorer()
    steps = round(np.mean([len(target) for _, target in examples]))
    state, inputs = (
        network.start([source for source, _ in examples]),
        torch.full((len(pairs), 1, 1), 300),
    )
    for _ in range(steps):
        hidden, state = network.decode(state, inputs)
        head(hidden)
    reward.ending(*sides(pairs))
    return steps * len(pairs)


def rl(args: Namespace, corpus: Corpus) -> Iterator[Line]:
    """One pass of PPO over each rollout, with the same policy and reward."""
    options = {
        "reward": load_reward(args.run / "reward"),
        "data": corpus,
        "vocabulary": args.run / "start",
    }
    stock = PPO(
        TranslationPolicy,
        DummyVecEnv([lambda: gym.make(ID, **options, split="dev")] * 16),
        n_steps=32,
        batch_size=256,
        n_epochs=1,
        gamma=1.0,
        learning_rate=1e-5,
    )
    config = AgentConfig(update_epochs=1, kl=0.0, learning_rate=1e-5, batch_size=64)
    ours = SentencePPO(TranslationPolicy, make_sb3_env(1, **options), config)

    def speed(model, timed: int) -> float:
        def work(_: int) -> float:
            before = model.num_timesteps
            return model.learn(1, reset_num_timesteps=False).num_timesteps - before

        return rate(work, 1, timed)

    fast, slow = speed(ours, 5), speed(stock, 1)
    yield (
        "RL, updates included",
        f"{fast:,.0f} tokens/s",
        f"stock PPO on `DummyVecEnv` {slow:,.0f}",
        f"{fast / slow:.0f}x",
    )


def t5(args: Namespace, corpus: Corpus) -> Iterator[Line]:
    sources, references = sides(corpus.dev[: args.lines])

    def run(*arguments: object) -> tuple[float, str]:
        seconds, lines = command(*arguments, text="\n".join(sources))
        return seconds, f"{seconds:.0f} s (BLEU {corpus_scores(lines, references)['bleu']:.1f})"

    model = (peers.T5, "--pair", "en-de")
    with tempfile.TemporaryDirectory() as folder:
        command("-m", "nmt_cli", "export", *model, "--format", "ctranslate2", "--out", folder)
        seconds, ours = run("-m", "nmt_cli", "translate", *model, "--beam", 5)
        for name, code in [
            ("Transformers", peers.GENERATE),
            ("CTranslate2 float32", peers.CTRANSLATE2),
        ]:
            other, shown = run("-c", code, folder)
            yield (
                f"`translate` t5-small, beam 5, {len(sources)} lines",
                ours,
                f"{name} {shown}",
                f"{other / seconds:.1f}x",
            )


PARTS = {
    part.__name__: part for part in (startup, pretraining, global_training, environment, rl, t5)
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, required=True, help="a folder written by `nmt-irl run`")
    add_corpus(parser)
    parser.add_argument("--joey", type=Path, default=Path("runs/joey"), help="Joey NMT's venv")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--lines", type=int, default=600, help="for t5-small")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    os.environ["OMP_NUM_THREADS"] = str(args.threads)
    corpus, lines = load_corpus(args.data, args.pair), []
    for name in args.only:
        for line in PARTS[name](args, corpus):
            print(*line, sep=" | ", file=sys.stderr)
            lines.append(line)
    print(tabulate(lines, ["work", "nmt-irl", "against", "ratio"], tablefmt="github"))


if __name__ == "__main__":
    main()
