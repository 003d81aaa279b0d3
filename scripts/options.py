"""Options that several commands share."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.settings import Settings
from nmt_env.toolkit.text.corpus import Corpus, load_corpus
lazy from nmt_env.toolkit.models.folder import read_config
lazy from nmt_env.toolkit.text.vocabulary import SubwordVocabulary

MODEL_HELP = "a model or reward folder, or a Hugging Face name or folder"


def add_pair(parser: ArgumentParser) -> None:
    parser.add_argument("--pair", help="source and target language, such as en-de")


def add_corpus(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        help="a corpus folder, a TSV, CSV, JSONL or TMX file, or multi30k (default: built in)",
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
    parser: ArgumentParser,
    kind: type[Settings],
    prefix: str = "",
    only: str = "",
    without: str = "",
) -> None:
    """One option for each field of `kind`, or for those in `only`, but none in `without`."""
    for entry in fields(kind):
        if (only and entry.name not in only.split()) or entry.name in without.split():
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


def read_settings[S: Settings](
    args: Namespace, kind: type[S], prefix: str = "", saved: Mapping[str, Any] | None = None
) -> S:
    """The options given, by their prefixed name if they have one, and else the `saved` values."""
    values = {}
    for entry in fields(kind):
        value = getattr(args, f"{prefix}_{entry.name}", getattr(args, entry.name, None))
        value = (saved or {}).get(entry.name) if value is None else value
        if value is not None:
            values[entry.name] = tuple(value) if isinstance(value, list) else value
    try:
        return kind(**values)
    except TypeError as error:
        raise InputError(f"a saved setting has the wrong type: {error}") from None


def read_corpus(args: Namespace, model: str | None = None, needs_train: bool = True) -> Corpus:
    """Without `--pair`, a model folder's own pair is used. Without `--data`, the built-in corpus
    is, but only for a model that was made for it."""
    if model is None:
        return load_corpus(args.data, args.pair, needs_train=needs_train)

    config = read_config(model) or {}
    if args.data is None and not (config and _knows_only_built_in_text(Path(model))):
        raise InputError(f"{model} was not made for the built-in synthetic corpus: pass --data")
    return load_corpus(args.data, args.pair or config.get("pair"), needs_train=needs_train)


def _knows_only_built_in_text(folder: Path) -> bool:

    if not (folder / SubwordVocabulary.FILE).exists():
        return False
    vocabulary = SubwordVocabulary.load(folder)
    text = " ".join(side for pair in load_corpus().train for side in pair)
    pieces = vocabulary.decode([[token] for token in range(vocabulary.size)])
    return all(piece in text for piece in pieces if len(piece) > 1)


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
