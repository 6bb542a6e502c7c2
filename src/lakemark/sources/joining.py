"""`Relation.joins` for sources that cannot join: each further table is asked by batches of keys."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from lakemark.columns.keys import positions_in
from lakemark.columns.texts import parse_texts
from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.selection.arrow import rows_where
from lakemark.selection.relations import Column, Description, Relation
from lakemark.selection.tree import EVERYTHING, And, In, Not, Or, Predicate, Read, Within, all_of, columns_in
from lakemark.sources.fetching import alternatives, among, distinct, fetch
from lakemark.sources.protocol import Clock, Cuts, Delta, Notice, Position, Reached, Reader, Session
from lakemark.sources.strays import terms_of

#: Up to this many rows selected in the further table lead the join, which spares a read of all of the first.
_FEW_ROWS = 20_000

Items = Iterator[pa.RecordBatch | Notice | Reached]


def without_clashes(names: Sequence[str], taken: Sequence[str], prefix: str) -> dict[str, str]:
    """A joined table's column names. Those that are already taken get the table's name in front."""
    clashing = {name.casefold() for name in taken}
    used = clashing | {name.casefold() for name in names}
    renamed = {}
    for name in names:
        new = name
        while name.casefold() in clashing and new.casefold() in used:
            new = f"{prefix}_{new}"
        used.add(new.casefold())
        renamed[name] = new
    return renamed


@frozen
class _Join:
    """A relation's last table, joined to all before it."""

    description: Description
    left: Relation
    right: Relation
    left_on: tuple[Column, ...]
    right_on: tuple[Column, ...]
    #: The columns of the last table, by their names in the join.
    originals: dict[str, Column]

    def divide(self, where: Predicate) -> tuple[Predicate, Predicate, Predicate]:
        """The terms on the left side, on the right side in its own names, and on both."""
        sides: tuple[list[Predicate], ...] = ([], [], [])
        for term in terms_of(where):
            on_right = {column.name in self.originals for column in columns_in(term)}
            sides[2 if len(on_right) == 2 else int(True in on_right)].append(term)
        left, right, mixed = (all_of(*terms) for terms in sides)
        return left, _with_columns(right, self.originals), mixed


