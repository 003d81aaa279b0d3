"""Write a policy that began as a Hugging Face model as a Transformers or CTranslate2 folder."""

import logging
import shutil
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from nmt_env.toolkit.errors import InputError
lazy from nmt_env.toolkit.models.builtin import BuiltinNetwork
lazy from nmt_env.toolkit.models.export import USAGE, export_ctranslate2, export_transformers
lazy from nmt_env.toolkit.models.folder import load_network, within_run
lazy from nmt_env.toolkit.models.huggingface import HuggingFaceNetwork

from .. import options

logger = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="a new or empty folder"
    )
    parser.add_argument(
        "--format",
        choices=("transformers", "ctranslate2"),
        default="transformers",
        help="(default: transformers)",
    )
    options.add_pair(parser)


def main(args: Namespace) -> None:
    if args.out.exists() and any(args.out.iterdir()):
        raise InputError(f"{args.out} is not empty")

    network = load_network(within_run(args.model, "policy"), args.pair)
    if isinstance(network, BuiltinNetwork):
        raise InputError(f"{args.model} is a built-in network, which Transformers cannot represent")

    assert isinstance(network, HuggingFaceNetwork)
    write = export_transformers if args.format == "transformers" else export_ctranslate2
    args.out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.out.parent) as temporary:  # It appears whole.
        written = Path(temporary) / "export"
        write(network, written)
        # An empty folder is filled, because Windows cannot replace one.
        for path in list(written.iterdir()) if args.out.exists() else [written]:
            shutil.move(path, args.out)
    if prefix := network.vocabulary.prefix:
        logger.info("start each source with %r", prefix)
    if args.format == "ctranslate2":
        logger.info(
            "give translate_batch the target_prefix and suppress_sequences in %s", args.out / USAGE
        )
