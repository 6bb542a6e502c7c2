"""The predicate tree on Arrow batches, for sources that cannot push it down."""

import re
from functools import reduce
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.texts import parse_texts
from lakemark.errors import ConfigError
from lakemark.selection.relations import Column
from lakemark.selection.tree import (
    EVERYTHING,
    And,
    Compare,
    In,
    IsNull,
    Like,
    Not,
    Or,
    Predicate,
    Value,
    all_of,
    any_of,
)

Rows = TypeVar("Rows", pa.RecordBatch, pa.Table)

_KERNELS = {
    "=": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}


def rows_where(rows: Rows, predicate: Predicate) -> Rows:
    return rows if predicate == EVERYTHING else rows.filter(_mask(rows, predicate))


def _mask(rows: Rows, predicate: Predicate) -> pa.Array:
    match predicate:
        case And(terms):
            return reduce(pc.and_kleene, (_mask(rows, term) for term in terms), pa.repeat(True, len(rows)))
        case Or(terms):
            return reduce(pc.or_kleene, (_mask(rows, term) for term in terms), pa.repeat(False, len(rows)))
        case Not(term):
            return pc.invert(_mask(rows, term))
        case IsNull(column):
            return pc.is_null(parse_texts(rows[column.name], column.type))
        case Like(column, parts):
            pattern = "%".join(re.sub(r"([%_\\])", r"\\\1", part) for part in parts)
            return pc.match_like(rows[column.name].cast(pa.string()), pattern)
        case Compare(column, operator, value):
            values = parse_texts(rows[column.name], column.type)
            verdict = pc.call_function(_KERNELS[operator], [values, _scalar(value, column)])
            return _or_unreadable(verdict, values, rows[column.name])
        case In((column,), wanted):
            values = parse_texts(rows[column.name], column.type)
            found = pc.is_in(values, pa.array([value for (value,) in wanted]).cast(column.type))
            return _or_unreadable(pc.if_else(pc.is_valid(values), found, None), values, rows[column.name])
        case In(columns, wanted):
            equal = (
                all_of(*(Compare(column, "=", value) for column, value in zip(columns, row, strict=True)))
                for row in wanted
            )
            return _mask(rows, any_of(*equal))
    raise ConfigError("This source cannot join to another table.")


def _or_unreadable(verdict: pa.Array, values: pa.Array, written: pa.Array) -> pa.Array:
    """A value that cannot be read must reach `bad_values`, and not vanish here."""
    return pc.or_kleene(verdict, pc.and_(pc.is_null(values), pc.is_valid(written)))


def _scalar(value: Value, column: Column) -> pa.Scalar:
    scalar = pa.scalar(value)
    return scalar.cast(column.type) if isinstance(value, str) else scalar
