"""Finding the currency of an amount, which the dictionary may place in another table."""

from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.frozen import frozen
from lakemark.sources.sap.dictionary import Form

if TYPE_CHECKING:
    from lakemark.sources.sap.tables.table import Table, Tables

#: A row may name its company code only through a valuation area, a plant or a sales organisation.
_BRIDGES = {"T001": (("T001K",), ("T001W", "T001K"), ("TVKO",))}


@frozen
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
    for bridges in ((), *_BRIDGES.get(holder, ())):
        way = [table for each in (*bridges, holder) if (table := tables.get(each))]
        if len(way) > len(bridges) and (start := _key_within(way[0], own)):
            steps = tuple(zip(way, [*(table.key[0].name for table in way[1:]), name], strict=True))
            if all(given in table.fields for table, given in steps):
                return CurrencyRoute(start, steps)
    return None


def _key_within(other: "Table", own: "Table") -> tuple[str, ...]:
    """The key of `other`, if `own` has fields of the same names."""
    names = tuple(field.name for field in other.key)
    return names if all(name in own.fields and own.fields[name].form is Form.TEXT for name in names) else ()
