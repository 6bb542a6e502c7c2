"""What every format is told, and what it gives."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.config.sync import FileFormat
from lakemark.errors import DataError
from lakemark.frozen import frozen
from lakemark.sources.files.dates import Serials
from lakemark.sources.files.numbers import CERTAIN_POINT
from lakemark.sources.json_text import MAX_NESTING, json_text

BLOCK_BYTES = 4 * 2**20
#: For blocks that are made of Python values.
BLOCK_CELLS = 400_000
MAX_COLUMNS = 5000
MAX_RECORD_BYTES = 16 * 2**20
#: A file may unpack to the larger of these: so many bytes, or so many times its size.
UNPACKED_BYTES, UNPACKED_RATIO = 256 * 2**20, 200


class Unreadable(DataError):
    """`problem` continues a sentence that begins with the file's name."""

    def __init__(self, problem: str, advice: str = "Export it again, or take it out of the folder.") -> None:
        super().__init__(problem, advice)


@frozen
class Layout:
    format: FileFormat
    #: Columns that the sync knows of, as `loose` names. They tell the header from the rows above it.
    expected: frozenset[str]
    #: Columns whose padding is kept, as `loose` names.
    verbatim: frozenset[str]
    #: Columns that are known to be text, as `loose` names.
    texts: frozenset[str]


@frozen
class Block:
    """Some consecutive records."""

    columns: dict[str, pa.Array]
    #: The line or row on which each record begins.
    lines: pa.Array
    #: The format declares each column's type. Otherwise all are text.
    declared: bool = False
    #: Columns that hold text although the format has numbers, so digits in them are codes.
    coded: frozenset[str] = frozenset()
    #: Columns with cells that were numbers already, and so may hold `CERTAIN_POINT`.
    numeric: frozenset[str] = frozenset()
    #: Columns that count only if they hold a value.
    unnamed: frozenset[str] = frozenset()
    #: The format's users write a decimal point, so `1.234` needs no further proof.
    point: bool = False
    #: The format leaves out what has no value, so a column that is absent has not been dropped.
    sparse: bool = False
    #: A number among dates is Excel's count of days.
    serial_dates: Serials | None = None
    #: Excel may have saved the file, with long numbers as it shows them.
    may_be_rounded: bool = False
    #: Each continues a sentence that begins with the file's name.
    notices: tuple[str, ...] = ()

    @cached_property
    def size(self) -> int:
        return sum(values.nbytes for values in self.columns.values())

    def only(self, wanted: pa.Array) -> Self:
        columns = {name: values.filter(wanted) for name, values in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines.filter(wanted))


@lru_cache(maxsize=4096)
def loose(name: str) -> str:
    """A name without what differs from one export to the next: case, spaces and the spelling of accents."""
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFC", name).casefold())


def numbered(first: int, count: int) -> pa.Array:
    return pa.array(np.arange(first, first + count, dtype=np.int64))


def check_width(count: int) -> None:
    if count > MAX_COLUMNS:
        raise Unreadable(f"has more than {MAX_COLUMNS:,} columns.")


def check_unpacked(packed: int, size: int) -> None:
    if size > max(UNPACKED_BYTES, UNPACKED_RATIO * packed):
        raise Unreadable(
            f"unpacks to more than {UNPACKED_RATIO} times its size.",
            "If that is right, store it uncompressed.",
        )


def block_of_cells(columns: Iterable[tuple[str, Sequence[object]]], lines: pa.Array) -> Block:
    """For formats in which each cell has a type of its own."""
    texts, coded, numeric = {}, set(), set()
    for name, cells in columns:
        kinds = set(map(type, cells)) - {type(None)}
        if kinds == {str}:
            coded.add(name)
        elif kinds <= {int, date, datetime}:
            cells = [None if cell is None else str(cell) for cell in cells]
        elif kinds == {float}:
            numeric.add(name)
            cells = _float_texts(pa.array(cells, pa.float64()))
        else:
            numeric.add(name)
            cells = [None if cell is None else cell_text(cell) for cell in cells]
        texts[name] = pa.array(cells, pa.string())
    return Block(texts, lines, coded=frozenset(coded), numeric=frozenset(numeric))


def _float_texts(cells: pa.Array) -> pa.Array:
    """Arrow's shortest spelling is that of `cell_text` unless it is long or has an exponent."""
    texts = cells.cast(pa.string())
    odd = pc.match_substring_regex(texts, "e|.{16}").fill_null(False)
    spelt = pa.array(map(cell_text, cells.filter(odd).to_pylist()), pa.string())
    return pc.replace_with_mask(pc.replace_substring(texts, ".", CERTAIN_POINT), odd, spelt)


def cell_text(cell: object) -> str:
    match cell:
        case float() if cell.is_integer() and abs(cell) < 2**53:
            return str(int(cell))
        case float():
            # A spreadsheet keeps 15 digits; the rest is the noise of binary fractions.
            text = f"{cell:.15g}"
            return cell_text(Decimal(text)) if "e" in text else text.replace(".", CERTAIN_POINT)
        case date():
            return str(cell)
        case bool():
            return "true" if cell else "false"
        case Decimal():
            return format(cell, "f" if abs(cell.adjusted()) < 40 else "E").replace(".", CERTAIN_POINT)
        case timedelta():
            minutes, seconds = divmod(round(abs(cell).total_seconds()), 60)
            return f"{'-' if cell.days < 0 else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        case dict() | list():
            return json_text(cell, too_deep)
    return str(cell)


def too_deep() -> Unreadable:
    return Unreadable(f"has a value that nests deeper than {MAX_NESTING} levels.")
