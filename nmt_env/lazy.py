"""Package exports that are imported on first use, so that `--help` need not wait for torch."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy_exports(
    package: str, modules: Mapping[str, str]
) -> tuple[Callable[[str], Any], list[str]]:
    """A package's `__getattr__` and `__all__`, from each module's space-separated names."""
    homes = {name: module for module, names in modules.items() for name in names.split()}

    def export(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name], package), name)

    return export, sorted(homes)
