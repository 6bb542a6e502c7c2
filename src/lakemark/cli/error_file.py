"""The error stack as a CSV file that can be corrected in a spreadsheet and loaded again.

A leading apostrophe keeps a spreadsheet from running a value or taking it for a number, and is removed on
loading. An empty cell is NULL, so empty text is the apostrophe alone.
"""

import codecs
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from lakemark.cli.rows import looks_like_formula, with_apostrophe, write_csv
from lakemark.errors import ConfigError

_ALTERED_BY_SPREADSHEETS = r"^$|^'|^\+|^-?0\d+$|^-?[\d.]{16,}$|^\d+[eE]\d+$"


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
    advice = "Nothing was changed. Keep the exported header, and save the file as CSV UTF-8."
    try:
        data = path.read_bytes()
        # A spreadsheet saves with the separator of its locale.
        if not (first := re.match(r'"?_\w+"?([,;\t])', data.decode("utf-8-sig"))):
            raise ConfigError(f"{path} does not begin with the header of an error stack.", advice)
        written = [*columns, *_guarded(pa.array(columns)).to_pylist()]
        rows = csv.read_csv(
            pa.BufferReader(data.rstrip(b"\r\n") + b"\n"),
            parse_options=csv.ParseOptions(delimiter=first[1], newlines_in_values=True),
            convert_options=csv.ConvertOptions(
                column_types=dict.fromkeys(written, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
    except (OSError, UnicodeDecodeError, pa.ArrowInvalid) as error:
        raise ConfigError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.", advice) from None
    names = [name.removeprefix("'") for name in rows.column_names]
    if sorted(names) != sorted(columns):
        raise ConfigError(
            f"The columns of {path} are not those of the error stack: {', '.join(columns)}.", advice
        )
    rows = pa.table([pc.replace_substring_regex(c, r"(?s)^'(.*)", r"\1") for c in rows.columns], names)
    filled = pa.repeat(False, len(rows))
    for column in rows.columns:
        filled = pc.or_(filled, column.is_valid())
    return rows.filter(filled).select(columns)


def _guarded(texts: pa.Array) -> pa.Array:
    altered = pc.match_substring_regex(texts, _ALTERED_BY_SPREADSHEETS)
    return with_apostrophe(texts, pc.or_(altered, looks_like_formula(texts)))
