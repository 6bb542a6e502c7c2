"""A filter as a predicate tree, with each value in its column's type."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, cast

import pyarrow as pa

from lakemark.errors import ConfigError
from lakemark.selection import dates
from lakemark.selection.filter_syntax import (
    Condition,
    Operand,
    error_at,
    read_clauses,
)
from lakemark.selection.relations import Column, Description
from lakemark.selection.tree import Compare, In, IsNull, Like, Not, Operator, Predicate, Value, all_of, any_of

#: Oracle takes no longer list.
_VALUES_PER_LIST = 1000
_TRUTH = {"true": True, "yes": True, "x": True, "1": True, "false": False, "no": False, "0": False}


def parse_filter(text: str, description: Description, now: date) -> Predicate:
    """`now` is the source's time in its own zone, or just a day. A zoned column's days, also today, are UTC's."""
    days = (now.date(), now.astimezone(UTC).date()) if isinstance(now, datetime) else (now, now)
    readings = {day: read_clauses(text, day) for day in dict.fromkeys(days)}
    clauses = []
    for local, utc in zip(*map(readings.__getitem__, days), strict=True):
        terms = []
        for condition, in_utc in zip(local.conditions, utc.conditions, strict=True):
            with _pointing_at(text, condition.at):
                column = description.column(condition.column)
            terms.append(_condition(text, in_utc if getattr(column.type, "tz", None) else condition, column))
        clauses.append(any_of(*terms))
    return all_of(*clauses)


def typed_value(value: Value, column: Column) -> Value:
    """A user's text or YAML scalar in the column's type."""
    if isinstance(value, bytes) and pa.types.is_binary(column.type):
        return value
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if _is_text(column):
        if column.length == 8 and (day := dates.read_date(text)):
            return dates.compact(day)
        return text.zfill(column.length or 0) if column.zero_padded and text.isdecimal() else text
    try:
        return _parse(text.strip(), column.type)
    except (ValueError, KeyError, OverflowError):
        raise ConfigError(
            f"`{text[:60]}` does not fit the column `{column.name}` ({column.native_type or column.type}).",
            f"Write {_form(column.type)}.",
        ) from None


def _parse(text: str, kind: pa.DataType) -> Value:
    if pa.types.is_boolean(kind):
        return _TRUTH[text.lower()]
    if pa.types.is_binary(kind):
        return bytes.fromhex(text)
    if pa.types.is_temporal(kind):
        moment = datetime.fromisoformat(f"{text[:8]}T{text[8:]}" if re.fullmatch(r"\d{14}", text) else text)
        if pa.types.is_date(kind):
            return moment.date()
        if kind.tz:
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        if moment.utcoffset():
            raise ValueError("an offset cannot be compared with a zoneless time")
        return moment.replace(tzinfo=None)
    if not re.fullmatch(r"[+-]?(\d{1,80}\.?\d{0,80}|\.\d{1,80})([eE][+-]?\d{1,3})?", text):
        raise ValueError("not a number")
    number = Decimal(text)
    if pa.types.is_floating(kind):
        return float(number)
    numerator, denominator = number.as_integer_ratio()
    if pa.types.is_integer(kind):
        if denominator == 1 and -(2 ** (kind.bit_width - 1)) <= numerator < 2 ** (kind.bit_width - 1):
            return numerator
    elif 10**kind.scale % denominator == 0 and number.copy_abs() < 10 ** (kind.precision - kind.scale):
        return Decimal(f"{number:f}")
    raise ValueError("out of range")


def _form(kind: pa.DataType) -> str:
    if pa.types.is_timestamp(kind):
        return f"a date or a time such as 2025-03-04 10:30:00{'+01:00' if kind.tz else ', with no zone'}"
    if pa.types.is_date(kind):
        return "a date as YYYYMMDD or YYYY-MM-DD"
    if pa.types.is_decimal(kind):
        return f"a number of up to {kind.precision - kind.scale} digits, and {kind.scale} after the point"
    if pa.types.is_integer(kind):
        return f"a whole number up to {2 ** (kind.bit_width - 1) - 1}"
    return {pa.bool_(): "true or false", pa.binary(): "hexadecimal digits"}.get(kind, "a number such as 12.5")


def _condition(text: str, condition: Condition, column: Column) -> Predicate:
    negated = condition.operator == "!="
    operator = "=" if negated else cast(Operator, condition.operator)
    terms = []
    for choice in condition.choices:
        with _pointing_at(text, choice[0].at):
            terms.append(_choice(column, operator, choice))
    match = _gathered(column, terms)
    if not negated:
        return match
    opposite = Compare(column, "!=", match.value) if isinstance(match, Compare) else Not(match)
    # SQL would drop a row with no value, although it plainly differs from the values named.
    names_blank = any(choice[0].parts == ("",) and len(choice) == 1 for choice in condition.choices)
    return any_of(opposite, IsNull(column)) if column.nullable and not names_blank else opposite


