"""SAP's ways of saying what happened to a row, as BW record modes."""

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.texts import parse_texts
from lakemark.errors import DataError
from lakemark.sources.sap.odata.metadata import CHANGE_MODE, COUNTER, SLT_OPERATION

RECORD_MODE = "_change"
#: Fields that describe the record and not the row.
CONTROL_FIELDS = (CHANGE_MODE, COUNTER, SLT_OPERATION)
CANCEL_FLAG = "ROCANCEL"
#: The row left the source for its archive. It stays in the table.
ARCHIVED = "M"

#: The first field that says something decides. `U` still depends on the counter.
_MEANINGS: dict[str, dict[str, str | None]] = {
    SLT_OPERATION: {"": None, "L": "", "I": "N", "U": "U", "D": "D", "A": ARCHIVED},
    # An extractor's own record mode. Its before and reverse images come with their measures negated.
    CANCEL_FLAG: {"": None, "N": "N", "X": "X", "R": "R", "D": "D", "A": "A"},
    CHANGE_MODE: {"": "", "C": "N", "U": "U", "D": "D"},
}


def with_record_modes(rows: pa.RecordBatch) -> pa.RecordBatch:
    if RECORD_MODE in rows.schema.names:
        return rows
    stated = [_translated(rows, field) for field in _MEANINGS if field in rows.schema.names]
    modes = pc.coalesce(*stated, pa.repeat("", len(rows)))
    change: pa.Array | str = ""
    if COUNTER in rows.schema.names:
        # The record's effect on the number of rows: -1 takes back the old image, and 0 only adds amounts.
        counter = parse_texts(rows[COUNTER], pa.int64()).fill_null(1)
        additive = "" if SLT_OPERATION in rows.schema.names else "A"
        change = pc.if_else(pc.less(counter, 0), "X", pc.if_else(pc.equal(counter, 0), additive, ""))
    return rows.append_column(RECORD_MODE, pc.if_else(pc.equal(modes, "U"), change, modes))


def refuse_undeclared_differences(rows: pa.RecordBatch, numbers: tuple[str, ...]) -> None:
    """In an additive image a measure holds a difference and any other number a state. A guess would be wrong."""
    if numbers and pc.any(pc.equal(rows[RECORD_MODE], "A")).as_py():
        raise DataError(
            f"The source sends additive images, and does not say whether `{'`, `'.join(numbers)}` add up.",
            "List every column that adds up under `measures`, then run with `--full`.",
        )


def _translated(rows: pa.RecordBatch, field: str) -> pa.Array:
    meanings = _MEANINGS[field]
    codes = pc.utf8_trim_whitespace(rows[field]).fill_null("")
    found = pc.index_in(codes, pa.array(list(meanings)))
    if found.null_count:
        unknown = codes.filter(found.is_null())[0].as_py()
        raise DataError(
            f"`{field}` holds `{unknown}`, and Lakemark does not know what that does to a row.",
            "Use `mode: append` to keep the records as they are.",
        )
    return pa.array(list(meanings.values()), pa.string()).take(found)
