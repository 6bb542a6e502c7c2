"""One module a file format. Each turns bytes into blocks of named columns, and guesses no types."""

from collections.abc import Generator
from pathlib import PurePosixPath

import pyarrow as pa

from lakemark.sources.files.formats.blocks import Block, Layout, Unreadable

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_JSON_LINES = {".jsonl", ".ndjson", ".json"}


def read_blocks(name: str, file: pa.NativeFile, layout: Layout) -> Generator[Block, None, None]:
    """The file's records in at least one block, which is empty where the file has only a header."""
    if not file.size():
        raise Unreadable("is empty, as a failed export leaves it.")
    suffix = PurePosixPath(name.lower().removesuffix(".gz")).suffix
    if suffix in _WORKBOOKS:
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