@contextmanager
def _pointing_at(text: str, at: int) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise error_at(text, at, error.problem, error.advice) from None


def _choice(column: Column, operator: Operator, choice: tuple[Operand, ...]) -> Predicate:
    parts = choice[0].parts
    if len(choice) == 2:
        # A range that follows the date may rightly be empty on some days.
        if not any(end.moves for end in choice) and _is_reversed(column, parts[0], choice[1].parts[0]):
            raise ConfigError("this range ends before it begins.", "Write the lower end first.")
        return _between(column, parts[0], choice[1].parts[0])
    if len(parts) > 1:
        return _wildcard(column, parts)
    if parts == ("",) and operator == "=":
        return any_of(Compare(column, "=", ""), IsNull(column)) if _is_text(column) else IsNull(column)
    if parts[0].upper() == "NULL" and not (_is_text(column) and (column.length or 4) >= 4):
        raise ConfigError(f"`{column.name}` cannot hold the text `{parts[0]}`.", "Write '' for no value.")
    return _compare(column, operator, parts[0])


def _is_reversed(column: Column, low: str, high: str) -> bool:
    if _is_text(column):
        # The source may sort text as numbers, by a collation or as an enum, so only digits are certain.
        ends = [str(typed_value(end, column)) for end in (low, high)]
        if all(map(dates.read_date, ends)):
            ends = [end.replace("-", "") for end in ends]
        return all(map(str.isdecimal, ends)) and ends[0] > ends[1] and Decimal(ends[0]) > Decimal(ends[1])
    first: Any = _compare(column, ">=", low)
    last: Any = _compare(column, "<=", high)
    return bool(first.value >= last.value if last.operator == "<" else first.value > last.value)


def _between(column: Column, low: str, high: str) -> Predicate:
    return all_of(_compare(column, ">=", low), _compare(column, "<=", high))


def _wildcard(column: Column, parts: tuple[str, ...]) -> Predicate:
    if _is_text(column):
        return Like(column, parts)
    period = re.fullmatch(r"(\d{4})-?(\d\d)?-?\*", "*".join(parts))
    first = period and dates.read_date(f"{period[1]}{period[2] or '01'}01")
    if period and first and pa.types.is_temporal(column.type):
        last = dates.last_of_month(first if period[2] else first.replace(month=12))
        return _between(column, str(first), str(last))
    raise ConfigError(
        f"`{column.name}` is not text, so a wildcard does not apply.", "Write a range: LOW:HIGH."
    )


def _compare(column: Column, operator: Operator, text: str) -> Predicate:
    day = dates.read_date(text)
    if day and pa.types.is_timestamp(column.type):
        return _whole_day(column, operator, day, "-")
    if day and day.year >= 1900 and _may_hold_either_date_form(column):
        # The two spellings sort differently, so each is compared with its like.
        iso = Like(column, ("", "-", "-", ""))
        return any_of(
            all_of(iso, _whole_day(column, operator, day, "-")),
            all_of(Not(iso), _whole_day(column, operator, day, "")),
        )
    if pa.types.is_date(column.type) and not day:
        # `typed_value` would cut a time off, which suits a watermark and would falsify a comparison.
        raise ConfigError(
            f"`{text[:60]}` is not a date, as `{column.name}` is.", f"Write {_form(column.type)}."
        )
    return Compare(column, operator, typed_value(text, column))


def _may_hold_either_date_form(column: Column) -> bool:
    return _is_text(column) and not column.zero_padded and (column.length or 10) >= 10


def _whole_day(column: Column, operator: Operator, day: date, hyphen: str) -> Predicate:
    """Compare a column that may hold times with a date, which stands for all of its day."""
    if operator == "=":
        if _is_text(column) and not hyphen:
            return Compare(column, "=", dates.compact(day))
        return all_of(_whole_day(column, ">=", day, hyphen), _whole_day(column, "<=", day, hyphen))
    if operator in ("<=", ">"):
        if day == date.max:
            return Compare(column, operator, typed_value(str(datetime.max).replace("-", hyphen), column))
        operator, day = "<" if operator == "<=" else ">=", day + timedelta(days=1)
    return Compare(column, operator, typed_value(str(day).replace("-", hyphen), column))


def _gathered(column: Column, terms: list[Predicate]) -> Predicate:
    """The terms joined by OR, with plain values gathered into lists."""
    rows: list[tuple[Value, ...]] = []
    others = []
    for term in terms:
        if isinstance(term, Compare) and len(terms) > 1:
            rows.append((term.value,))
        else:
            others.append(term)
    starts = range(0, len(rows), _VALUES_PER_LIST)
    return any_of(*(In((column,), tuple(rows[at : at + _VALUES_PER_LIST])) for at in starts), *others)


def _is_text(column: Column) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))
