"""The error stack: rejected records as text, with their position and reason, and those that wait behind them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns import own
from lakemark.columns.keys import Mask, positions_in
from lakemark.columns.texts import parse_texts
from lakemark.lake.entry import DataFile
from lakemark.lake.parquet import read_file
from lakemark.lake.storage import Storage

WAITS = "waits behind an earlier record of its key"
MOST_DIVERTED = 1_000_000


def read_stack(storage: Storage, files: Sequence[DataFile]) -> pa.Table | None:
    tables = [read_file(storage, file.path) for file in files]
    return pa.concat_tables(tables, promote_options="default") if tables else None


def as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_binary(values.type):
        return pa.array([value and value.hex() for value in values.to_pylist()], pa.string())
    return values.cast(pa.string())


def stacked_keys(stack: pa.Table | None, key: pa.Schema) -> pa.Table | None:
    if stack is None or not key.names or not set(key.names) <= set(stack.schema.names):
        return None
    return pa.table({field.name: parse_texts(stack[field.name], field.type) for field in key}).drop_null()


@dataclass
class Diverter:
    """Sorts out one task's records. Records of one key must all pass through the same one."""

    key: pa.Schema
    blocked: pa.Table | None
    diverted: list[pa.Table] = field(default_factory=list)

    def divert(
        self, rows: pa.Table, texts: dict[str, pa.Array], bad: dict[str, Mask], positions: pa.Array
    ) -> Mask:
        """Which of the protected `rows` go to the stack. `texts` has the bad values as they came."""
        rejected = np.logical_or.reduce([np.zeros(len(rows), dtype=bool), *bad.values()])
        waits = np.zeros(len(rows), dtype=bool)
        if names := self.key.names:
            keys = rows.select(names).cast(self.key)
            if self.blocked is not None:
                waits |= positions_in(keys, self.blocked, names) >= 0
            if rejected.any():
                first = positions_in(keys, keys.filter(rejected), names)
                waits |= (first >= 0) & (np.arange(len(rows)) > np.flatnonzero(rejected)[first])
                self.blocked = pa.concat_tables(
                    [*([self.blocked] if self.blocked else []), keys.filter(rejected).drop_null()]
                )
        diverted: Mask = rejected | waits
        if diverted.any():
            reasons = pa.repeat(WAITS, len(rows))
            columns = {name: as_text(rows[name]) for name in rows.schema.names}
            for name, mask in bad.items():
                columns[name] = pc.if_else(mask, texts[name], columns[name])
                reasons = pc.if_else(mask, f"`{name}` has no valid value", reasons)
            self.diverted.append(
                pa.table({own.POSITION: positions, own.REASON: reasons, **columns}).filter(diverted)
            )
        return diverted
