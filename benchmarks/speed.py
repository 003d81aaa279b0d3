"""Speed beside the peers: each ratio from one run, with the same threads, data and model size."""

import json
import os
import sys
import tempfile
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
from benchmarks.joey import Joey
from benchmarks.study import test_pairs
from benchmarks.timing import Finished, command, nmt_irl, rate
from irl.step_training import global_loss, local_loss, new_step_scores
from nmt_env import load_corpus, load_network, load_reward, make_sb3_env
from nmt_env.toolkit.models.hardware import fast_dtype, mixed_precision
from nmt_env.toolkit.text.corpus import Corpus, sides
from nmt_env.toolkit.text.metrics import corpus_scores
from nmt_env.toolkit.training.examples import BatchStream, encode_pairs, training_examples
from nmt_env.toolkit.training.likelihood import pairs_nll
from nmt_env.toolkit.training.optimiser import Optimiser

ID = "nmt_env:Translate-v0"
Line = tuple[str, str, str, str]  # work, ours, peer, ratio


def startup(args: Namespace, corpus: Corpus) -> Iterator[Line]:
    for name, arguments in [
        ("--help", ("-m", "nmt_cli", "--help")),
        ("import nmt_env", ("-c", "import nmt_env")),
    ]:
        yield f"`{name}`", f"{min(command(*arguments).seconds for _ in range(3)):.2f} s", "", ""


def pretraining(args: Namespace, corpus: Corpus) -> Iterator[Line]:
    vocabulary, python = irl.learn_vocabulary(corpus), peers.python_of("joey", args.peers)
    batches = BatchStream(training_examples(vocabulary, corpus.train), corpus.batch_size, 0)
    for architecture in ("recurrent", "transformer"):
        with tempfile.TemporaryDirectory() as folder:
            joey = Joey(python, Path(folder), corpus, vocabulary)
            peer, size = joey.tokens_per_second(architecture)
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


def to_30_bleu(args: Namespace, corpus: Corpus) -> Iterator[Line]:
    """Recurrent networks. Then each tool translates with the model that it has just trained."""
    python = peers.python_of("joey", args.peers)
    sources, references = sides(corpus.dev + test_pairs(corpus))
    with tempfile.TemporaryDirectory() as temporary:
        folder, data = Path(temporary), ("--data", args.data, "--pair", corpus.pair)
        for epochs in (1.5, 2, 3, 4):  # The rate decays to the end, so each is a run of its own.
            model = folder / f"ours-{epochs}"
            seconds = nmt_irl("pretrain", *data, "--epochs", epochs, "--out", model).seconds
            history = json.loads((model / "training.json").read_bytes())["results"]["history"]
            if (bleu := history[-1]["bleu"]) >= 30:
                break
        joey = Joey(python, folder, corpus, load_network(model).vocabulary)
        other, reached = joey.time_to_bleu(30, limit=10 * seconds)
        yield (
            "Time to 30 dev BLEU, greedy",
            f"{seconds:.0f} s (BLEU {bleu:.1f})",
            f"Joey NMT {other:.0f} s (BLEU {reached:.1f})",
            f"{'over ' * (reached < 30)}{other / seconds:.1f}x",
        )
        ours = nmt_irl("translate", model, text="\n".join(sources))
        theirs = min(joey.translate(sources, size) for size in (16, 64))
        work = f"`translate`, recurrent, beam 5, {len(sources):,} lines"
        yield _translation(work, ours, "Joey NMT", theirs, references)


def _translation(work: str, ours: Finished, peer: str, theirs: Finished, gold: list[str]) -> Line:
    def shown(run: Finished) -> str:
        return f"{run.seconds:.0f} s (BLEU {corpus_scores(run.lines, gold)['bleu']:.1f})"

    return work, shown(ours), f"{peer} {shown(theirs)}", f"{theirs.seconds / ours.seconds:.1f}x"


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
        policy_kwargs={"temperature": SentencePPO.temperature},
    )
    config = AgentConfig(update_epochs=1, kl=0.0, learning_rate=1e-5, batch_size=64)
    ours = SentencePPO(TranslationPolicy, make_sb3_env(1, **options), config)

    def speed(model, warm: int, timed: int) -> float:
        def work(_: int) -> float:
            before = model.num_timesteps
            return model.learn(1, reset_num_timesteps=False).num_timesteps - before

        return rate(work, warm, timed)

    fast, slow = speed(ours, 16, 32), speed(stock, 2, 4)
    yield (
        "RL, updates included",
        f"{fast:,.0f} tokens/s",
        f"stock PPO on `DummyVecEnv` {slow:,.0f}",
        f"{fast / slow:.0f}x",
    )


def t5(args: Namespace, corpus: Corpus) -> Iterator[Line]:
    sources, references = sides(corpus.dev[: args.lines])

    model, text = (peers.T5, "--pair", "en-de"), "\n".join(sources)
    with tempfile.TemporaryDirectory() as folder:
        nmt_irl("export", *model, "--format", "ctranslate2", "--out", folder)
        ours = nmt_irl("translate", *model, "--beam", 5, text=text)
        for name, code in [("Transformers", peers.GENERATE), ("CTranslate2", peers.CTRANSLATE2)]:
            python = peers.python_of(name.lower(), args.peers)
            theirs = command("-c", code, folder, text=text, python=python)
            work = f"`translate`, t5-small, beam 5, {len(sources)} lines"
            yield _translation(work, ours, f"{name} float32", theirs, references)


PARTS = {
    part.__name__: part
    for part in (startup, pretraining, to_30_bleu, global_training, environment, rl, t5)
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, required=True, help="a folder written by `nmt-irl run`")
    add_corpus(parser)
    parser.add_argument("--peers", type=Path, default=Path("runs/peers"), help="for their venvs")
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
