"""`nmt-irl`. Each command's heavy imports are lazy, which keeps `--help` quick."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn
lazy from importlib.metadata import version

from nmt_env.toolkit.errors import InputError, TrainingError
from nmt_env.toolkit.models import process
lazy from nmt_env.toolkit.models.hardware import default_device

COMMANDS = (
    *("run", "pretrain", "learn-reward", "train-agent"),
    *("translate", "score", "evaluate", "probe", "filter", "rerank", "export"),
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


class _Version(argparse.Action):
    """Looks the version up only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> NoReturn:  # type: ignore[override]

        print(parser.prog, version("nmt-irl"))
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="nmt-irl",
        description="Learn a translation reward from references, and train translators against it.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f".commands.{name.replace('-', '_')}", __package__)
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument(
            "--device", choices=process.DEVICES, help="(default: cuda if there is one, else cpu)"
        )
        command.set_defaults(command=module.main)
    return parser


def configure_logging() -> None:
    logging.basicConfig(format="%(message)s")
    for package in ("nmt_env", "irl", "agents", __package__):
        logging.getLogger(package).setLevel(logging.INFO)


def prepare_process() -> None:
    """For a process that is ours: a command, or a worker that it spawned."""
    configure_logging()
    process.keep_freed_memory()


def main(arguments: Sequence[str] | None = None) -> None:
    args = build_parser().parse_args(arguments)
    prepare_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    try:
        if sys.stdout is None:
            raise InputError("standard output is closed")
        if args.device:
            _choose_device(args.device)
        args.command(args)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (InputError, TrainingError, OSError) as error:
        print(f"nmt-irl: error: {error}", file=sys.stderr)
        sys.exit(1)
    except (MemoryError, RuntimeError) as error:
        if not process.is_out_of_memory(error):
            raise
        advice = "try a smaller batch size, beam or model"
        print(f"nmt-irl: error: out of memory; {advice}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        print("nmt-irl: interrupted; the same command carries on any training", file=sys.stderr)
        sys.exit(130)


def _choose_device(kind: str) -> None:

    os.environ[process.DEVICE_VARIABLE] = kind
    default_device()  # A device that is missing is refused before any work.
