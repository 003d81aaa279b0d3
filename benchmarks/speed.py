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
from tabulate import tabulate

import irl
from benchmarks import peers
from benchmarks.joey import Joey
from benchmarks.study import test_pairs
from benchmarks.timing import Finished, command, nmt_irl, rate
from nmt_env import load_corpus, load_network, load_reward, make_sb3_env, translate
from nmt_env.toolkit.models.hardware import fast_dtype, mixed_precision
from nmt_env.toolkit.text.corpus import Corpus, sides
from nmt_env.toolkit.text.metrics import corpus_scores
from nmt_env.toolkit.training.examples import BatchStream, encode_pairs, training_examples
from nmt_env.toolkit.training.likelihood import pairs_nll
from nmt_env.toolkit.training.optimiser import Optimiser

ID = "nmt_env:Translate-v0"
Line = tuple[str, str, str, str]  # work, ours, peer, ratio
FINE_TUNE = f"""
import dataclasses, sys, irl, nmt_env, nmt_cli.main
nmt_cli.main.prepare_process()
table, epochs, out = sys.argv[1:]
corpus = dataclasses.replace(nmt_env.load_corpus(table, "en-de").rejoined(), dev=[])
network = nmt_env.load_network("{peers.T5}", "en-de")
irl.pretrain(network, corpus, irl.PretrainConfig(epochs=float(epochs)))
nmt_env.save_network(network, out)
"""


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
        for setting in ("1", "") if fast_dtype(torch.device("cpu")) != torch.float32 else ("",):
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


def to_bleu(args: Namespace, corpus: Corpus) -> Iterator[Line]:
    """Recurrent networks. Then each tool translates with the model that it has just trained."""
    python = peers.python_of("joey", args.peers)
    sources, references = sides(corpus.dev + test_pairs(corpus))
    with tempfile.TemporaryDirectory() as temporary:
        folder, data = Path(temporary), ("--data", args.data, "--pair", corpus.pair)
        for epochs in (0.5, 1, 1.5, 2, 3, 4):  # The rate decays to the end, so each is its own run.
            model = folder / f"ours-{epochs}"
            seconds = nmt_irl("pretrain", *data, "--epochs", epochs, "--out", model).seconds
            history = json.loads((model / "training.json").read_bytes())["results"]["history"]
            if (bleu := history[-1]["bleu"]) >= args.bleu:
                break
        joey = Joey(python, folder, corpus, load_network(model).vocabulary)
        other, reached = joey.time_to_bleu(args.bleu, limit=10 * seconds)
        yield (
            f"Time to {args.bleu:g} dev BLEU, greedy",
            f"{seconds:.0f} s (BLEU {bleu:.1f})",
            f"Joey NMT {other:.0f} s (BLEU {reached:.1f})",
            f"{'over ' * (reached < args.bleu)}{other / seconds:.1f}x",
        )
        ours = nmt_irl("translate", model, text="\n".join(sources))
        theirs = min(joey.translate(sources, size) for size in (16, 64))
        work = f"`translate`, recurrent, beam 5, {len(sources):,} lines"
        yield _translation(work, ours, "Joey NMT", theirs, references)


def _translation(work: str, ours: Finished, peer: str, theirs: Finished, gold: list[str]) -> Line:
    def shown(run: Finished) -> str:
        return f"{run.seconds:.0f} s (BLEU {corpus_scores(run.lines, gold)['bleu']:.1f})"

    return work, shown(ours), f"{peer} {shown(theirs)}", f"{theirs.seconds / ours.seconds:.1f}x"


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
    old = peers.python_of("0.3.0", args.peers)
    for work, code, peer, peer_code in [
        ("Stock PPO on `make_sb3_env(64)`", peers.STOCK_PPO, "the same", peers.STOCK_PPO),
        ("`SentencePPO`", peers.SENTENCE_PPO, "stock PPO on `DummyVecEnv`", peers.DUMMY_PPO),
    ]:
        ours = float(command("-c", code).lines[-1])
        theirs = float(command("-I", "-c", peer_code, python=old).lines[-1])
        yield (
            work,
            f"{ours:,.0f} tokens/s",
            f"{peer} in 0.3.0: {theirs:,.0f}",
            f"{ours / theirs:.1f}x",
        )


