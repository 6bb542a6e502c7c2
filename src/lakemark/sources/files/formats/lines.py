"""Text files as chunks of whole lines in UTF-8."""

import codecs
import gzip
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lakemark.sources.files.formats.blocks import (
    BLOCK_BYTES,
    MAX_RECORD_BYTES,
    UNPACKED_RATIO,
    Unreadable,
    check_unpacked,
)


def whole_lines(file: pa.NativeFile, gzipped: bool, encoding: str | None) -> Iterator[bytes]:
    """Every chunk but the last ends with a line end. The last is not much smaller than the others."""
    chunks = _unpacked(file) if gzipped else iter(partial(file.read, min(BLOCK_BYTES, file.size())), b"")
    if encoding and not codecs.lookup(encoding).name.startswith("utf-8"):
        chunks = codecs.iterencode(codecs.iterdecode(_unless_utf8(chunks, encoding), encoding), "utf-8")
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
    return np.flatnonzero(_is_line_end(chunk))


def count_lines(chunk: bytes) -> int:
    return int(np.count_nonzero(_is_line_end(chunk)))


def _is_line_end(chunk: bytes) -> NDArray[np.bool_]:
    data = np.frombuffer(chunk, np.uint8)
    is_end: NDArray[np.bool_] = data == ord("\n")
    if b"\r" in chunk:
        is_end |= (data == ord("\r")) & ~np.append(is_end[1:], False)
    return is_end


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


def _unless_utf8(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    """A code page takes any bytes, and would make `MÃ¼ller` of a file in UTF-8."""
    is_ascii = True
    for chunk in chunks:
        if is_ascii and not (is_ascii := chunk.isascii()):
            with suppress(UnicodeDecodeError):
                # Letters of other scripts' code pages are UTF-8 by chance, but hardly these.
                if re.search("[\ufeffÀ-ÿ€]", codecs.utf_8_decode(chunk)[0]):
                    raise Unreadable(
                        f"is UTF-8 text, but `format.encoding` is {encoding}, which would garble it.",
                        f"Save it as {encoding}, or remove `format.encoding` if the files are now UTF-8.",
                    )
        yield chunk


def _unpacked(file: pa.NativeFile) -> Iterator[bytes]:
    is_checked = False
    for chunk, size in _inflated(file):
        # Parsing up to the limit takes far longer than unpacking, so a dry run goes first.
        if not is_checked and size > UNPACKED_RATIO * (packed := file.tell()):
            deque(_inflated(file), maxlen=0)
            file.seek(packed)
            is_checked = True
        yield chunk


def _inflated(file: pa.NativeFile) -> Iterator[tuple[bytes, int]]:
    """Each chunk, and how many bytes have come out by its end."""
    file.seek(0)
    stream = gzip.GzipFile(fileobj=file, mode="rb")
    while chunk := stream.read(BLOCK_BYTES):
        check_unpacked(file.tell(), stream.tell())
        yield chunk, stream.tell()
