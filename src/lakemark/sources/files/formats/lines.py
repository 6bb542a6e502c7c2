"""Text files as chunks of whole lines in UTF-8."""

import codecs
from collections import deque
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from lakemark.sources.files.formats.blocks import BLOCK_BYTES, Unreadable

MAX_RECORD_BYTES = 16 * 2**20
#: A gzip file may unpack to the larger of these: so many bytes, or so many times its size.
UNPACKED_BYTES, UNPACKED_RATIO = 256 * 2**20, 200


def whole_lines(file: pa.NativeFile, gzipped: bool, encoding: str | None) -> Iterator[bytes]:
    """Every chunk ends with a line end, but for a last line that has none."""
    chunks = _unpacked(file) if gzipped else iter(partial(file.read, min(BLOCK_BYTES, file.size())), b"")
    if encoding:
        chunks = codecs.iterencode(codecs.iterdecode(chunks, encoding), "utf-8")
    rest = b""
    for number, chunk in enumerate(chunks):
        chunk = chunk if number else chunk.removeprefix(codecs.BOM_UTF8)
        # A carriage return at the very end may be the first half of a Windows line end.
        if end := chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1:
            yield rest + memoryview(chunk)[:end]
            rest = b""
        rest += chunk[end:]
        if len(rest) > MAX_RECORD_BYTES:
            raise Unreadable(f"has a line longer than {MAX_RECORD_BYTES >> 20} MB.")
    # Old DOS programs end a file with Ctrl-Z.
    if rest := rest.removesuffix(b"\x1a"):
        yield rest


def count_lines(chunk: bytes) -> int:
    feeds = chunk.count(b"\n")
    return feeds + chunk.count(b"\r") - chunk.count(b"\r\n") if b"\r" in chunk else feeds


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
    if stated > max(UNPACKED_BYTES, UNPACKED_RATIO * file.size()):
        deque(_inflated(file), maxlen=0)
    return _inflated(file)


def _inflated(file: pa.NativeFile) -> Iterator[bytes]:
    stream = pa.CompressedInputStream(file.get_stream(0, file.size()), "gzip")
    total = 0
    while chunk := stream.read(BLOCK_BYTES):
        total += len(chunk)
        if total > max(UNPACKED_BYTES, UNPACKED_RATIO * file.size()):
            raise Unreadable(
                f"unpacks to more than {UNPACKED_RATIO} times its size.", "If that is right, unpack it first."
            )
        yield chunk
