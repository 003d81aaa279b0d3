"""Lines as they arrive, with a bad line's error in its place so that the others are not lost."""

from collections.abc import Iterator
from pathlib import Path

from nmt_env.toolkit.errors import MAX_LINE_BYTES, InputError
from nmt_env.toolkit.text.lines import display_name, opened

BLOCK = 1 << 18  # bytes


def line_blocks(path: str | Path) -> Iterator[list[str | InputError]]:
    """The lines of a UTF-8 file, gzipped if it ends in `.gz`; `-` is standard input.

    A pipe's block holds what has arrived, and never waits for more. No block is empty.
    """
    name, count = display_name(path), 0
    for block in byte_blocks(path):
        if count == 0 and block[0].startswith((b"\xff\xfe", b"\xfe\xff")):  # No line is usable.
            raise InputError(f"{name}, line 1: UTF-8 text is expected")
        if count == 0 and block[0].endswith(b"\r") and b"\r" in block[0][:-1] and len(block) == 1:
            raise InputError(f"{name}: its lines end in CR alone; LF or CRLF is expected")
        yield [_decode(data, name, number) for number, data in enumerate(block, count + 1)]
        count += len(block)


def byte_blocks(path: str | Path) -> Iterator[list[bytes]]:
    """The same, undecoded. Only LF ends a line. Of an over-long line, only the start is held."""
    rest = b""
    with opened(path) as file:
        read = file.read if file.seekable() else file.read1  # type: ignore[attr-defined]
        while data := read(BLOCK):
            *lines, rest = (rest + data).split(b"\n")
            rest = rest[:MAX_LINE_BYTES]
            if lines:
                yield lines
    if rest:
        yield [rest]


def _decode(data: bytes, name: str, number: int) -> str | InputError:
    if len(data) >= MAX_LINE_BYTES:
        return InputError(f"{name}, line {number}: longer than the limit of {MAX_LINE_BYTES} bytes")
    try:  # UTF-16 without a byte order mark is valid UTF-8, but for its NULs.
        return data.replace(b"\0", b"\xff").decode("utf-8-sig").removesuffix("\r")
    except UnicodeDecodeError:
        return InputError(f"{name}, line {number}: UTF-8 text is expected")
