"""One module a file format. Each turns bytes into blocks of named columns, and guesses no types."""

import re
from collections.abc import Iterator

import pyarrow as pa

from lakemark.sources.files.formats.blocks import Block, Layout, Unreadable
from lakemark.sources.files.formats.lines import whole_lines

_WORKBOOKS = {"xlsx", "xlsm", "xlsb", "xls", "ods"}
#: How a zip archive and Excel's old binary format begin.
_WORKBOOK_STARTS = (b"PK", b"\xd0\xcf")
_MARKUP = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*(MIME-Version:|<\?xml|<!doctype|<html|<table)")
_ARCHIVE_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"7z\xbc\xaf", b"\x28\xb5\x2f\xfd")
_PARQUET = {"parquet", "pq"}
_JSON_LINES = {"jsonl", "ndjson", "json"}


def endings(name: str) -> tuple[str, bool]:
    """The extension that names the format, and whether the file is gzipped."""
    plain = name.lower().removesuffix(".gz")
    return plain.rpartition(".")[2] if "." in plain else "", plain != name.lower()


def is_workbook(name: str) -> bool:
    return endings(name)[0] in _WORKBOOKS


def is_text(name: str) -> bool:
    return not is_workbook(name) and endings(name)[0] not in _PARQUET


def read_blocks(name: str, file: pa.NativeFile, layout: Layout) -> Iterator[Block]:
    """The file's records in at least one block, which is empty where the file has only a header."""
    if not file.size():
        raise Unreadable("is empty, as a failed export leaves it.")
    start = file.read_at(min(file.size(), 64), 0)
    file.seek(0)
    if _MARKUP.match(start):
        raise Unreadable("is a web page or XML, whatever its name says.", "Export it as XLSX or as text.")
    # SAP's "Spreadsheet" export is text with tabs, under the name of a workbook.
    if is_text(name) or (endings(name)[0] == "xls" and not start.startswith(_WORKBOOK_STARTS)):
        if start.startswith(_ARCHIVE_STARTS) and not endings(name)[1]:
            raise Unreadable(
                "is no text but an archive, such as a zip file, or a workbook under another name.",
                "Unpack it into the folder. Give a workbook its own extension, and gzipped text `.gz`.",
            )
        return text_blocks(name, text_chunks(name, file, layout), layout)
    if is_workbook(name):
        from lakemark.sources.files.formats.excel import excel_blocks

        return excel_blocks(file, layout)
    from lakemark.sources.files.formats.parquet import parquet_blocks

    return parquet_blocks(file)


def text_chunks(name: str, file: pa.NativeFile, layout: Layout) -> Iterator[bytes]:
    return whole_lines(file, endings(name)[1], layout.format.encoding)


def text_blocks(name: str, chunks: Iterator[bytes], layout: Layout) -> Iterator[Block]:
    if endings(name)[0] in _JSON_LINES:
        from lakemark.sources.files.formats.json_lines import json_blocks

        return json_blocks(chunks, layout)
    from lakemark.sources.files.formats.delimited import delimited_blocks

    return delimited_blocks(chunks, layout)
