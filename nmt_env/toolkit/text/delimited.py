"""The cells of TSV and CSV files."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.text.lines import raw_lines

Row = tuple[int, list[str]]  # the number of its first line, and its cells

_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_LINES_IN_A_CELL = 100


def csv_rows(path: Path) -> list[Row]:
    """The delimiter is the one that splits the first rows most evenly, into the fewest cells."""
    lines = _lines(path)

    def merit(delimiter: str) -> tuple[int, int]:
        widths: Counter[int] = Counter()
        try:
            for _, cells in islice(_parse(path, lines, delimiter), 100):
                widths[len(cells)] += len(cells) > 1
        except InputError:
            pass  # The rows before the error still count.
        return max(((count, -width) for width, count in widths.items() if count), default=(0, 0))

    return list(_parse(path, lines, max("\t;,|", key=merit)))


def tsv_rows(path: Path) -> list[Row]:
    """Most TSV files know no quoting, so quotes are text unless a spreadsheet plainly added them:
    around a tab, a line break or a doubled quote, or by one rule throughout the file."""
    lines = _lines(path)
    split = [line.split("\t") for line in lines]
    widths = Counter(len(cells) for cells in split if len(cells) > 1 and not _leaves_open(cells))
    width = max(widths, key=widths.__getitem__, default=2)
    unquote_all = _quoted_by_rule([cells for cells in split if not _leaves_open(cells)])
    rows, start = [], 0
    while start < len(lines):
        cells, used = split[start], 1
        if _leaves_open(cells) and (record := _record(lines, start, width)):
            cells, used = record
        elif '"' in lines[start]:
            cells = [_unquoted(cell, unquote_all) for cell in cells]
        rows.append((start + 1, cells))
        start += used
    return rows


def _lines(path: Path) -> list[str]:
    return [line.replace("\r", " ") for line in raw_lines(path)]  # csv would end a row at CR.


def _parse(path: Path, lines: list[str], delimiter: str) -> Iterator[Row]:
    ended = (f"{line}\n" for line in lines)
    reader, number = csv.reader(ended, delimiter=delimiter, strict=True, skipinitialspace=True), 1
    try:
        for cells in reader:
            yield number, [cell.replace("\n", " ") for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: badly quoted CSV ({error})") from None


def _leaves_open(cells: list[str]) -> bool:
    return any(cell.startswith('"') and cell.count('"') % 2 for cell in cells)


def _record(lines: list[str], start: int, width: int) -> tuple[list[str], int] | None:
    """The row at `start` as a spreadsheet reads it, and how many lines it takes. None if that is
    no row of this table, or if it would join lines that are whole rows on their own."""
    window = lines[start : start + _LINES_IN_A_CELL]
    reader = csv.reader((f"{line}\n" for line in window), "excel-tab", strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    used = reader.line_num
    joins_rows = used > 1 and all(line.count("\t") + 1 == width for line in window[:used] if line)
    if joins_rows or len(cells) < 2 or any(cells[width:]):
        return None
    return [cell.replace("\n", " ") for cell in cells], used


def _quoted_by_rule(rows: list[list[str]]) -> bool:
    """Exporters quote every cell of text. Excel quotes just those with a comma or a quote."""
    every = excel = True
    for cell in (cell for cells in rows if len(cells) > 1 for cell in cells):
        quoted = bool(_QUOTED.fullmatch(cell))
        every &= quoted or not any(map(str.isalpha, cell))
        excel &= quoted == ("," in cell or '"' in (cell[1:-1] if quoted else cell))
        if not every and not excel:
            return False
    return True


def _unquoted(cell: str, always: bool) -> str:
    if (always or '""' in cell[1:-1]) and _QUOTED.fullmatch(cell):
        return cell[1:-1].replace('""', '"')
    return cell
