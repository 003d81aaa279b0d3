"""What the studies share: their options, rows that are computed once, and the table."""

import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from nmt_cli.options import add_corpus
from nmt_cli.pipeline.workers import run_all
from tabulate import tabulate

from nmt_env.toolkit.models.folder import write_json
from nmt_env.toolkit.text.corpus import Corpus, Pair, load_corpus, sides
from nmt_env.toolkit.text.metrics import compare, tokenizer_for

Row = dict[str, Any]


def study_parser(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("--run", type=Path, required=True, help="a folder written by `nmt-irl run`")
    parser.add_argument("--out", type=Path, required=True, help="finished rows are kept here")
    add_corpus(parser)
    parser.add_argument("--only", nargs="+", metavar="WORD", help="compute only rows so named")
    return parser


def test_pairs(corpus: Corpus) -> list[Pair]:
    return [pair for pairs in corpus.tests.values() for pair in pairs]


def compute_rows(args: Namespace, jobs: Mapping[str, Callable[..., Row]]) -> dict[str, Row]:
    """Call each job that has no saved row with (args, corpus), a thread each. Returns all rows."""
    args.out.mkdir(parents=True, exist_ok=True)
    paths = {name: args.out / f"{name.replace(' ', '-')}.json" for name in jobs}
    wanted = [name for name in jobs if not args.only or any(word in name for word in args.only)]
    run_all([partial(_save, paths[n], jobs[n], args) for n in wanted if not paths[n].exists()])
    return {name: json.loads(path.read_bytes()) for name, path in paths.items() if path.exists()}


def print_table(
    corpus: Corpus, rows: Mapping[str, Row], columns: Mapping[str, Callable[[Row], str]]
) -> None:
    """Each row's `outputs` on the test sets, with p against the first row, and further columns."""
    if not rows:
        return
    outputs = {name: row["outputs"] for name, row in rows.items()}
    result = compare(outputs, sides(test_pairs(corpus))[1], tokenizer_for(corpus.languages[1]))
    lines = []
    for name, own in result["systems"].items():
        p_value = "" if own["bleu_p"] is None else f"{own['bleu_p']:.3f}"
        scores = [f"{own['bleu']:.1f}", p_value, f"{own['chrf']:.1f}", f"{own['length_ratio']:.2f}"]
        lines.append([name, *scores, *(cell(rows[name]) for cell in columns.values())])
    headers = ["", "BLEU", "p", "chrF", "length", *columns]
    print(tabulate(lines, headers, tablefmt="github", disable_numparse=True), end="\n\n")


def _save(path: Path, job: Callable[..., Row], args: Namespace) -> None:
    started = time.process_time()
    row = job(args, load_corpus(args.data, args.pair))
    write_json(path, {**row, "cpu_seconds": time.process_time() - started})