def t5(args: Namespace, corpus: Corpus) -> Iterator[Line]:
    sources, references = sides(corpus.dev[: args.lines])
    model, text = (peers.T5, "--pair", "en-de"), "\n".join(sources)
    python = peers.python_of("ctranslate2", args.peers)
    with tempfile.TemporaryDirectory() as folder:
        nmt_irl("export", *model, "--format", "ctranslate2", "--out", folder)
        for precision, settings in [("int8", ["--int8", "--int8 --margin 1"]), ("float32", [""])]:
            theirs = command("-c", peers.CTRANSLATE2, folder, precision, text=text, python=python)
            for options in settings:
                work = f"`{f'translate {options}'.strip()}`, t5-small, beam 5, {len(sources)} lines"
                ours = nmt_irl("translate", *model, *options.split(), text=text)
                yield _translation(work, ours, f"CTranslate2 in {precision}", theirs, references)


def encoder(args: Namespace, corpus: Corpus) -> Iterator[Line]:
    """The peer gives only the cosine. Both are at their defaults."""
    name = load_reward(args.reward).parts[0].encoder.name
    python = peers.python_of("sentence-transformers", args.peers)
    with tempfile.TemporaryDirectory() as folder:
        x, y = files = Path(folder, "x"), Path(folder, "y")
        for path, lines in zip(files, sides(corpus.dev[: args.lines]), strict=True):
            path.write_text("\n".join(lines), "utf-8")
        ours = nmt_irl("filter", args.reward, "--source", x, "--target", y, "--scores").seconds
        theirs = command("-c", peers.SENTENCE_TRANSFORMERS, name, x, y, python=python).seconds
    work = f"`filter --scores` on {name}, {args.lines} pairs"
    yield work, f"{ours:.0f} s", f"sentence-transformers {theirs:.0f} s", f"{theirs / ours:.1f}x"


def fine_tuning(args: Namespace, corpus: Corpus) -> Iterator[Line]:
    """The peer makes one pass over 1,000 pairs, at the better of two rates. Ours gets ever more
    of a pass, until it is as good. Each model translates dev greedily, untimed."""
    sources, references = sides(corpus.dev[: args.lines])
    pairs = (corpus.train + corpus.held_out)[:1000]

    def trained(code: str, setting: float) -> tuple[float, Finished]:
        with tempfile.TemporaryDirectory() as temporary:
            table, out = Path(temporary, "pairs.tsv"), Path(temporary, "model")
            table.write_text("".join(f"{x}\t{y}\n" for x, y in pairs), "utf-8")
            run = command("-c", code, table, setting, out)
            lines = translate(str(out), sources, 1, pair="en-de", int8=True)
        return corpus_scores(lines, references)["bleu"], run._replace(lines=lines)

    target, theirs = max(trained(peers.FINE_TUNE, rate) for rate in (1e-3, 2e-3))
    for epochs in (0.4, 0.6, 0.8, 1):
        bleu, ours = trained(FINE_TUNE, epochs)
        if bleu >= target:
            break
    work = f"Fine-tuning t5-small, in {ours.megabytes:,.0f} MB against {theirs.megabytes:,.0f}"
    yield _translation(work, ours, "`Seq2SeqTrainer`", theirs, references)


PARTS = {
    part.__name__: part
    for part in (startup, pretraining, to_bleu, environment, rl, t5, encoder, fine_tuning)
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, help="a folder written by `nmt-irl run`")
    parser.add_argument("--reward", type=Path, help="a reward on an encoder alone")
    add_corpus(parser)
    parser.add_argument("--peers", type=Path, default=Path("runs/peers"), help="for their venvs")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--lines", type=int, default=300, help="for the pretrained models")
    parser.add_argument("--bleu", type=float, default=30, help="that both tools train to")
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
