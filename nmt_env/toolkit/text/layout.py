"""Which files of a corpus folder hold which split."""

import logging
import re
from collections import defaultdict
from pathlib import Path

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.languages import is_well_known, order_in, pick
from nmt_env.toolkit.text.tables import SUFFIXES

logger = logging.getLogger(__name__)

# Where a folder has several names for one split, the earliest is read.
_NAMES = {
    "train": ("train", "training"),
    "dev": ("dev", "valid", "validation", "val", "development"),
    "mono": ("mono", "monolingual"),
}
_SPLIT_WORD = re.compile("train|dev|val|test|tst|mono", re.IGNORECASE)


def find_splits(
    folder: Path, languages: tuple[str, str], needs_train: bool = True
) -> tuple[dict[str, list[Path]], dict[str, Path]]:
    """The splits that have a file of lines for each language, and those that are one table.

    `mono` has only the source language. Any other file that may be a split is named as unused.
    """
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    sides: dict[str, dict[str, Path]] = defaultdict(dict)  # stem -> language -> file
    whole: dict[str, Path] = {}
    for path in paths:
        if not path.is_dir():
            stem, language = _parse(path.name, languages)
            if language:
                sides[stem].setdefault(language, path)
            elif language is None:
                whole.setdefault(stem, path)

    parallel, tables, halves = {}, {}, {}
    tests = {stem: (stem,) for stem in sorted({*sides, *whole}) if stem.startswith("test")}
    for split, stems in {**_NAMES, **tests}.items():
        wanted = languages[:1] if split == "mono" else languages
        for stem in stems:
            files, found = list(sides[stem].values()), pick(tuple(sides[stem]), wanted)
            if None not in found:
                parallel[split] = [files[index or 0] for index in found]
                break
            if stem in whole:
                tables[split] = whole[stem]
                break
            if any(index is not None for index in found):
                halves[split] = f"{stem}.{wanted[found.index(None)]}"

    used = {*tables.values(), *(path for files in parallel.values() for path in files)}
    likely = {path for files in sides.values() for path in files.values()}
    likely |= {path for path in whole.values() if path.suffix.lower() not in (".txt", ".json")}
    unused = ", ".join(
        path.name
        for path in paths
        if path not in used and (path in likely or _SPLIT_WORD.search(path.name))
    )
    if needs_train:
        halves.setdefault("train", f"train.{languages[0]} and no train.{languages[1]}")
    for split, missing in halves.items():
        if split in parallel or split in tables:
            continue
        if split in _NAMES:
            others = f" (not used: {unused})" if unused else ""
            raise InputError(f"{folder} has no {missing}, nor a table such as {split}.tsv{others}")
        logger.warning("%s has no %s, so %s is not scored", folder, missing, split)
    if unused:
        logger.warning("%s: not used: %s (splits are train, dev, test* and mono)", folder, unused)
    return parallel, tables


def _parse(name: str, languages: tuple[str, str]) -> tuple[str, str | None]:
    """A file's stem and language. The language is None for a table, and empty for other files."""
    parts = re.sub(r"(?i)\.gz$", "", name).split(".")
    suffix = f".{parts.pop().lower()}" if f".{parts[-1].lower()}" in SUFFIXES else ""
    name = ".".join(part for part in parts if not order_in(part, languages))
    if suffix in ("", ".txt"):
        for mark in re.finditer(r"[._-](?=[^.]+$)", name):
            label = name[mark.end() :]
            if pick((label,), languages) != (None, None):
                return _stem(name[: mark.start()]), label
        if name.lower() in _NAMES["mono"]:
            return name.lower(), languages[0]
    # `test.fr.txt` and `test.en-fr.tsv` are another pair's, but `mono.en.jsonl` is ours.
    stem, _, last = name.rpartition(".")
    if suffix and stem.lower() in _NAMES["mono"] and pick((last,), languages[:1]) == (0,):
        return stem.lower(), None
    foreign = stem and is_well_known(re.split("[-_]", last)[0])
    return _stem(name), None if suffix and not foreign else ""


def _stem(name: str) -> str:
    """In lower case, but for the rest of a test set's name, which is shown in the results."""
    return f"test{name[4:]}" if name.lower().startswith("test") else name.lower()
