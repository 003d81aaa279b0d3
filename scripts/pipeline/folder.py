"""An output folder: who may write to it, and whether its work is new, interrupted or finished."""

import json
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.training import ranks
from nmt_env.toolkit.training.loop import Workspace

from .record import RECORD, RECORD_LOCK, Record, checksum, files_in

logger = logging.getLogger(__name__)

CHECKPOINTS, LOCK = "checkpoints", ".lock"


class Stage:
    """Use it in a `with`. The same settings carry on from the checkpoints; others are refused.

    Write the outputs after the last checkpoint and nested stage, and then call `finish`. What
    appeared earlier is taken for the user's, so it is neither checked nor ever removed.

    Args:
        settings: everything that decides the result, with inputs as checksums.
        overwrite: remove what the folder's record lists, and start again.
        tensorboard: for a stage nested in another, the folder of that one's logs.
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
        root = self._tensorboard.parent
        self._parent = root if root in folder.parents and (root / RECORD).exists() else None
        self._found: dict[str, int] = {}  # the size of each file that was there at the start
        self._locks = ExitStack()
        self._started = time.monotonic()

    def __enter__(self) -> Self:
        try:
            self.results = ranks.from_writer(self._open)
        except BaseException:
            self._locks.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._locks.close()

    def workspace(self, part: str, row: int = 0) -> Workspace:
        checkpoint, logs = f"{CHECKPOINTS}/{part}.pt", self._tensorboard / part
        if ranks.is_writer():
            with Record.editing(self.folder) as record:
                record.checkpoints = sorted({*record.checkpoints, checkpoint})
            if (owner := self._parent or self.folder) in logs.parents:
                with Record.editing(owner) as record:
                    record.logs = sorted({*record.logs, logs.relative_to(owner).as_posix()})
        return Workspace(part, self.folder / checkpoint, logs, row)

    def finish(self, results: Mapping[str, Any]) -> dict[str, Any]:
        """Call this after the outputs are written. `seconds` counts from the last resume."""
        self.results = {**results, "seconds": round(time.monotonic() - self._started, 1)}

        def close() -> None:
            with Record.editing(self.folder) as record:
                record.outputs = {n: checksum(self.folder / n) for n in self._outputs(record)}
                record.results = self.results
            _remove(self.folder, [n for n in files_in(self.folder) if n in record.checkpoints])
            with suppress(OSError):
                (self.folder / CHECKPOINTS).rmdir()

        ranks.from_writer(close)
        return self.results

    def _open(self) -> dict[str, Any] | None:
        folder = self.folder
        if not (folder / RECORD).exists() and files_in(folder):
            raise InputError(
                f"{folder} holds files that nmt-irl did not write; choose another folder"
            )
        folder.mkdir(parents=True, exist_ok=True)
        self._locks.enter_context(_lock(folder))
        record = Record(self.settings)
        if (folder / RECORD).exists() and self._overwrite:
            _clear(folder, self.settings)
        elif (folder / RECORD).exists():
            record = Record.read(folder)
            if changed := sorted(_differences(record.settings, self.settings, record.has_lists)):
                raise InputError(
                    f"{folder} holds a run with other data or settings ({', '.join(changed)}); "
                    "choose another folder, or pass --overwrite"
                )
            if record.results is None:
                logger.info("carrying on in %s", folder)
            elif not _is_whole(folder, record):
                record.results = None
        if self._parent:
            with Record.editing(self._parent) as parent:
                parent.stages[folder.relative_to(self._parent).as_posix()] = record.identity
        if record.results is None:
            self._found = {name: (folder / name).lstat().st_size for name in files_in(folder)}
            record.write(folder)
            (folder / CHECKPOINTS).mkdir(exist_ok=True)
        return record.results

    def _outputs(self, record: Record) -> Iterator[str]:
        """The files written since training last left a mark, and those listed already."""
        folder, names = self.folder, files_in(self.folder)
        marks = [RECORD, *record.checkpoints, *(f"{stage}/{RECORD}" for stage in record.stages)]
        since = max(_changed_at(folder / name) for name in marks if name in names)
        others = tuple(name.removesuffix(RECORD) for name in names if name.endswith(f"/{RECORD}"))
        for name in names:
            path = folder / name
            if name in record.outputs:
                yield name
            elif not (record.lists(name) or name.startswith(others) or path.is_symlink()):
                if name not in self._found:
                    ours = _changed_at(path) >= since
                else:  # An interrupted save is written again. What has grown is the user's log.
                    ours = _changed_at(path) > since and path.stat().st_size <= self._found[name]
                if ours:
                    yield name


def _lock(folder: Path) -> Any:
    try:
        return FileLock(folder / LOCK, timeout=2).acquire()
    except Timeout:
        raise InputError(f"another command is writing to {folder}") from None


def _changed_at(path: Path) -> int:
    status = path.lstat()
    return max(status.st_mtime_ns, status.st_ctime_ns)  # A copy may keep its original's mtime.


def _is_whole(folder: Path, record: Record) -> bool:
    missing, changed = record.faults(folder)
    if changed:
        raise InputError(
            f"{folder} is finished, but has changed since: {_some(changed)}. "
            "Delete these to have them made again, or pass --overwrite"
        )
    if missing:
        logger.warning("%s lacks %s; making it again", folder, _some(missing))
    else:
        logger.info("%s is already finished", folder)
    return not missing


def _clear(folder: Path, settings: dict[str, Any]) -> None:
    """Remove what the record lists. If another file could come to harm, remove nothing."""
    record, names = Record.read(folder), files_in(folder)
    with ExitStack() as locks:
        for name in names:
            if name.endswith(f"/{RECORD}"):  # one of our stages, or another command's folder
                locks.enter_context(_lock((folder / name).parent))
        own = set(_listed(folder, record))
        others = [name for name in names if folder / name not in own]
        # Only a finished run of the same command shows which names the new one will not use.
        if record.has_lists and record.results and record.settings.keys() == settings.keys():
            stages = tuple(f"{stage}/" for stage in (*record.stages, CHECKPOINTS))
            others = [name for name in others if name.startswith(stages)]
        if others:
            raise InputError(
                f"{folder} holds files that its {RECORD} does not list: {_some(others)}. "
                "--overwrite removes no such file: move them, or choose another folder"
            )
    # If killed from here on, the remains match no command, and are still listed.
    replace(record, settings={}, results=None).write(folder)
    _remove_listed(folder, record)


def _listed(folder: Path, record: Record) -> Iterator[Path]:
    yield from (folder / name for name in files_in(folder) if record.lists(name))
    for stage, inner in record.nested(folder):
        yield from _listed(stage, inner)


def _remove_listed(folder: Path, record: Record) -> None:
    """All but the record itself."""
    for stage, inner in record.nested(folder):
        _remove_listed(stage, inner)
        with suppress(OSError):
            (stage / CHECKPOINTS).rmdir()
        inside = stage.relative_to(folder)
        _remove(folder, [str(inside / name) for name in (LOCK, RECORD_LOCK, RECORD)])
    _remove(folder, [name for name in files_in(folder) if record.lists(name) and name != RECORD])


def _remove(folder: Path, names: Sequence[str]) -> None:
    """Remove files, and the sub-folders that this leaves empty."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (folder / parent).rmdir()


def _some(paths: Sequence[str | Path]) -> str:
    more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
    return ", ".join(map(str, paths[:5])) + more


def _differences(old: Any, new: Any, resolved: bool, path: str = "") -> Iterator[str]:
    """A record from before format 3 is not `resolved`: it left defaults open, which match any."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in (
            old.keys() | new.keys() if resolved or path == "data" else old.keys() & new.keys()
        ):
            yield from _differences(
                old.get(key), new.get(key), resolved, f"{path}.{key}".lstrip(".")
            )
    elif old != new and (resolved or old is not None or "." not in path or path.startswith("data")):
        yield path
