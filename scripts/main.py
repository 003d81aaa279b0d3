"""`nmt-irl`. Each command imports its work only when it runs, which keeps `--help` quick."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from nmt_env.toolkit.errors import InputError, TrainingError

COMMANDS = (
    *("run", "pretrain", "learn-reward", "train-agent"),
    *("translate", "score", "evaluate", "probe", "filter", "export"),
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="nmt-irl",
        description="Learn a translation reward from references, and train translators against it.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f".commands.{name.replace('-', '_')}", __package__)
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(command=module.main)
    return parser


def configure_logging() -> None:
    logging.basicConfig(format="%(message)s")
    for package in ("nmt_env", "irl", "agents", __package__):
        logging.getLogger(package).setLevel(logging.INFO)


def main(arguments: Sequence[str] | None = None) -> None:
    args = build_parser().parse_args(arguments)
    configure_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    try:
        args.command(args)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (InputError, TrainingError, OSError) as error:
        print(f"nmt-irl: error: {error}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        print("nmt-irl: interrupted; the same command carries on any training", file=sys.stderr)
        sys.exit(130)
