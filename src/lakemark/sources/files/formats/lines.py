"""Text files as chunks of whole lines in UTF-8."""

import codecs
from collections import deque
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakemark.sources.files.formats.blocks import (
    BLOCK_BYTES,
    MAX_RECORD_BYTES,
    Unreadable,
    check_unpacked,
    unpacks_too_far,
)


def whole_lines(file: pa.NativeFile, gzipped: bool, encoding: str | None) -> Iterator[bytes]:
    """Every chunk but the last ends with a line end. The last is not much smaller than the others."""
    chunks = _unpacked(file) if gzipped else iter(partial(file.read, min(BLOCK_BYTES, file.size())), b"")
    if encoding:
        chunks = codecs.iterencode(codecs.iterdecode(chunks, encoding), "utf-8")
    text = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    start = b""
    for more in chunks:
        # A carriage return at the very end may be the first half of a Windows line end.
        end = text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1
        if end and len(more) >= BLOCK_BYTES // 2:
            yield start + memoryview(text)[:end]
            start, text = text[end:], more
        elif len(start) + len(text) - end > MAX_RECORD_BYTES:
            raise Unreadable(f"has a line longer than {MAX_RECORD_BYTES >> 20} MB.")
        else:
            text += more
    # Old DOS programs end a file with Ctrl-Z.
    if text := (start + text).removesuffix(b"\x1a"):
        yield text


def line_ends(chunk: bytes) -> NDArray[np.intp]:
    """Where the last byte of each line end is."""
    data = np.frombuffer(chunk, np.uint8)
    is_end = data == ord("\n")
    if b"\r" in chunk:
        is_end |= (data == ord("\r")) & ~np.append(is_end[1:], False)
    return np.flatnonzero(is_end)


def count_lines(chunk: bytes) -> int:
    return len(line_ends(chunk))


def decoded(chunk: bytes, first_line: int) -> str:
    try:
        return chunk.decode()
    except UnicodeDecodeError as error:
        raise not_utf8(first_line + count_lines(chunk[: error.start])) from None


def not_utf8(line: int) -> Unreadable:
    return Unreadable(
        f"is not UTF-8 text, on line {line}.",
        "Set `format.encoding`, such as to cp1252, or to utf-16 for Excel's Unicode text.",
    )


def _unpacked(file: pa.NativeFile) -> Iterator[bytes]:
    # The size in the trailer may be wrong. If it is past the limit, a dry run settles that before parsing.
    stated = int.from_bytes(file.read_at(4, max(file.size() - 4, 0)), "little")
    if unpacks_too_far(file, stated):
        deque(_inflated(file), maxlen=0)
    return _inflated(file)


def _inflated(file: pa.NativeFile) -> Iterator[bytes]:
    stream = pa.CompressedInputStream(file.get_stream(0, file.size()), "gzip")
    total = 0
    while chunk := stream.read(BLOCK_BYTES):
        total += len(chunk)
        check_unpacked(file, total)
        yield chunk
