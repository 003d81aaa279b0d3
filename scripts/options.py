"""Options that several commands share."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, get_args

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.settings import Settings
from nmt_env.toolkit.text.corpus import Corpus, load_corpus

S = TypeVar("S", bound=Settings)

MODEL_HELP = "a model or reward folder, or a Hugging Face name or folder"


def add_pair(parser: ArgumentParser) -> None:
    parser.add_argument("--pair", help="source and target language, such as en-de")


def add_corpus(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        help="a corpus folder, a .tsv or .jsonl file, or multi30k (default: synthetic en-de)",
    )
    add_pair(parser)


def add_training(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the output folder")
    add_corpus(parser)
    parser.add_argument("--overwrite", action="store_true", help="discard an earlier run in DIR")


def add_features(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--feature",
        action="append",
        default=[],
        metavar="MODULE:FUNCTION",
        help="a sentence-level feature of your own; may be repeated",
    )


def add_parallel_files(parser: ArgumentParser) -> None:
    parser.add_argument("reward", metavar="REWARD", help="a reward folder")
    parser.add_argument("--source", required=True, metavar="FILE", help="one sentence a line")
    parser.add_argument("--target", required=True, metavar="FILE", help="their translations")
    add_pair(parser)
    add_features(parser)


def add_settings(
    parser: ArgumentParser, kind: type[Settings], prefix: str = "", only: str = ""
) -> None:
    """One option for each field of `kind`, or for those named in `only`."""
    for entry in fields(kind):
        if only and entry.name not in only.split():
            continue
        options: dict[str, Any] = {"help": entry.metadata["help"], "default": None}
        if entry.type is bool:
            options["action"] = "store_true"
        else:
            options["type"] = (get_args(entry.type) or [entry.type])[0]
            options["choices"] = entry.metadata["choices"]
            options["metavar"] = None if options["choices"] else "N"
            several = isinstance(entry.default, tuple)
            options["nargs"] = "*" if several else None
            if entry.default is not None:
                options["help"] += (
                    f" (default: {' '.join(entry.default) if several else entry.default})"  # type: ignore[arg-type]
                )
        options["help"] = f"{prefix}: {options['help']}" if prefix else options["help"]
        name = f"{prefix}_{entry.name}".lstrip("_").replace("_", "-")
        parser.add_argument(f"--{name}", **options)


def read_settings(args: Namespace, kind: type[S], prefix: str = "") -> S:
    """The options given, by their prefixed name if they have one."""
    values = {}
    for entry in fields(kind):
        value = getattr(args, f"{prefix}_{entry.name}", getattr(args, entry.name, None))
        if value is not None:
            values[entry.name] = tuple(value) if isinstance(value, list) else value
    return kind(**values)


def read_corpus(args: Namespace, model: str | None = None) -> Corpus:
    """Without `--pair`, a model folder's own pair is used."""
    pair = args.pair
    if pair is None and model is not None:
        from nmt_env.toolkit.models.folder import read_config

        pair = (read_config(model) or {}).get("pair")
    return load_corpus(args.data, pair)


def import_function(name: str) -> Any:
    """`module:function`, also from the current directory. Only ever named by the user."""
    module, _, function = name.partition(":")
    sys.path.append(str(Path.cwd()))
    try:
        return getattr(import_module(module), function)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"cannot import {name} as MODULE:FUNCTION: {error}") from None


def read_features(names: list[str]) -> dict[str, Any]:
    return {name.partition(":")[2]: import_function(name) for name in names}
