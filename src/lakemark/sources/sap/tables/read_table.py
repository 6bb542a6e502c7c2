"""One call of RFC_READ_TABLE, with its traps closed."""

import logging
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.errors import DataError, SourceError
from lakemark.names import TRACE
from lakemark.sources.sap.dictionary import Field, Form
from lakemark.sources.sap.rfc.connection import Raised, Values, records
from lakemark.sources.sap.system import System
from lakemark.sources.sap.tables import open_sql
from lakemark.sources.sap.tables.lines import cut, split

log = logging.getLogger(__name__)

ROW_WIDTH = 512
#: ET_DATA escapes nothing, so each of these is tried until the rows hold none of their own.
_DELIMITERS = "¦¬|~"
_NUMBERS = (Form.PACKED, Form.STAMP, Form.INTEGER, Form.FLOAT, Form.DECFLOAT)
_NEWER_MODULE = "or have RFC_READ_TABLE updated to a version with ET_DATA."


def fits_a_row(field: Field) -> bool:
    """Whether the classic DATA table carries the field whole."""
    return (
        field.form is not Form.BYTES and field.datatype not in ("STRG", "SSTR") and field.length <= ROW_WIDTH
    )


class ReadTable:
    """Rows as right-trimmed text in SAP's stored spelling."""

    def __init__(self, system: System, table: str) -> None:
        self._system, self.table = system, table
        self._overflowing: set[str] = set()
        self._fills_data: bool | None = None

    @property
    def sorts(self) -> bool:
        return "GET_SORTED" in self._system.table_read_options

    @property
    def _has_et_data(self) -> bool:
        return "USE_ET_DATA_4_RETURN" in self._system.table_read_options

    def __call__(self, fields: Sequence[Field], where: open_sql.Condition, limit: int) -> pa.Table:
        if where is False:
            return pa.table({field.name: pa.array([], pa.string()) for field in fields})
        request: Values = {
            "QUERY_TABLE": self.table,
            "FIELDS": [{"FIELDNAME": field.name} for field in fields],
            "OPTIONS": [] if where is True else [{"TEXT": line} for line in open_sql.lines(where)],
            "ROWCOUNT": limit,
        }
        if self.sorts:
            request["GET_SORTED"] = "X"
        log.debug("RFC_READ_TABLE %s WHERE %s", self.table, where if where is True else " ".join(where))
        rows = (
            self._delimited(fields, request) if self._needs_et_data(fields) else self._fixed(fields, request)
        )
        log.log(TRACE, "%s: a page of %d rows and %d fields", self.table, len(rows), len(fields))
        return rows

    def _needs_et_data(self, fields: Sequence[Field]) -> bool:
        unfit = [field for field in fields if not fits_a_row(field)]
        if not unfit and sum(field.length for field in fields) > ROW_WIDTH:
            unfit = [max(fields, key=lambda field: field.length)]
        if unfit and not self._has_et_data:
            raise DataError(
                f"This system's RFC_READ_TABLE would cut off `{unfit[0].name}` "
                f"({unfit[0].column.native_type}) of {self.table}.",
                f"Leave the field out with `drop_columns`, {_NEWER_MODULE}",
            )
        return bool(
            unfit or self._fills_data is False or self._overflowing & {field.name for field in fields}
        )

    def _fixed(self, fields: Sequence[Field], request: Values) -> pa.Table:
        layout, lines = self._call("DATA", request)
        if not len(lines) and self._has_et_data and self._fills_data is None:
            # Some systems fill nothing but ET_DATA, which looks like an empty table.
            _, sample = self._call("DATA", request | {"OPTIONS": [], "ROWCOUNT": 1})
            self._fills_data = len(sample) > 0
        if len(lines):
            self._fills_data = True
        elif self._fills_data is False:
            return self._delimited(fields, request)
        slots = [(int(layout[field.name]["OFFSET"]), int(layout[field.name]["LENGTH"])) for field in fields]
        rows = pa.table(cut(lines, slots), [field.name for field in fields])
        for field in fields:
            if field.form in _NUMBERS and (at := _first_overflow(rows[field.name])) >= 0:
                if self._has_et_data:
                    self._overflowing.add(field.name)
                    return self._delimited(fields, request)
                raise self._overflow(fields, field, rows.slice(at, 1).to_pylist()[0])
        return rows

    def _delimited(self, fields: Sequence[Field], request: Values) -> pa.Table:
        for delimiter in _DELIMITERS:
            _, lines = self._call("ET_DATA", request | {"USE_ET_DATA_4_RETURN": "X", "DELIMITER": delimiter})
            if (columns := split(lines, delimiter, fields)) is not None:
                rows = pa.table(columns, [field.name for field in fields])
                self._check_whole(fields, rows)
                return rows
        raise DataError(
            f"Values of {self.table} hold each of the delimiters {_DELIMITERS}, so its rows cannot be split.",
            "Leave the long text fields out with `drop_columns`.",
        )

    def _check_whole(self, fields: Sequence[Field], rows: pa.Table) -> None:
        for field in fields:
            if field.form in _NUMBERS and (at := _first_overflow(rows[field.name])) >= 0:
                raise self._overflow(fields, field, rows.slice(at, 1).to_pylist()[0])
            if field.datatype == "RAW" and not set(
                pc.binary_length(rows[field.name]).unique().to_pylist()
            ) <= {0, 2 * field.length}:
                raise DataError(
                    f"SAP cut off the bytes of `{field.name}` in {self.table}.",
                    "Leave the field out with `drop_columns`.",
                )

    def _call(self, table: str, request: Values) -> tuple[dict[str, Any], pa.Array]:
        try:
            with self._system.connection() as connection:
                reply, lines = connection.call_for_lines("RFC_READ_TABLE", table, **request, DATA=[])
        except Raised as error:
            raise Raised(f"Cannot read {self.table}. {error.problem}", error.advice) from None
        layout = {row["FIELDNAME"]: row for row in records(reply, "FIELDS")}
        if missing := [row["FIELDNAME"] for row in request["FIELDS"] if row["FIELDNAME"] not in layout]:
            raise SourceError(
                f"RFC_READ_TABLE left out `{missing[0]}` of {self.table}.",
                "Leave the field out with `drop_columns`.",
            )
        return layout, lines

    def _overflow(self, fields: Sequence[Field], field: Field, row: dict[str, str]) -> DataError:
        key = ", ".join(f"{each.name}={row[each.name]}" for each in fields if each.is_key)
        return DataError(
            f"RFC_READ_TABLE cut digits off `{field.name}` of {self.table}: "
            f"it sent `{row[field.name].strip()}` for the row {key}.",
            f"Leave the field out with `drop_columns`, {_NEWER_MODULE}",
        )


def _first_overflow(texts: pa.ChunkedArray) -> int:
    """A number too long for its slot starts with an asterisk."""
    return int(pc.index(pc.starts_with(texts, "*"), True).as_py())
