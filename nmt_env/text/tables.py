"""A whole corpus in one file: TSV or JSON Lines."""

import json
from collections.abc import Iterator
from pathlib import Path

from nmt_env.errors import InputError
from nmt_env.text.lines import clean, raw_lines

_HEADERS = {("source", "target"), ("src", "tgt"), ("src", "trg")}


def read_table(path: Path, languages: tuple[str, str]) -> list[tuple[str, str]]:
    """The (source, target) rows of a `.tsv` or `.jsonl` file, gzipped or not."""
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind not in (".tsv", ".jsonl", ".json"):
        raise InputError(f"{path}: a corpus in one file must be .tsv or .jsonl")
    read = _tsv_rows if kind == ".tsv" else _json_rows
    lines = ((n, line) for n, line in enumerate(raw_lines(path), 1) if clean(line))
    return list(read(path, lines, languages))


def _tsv_rows(
    path: Path, lines: Iterator[tuple[int, str]], languages: tuple[str, str]
) -> Iterator[tuple[str, str]]:
    """Quotes are text. A header picks the columns by name; without one there must be two."""
    columns, width, header = (0, 1), 2, None
    for row, (number, line) in enumerate(lines):
        cells = [clean(cell) for cell in line.split("\t")]
        names = [cell.lower().strip('"') for cell in cells]
        if row == 0:
            for source, target in [(languages[0].lower(), languages[1].lower()), *_HEADERS]:
                if header is None and source in names and target in names:
                    columns = (names.index(source), names.index(target))
                    width, header = len(names), names
        if names == header:  # Concatenated files repeat it.
            continue
        if len(cells) <= max(columns) or any(cells[width:]):
            raise InputError(
                f"{path}, line {number}: expected {width} tab-separated columns, found "
                f"{len(cells)} (a header on line 1 may name the columns {' and '.join(languages)})"
            )
        yield cells[columns[0]], cells[columns[1]]


def _json_rows(
    path: Path, lines: Iterator[tuple[int, str]], languages: tuple[str, str]
) -> Iterator[tuple[str, str]]:
    for number, line in lines:
        try:
            row = json.loads(line)
            row = row.get("translation", row)
            keys = next(k for k in (languages, *_HEADERS) if k[0] in row and k[1] in row)
            source, target = ("" if row[key] is None else clean(row[key]) for key in keys)
        except (ValueError, AttributeError, TypeError, StopIteration):
            raise InputError(
                f"{path}, line {number}: expected one JSON object with the strings "
                f'"{languages[0]}" and "{languages[1]}", on their own or under "translation"'
            ) from None
        yield source, target
