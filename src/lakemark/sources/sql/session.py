"""What all databases share: turning a relation into a FROM clause and a description."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError, SourceError
from lakemark.names import match_name, suggestion
from lakemark.selection.relations import Column, Description, Relation
from lakemark.selection.tree import Read
from lakemark.selection.variables import bind
from lakemark.sources.protocol import Memory, Reader, Session
from lakemark.sources.sql.address import Address
from lakemark.sources.sql.catalogue import Entry, Link, Shape, find_entry, name_parts
from lakemark.sources.sql.dialect import Dialect, enclosed

_CLOSING_SEMICOLON = re.compile(r";[\s;]*(--[^\n']*\s*)*\Z")
#: Ranges and arrays of instants arrive as text.
_SPELT_IN_ZONE = re.compile(r"^tstz|^timestamp.* with time zone\[", re.IGNORECASE)


class Context(NamedTuple):
    """What a session is opened with."""

    address: Address
    folder: Path
    zone: tzinfo | None
    connections: int
    sync: SyncConfig
    memory: Memory


class Resolved(NamedTuple):
    from_clause: str
    shape: Shape
    #: None for a query or a join.
    entry: Entry | None = None


class SqlSession(Session):
    can_join = can_sort = shows_deletes = True
    max_keys = 20_000

    def __init__(self, context: Context, dialect: Callable[[Callable[[Relation], str]], Dialect]) -> None:
        self.context = context
        self.dialect = dialect(lambda relation: self.resolve(relation).from_clause)
        self._resolved: dict[Relation, Resolved] = {}

    @abstractmethod
    def entries(self, names: Sequence[str] = ()) -> list[Entry]:
        """Tables and views: all of them, or at least those with one of `names` in any case."""

    @abstractmethod
    def table_shape(self, entry: Entry) -> Shape: ...

    @abstractmethod
    def result_columns(self, select: str) -> tuple[Column, ...]:
        """The columns that a statement would return."""

    @abstractmethod
    def links(self) -> list[Link]:
        """Every foreign key."""

    @abstractmethod
    def reader_of(self, select: str, columns: Sequence[Column]) -> Reader: ...

    def reader(self, read: Read) -> Reader:
        return self.reader_of(self.dialect.select(read), read.columns)

    def describe(self, relation: Relation) -> Description:
        shape = self.resolve(relation).shape
        return Description(
            relation,
            shape.columns,
            shape.key,
            indexed=shape.indexed,
            estimated_rows=shape.estimated_rows,
            session_zone=self.session_zone,
            follows_zone=self.session_zone is not None and self._follows_zone(relation),
        )

    @cached_property
    def session_zone(self) -> str | None:
        return None

    def _follows_zone(self, relation: Relation) -> bool:
        parts = (replace(relation, joins=()), *(Relation(join.table) for join in relation.joins))
        return any(
            entry is None
            or entry.kind == "view"
            or any(_SPELT_IN_ZONE.search(column.native_type) for column in shape.columns)
            for _, shape, entry in map(self.resolve, parts)
        )

    def describe_expression(self, relation: Relation, sql: str) -> Column:
        select = f"SELECT {enclosed(sql)} AS lakemark_value FROM {self.resolve(relation).from_clause}"
        return replace(self.result_columns(select)[0], name=sql, expression=sql)

    def explain(self, read: Read) -> str:
        return self.dialect.select(read)

    def find(self, name: str) -> Entry:
        if entry := find_entry(name, self.entries([name, name_parts(name)[-1]])):
            return entry
        entries = self.entries()
        elsewhere = [str(entry) for entry in entries if entry.name.casefold() == name.casefold()]
        raise SourceError(
            f"There is no table or view named `{name}` in {self.context.address}.",
            f"Did you mean `{elsewhere[0]}`?" if elsewhere else suggestion(name, map(str, entries)),
        )

    def table_sql(self, entry: Entry) -> str:
        return ".".join(self.dialect.quote(part) for part in (entry.schema, entry.name) if part)

    def slicing_key(self, read: Read) -> tuple[Column, ...]:
        """The table's primary key, unless the read cannot be sliced or the sync has another key."""
        if read.limit is not None or not self.resolve(read.relation).entry:
            return ()
        description = self.describe(read.relation)
        chosen = self.context.sync.key or description.key
        same = [name.casefold() for name in chosen] == [name.casefold() for name in description.key]
        return tuple(map(description.column, description.key)) if same else ()

    def resolve(self, relation: Relation) -> Resolved:
        if relation not in self._resolved:
            if relation.joins:
                self._resolved[relation] = self._joined(relation)
            elif relation.query:
                self._resolved[relation] = self._query(relation.query, relation)
            else:
                entry = self.find(relation.object or "")
                self._resolved[relation] = Resolved(self.table_sql(entry), self.table_shape(entry), entry)
        return self._resolved[relation]

    def _query(self, query: str, relation: Relation) -> Resolved:
        bound = bind(
            _CLOSING_SEMICOLON.sub("", query.strip()), dict(relation.variables), self.dialect.literal
        )
        from_clause = f"{enclosed(bound)} lakemark_query"
        columns = self.result_columns(f"SELECT * FROM {from_clause}")
        name, count = Counter(column.name for column in columns).most_common(1)[0]
        if count > 1:
            raise ConfigError(f"The query returns {count} columns named `{name}`.", "Rename them with AS.")
        return Resolved(from_clause, Shape(columns))

    def _joined(self, relation: Relation) -> Resolved:
        """The last table joined to all before it, as a derived table, which planners flatten."""
        from lakemark.sources.joining import without_clashes

        *earlier, join = relation.joins
        left = self.resolve(replace(relation, joins=tuple(earlier)))
        right = self.resolve(Relation(join.table))
        quote = self.dialect.quote
        left_names, right_names = ([column.name for column in side.shape.columns] for side in (left, right))
        pairs = [
            (
                match_name(ours, left_names, f"column in {relation}"),
                match_name(theirs, right_names, f"column in {join.table}"),
            )
            for ours, theirs in join.pairs
        ]
        renamed = without_clashes(right_names, left_names, right.entry.name if right.entry else join.table)
        outputs = ["a.*", *(f"b.{quote(old)} AS {quote(new)}" for old, new in renamed.items())]
        equal = " AND ".join(f"a.{quote(ours)} = b.{quote(theirs)}" for ours, theirs in pairs)
        paired = {theirs for _, theirs in pairs}
        key = left.shape.key + tuple(renamed[name] for name in right.shape.key if name not in paired)
        return Resolved(
            f"(SELECT {', '.join(outputs)} FROM (SELECT * FROM {left.from_clause}) a "
            f"JOIN {right.from_clause} b ON {equal}) lakemark_join",
            Shape(
                left.shape.columns + tuple(replace(c, name=renamed[c.name]) for c in right.shape.columns),
                key if left.shape.key and right.shape.key else (),
                left.shape.indexed + tuple(renamed[name] for name in right.shape.indexed),
                left.shape.estimated_rows,
            ),
        )
