"""One checkpoint format for every stage: tensors and plain values, written atomically."""

import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.folder import replacing
from nmt_env.toolkit.training import ranks

FORMAT = 2
INTERVAL = 30.0  # seconds between checkpoints, or for each second that writing one takes


class Checkpoint:
    """The checkpoint at `path`. With no path, nothing is saved."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._due = time.monotonic() + INTERVAL

    def load(self) -> dict[str, Any] | None:
        """The saved state, or None if there is none. Damage is an error, never a restart."""
        return ranks.from_writer(self._read)

    def save(self, state: dict[str, Any]) -> None:
        started = time.monotonic()
        if self.path and ranks.is_writer():
            with replacing(self.path) as file:
                try:
                    torch.save({"format": FORMAT, **state}, file)
                except RuntimeError as error:  # torch hides a full disk behind an error of its own.
                    raise error.__context__ or error from None
        now = time.monotonic()
        self._due = now + INTERVAL * max(1.0, now - started)

    def save_if_due(self, state: Callable[[], dict[str, Any]]) -> None:
        if self.path and time.monotonic() >= self._due:
            self.save(state())

    def _read(self) -> dict[str, Any] | None:
        if self.path is None or not self.path.exists():
            return None
        try:
            with zipfile.ZipFile(self.path) as archive:  # torch does not check the CRCs.
                if archive.testzip():
                    raise zipfile.BadZipFile
            state = torch.load(self.path, map_location="cpu", weights_only=True)
            newer = state["format"] > FORMAT
        except zipfile.BadZipFile, RuntimeError, UnpicklingError, KeyError, EOFError:
            raise InputError(
                f"the checkpoint {self.path} is damaged; delete it to start this stage again"
            ) from None
        if newer:
            raise InputError(f"the checkpoint {self.path} has a newer format. Upgrade nmt-irl")
        return state
