"""Both sides of a corpus in one file: TSV, CSV, JSON or TMX."""

import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

lazy from lxml import etree
lazy from translate.misc.xml_helpers import getXMLlang
lazy from translate.storage.tmx import tmxfile

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.delimited import Row, csv_rows, tsv_rows
from nmt_env.toolkit.text.languages import distance, identify, is_well_known, order_in, pick
from nmt_env.toolkit.text.lines import clean, opened, raw_lines

logger = logging.getLogger(__name__)

SUFFIXES = (".tsv", ".txt", ".csv", ".jsonl", ".json", ".tmx")
_TITLE_ROWS = 5
_NOT_TEXT = re.compile(r"\s*(\S*\d\S*|https?://\S+|[\W\d]*)\s*")  # an id, a URL, a date or a score

Texts = tuple[str, ...]  # one for each language


def read_table(path: Path, languages: tuple[str, ...]) -> list[Texts]:
    """Each row's text in each of one or two languages, not cleaned. The file may be gzipped."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: a corpus in one file must be one of {', '.join(SUFFIXES)}")
    if suffix == ".tmx":
        return _tmx_rows(path, languages)
    if suffix in (".jsonl", ".json"):
        return list(_json_rows(path, languages))
    rows = csv_rows(path) if suffix == ".csv" else tsv_rows(path)
    return list(_columns(path, [row for row in rows if clean("".join(row[1]))], languages))


def _columns(path: Path, rows: list[Row], languages: tuple[str, ...]) -> Iterator[Texts]:
    """A header picks the columns by name, and rows above it are a title."""
    if not rows:
        return
    for index, (number, cells) in enumerate(rows[: _TITLE_ROWS + 1]):
        header: Texts | None = _labels(cells)
        found = pick(_labels(cells), languages)
        if None not in found:
            if index:
                logger.info("%s: the rows above the header on line %d are left out", path, number)
            columns, width, rows = [i or 0 for i in found], len(cells), rows[index + 1 :]
            break
    else:
        _refuse_other_header(path, rows, languages)
        width = max(len(rows[0][1]), len(languages))
        header, columns = None, _text_columns(path, rows, width, languages)
    for number, cells in rows:
        if header and _labels(cells[:1]) == header[:1] and _labels(cells) == header:
            continue  # Concatenated files repeat it.
        if len(cells) <= max(columns) or "".join(cells[width:]).strip():
            raise InputError(
                f"{path}, line {number}: expected {width} columns, found {len(cells)} "
                "(.tsv and .txt files are split at tabs, and .csv files at commas or semicolons)"
            )
        yield tuple(cells[column] for column in columns)


def _labels(cells: list[str]) -> Texts:
    return tuple(clean(cell).strip('"').lower() for cell in cells)


def _refuse_other_header(path: Path, rows: list[Row], languages: tuple[str, ...]) -> None:
    """A header that does not fit the pair must not be learned as a pair."""
    wide = [row for row in rows[: _TITLE_ROWS + 1] if sum(map(bool, row[1])) >= len(languages)]
    for index, (number, cells) in enumerate(wide):
        labels = [label for label in _labels(cells) if label]
        ours = any(distance(label, code) is not None for label in labels for code in languages)
        known = {identify(label) for label in labels if is_well_known(label)}
        translated = len(set(map(identify, labels))) == 1  # "German" beside "Deutsch" is a pair.
        if (len(known) > 1 and (ours or not index)) or (ours and not index and not translated):
            raise InputError(
                f"{path}, line {number}: the header names {', '.join(map(clean, cells))}, but "
                f"{' and '.join(languages)} are needed. If this row is text, put a header above it"
            )


def _text_columns(path: Path, rows: list[Row], width: int, languages: tuple[str, ...]) -> list[int]:
    """Without a header: the first columns that hold text, source first."""
    count, advice = len(languages), f"add a header that names {' and '.join(languages)}"
    if count == 2 and any(order_in(part, languages) < 0 for part in path.name.split(".")):
        raise InputError(f"{path}: by its name the target may be the first column; {advice}")
    if not any("".join(cells[count:]).strip() for _, cells in rows) or width == count:
        return list(range(count))

    def holds_text(column: int, rows: list[Row]) -> bool:
        return not all(_NOT_TEXT.fullmatch("".join(row[column : column + 1])) for _, row in rows)

    columns = [column for column in range(width) if holds_text(column, rows)][:count]
    if len(columns) < count or not all(holds_text(column, rows[1:] or rows) for column in columns):
        raise InputError(f"{path}: cannot tell which of its {width} columns to read; {advice}")
    numbers = " and ".join(str(column + 1) for column in columns)
    logger.warning("%s has no header: reading columns %s as %s", path, numbers, "-".join(languages))
    return columns


def _json_rows(path: Path, languages: tuple[str, ...]) -> Iterator[Texts]:
    for place, row in _json_values(path):
        if isinstance(row, dict) and isinstance(row.get("translation"), dict):
            row = row["translation"]
        keys = tuple(row) if isinstance(row, dict) else ()
        texts = [row[keys[index]] for index in pick(keys, languages) if index is not None]
        if len(texts) < len(languages) or not all(isinstance(text, str | None) for text in texts):
            raise InputError(
                f"{path}, {place}: expected one JSON object with strings for "
                f'{" and ".join(languages)}, on their own or under "translation"'
            )
        yield tuple((text or "").replace("\n", " ") for text in texts)


def _json_values(path: Path) -> Iterator[tuple[str, Any]]:
    """The items of one array, or else each line's value, which is None if it is not JSON."""
    with opened(path) as file:
        start = file.read(100)
        array = start + file.read() if start.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] == b"[" else None
    if array:
        try:
            items = json.loads(array.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not a JSON array in UTF-8: {error}") from None
        yield from ((f"item {number}", item) for number, item in enumerate(items, 1))
        return
    for number, line in enumerate(raw_lines(path), 1):
        if clean(line):
            try:
                yield f"line {number}", json.loads(line)
            except ValueError, RecursionError:
                yield f"line {number}", None


def _tmx_rows(path: Path, languages: tuple[str, ...]) -> list[Texts]:
    """Inline codes such as `<bpt>` give the markup that they hold. A missing side is empty."""
    with opened(path) as file:
        data = file.read()
    try:  # Its parser resolves no entity, and fetches nothing.
        memory = tmxfile.parsestring(data)
    except (SyntaxError, ValueError, AssertionError, AttributeError, LookupError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else "it has no <tmx> and <body>"
        raise InputError(f"{path} is not valid TMX: {clean(str(cause))}") from None
    for entity in memory.document.iter(etree.Entity):
        raise InputError(f"{path}, line {entity.sourceline}: the entity {entity} is not expanded")
    rows: list[Texts] = []
    present: set[str] = set()
    for unit in memory.units:
        nodes = unit.getlanguageNodes()
        labels = tuple(getXMLlang(node) or node.get("lang", "") for node in nodes)
        texts = [i is not None and unit.getNodeText(nodes[i]) for i in pick(labels, languages)]
        rows.append(tuple((text or "").replace("\n", " ") for text in texts))
        present.update(labels)
    if rows and None in pick(tuple(present), languages):
        found, needed = ", ".join(sorted(present)), " and ".join(languages)
        raise InputError(f"{path} has the languages {found}, but {needed} are needed")
    return rows
