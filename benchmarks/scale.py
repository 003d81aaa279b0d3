"""Time and peak memory of each command, from one sentence to a million lines."""

import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

from nmt_cli.options import add_corpus

from benchmarks.timing import Finished, nmt_irl
from nmt_env.toolkit.text.corpus import Corpus, Pair, load_corpus, sides

TINY = Path(__file__).parents[1] / "tests" / "format_1"
Line = tuple[str, Finished]


def _write(path: Path, lines: Iterable[str]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)
    return path


def _files(folder: Path, pairs: Iterable[Pair]) -> tuple[object, ...]:
    sources, targets = sides(pairs)
    return "--source", _write(folder / "x", sources), "--target", _write(folder / "y", targets)


def commands(args: Namespace, corpus: Corpus, folder: Path) -> Iterator[Line]:
    """A long line is six sentences joined."""
    dev = corpus.dev[:960]
    long = [Pair(*map(" ".join, sides(dev[at : at + 6]))) for at in range(0, len(dev), 6)]
    policy, reward = args.run / "policy", args.run / "reward"
    for size, pairs in [("1 line", dev[:1]), (f"{len(dev)} lines", dev), ("as long lines", long)]:
        text, files = "\n".join(sides(pairs)[0]), _files(folder, pairs)
        yield f"`translate`, {size}", nmt_irl("translate", policy, text=text)
        yield f"`translate` with a reward, {size}", nmt_irl("translate", reward, text=text)
        yield f"`score`, {size}", nmt_irl("score", reward, *files)
        yield f"`filter`, {size}", nmt_irl("filter", reward, *files)
        yield f"`evaluate`, {size}", nmt_irl("evaluate", folder / "y", "--reference", folder / "y")
    yield "`probe`, dev", nmt_irl("probe", reward, "--data", args.data, "--pair", corpus.pair)


def training(args: Namespace, corpus: Corpus, folder: Path) -> Iterator[Line]:
    """A small network, so that the cost of handling the data would show."""
    fixed = ("--pair", corpus.pair, "--width", 64, "--layers", 1, "--batch-size", 160)
    for copies, pieces in [(1, 2000), (10, 2000), (1, 32_000)]:
        rows = [f"{x} {n}\t{y} {n}" for n in range(copies) for x, y in corpus.train]
        options = ("--data", _write(folder / "pairs.tsv", rows), "--vocabulary-size", pieces)
        out = ("--epochs", 0.25, "--out", folder / f"{copies}-{pieces}")
        name = f"`pretrain`, a quarter epoch of {len(rows):,} pairs, {pieces:,} subwords"
        yield name, nmt_irl("pretrain", *fixed, *options, *out)


def streaming(args: Namespace, corpus: Corpus, folder: Path) -> Iterator[Line]:
    """Every line is distinct, so none is answered from another."""
    letters = str.maketrans("01234567", "aeinorst")
    for count in (100_000, 1_000_000):
        text = _write(folder / "x", (f"{number:o}".translate(letters) for number in range(count)))
        files = ("--source", text, "--target", text)
        greedy = ("translate", TINY / "model", "--beam", 1)
        yield f"`translate`, tiny model, {count:,} lines", nmt_irl(*greedy, text=text)
        yield f"`score`, tiny model, {count:,} lines", nmt_irl("score", TINY / "model", *files)


def main() -> None:
    parts = {part.__name__: part for part in (commands, training, streaming)}
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, required=True, help="a folder written by `nmt-irl run`")
    add_corpus(parser)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    corpus = load_corpus(args.data, args.pair)
    print("| work | CPU seconds | peak MB |\n|---|---|---|")
    for part in args.only:
        with tempfile.TemporaryDirectory() as folder:
            for name, done in parts[part](args, corpus, Path(folder)):
                print(f"| {name} | {done.seconds:.1f} | {done.megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
