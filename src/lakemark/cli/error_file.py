"""The error stack as a CSV file that can be corrected in a spreadsheet and loaded again.

A leading apostrophe keeps a spreadsheet from running a value or taking it for a number, and is removed on
loading. An empty cell is NULL, so empty text is the apostrophe alone.
"""

import codecs
import csv
import io
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.cli.rows import looks_like_formula, with_apostrophe, write_csv
from lakemark.errors import ConfigError
from lakemark.names import find_name

_ALTERED_BY_SPREADSHEETS = r"^$|^'|^\+|^-?0\d+$|^-?[\d.]{12,}$|^\d+\.\d*0$|^\d+[-/]\d+$|^ |^\d+[eE]\d+$"


def export(stack: pa.Table, path: Path) -> None:
    try:
        with path.open("xb") as file:
            # Without this mark Excel takes the file for a legacy encoding.
            file.write(codecs.BOM_UTF8)
            write_csv(stack.to_reader(), file, _guarded)
    except FileExistsError:
        raise ConfigError(
            f"{path} exists, and may hold corrections.", "Name another file, or delete it."
        ) from None


def load(path: Path, columns: list[str]) -> pa.Table:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = _rows(file.read(), columns)
    except (OSError, ValueError, csv.Error) as error:
        raise ConfigError(
            f"Cannot load {path}: {getattr(error, 'strerror', error)}.",
            "Nothing was changed. Keep the exported header, and save the file as CSV UTF-8.",
        ) from None
    return pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(columns, pa.string())))


def _rows(text: str, columns: list[str]) -> list[dict[str, str | None]]:
    # Unlike Arrow's reader, this one notices a quote that is never closed.
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    # A spreadsheet saves with the separator of its locale.
    separator = re.search(r"[,;\t]", text)
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator[0] if separator else ",",
        strict=True,
        skipinitialspace=True,
    )
    header = next(reader, [])
    # Further columns, such as someone's notes, are passed over.
    names = [
        find_name(name, columns) or find_name(name.strip().removeprefix("'"), columns) for name in header
    ]
    for column in columns:
        if names.count(column) != 1:
            raise ValueError(f"its first line has to name the column `{column}` once")
    rows = []
    for cells in reader:
        if not "".join(cells).strip():
            continue
        if len(cells) != len(names):
            raise ValueError(f"line {reader.line_num} has {len(cells)} fields, not {len(names)}")
        values = [cell.removeprefix("'") if cell else None for cell in cells]
        rows.append({name: value for name, value in zip(names, values, strict=True) if name})
    return rows


def _guarded(texts: pa.Array) -> pa.Array:
    altered = pc.match_substring_regex(texts, _ALTERED_BY_SPREADSHEETS)
    return with_apostrophe(texts, pc.or_(altered, looks_like_formula(texts)))
