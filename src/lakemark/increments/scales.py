"""The ways in which a watermark field can tell earlier from later.

A scale turns values into points, which are whole numbers: microseconds for a time, the digits for a counter.
Its predicates may select more than was asked for, never less. The points then decide.
"""

import re
from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Context, Decimal

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.texts import parse_texts
from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.selection.relations import Column
from lakemark.selection.tree import Compare, IsNull, Predicate, Value, all_of, any_of, beyond
from lakemark.sources.protocol import Clock

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
_EPOCH = datetime(1970, 1, 1)
_WHOLE = pa.decimal128(38, 0)
_EXACT = Context(prec=100)


def to_point(moment: datetime) -> int:
    return (moment.replace(tzinfo=None) - _EPOCH) // timedelta(microseconds=1)


def to_moment(point: int) -> datetime:
    return _EPOCH + timedelta(microseconds=max(point, to_point(datetime.min)))


@frozen
class Scale(ABC):
    columns: tuple[Column, ...]
    #: How the values are spelled. It is found once and saved with the watermark.
    form: str

    @property
    def name(self) -> str:
        return "+".join(column.name for column in self.columns)

    @abstractmethod
    def points(self, rows: pa.RecordBatch) -> pa.Array:
        """NULL where a row has no usable value."""

    def reached(self, rows: pa.RecordBatch, points: pa.Array) -> pa.Array:
        """The points that the rows prove the source to have passed."""
        return points

    @abstractmethod
    def at_least(self, point: int) -> Predicate: ...

    @abstractmethod
    def show(self, point: int) -> str: ...

    @abstractmethod
    def _read(self, text: str) -> int: ...

    def read(self, text: str) -> int:
        """The reverse of `show`. It also takes what users type."""
        try:
            return self._read(text.strip())
        except (ValueError, ArithmeticError):
            example = "2025-03-04 10:30:00" if isinstance(self, TimeScale) else "4711"
            raise ConfigError(
                f"`{text}` is not a value of `{self.name}`.", f"Write it like {example}."
            ) from None

    def blank(self) -> Predicate:
        """Rows that have no point, and can therefore only be found by reading them on every run."""
        column = self.columns[0]
        is_text = pa.types.is_string(column.type) and not is_number_as_text(column)
        return any_of(IsNull(column), *([Compare(column, "<", "0")] if is_text else []))

    def _values(self, rows: pa.RecordBatch, position: int = 0) -> pa.Array:
        column = self.columns[position]
        return parse_texts(rows[column.name], column.type)


