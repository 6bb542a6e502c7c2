"""The predicate tree. Increments and filters build it; each source compiles it to its own language.

Values are plain Python values of the column's type. Text is also allowed against a column of any type,
in that type's ISO or decimal spelling.
"""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Literal

from lakemark.frozen import frozen
from lakemark.selection.relations import Column, Relation

Value = bool | int | float | Decimal | str | bytes | date | datetime
Operator = Literal["=", "!=", "<", "<=", ">", ">="]


@frozen
class Compare:
    column: Column
    operator: Operator
    value: Value


@frozen
class IsNull:
    """True where the source has no value: NULL, and whatever stands for it there, such as a zero date."""

    column: Column


@frozen
class Like:
    """Text made of `parts` in order, with any run of characters between them: `PAL*` is ("PAL", "")."""

    column: Column
    parts: tuple[str, ...]


@frozen
class In:
    """The columns, taken together, equal one of the rows."""

    columns: tuple[Column, ...]
    rows: tuple[tuple[Value, ...], ...]


@frozen
class Within:
    """A semi-join: the columns equal those of a row of another read. Only sources that can join see it."""

    columns: tuple[Column, ...]
    read: "Read"


@frozen
class And:
    terms: tuple["Predicate", ...]


@frozen
class Or:
    terms: tuple["Predicate", ...]


@frozen
class Not:
    """SQL's NOT: a NULL stays unselected."""

    term: "Predicate"


Predicate = Compare | IsNull | Like | In | Within | And | Or | Not
EVERYTHING = And(())
NOTHING = Or(())


@frozen
class Read:
    """One question to a source. Batches come back with exactly `columns`, in that order."""

    relation: Relation
    columns: tuple[Column, ...]
    where: Predicate = EVERYTHING
    order_by: tuple[Column, ...] = ()
    descending: bool = False
    limit: int | None = None


def all_of(*terms: Predicate) -> Predicate:
    flat = [part for term in terms for part in (term.terms if isinstance(term, And) else (term,))]
    if NOTHING in flat:
        return NOTHING
    return flat[0] if len(flat) == 1 else And(tuple(flat))


def any_of(*terms: Predicate) -> Predicate:
    flat = [part for term in terms for part in (term.terms if isinstance(term, Or) else (term,))]
    if EVERYTHING in flat:
        return EVERYTHING
    return flat[0] if len(flat) == 1 else Or(tuple(flat))


def beyond(
    columns: Sequence[Column], operator: Literal["<", "<=", ">", ">="], point: Sequence[Value]
) -> Predicate:
    """Compare several columns as one value, in a form that an index on them can serve."""
    first = Compare(columns[0], operator, point[0])
    if len(columns) == 1:
        return first
    strict: Operator = "<" if operator.startswith("<") else ">"
    loose: Operator = "<=" if strict == "<" else ">="
    return all_of(
        Compare(columns[0], loose, point[0]),
        any_of(Compare(columns[0], strict, point[0]), beyond(columns[1:], operator, point[1:])),
    )


def columns_in(predicate: Predicate) -> Iterable[Column]:
    match predicate:
        case And(terms) | Or(terms):
            return [column for term in terms for column in columns_in(term)]
        case Not(term):
            return columns_in(term)
        case In(columns) | Within(columns):
            return columns
        case _:
            return [predicate.column]
