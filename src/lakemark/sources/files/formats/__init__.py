"""One module a file format. Each turns bytes into blocks of named columns, and guesses no types."""

import re
from collections.abc import Generator
from pathlib import PurePosixPath

import pyarrow as pa

from lakemark.sources.files.formats.blocks import Block, Layout, Unreadable

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
#: How a zip archive and Excel's old binary format begin.
_WORKBOOK_STARTS = (b"PK", b"\xd0\xcf")
_MARKUP = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*(MIME-Version:|<\?xml|<!doctype|<html|<table)")
_PARQUET = {".parquet", ".pq"}
_JSON_LINES = {".jsonl", ".ndjson", ".json"}


def read_blocks(name: str, file: pa.NativeFile, layout: Layout) -> Generator[Block, None, None]:
    """The file's records in at least one block, which is empty where the file has only a header."""
    if not file.size():
        raise Unreadable("is empty, as a failed export leaves it.")
    suffix = PurePosixPath(name.lower().removesuffix(".gz")).suffix
    start = file.read_at(min(file.size(), 64), 0)
    file.seek(0)
    if _MARKUP.match(start):
        raise Unreadable("is a web page or XML, whatever its name says.", "Export it as XLSX or as text.")
    # SAP's "Spreadsheet" export is text with tabs, under the name of a workbook.
    if suffix in _WORKBOOKS and (suffix != ".xls" or start.startswith(_WORKBOOK_STARTS)):
        from lakemark.sources.files.formats.excel import excel_blocks

        yield from excel_blocks(file, layout)
    elif suffix in _PARQUET:
        from lakemark.sources.files.formats.parquet import parquet_blocks

        yield from parquet_blocks(file)
    else:
        from lakemark.sources.files.formats.delimited import delimited_blocks
        from lakemark.sources.files.formats.json_lines import json_blocks
        from lakemark.sources.files.formats.lines import whole_lines

        chunks = whole_lines(file, name.lower().endswith(".gz"), layout.format.encoding)
        yield from (json_blocks if suffix in _JSON_LINES else delimited_blocks)(chunks, layout)
