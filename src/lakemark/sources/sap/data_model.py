"""The kind `data_model`: the dictionary's foreign keys around a table, as rows."""

from collections.abc import Iterator
from typing import Any

from lakemark.selection.arrow import rows_where
from lakemark.selection.relations import Description, Relation
from lakemark.selection.tree import Read
from lakemark.sources.links import describe_links, link_rows
from lakemark.sources.sap.session import Rows, SapSession

_WITHOUT_ROWS = ("INTTAB", "APPEND")

#: The table, the field that carries the foreign key, and the check table.
ForeignKey = tuple[str, str, str]


class DataModelSession(SapSession):
    shows_deletes = True

    def describe(self, relation: Relation) -> Description:
        self.tables[str(relation)]
        return describe_links(relation)

    def explain(self, read: Read) -> str:
        return f"follow the foreign keys of {read.relation} in DD08L and DD05S to depth {self.sync.depth}"

    def rows(self, read: Read) -> Rows:
        links = []
        seen: set[ForeignKey] = set()
        frontier = reached = {self.tables[str(read.relation)].name}
        for depth in range(1, self.sync.depth + 1):
            self.resources.before_page()
            near = self._touching(frontier) - seen
            links += [(*link, depth) for link in self._links(near)]
            seen |= near
            frontier = {name for table, _, parent in near for name in (table, parent)} - reached
            reached = reached | frontier
        yield rows_where(link_rows(links), read.where)

    def _touching(self, names: set[str]) -> set[ForeignKey]:
        """Foreign keys from or to the tables. Structures declare them too, but hold no rows."""
        keys = {
            (table, field, parent)
            for side in ("TABNAME", "CHECKTABLE")
            for table, field, parent in self._active("DD08L", "TABNAME FIELDNAME CHECKTABLE", side, names)
            if parent not in ("", "*")
        }
        classes = dict(self._active("DD02L", "TABNAME TABCLASS", "TABNAME", {table for table, _, _ in keys}))
        return {key for key in keys if classes.get(key[0]) not in _WITHOUT_ROWS}

    def _links(self, keys: set[ForeignKey]) -> Iterator[tuple[str, str | None, str, str | None, str, int]]:
        parents = {(table, field): parent for table, field, parent in keys}
        parent_keys: dict[str, list[str]] = {}
        key_fields = self._active(
            "DD03L", "TABNAME POSITION FIELDNAME", "TABNAME", set(parents.values()), KEYFLAG="X"
        )
        for parent, _, name in sorted(key_fields):
            if not name.startswith("."):
                parent_keys.setdefault(parent, []).append(name)
        pairs = self._active(
            "DD05S", "TABNAME FIELDNAME PRIMPOS FORTABLE FORKEY", "TABNAME", {table for table, _ in parents}
        )
        for table, field, position, held_in, column in pairs:
            if parent := parents.get((table, field)):
                # DD05S names the parent's field only by its place in the key.
                referenced = dict(enumerate(parent_keys.get(parent, ()), 1)).get(int(position))
                yield (
                    table,
                    column if held_in == table else None,
                    parent,
                    referenced,
                    f"{table}-{field}",
                    int(position),
                )

    def _active(self, name: str, fields: str, by: str, values: set[str], **equal: str) -> list[Any]:
        table = self.tables[name]
        batches = table.among([by], [(value,) for value in sorted(values)])
        return [
            row
            for batch in batches
            for row in table.look_up(fields, batch, limit=None, AS4LOCAL="A", **equal)
        ]
