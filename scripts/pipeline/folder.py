"""An output folder: who may write to it, and whether its work is new, interrupted or finished."""

import json
import logging
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.folder import FORMAT, reading, write_json
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.loop import Workspace

logger = logging.getLogger(__name__)

RECORD, CHECKPOINTS, LOCK = "training.json", "checkpoints", ".lock"
# Everything that a command may write in its folder.
OUTPUTS = {
    *(CHECKPOINTS, "tensorboard", "config.json", "tokenizer.model", "model.safetensors"),
    *("huggingface", "steps.safetensors", "adequacy", "right_to_left", "refitted_weights.json"),
    *("base", "reward", "start", "anchor", "policy"),
    *("translations", "results.json", "report.html"),
}


class Stage:
    """Use it in a `with`. The same settings carry on from the checkpoints; others are refused.

    Args:
        settings: everything that decides the result, with inputs as checksums.
        overwrite: discard what an earlier command wrote here. Other files are never removed.
    """

    def __init__(
        self,
        folder: Path,
        settings: Mapping[str, Any],
        *,
        overwrite: bool = False,
        tensorboard: Path | None = None,
    ) -> None:
        self.folder, self.settings = folder, json.loads(json.dumps(settings))
        self.results: dict[str, Any] | None = None  # set once the work is finished
        self._overwrite, self._tensorboard = overwrite, tensorboard or folder / "tensorboard"
        self._lock = FileLock(folder / LOCK, timeout=2)
        self._started = time.monotonic()

    def __enter__(self) -> Self:
        try:
            self.results = ranks.from_writer(self._open)
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def workspace(self, part: str, row: int = 0) -> Workspace:
        checkpoint = self.folder / CHECKPOINTS / f"{part}.pt"
        return Workspace(part, checkpoint, self._tensorboard / part, row)

    def finish(self, results: Mapping[str, Any]) -> dict[str, Any]:
        """Call this after the outputs are written. `seconds` counts from the last resume."""
        self.results = {**results, "seconds": round(time.monotonic() - self._started, 1)}

        def record() -> None:
            self._record(results=self.results)
            shutil.rmtree(self.folder / CHECKPOINTS, ignore_errors=True)

        ranks.from_writer(record)
        return self.results

    def _open(self) -> dict[str, Any] | None:
        folder, record = self.folder, self.folder / RECORD
        if folder.exists() and not record.exists() and any(_contents(folder)):
            raise InputError(
                f"{folder} holds files that nmt-irl did not write; choose another folder"
            )
        folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(f"another command is writing to {folder}") from None
        if record.exists() and self._overwrite:
            write_json(record, {"settings": {}})  # If killed now, the remains match no command.
            for path in _contents(folder):
                if path.name in OUTPUTS:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
        elif record.exists():
            with reading(folder):
                saved = json.loads(record.read_bytes())
                changed = sorted(_differences(_recorded(saved, self.settings), self.settings))
            if changed:
                raise InputError(
                    f"{folder} holds a run with other data or settings ({', '.join(changed)}); "
                    "choose another folder, or pass --overwrite"
                )
            if saved.get("results") is not None:
                logger.info("%s is already finished", folder)
                return saved["results"]
            logger.info("carrying on in %s", folder)
        self._record()
        (folder / CHECKPOINTS).mkdir(exist_ok=True)
        return None

    def _record(self, **more: Any) -> None:
        write_json(self.folder / RECORD, {"format": FORMAT, "settings": self.settings, **more})


def _recorded(record: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A record's settings. Format 1 wrote the temperature 1 where none was given."""
    training = record["settings"].get("training", {})
    unset = given.get("training", {}).get("temperature") is None
    if "format" not in record and unset and training.get("temperature") == 1:
        return {**record["settings"], "training": {**training, "temperature": None}}
    return record["settings"]


def _contents(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith(".")]


def _differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() | new.keys():
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new:
        yield path
