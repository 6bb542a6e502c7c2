"""Asking any session, whatever it can do by itself."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from lakemark.columns.keys import sort_by_key, starts_of_keys
from lakemark.columns.texts import parse_texts
from lakemark.selection.relations import Column
from lakemark.selection.tree import And, In, Predicate, Read, Within, all_of
from lakemark.sources.protocol import Session


def batches(session: Session, read: Read) -> Iterator[pa.RecordBatch]:
    for where in alternatives(session, read.where):
        for item in session.reader(replace(read, where=where))():
            if isinstance(item, pa.RecordBatch):
                yield item


def fetch(session: Session, read: Read) -> pa.Table:
    """A small result, whole. A value that fits no type is NULL."""
    schema = pa.schema([(column.name, column.type) for column in read.columns])
    typed = (
        pa.record_batch(
            [parse_texts(values, kind) for values, kind in zip(batch.columns, schema.types, strict=True)],
            schema,
        )
        for batch in batches(session, read)
    )
    return pa.Table.from_batches(typed, schema)


def distinct(rows: pa.Table) -> pa.Table:
    rows = sort_by_key(rows.drop_null(), rows.schema.names)
    return rows.filter(starts_of_keys(rows, rows.schema.names))


def among(columns: Sequence[Column], values: pa.Table) -> In:
    typed = (parse_texts(theirs, column.type) for column, theirs in zip(columns, values.columns, strict=True))
    rows = pa.table(list(typed), names=[str(position) for position in range(len(columns))]).drop_null()
    return In(tuple(columns), tuple(zip(*(column.to_pylist() for column in rows.columns), strict=True)))


def alternatives(session: Session, where: Predicate) -> list[Predicate]:
    """Predicates that the session takes, and that between them select each row of `where` once.

    A semi-join becomes a list of keys where the source cannot join, and a long list becomes several short ones.
    """
    match where:
        case Within(columns, read) if not session.can_join:
            return alternatives(session, among(columns, distinct(fetch(session, read))))
        case In(columns, rows):
            return [
                In(columns, rows[at : at + session.max_keys]) for at in range(0, len(rows), session.max_keys)
            ]
        case And(terms):
            found = [all_of()]
            for term in terms:
                found = [all_of(so_far, option) for option in alternatives(session, term) for so_far in found]
            return found
    return [where]