@frozen
class TimeScale(Scale):
    """A date or a time, typed or spelled in digits or ISO text, and perhaps a second field for the time of day."""

    @property
    def spelling(self) -> str:
        return self.form.partition("+")[0]

    @property
    def step(self) -> int:
        return DAY if self.form in ("date", "digit_date", "iso_date") else 1

    @property
    def is_zoned(self) -> bool:
        return self.form == "instant"

    def bound(self, clock: Clock) -> int:
        return to_point(clock.now.astimezone(UTC if self.is_zoned else clock.zone))

    def default_overlap(self) -> timedelta:
        # A wall clock steps back an hour in autumn.
        return timedelta(minutes=15 if self.is_zoned else 75)

    def points(self, rows: pa.RecordBatch) -> pa.Array:
        values = rows[self.columns[0].name]
        if self.spelling.startswith("digit"):
            digits = pc.utf8_trim_whitespace(values.cast(pa.string()))
            values = pc.replace_substring_regex(
                digits, r"^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:\6"
            )
        if pa.types.is_string(values.type):
            values = parse_texts(
                pc.replace_substring_regex(values, r"(\.\d{6})\d+", r"\1"), pa.timestamp("us")
            )
        points = values.cast(pa.timestamp("us")).cast(pa.int64())
        if len(self.columns) == 1:
            return points
        # With no time of day, a row may have been written until the day's end.
        return pc.add(points, self._time_of_day(rows).fill_null(DAY - 1))

    def reached(self, rows: pa.RecordBatch, points: pa.Array) -> pa.Array:
        if len(self.columns) == 1:
            return points
        return pc.if_else(pc.is_valid(self._time_of_day(rows)), points, pc.subtract(points, DAY - 1))

    def _time_of_day(self, rows: pa.RecordBatch) -> pa.Array:
        digits = pc.replace_substring_regex(rows[self.columns[1].name].cast(pa.string()), r"[: ]|\..*", "")
        number = parse_texts(digits, pa.int64())
        hours, minutes = pc.divide(number, 10_000), pc.divide(number, 100)
        # hhmmss less 40 for each minute and 2,400 more for each hour is the number of seconds.
        seconds = pc.subtract(pc.subtract(number, pc.multiply(minutes, 40)), pc.multiply(hours, 2400))
        return pc.multiply(seconds, SECOND)

    def at_least(self, point: int) -> Predicate:
        first = self.columns[0]
        if len(self.columns) == 1:
            return Compare(first, ">=", self.literal(point, margin=not is_time_as_text(first)))
        # One second earlier takes in 24:00:00 of the day before.
        moment, time = to_moment(point - SECOND), self.columns[1]
        spelled: Value = moment.strftime("%H:%M:%S" if self.form.endswith("colons") else "%H%M%S")
        is_text = pa.types.is_string(time.type)
        day = self.literal(point - SECOND)
        untimed = any_of(IsNull(time), *([Compare(time, "<", "0")] if is_text else []))
        later = Compare(time, ">=", spelled if is_text else int(str(spelled)))
        return all_of(Compare(first, ">=", day), any_of(Compare(first, ">", day), later, untimed))

    def literal(self, point: int, *, margin: bool = False) -> Value:
        """The highest value in the column's own spelling that is not beyond `point`."""
        moment = to_moment(point)
        match self.spelling:
            case "instant":
                return moment.replace(tzinfo=UTC)
            case "wall":
                return moment
            case "date":
                return moment.date()
            case "iso_date":
                return moment.date().isoformat()
            case "iso":
                # Text with an offset can read up to 14 hours earlier than it is.
                return (
                    to_moment(point - margin * 14 * HOUR).isoformat(" ", "seconds").removesuffix(" 00:00:00")
                )
        digits = re.sub(r"\D", "", moment.isoformat())[: 8 if self.spelling == "digit_date" else 14]
        return digits if pa.types.is_string(self.columns[0].type) else int(digits)

    def blank(self) -> Predicate:
        column = self.columns[0]
        if self.spelling in ("instant", "wall", "date") or is_time_as_text(column):
            return IsNull(column)
        is_text = pa.types.is_string(column.type) and not is_number_as_text(column)
        return any_of(IsNull(column), Compare(column, "<", "1" if is_text else 10**7))

    def show(self, point: int) -> str:
        moment = to_moment(point)
        if self.form in ("digit_date", "digit_time"):
            fraction = f".{moment.microsecond:06d}" if moment.microsecond else ""
            return f"{self.literal(point)!s}{fraction}"
        if self.step == DAY:
            return moment.date().isoformat()
        return (moment.replace(tzinfo=UTC) if self.is_zoned else moment).isoformat(" ")

    def _read(self, text: str) -> int:
        moment = datetime.fromisoformat(re.sub(r"^(\d{8})[ /]*(\d{6})", r"\1T\2", text))
        point = to_point(moment.astimezone(UTC) if moment.tzinfo else moment)
        return point - point % self.step


@frozen
class CounterScale(Scale):
    """A number, digits in text, or several such fields side by side at their full widths."""

    @property
    def _decimals(self) -> int:
        kind = self.columns[0].type
        return kind.scale if pa.types.is_decimal(kind) and len(self.columns) == 1 else 0

    @property
    def per_second(self) -> int:
        """For Unix time; otherwise 0."""
        return int(self.form.partition("/")[2] or 0)

    def points(self, rows: pa.RecordBatch) -> pa.Array:
        if len(self.columns) > 1:
            parts = [
                pc.utf8_lpad(
                    self._values(rows, position).cast(pa.string()).fill_null(""), width_of(column), "0"
                )
                for position, column in enumerate(self.columns)
            ]
            joined = parse_texts(pc.binary_join_element_wise(*parts, ""), _WHOLE)
            return pc.if_else(pc.is_valid(self._values(rows)), joined, None)
        values = self._values(rows)
        if pa.types.is_integer(values.type):
            return values.cast(pa.int64())
        if pa.types.is_floating(values.type):
            return pc.floor(pc.if_else(pc.less(pc.abs(values), 2.0**53), values, None)).cast(
                pa.int64(), safe=False
            )
        return values.view(_WHOLE) if pa.types.is_decimal(values.type) else parse_texts(values, _WHOLE)

    def at_least(self, point: int) -> Predicate:
        first = self.columns[0]
        if len(self.columns) == 1 and not pa.types.is_string(first.type):
            return Compare(first, ">=", self.literal(point))
        point, parts = max(point, 0), []
        for column in reversed(self.columns[1:]):
            point, part = divmod(point, 10 ** width_of(column))
            parts.append(_digits(part, column, width_of(column)))
        width = int(self.form.partition(":")[2] or 0)
        lowest = _digits(point, first, width)
        if (
            isinstance(lowest, str)
            and not parts
            and not is_number_as_text(first)
            and len(lowest) != first.length
        ):
            # The counter has room for another digit, and as text 100 comes before 99.
            lowest = min(lowest, "1" + "0" * len(lowest))
        return beyond(self.columns, ">=", [lowest, *reversed(parts)])

    def literal(self, point: int) -> Value:
        return Decimal(point).scaleb(-self._decimals, _EXACT) if self._decimals else point

    def show(self, point: int) -> str:
        width = int(self.form.partition(":")[2] or 0) if len(self.columns) == 1 else 0
        return format(Decimal(self.literal(point)), "f").zfill(width)  # type: ignore[arg-type]

    def _read(self, text: str) -> int:
        number = Decimal(text)
        if number.adjusted() > 38:
            raise ValueError(text)
        return int(number.scaleb(self._decimals, _EXACT))