class JoiningSession(Session):
    """Adds inner joins to a session that can be pickled. Rows keep the order of the first table."""

    def __init__(self, inner: Session) -> None:
        self._inner = inner
        self._joins: dict[Relation, _Join] = {}
        self.shows_deletes, self.max_keys = inner.shows_deletes, inner.max_keys

    def describe(self, relation: Relation) -> Description:
        return self._join(relation).description if relation.joins else self._inner.describe(relation)

    def reader(self, read: Read) -> Reader:
        return partial(self._read, read) if read.relation.joins else self._inner.reader(read)

    def cuts(self, read: Read, rows_per_slice: int) -> Cuts | None:
        if not read.relation.joins:
            return self._inner.cuts(read, rows_per_slice)
        join = self._join(read.relation)
        left, right, _ = join.divide(read.where)
        if self._leading_keys(join, right) is not None:
            return None
        return self.cuts(Read(join.left, join.left_on, left), rows_per_slice)

    def delta(self, read: Read, position: Position) -> Delta:
        if read.relation.joins:
            raise ConfigError("A join has no delta of its own.", "Remove `join`, or name a watermark column.")
        return self._inner.delta(read, position)

    def explain(self, read: Read) -> str:
        if not read.relation.joins:
            return self._inner.explain(read)
        join = self._join(read.relation)
        left, right, _ = self._sides(join, read)
        keys = ", ".join(column.name for column in join.right_on)
        return f"{self.explain(left)}\njoined by batches of {keys} to {self.explain(right)}"

    def clock(self) -> Clock:
        return self._inner.clock()

    def close(self) -> None:
        self._inner.close()

    def _join(self, relation: Relation) -> _Join:
        if relation not in self._joins:
            *earlier, last = relation.joins
            left = self.describe(replace(relation, joins=tuple(earlier)))
            right = self.describe(Relation(last.table))
            left_on = tuple(left.column(name) for name, _ in last.pairs)
            right_on = tuple(right.column(name) for _, name in last.pairs)
            left_names, right_names = ([column.name for column in side.columns] for side in (left, right))
            names = without_clashes(right_names, left_names, right.relation.object or last.table)
            paired = {column.name for column in right_on}
            key = left.key + tuple(names[name] for name in right.key if name not in paired)
            description = Description(
                relation,
                left.columns + tuple(replace(column, name=names[column.name]) for column in right.columns),
                key if left.key and right.key else (),
                indexed=left.indexed,
            )
            originals = {names[column.name]: column for column in right.columns}
            self._joins[relation] = _Join(
                description, left.relation, right.relation, left_on, right_on, originals
            )
        return self._joins[relation]

    def _sides(self, join: _Join, read: Read) -> tuple[Read, Read, Predicate]:
        left_where, right_where, mixed = join.divide(read.where)
        needed = (*read.columns, *columns_in(mixed))
        left = (*join.left_on, *(column for column in needed if column.name not in join.originals))
        right = (
            *join.right_on,
            *(join.originals[each.name] for each in needed if each.name in join.originals),
        )
        order = tuple(column for column in read.order_by if column.name not in join.originals)
        return (
            Read(join.left, _once_each(left), left_where, order),
            Read(join.right, _once_each(right), right_where),
            mixed,
        )

    def _leading_keys(self, join: _Join, right_where: Predicate) -> pa.Table | None:
        if right_where == EVERYTHING:
            return None
        keys = fetch(self, Read(join.right, join.right_on, right_where, limit=_FEW_ROWS + 1))
        return distinct(keys) if len(keys) <= _FEW_ROWS else None

    def _read(self, read: Read) -> Items:
        join = self._join(read.relation)
        left, right, mixed = self._sides(join, read)
        if not read.order_by and (keys := self._leading_keys(join, right.where)) is not None:
            left = replace(left, where=all_of(left.where, among(join.left_on, keys)))
        room = read.limit
        for item in self._items(left):
            for part in self._joined(join, item, right) if isinstance(item, pa.RecordBatch) else (item,):
                if not isinstance(part, pa.Table):
                    yield part
                    continue
                rows = rows_where(part, mixed).select([column.name for column in read.columns]).slice(0, room)
                yield from rows.to_batches()
                if room is not None and (room := room - len(rows)) <= 0:
                    return

    def _items(self, read: Read) -> Items:
        for where in alternatives(self, read.where):
            yield from self.reader(replace(read, where=where))()

    def _joined(
        self, join: _Join, batch: pa.RecordBatch, right: Read
    ) -> Iterator[pa.Table | Notice | Reached]:
        rows = pa.table(batch)
        keys = _keys(rows, join.left_on, join.right_on)
        firsts = np.flatnonzero(positions_in(keys, keys, keys.schema.names) == np.arange(len(keys)))
        starts = [*firsts[:: self.max_keys].tolist(), len(rows)]
        for start, end in pairwise(starts):
            wanted = among(join.right_on, distinct(keys[start:end]))
            found = []
            for item in self._items(replace(right, where=all_of(wanted, right.where))):
                if isinstance(item, pa.RecordBatch):
                    found.append(pa.table(item))
                else:
                    yield item
            if found:
                partners = concatenated(found)
                ours, theirs = _matches(keys[start:end], _keys(partners, join.right_on, join.right_on))
                joined = rows[start:end].take(ours)
                for name, column in join.originals.items():
                    if column.name in partners.schema.names:
                        joined = joined.append_column(name, partners[column.name].take(theirs))
                yield joined


def _with_columns(predicate: Predicate, columns: dict[str, Column]) -> Predicate:
    match predicate:
        case And(terms) | Or(terms):
            return type(predicate)(tuple(_with_columns(term, columns) for term in terms))
        case Not(term):
            return Not(_with_columns(term, columns))
        case In() | Within():
            return replace(predicate, columns=tuple(columns[column.name] for column in predicate.columns))
    return replace(predicate, column=columns[predicate.column.name])


def _once_each(columns: Sequence[Column]) -> tuple[Column, ...]:
    return tuple({column.name: column for column in columns}.values())


def _keys(rows: pa.Table, columns: Sequence[Column], typed_as: Sequence[Column]) -> pa.Table:
    values = [
        parse_texts(rows[column.name], like.type) for column, like in zip(columns, typed_as, strict=True)
    ]
    return pa.table(values, names=[str(position) for position in range(len(values))])


def _matches(ours: pa.Table, theirs: pa.Table) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """The row numbers of all pairs with equal keys."""
    pairs = ours.append_column("ours", pa.array(np.arange(len(ours)))).join(
        theirs.append_column("theirs", pa.array(np.arange(len(theirs)))),
        ours.schema.names,
        join_type="inner",
        use_threads=False,
    )
    pairs = pairs.sort_by([("ours", "ascending"), ("theirs", "ascending")])
    return pairs["ours"], pairs["theirs"]


def concatenated(batches: Sequence[pa.Table]) -> pa.Table:
    """A column that came as text in one batch, for a malformed value, becomes text in all."""
    schema = pa.schema(
        (
            field.name,
            field.type if all(batch[field.name].type == field.type for batch in batches) else pa.string(),
        )
        for field in batches[0].schema
    )
    return pa.concat_tables([batch.cast(schema) for batch in batches])
