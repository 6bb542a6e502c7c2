"""Finding the currency of an amount, which the dictionary may place in another table."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.sources.sap.dictionary import Form

if TYPE_CHECKING:
    from lakemark.sources.sap.tables.table import Table, Tables

#: Material valuation names its company code only through the valuation area.
_BRIDGES = {"T001": "T001K"}


@dataclass(frozen=True)
class CurrencyRoute:
    #: The fields of the amount's own table from which it starts.
    start: tuple[str, ...]
    #: Each table to look into by key, and the field that it gives.
    steps: tuple[tuple["Table", str], ...] = ()

    def currencies(self, rows: pa.Table) -> pa.Array:
        """NULL where a table on the way lacks the row."""
        values = [rows[name].combine_chunks() for name in self.start]
        for table, name in self.steps:
            keys = pc.binary_join_element_wise(*values, "\0")
            distinct = keys.unique().drop_null()
            wanted = [tuple(key.split("\0")) for key in distinct.to_pylist()]
            names = [field.name for field in table.key]
            found = {
                row[:-1]: row[-1]
                for batch in table.among(names, wanted)
                for row in table.look_up(" ".join([*names, name]), batch)
            }
            values = [
                pa.array([found.get(key) for key in wanted], pa.string()).take(pc.index_in(keys, distinct))
            ]
        return values[0]


def find_route(tables: "Tables", own: "Table", holder: str, name: str) -> CurrencyRoute | None:
    if holder == own.name:
        return CurrencyRoute((name,)) if name in own.fields else None
    if (other := tables.get(holder)) is None or name not in other.fields:
        return None
    if start := _key_within(other, own):
        return CurrencyRoute(start, ((other, name),))
    bridge = tables.get(_BRIDGES[holder]) if holder in _BRIDGES else None
    if bridge and (start := _key_within(bridge, own)):
        return CurrencyRoute(start, ((bridge, other.key[0].name), (other, name)))
    return None


def _key_within(other: "Table", own: "Table") -> tuple[str, ...]:
    """The key of `other`, if `own` has fields of the same names."""
    names = tuple(field.name for field in other.key)
    return names if all(name in own.fields and own.fields[name].form is Form.TEXT for name in names) else ()
