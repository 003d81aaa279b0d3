"""Score translations with BLEU and chrF.

± is a 95% bootstrap interval, and p is from a paired bootstrap test against the first file.
"""

import json
from argparse import ArgumentParser, Namespace

from nmt_env.toolkit.text.corpus import parse_pair
from nmt_env.toolkit.text.lines import read_parallel
lazy from nmt_env.toolkit.text.metrics import compare, tokenizer_for

from .. import options
lazy from .. import tables


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "hypotheses", nargs="+", metavar="HYPOTHESES", help="one file for each system"
    )
    parser.add_argument(
        "--reference",
        action="append",
        required=True,
        metavar="FILE",
        help="the human translations; repeat it for each further set",
    )
    parser.add_argument(
        "--tokenize",
        choices=("13a", "intl", "zh", "char", "ja-mecab", "ko-mecab", "none"),
        help="BLEU's tokenizer (default: by the script of --pair's target, or of the references)",
    )
    options.add_pair(parser)
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


def main(args: Namespace) -> None:

    files = read_parallel(*args.reference, *args.hypotheses, raw=True)
    (references, *more), outputs = files[: len(args.reference)], files[len(args.reference) :]
    systems: dict[str, list[str]] = {}
    for number, (name, lines) in enumerate(zip(args.hypotheses, outputs, strict=True), 1):
        systems[f"{name} ({number})" if name in systems else name] = lines
    language = parse_pair(args.pair)[1] if args.pair else ""
    tokenize = args.tokenize or tokenizer_for(language, references)
    comparison = compare(systems, references, tokenize, more)
    if args.json:
        print(json.dumps(comparison, indent=2))
    else:
        print(f"{tables.systems_table(comparison)}\n\n{tables.signatures(comparison)}")
