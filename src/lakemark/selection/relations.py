"""What is read from, and what its columns are."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa

from lakemark.frozen import frozen
from lakemark.names import match_name


@frozen
class Column:
    """A column as the source's catalogue declares it.

    `type` is one that Delta has: bool, int8 to int64, float32, float64, decimal128, string, binary, date32
    or timestamp[us], zoneless or in UTC. What fits none of them exactly is a string.
    """

    name: str
    type: pa.DataType
    native_type: str = ""
    nullable: bool = True
    #: The declared width of a text or digit column.
    length: int | None = None
    #: Digits are stored with leading zeros up to `length`.
    zero_padded: bool = False
    #: An amount or quantity: a measure unless the sync names its own.
    is_measure: bool = False
    #: Read for Lakemark's use, and not stored.
    hidden: bool = False
    #: SQL that computes the column, for sources that speak SQL.
    expression: str | None = None
    label: str = ""
    #: The source's own note on how to read the column. It comes back in `Memory` on the next run.
    hint: str = ""

    @property
    def is_blank_padded(self) -> bool:
        """Values arrive filled with blanks to `length`, and the source compares them without."""
        return self.native_type.startswith("character(") and self.length is not None


@frozen
class Joined:
    """A further table, inner-joined on pairs of (column so far, column of `table`)."""

    table: str
    pairs: tuple[tuple[str, str], ...]


@frozen
class Relation:
    """An object with its joins, or a query with the values of its `%variables%`."""

    object: str | None = None
    query: str | None = None
    joins: tuple[Joined, ...] = ()
    variables: tuple[tuple[str, bool | int | Decimal | str | date | datetime], ...] = ()

    def __str__(self) -> str:
        return self.object or "the query"


@frozen
class Description:
    relation: Relation
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    #: The column that holds N, X, D, R, A or blank, where the source sends record modes.
    record_mode: str | None = None
    #: Columns that lead an index, which makes them cheap to select by.
    indexed: tuple[str, ...] = ()
    estimated_rows: int | None = None
    #: Tells apart the zones in which the source may work out SQL. None where that is always the same.
    session_zone: str | None = None
    #: The values themselves may depend on that zone, as those of a view do.
    follows_zone: bool = False

    def column(self, name: str) -> Column:
        by_name = {column.name: column for column in self.columns}
        return by_name[match_name(name, by_name, f"column in {self.relation}")]
