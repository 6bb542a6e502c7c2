"""What every database's catalogue tells, and finding the table that a user named."""

import re
from collections.abc import Sequence

import pyarrow as pa

from lakemark.columns.types import MAX_DIGITS
from lakemark.frozen import frozen
from lakemark.names import find_name
from lakemark.selection.relations import Column

_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`|\[([^\]]+)\]|([^.]+)')


@frozen
class Entry:
    """A table or view in the catalogue's list."""

    schema: str
    name: str
    #: Found without naming its schema.
    is_default: bool = True
    kind: str = "table"
    label: str = ""

    def __str__(self) -> str:
        return self.name if self.is_default else f"{self.schema}.{self.name}"


@frozen
class Shape:
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    indexed: tuple[str, ...] = ()
    estimated_rows: int | None = None


@frozen
class Link:
    """One column of a foreign key. Tables are spelt as `Entry` spells them."""

    table: str
    column: str
    referenced_table: str
    referenced_column: str
    constraint: str
    position: int


def name_parts(name: str) -> list[str]:
    """`Sales."Order Lines"` is Sales and Order Lines."""
    return [quoted.replace('""', '"') or "".join(rest) for quoted, *rest in _NAME_PART.findall(name)] or [
        name
    ]


def find_entry(name: str, entries: Sequence[Entry]) -> Entry | None:
    spellings = {f"{entry.schema}.{entry.name}": entry for entry in entries}
    spellings |= {entry.name: entry for entry in entries if entry.is_default}
    found = find_name(name, spellings) or find_name(".".join(name_parts(name)), spellings)
    return spellings[found] if found else None


def decimal_or_text(precision: int | None, scale: int | None) -> pa.DataType:
    """The decimal type that holds every value of the declared one, or else text."""
    if precision is None:
        return pa.string()
    scale = scale or 0
    digits = max(precision - min(scale, 0), scale)
    return pa.decimal128(digits, max(scale, 0)) if 0 < digits <= MAX_DIGITS else pa.string()