def width_of(column: Column) -> int:
    if pa.types.is_decimal(column.type):
        return int(column.type.precision)
    return (
        len(str(2 ** (column.type.bit_width - 1))) if pa.types.is_integer(column.type) else column.length or 0
    )


def _digits(number: int, column: Column, width: int) -> Value:
    return str(number).zfill(width) if pa.types.is_string(column.type) else number


def scale_of(columns: tuple[Column, ...], form: str) -> Scale:
    return (CounterScale if form.startswith("counter") else TimeScale)(columns, form)


def is_wall_form(form: str) -> bool:
    """A date or a zoneless time."""
    return form != "instant" and not form.startswith("counter")


def needs_sample(columns: tuple[Column, ...]) -> bool:
    return len(columns) > 1 or not pa.types.is_temporal(columns[0].type)


def find_form(columns: tuple[Column, ...], sample: list[list[str]]) -> str | None:
    """How the fields count, judged by type and by some of their values. None if they have no safe order."""
    first = _single_form(columns[0], sample[0])
    if len(columns) == 1 or first is None:
        return first
    if len(columns) == 2 and first in ("date", "digit_date", "iso_date"):
        if any(":" in value for value in sample[1]) or "time" in columns[1].native_type.lower():
            return (
                f"{first}+colons"
                if all(":" in value for value in sample[1]) and sample[1]
                else _untimed(first, sample[1])
            )
        if all(re.fullmatch(r"[0-2]?\d{1,5}", value) for value in sample[1]):
            return f"{first}+digits"
    digits = all(value.isdigit() for values in sample for value in values)
    widths = [width_of(column) for column in columns]
    padded = all(
        len(value) == column.length
        for column, values in zip(columns, sample, strict=True)
        for value in values
        if pa.types.is_string(column.type)
    )
    return f"counter:{widths[0]}" if digits and padded and all(widths) and sum(widths) <= 38 else None


def _untimed(first: str, times: list[str]) -> str | None:
    return f"{first}+digits" if times and not any(":" in value for value in times) else None


def _single_form(column: Column, values: list[str]) -> str | None:
    kind = column.type
    if pa.types.is_temporal(kind):
        return "date" if pa.types.is_date(kind) else "instant" if kind.tz else "wall"
    if not (values := [value for value in values if value.strip("0.-: ")]):
        return None
    for form, pattern in (
        ("digit_date", r"\d{8}"),
        ("digit_time", r"\d{14}(\.\d*)?"),
        ("iso_date", r"\d{4}-\d\d-\d\d"),
        ("iso", r"\d{4}-\d\d-\d\d([ T].*)?"),
    ):
        fitting = [value for value in values if re.fullmatch(pattern, value)]
        # A few mistyped dates do not make a date field a counter.
        if sum(map(_is_plausible_time, fitting)) > 0.9 * len(values):
            return form
    if is_number_as_text(column):
        return "counter" if all(value.lstrip("-").isdigit() for value in values) else None
    if not pa.types.is_string(kind):
        return (
            None if pa.types.is_binary(kind) or pa.types.is_boolean(kind) else _counter_form(column, values)
        )
    width = len(values[0])
    same_width = all(value.isdigit() and len(value) == width for value in values)
    # Without leading zeros or a declared width, 99 may be followed by 100, which sorts before it.
    padded = column.zero_padded or column.length == width or any(value[0] == "0" for value in values)
    return f"counter:{width}" if same_width and padded and width <= 38 else None


def _counter_form(column: Column, values: list[str]) -> str:
    """Unix time counts like any number, except that the clock bounds it. Its size alone could be an id's."""
    is_named_so = re.search(r"(?i)_at$|_on$|time|stamp|date|^ts$|_ts$|modified|updated|changed", column.name)
    for per_second in (1, 1000, 1_000_000) if is_named_so and pa.types.is_integer(column.type) else ():
        if sum(9e8 < int(value) / per_second < 4e9 for value in values) > len(values) / 2:
            return f"counter/{per_second}"
    return "counter"


def is_number_as_text(column: Column) -> bool:
    """A number of no declared precision: it arrives as text, but the source compares it as a number."""
    return pa.types.is_string(column.type) and bool(
        re.match(r"(?i)numeric|number|decimal", column.native_type)
    )


def is_time_as_text(column: Column) -> bool:
    """A time finer than a microsecond: it arrives as text, but the source compares it as a time."""
    return pa.types.is_string(column.type) and bool(re.match(r"(?i)datetime|timestamp", column.native_type))


def _is_plausible_time(text: str) -> bool:
    with suppress(ValueError):
        year = datetime.fromisoformat(re.sub(r"^(\d{8})(\d{6})", r"\1T\2", text)).year
        return 1900 <= year <= 2300 or year == 9999
    return False
