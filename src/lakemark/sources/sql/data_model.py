"""`kind: data_model`: the foreign keys around a table, as rows."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from functools import partial

from lakemark.selection.relations import Description, Relation
from lakemark.selection.tree import Read
from lakemark.sources.links import describe_links, link_rows
from lakemark.sources.protocol import Reader, Session
from lakemark.sources.sql.catalogue import Link
from lakemark.sources.sql.session import SqlSession


class DataModelSession(Session):
    shows_deletes = True

    def __init__(self, database: SqlSession, depth: int) -> None:
        self._database = database
        self._depth = depth

    def describe(self, relation: Relation) -> Description:
        self._database.find(relation.object or "")
        return describe_links(relation)

    def reader(self, read: Read) -> Reader:
        from lakemark.selection.arrow import rows_where

        start = str(self._database.find(read.relation.object or ""))
        links = links_around(start, self._database.links(), self._depth)
        rows = rows_where(link_rows((*astuple(link), depth) for link, depth in links), read.where)
        if read.order_by:
            rows = rows.sort_by([(column.name, "ascending") for column in read.order_by])
        return partial(iter, rows.select([column.name for column in read.columns])[: read.limit].to_batches())

    def explain(self, read: Read) -> str:
        return f"follow the foreign keys of {read.relation} to depth {self._depth}"

    def close(self) -> None:
        self._database.close()


def links_around(table: str, links: Sequence[Link], depth: int) -> Iterator[tuple[Link, int]]:
    """Links in either direction within `depth` steps of `table`, each with its distance."""
    reached = {table}
    for distance in range(1, depth + 1):
        near = [link for link in links if link.table in reached or link.referenced_table in reached]
        if not near:
            return
        links = [link for link in links if link.table not in reached and link.referenced_table not in reached]
        reached.update(name for link in near for name in (link.table, link.referenced_table))
        yield from ((link, distance) for link in near)
