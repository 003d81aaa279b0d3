"""Errors whose message is meant for the user, and the limits they enforce."""

from collections.abc import Collection

MAX_LINE_BYTES = 65_536
MAX_EXPANSION = 100  # of a gzipped file
MAX_TOKENS = 1024
MAX_BEAM = 1000


class InputError(ValueError):
    """A file, folder or option cannot be used. The message names the cause."""


class TrainingError(RuntimeError):
    """Training went wrong and stopped. The last good checkpoint is untouched."""


def require_at_least(minimum: float, **values: float | None) -> None:
    """Refuse any value that is given and is not a finite number of at least `minimum`."""
    for name, value in values.items():
        if value is not None and not minimum <= value < float("inf"):
            raise InputError(f"{name} must be at least {minimum}, got {value}")


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")


def require_beam(width: int) -> None:
    if not 1 <= width <= MAX_BEAM:
        raise InputError(f"the beam size must be between 1 and {MAX_BEAM}, got {width}")
