"""Lines of text: one reader, and one cleaning rule for every entry point."""

import gzip
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import IO, Any

import regex

from nmt_env.toolkit.errors import MAX_EXPANSION, MAX_LINE_BYTES, InputError

# Byte order marks, zero-width spaces, soft hyphens, and controls other than white space.
_INVISIBLE = re.compile("[\ufeff\u200b\u2060\xad\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")

# No-break, narrow no-break and zero-width: `clean` keeps these where they carry meaning.
SPECIAL_SPACES = "\xa0\u202f\u200b"
_MEANINGFUL_SPACE = regex.compile(
    r"""(?|
      (?<=\d) ([\xa0\u202f]) (?=[\d%‰\p{Sc}])       # 10 000, 5 %, 3 €
    | (?<=VISIBLE) ([\xa0\u202f]) (?=[;:!?»›])      # French punctuation
    | (?<=[«‹]) ([\xa0\u202f]) (?=VISIBLE)
    | (?<=VISIBLE) (\u202f) (?=\p{Mongolian})       # before a suffix
    | (?<=UNSPACED) (\u200b)\u200b* (?=VISIBLE)     # between words
    | (?<=VISIBLE) (\u200b)\u200b* (?=UNSPACED)
    )""".replace("VISIBLE", r"[^\p{Z}\p{C}]").replace(
        "UNSPACED",
        r"\p{Line_Break=Complex_Context}",  # Thai, Lao, Khmer, Burmese and their kin
    ),
    regex.VERBOSE,
)


def clean(text: str) -> str:
    """NFC text on one line, with single spaces, and nothing invisible unless it carries meaning."""
    if "\xa0" not in text and "\u202f" not in text and "\u200b" not in text:
        return plain(text)
    parts = _MEANINGFUL_SPACE.split(unicodedata.normalize("NFC", text))
    parts[::2] = map(plain, parts[::2])  # The odd parts are the spaces to keep.
    return "".join(parts)


def plain(text: str) -> str:
    """`clean`, without any of the `SPECIAL_SPACES`."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def raw_lines(path: str | Path) -> Iterator[str]:
    """Stream a UTF-8 file, gzipped if it ends in `.gz`; `-` is standard input.

    Only LF ends a line: splitting on CR or U+2028 would shift a line against its partner.
    """
    name = display_name(path)
    with opened(path) as file:
        for number, data in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
            if len(data) > MAX_LINE_BYTES:
                raise InputError(
                    f"{name}, line {number}: longer than the limit of {MAX_LINE_BYTES} bytes"
                )
            try:  # UTF-16 without a byte order mark is valid UTF-8, but for its NULs.
                line = data.replace(b"\0", b"\xff").decode("utf-8-sig")
            except UnicodeDecodeError:
                raise InputError(f"{name}, line {number}: UTF-8 text is expected") from None
            if number == 1 and line.endswith("\r") and "\r" in line[:-1]:
                raise InputError(f"{name}: its lines end in CR alone; LF or CRLF is expected")
            yield line.removesuffix("\n").removesuffix("\r")


@contextmanager
def opened(path: str | Path) -> Iterator[IO[bytes]]:
    """The bytes that `raw_lines` reads. A failure to read them is an `InputError`."""
    try:
        with _open(path) as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", "") or error
        raise InputError(f"cannot read {display_name(path)}: {cause}") from None


def read_lines(path: str | Path) -> list[str]:
    return [clean(line) for line in raw_lines(path)]


def read_parallel(*paths: str | Path, raw: bool = False) -> list[list[str]]:
    """The lines of files that must have equally many, cleaned unless `raw`."""
    columns = [list(raw_lines(path)) if raw else read_lines(path) for path in paths]
    for path, column in zip(paths[1:], columns[1:], strict=True):
        require_aligned(paths[0], len(columns[0]), path, len(column))
    return columns


def require_aligned(first: str | Path, count: int, second: str | Path, other: int) -> None:
    if count != other:
        raise InputError(
            f"{display_name(first)} has {count} lines but {display_name(second)} has {other}"
        )


def display_name(path: str | Path) -> str:
    return "standard input" if path == "-" else str(path)


def chunks[T](items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Consecutive lists of `size` items; the last may be shorter."""
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


def _open(path: str | Path) -> AbstractContextManager[IO[bytes] | Any]:
    if path == "-":
        if sys.stdin is None:
            raise InputError("standard input is closed")
        return nullcontext(sys.stdin.buffer)
    if not str(path).lower().endswith(".gz"):
        return Path(path).open("rb")
    if Path(path).is_file():
        _refuse_bomb(Path(path))
    return gzip.open(path)


def _refuse_bomb(path: Path) -> None:
    """Text packs to about a third. Unpack it once and keep nothing, before it can fill memory."""
    with path.open("rb") as packed, gzip.open(packed) as file:
        while file.read(2**20):
            if file.tell() > max(2**24, MAX_EXPANSION * packed.tell()):
                raise InputError(
                    f"{path} expands over {MAX_EXPANSION} times, which text does not; "
                    "if it is right, unpack it first"
                )
