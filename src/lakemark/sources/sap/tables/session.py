"""The kind `table`."""

from dataclasses import replace

import pyarrow as pa

from lakemark.selection.relations import Description, Relation
from lakemark.selection.tree import EVERYTHING, Read, columns_in
from lakemark.sources.protocol import Cuts
from lakemark.sources.sap.session import Rows, SapSession
from lakemark.sources.sap.tables.table import Table
from lakemark.sources.sap.values import decode


class TableSession(SapSession):
    shows_deletes = True

    def describe(self, relation: Relation) -> Description:
        table = self.tables[str(relation)]
        return describe_table(replace(relation, object=table.name), table)

    def rows(self, read: Read) -> Rows:
        return table_rows(self.tables[str(read.relation)], read)

    def keeps_order(self, read: Read) -> bool:
        return self.tables[str(read.relation)].is_ordered_by(read.order_by)

    def cuts(self, read: Read, rows_per_slice: int) -> Cuts | None:
        if not self.cuts_slices:
            return None
        return table_cuts(
            self.tables[str(read.relation)], read, rows_per_slice, self.system.config.connections
        )

    def explain(self, read: Read) -> str:
        return explain_table(self.tables[str(read.relation)], read)


def describe_table(relation: Relation, table: Table) -> Description:
    fields = table.fields.values()
    key = tuple(field.name for field in fields if field.is_key)
    indexed = tuple(field.name for field in table.key[:1])
    return Description(relation, tuple(field.column for field in fields), key, indexed=indexed)


def table_rows(table: Table, read: Read) -> Rows:
    return table.pages([column.name for column in read.columns], read.where, read.limit)


def table_cuts(table: Table, read: Read, rows_per_slice: int, connections: int) -> Cuts | None:
    """SAP cannot count, so the keys are read once, a page at a time. Only each page's last one is kept."""
    if not table.key:
        return None
    pager = table.pager(table.key)
    pager = replace(pager, size=max(2, min(pager.size, rows_per_slice + 1)))
    pages = list(pager.page_ends(table.split(read.where)[0]))
    slice_size = min(rows_per_slice, sum(count for _, count in pages) / connections)
    points, held = [], 0
    for end, count in pages[:-1]:
        held += count
        if end is not None and held >= slice_size:
            points.append(end)
            held = 0
    if not points:
        return None
    typed = [
        decode(pa.array(texts, pa.string()), field).to_pylist()
        for field, texts in zip(table.key, zip(*points, strict=True), strict=True)
    ]
    return Cuts(
        tuple(field.column for field in table.key), tuple(zip(*typed, strict=True)), sorted_cheaply=True
    )


def explain_table(table: Table, read: Read) -> str:
    condition, rest = table.split(read.where)
    if condition is False:
        return f"no row of {table.name} can match"
    text = f"RFC_READ_TABLE: SELECT {' '.join(column.name for column in read.columns)} FROM {table.name}"
    if condition is not True:
        text += f" WHERE {' '.join(condition)}"
    if rest != EVERYTHING:
        text += f", then filtered by {', '.join(dict.fromkeys(column.name for column in columns_in(rest)))}"
    return text
