"""A whole corpus in one file: TSV or JSON Lines."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.lines import clean, raw_lines

_HEADERS = (("source", "target"), ("src", "tgt"), ("src", "trg"))
_TITLE_ROWS = 5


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
    """A header picks the columns by name, and rows above it are a title. Without one there must
    be two columns."""
    columns, width, header, quoted = (0, 1), 2, None, False
    first = list(islice(lines, _TITLE_ROWS + 1))
    keys = [(languages[0].lower(), languages[1].lower()), *_HEADERS]
    for row, (_, line) in enumerate(first):
        names = _names(line)
        if found := [key for key in keys if set(key) <= set(names)]:
            columns, width = (names.index(found[0][0]), names.index(found[0][1])), len(names)
            first, header, quoted = first[row:], names, clean(line).startswith('"')
            break
    for number, line in chain(first, lines):
        if header and _names(line) == header:  # Concatenated files repeat it.
            continue
        cells = [_unquoted(clean(cell), quoted) for cell in line.split("\t")]
        if len(cells) <= max(columns) or any(cells[width:]):
            raise InputError(
                f"{path}, line {number}: expected {width} tab-separated columns, found "
                f"{len(cells)} (a header may name the columns {' and '.join(languages)})"
            )
        yield cells[columns[0]], cells[columns[1]]


def _names(line: str) -> list[str]:
    return [clean(cell).lower().strip('"') for cell in line.split("\t")]


def _unquoted(cell: str, all_quoted: bool) -> str:
    """Quotes are text, unless a spreadsheet plainly added them: around doubled ones, or around
    the header's cells too."""
    if (all_quoted or '""' in cell[1:-1]) and re.fullmatch(r'"(?:[^"]|"")*"', cell):
        return cell[1:-1].replace('""', '"')
    return cell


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
