"""Frozen settings that check themselves. The command line builds its options from these."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from nmt_env.toolkit.errors import InputError, require_at_least, require_choice


def setting(
    default: Any,
    help: str,
    *,
    choices: Sequence[str] | None = None,
    least: float | None = None,
    most: float | None = None,
) -> Any:
    metadata = {"help": help, "choices": choices, "least": least, "most": most}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Vary one with `dataclasses.replace`, and record it with `dataclasses.asdict`."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value, rule = getattr(self, entry.name), entry.metadata
            if value is None:
                continue
            if rule["choices"]:
                for choice in value if isinstance(value, tuple) else [value]:
                    require_choice(entry.name, choice, rule["choices"])
            if rule["least"] is not None:
                require_at_least(rule["least"], **{entry.name: value})
            if rule["most"] is not None and value > rule["most"]:
                raise InputError(f"{entry.name} must be at most {rule['most']}, got {value}")

    def filled(self, defaults: Settings) -> Self:
        """With each setting that is None taken from `defaults`."""
        unset = (entry.name for entry in fields(self) if getattr(self, entry.name) is None)
        return replace(self, **{name: getattr(defaults, name) for name in unset})
