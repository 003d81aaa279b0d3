"""A folder's `training.json`: its settings, its results, and what the command wrote there."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Self

from filelock import FileLock

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.folder import CONFIG, FORMAT, reading, write_json
from nmt_env.toolkit.training.logs import EVENTS

RECORD, RECORD_LOCK = "training.json", ".record.lock"


@dataclass
class Record:
    """Paths are relative to the folder. All but `outputs` are listed before they are written."""

    settings: dict[str, Any]
    results: dict[str, Any] | None = None  # set once the work is finished
    outputs: dict[str, str] = field(default_factory=dict)  # file -> its checksum
    checkpoints: list[str] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)  # folders of TensorBoard's event files
    stages: dict[str, str] = field(default_factory=dict)  # sub-folder -> its record's `identity`
    has_lists: bool = True  # False in formats 1 and 2

    @classmethod
    def read(cls, folder: Path) -> Self:
        with reading(folder):
            saved = json.loads((folder / RECORD).read_bytes())
            if not isinstance(saved, dict) or not isinstance(saved.get("settings"), dict):
                raise InputError(f"{folder / RECORD} is a file that nmt-irl did not write")
            written = saved.get("written", {"has_lists": False})
            return cls(saved["settings"], saved.get("results"), **written)

    def write(self, folder: Path) -> None:
        written = {key: getattr(self, key) for key in ("outputs", "checkpoints", "logs", "stages")}
        saved = {"format": FORMAT, "settings": self.settings, "results": self.results}
        write_json(folder / RECORD, {**saved, "written": written})

    @classmethod
    @contextmanager
    def editing(cls, folder: Path) -> Iterator[Self]:
        """Nested stages add to their parent's record, from several processes at once."""
        with FileLock(folder / RECORD_LOCK):
            record = cls.read(folder)
            yield record
            if record != cls.read(folder):
                record.write(folder)

    @property
    def identity(self) -> str:
        return hashlib.sha256(json.dumps(self.settings, sort_keys=True).encode()).hexdigest()

    def lists(self, name: str) -> bool:
        path = PurePosixPath(name)
        is_log = path.name.startswith(EVENTS) and str(path.parent) in self.logs
        return is_log or name == RECORD or name in self.outputs or name in self.checkpoints

    def nested(self, folder: Path) -> Iterator[tuple[Path, Record]]:
        """The stages that are still as this record lists them."""
        for name, identity in self.stages.items():
            inside = (folder / name).resolve().parent.is_relative_to(folder.resolve())
            if inside and (folder / name / RECORD).is_file():
                record = Record.read(folder / name)
                if record.identity == identity:
                    yield folder / name, record

    def faults(self, folder: Path) -> tuple[list[Path], list[Path]]:
        """What is missing from a finished folder, and what has changed in it."""
        missing, changed = [], []
        outputs, stages = self.outputs, self.stages
        if not self.has_lists:
            outputs, stages = _before_lists(folder, self.results or {})
        for name, expected in outputs.items():
            if not (folder / name).is_file():
                missing.append(folder / name)
            elif expected and checksum(folder / name) != expected:
                changed.append(folder / name)
        for name, identity in stages.items():
            record = Record.read(folder / name) if (folder / name / RECORD).is_file() else None
            if record and identity and record.identity != identity:
                changed.append(folder / name)
            elif record is None or record.results is None:
                missing.append(folder / name)
            else:
                inner = record.faults(folder / name)
                missing, changed = missing + inner[0], changed + inner[1]
        return missing, changed


def files_in(folder: Path) -> list[str]:
    """Every file and link below `folder` that is not hidden. Links are not followed."""
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        found += [Path(parent, name) for name in files + links if not name.startswith(".")]
    return sorted(path.relative_to(folder).as_posix() for path in found)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _before_lists(folder: Path, results: dict[str, Any]) -> tuple[dict[str, str], dict[str, str]]:
    """The outputs and stages to expect in a folder of format 1 or 2, whose record lists none."""
    with reading(folder):
        if (folder / CONFIG).is_file():
            return json.loads((folder / CONFIG).read_bytes()).get("sha256", {}), {}
        if "scores" not in results:  # It is not a whole run, so it is a model or a reward.
            return {CONFIG: ""}, {}
        if not (summary := folder / "results.json").is_file():
            return {summary.name: ""}, {}
        return {}, dict.fromkeys(json.loads(summary.read_bytes())["stages"], "")
