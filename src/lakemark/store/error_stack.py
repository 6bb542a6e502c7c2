"""The error stack: rejected records as text, with their position and reason, and those that wait behind them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns import own
from lakemark.columns.keys import Mask, positions_in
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


def from_hex(texts: pa.ChunkedArray) -> pa.Array:
    return pa.array([text and bytes.fromhex(text) for text in texts.to_pylist()], pa.binary())


def without_origins(stack: pa.Table, origins: Collection[str]) -> pa.Table:
    theirs = pc.replace_substring_regex(stack[own.POSITION], r":\d+$", "")
    return stack.filter(pc.invert(pc.is_in(theirs, pa.array(origins, pa.string()))))


@dataclass
class Diverter:
    """Sorts out one task's records. Records of one key must all pass through the same one."""

    blocked: pa.Table | None
    diverted: list[pa.Table] = field(default_factory=list)

    def divert(
        self, rows: pa.Table, keys: pa.Table, reasons: Mapping[str, Mask], positions: pa.Array
    ) -> Mask:
        """Which of the `rows` go to the stack: those with a reason, and those that wait behind one."""
        rejected = np.logical_or.reduce([np.zeros(len(rows), dtype=bool), *reasons.values()])
        waits = np.zeros(len(rows), dtype=bool)
        if names := keys.schema.names:
            if self.blocked is not None:
                waits |= positions_in(keys, self.blocked, names) >= 0
            if rejected.any():
                first = positions_in(keys, keys.filter(rejected), names)
                waits |= (first >= 0) & (np.arange(len(rows)) > np.flatnonzero(rejected)[first])
                earlier = [self.blocked] if self.blocked else []
                self.blocked = pa.concat_tables([*earlier, keys.filter(rejected).drop_null()])
        diverted: Mask = rejected | waits
        if diverted.any():
            why = pa.repeat(WAITS, len(rows))
            for reason, mask in reasons.items():
                why = pc.if_else(mask, reason, why)
            rows = rows.filter(diverted)
            texts = {name: as_text(rows[name]) for name in rows.schema.names}
            self.diverted.append(
                pa.table(
                    {own.POSITION: positions.filter(diverted), own.REASON: why.filter(diverted), **texts}
                )
            )
        return diverted
