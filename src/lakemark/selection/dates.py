"""Dates as filters write them, and the date functions."""

import re
from calendar import monthrange
from collections.abc import Callable
from datetime import date, timedelta


def read_date(text: str) -> date | None:
    """The day that `YYYYMMDD` or `YYYY-MM-DD` names, if it is one."""
    try:
        return date.fromisoformat(text) if re.fullmatch(r"\d{4}(-?)\d\d\1\d\d", text) else None
    except ValueError:
        return None


def compact(day: date) -> str:
    return day.isoformat().replace("-", "")


def add_months(day: date, months: int) -> date:
    """A day that the month lacks becomes its last: 31 January plus one month is the end of February."""
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def last_of_month(day: date) -> date:
    return day.replace(day=monthrange(day.year, day.month)[1])


_OF_TODAY: dict[str, Callable[[date], str]] = {
    "TODAY": compact,
    "CURRENTYEAR": lambda today: f"{today.year:04}",
    "FIRSTDAYOFMONTH": lambda today: compact(today.replace(day=1)),
    "LASTDAYOFMONTH": lambda today: compact(last_of_month(today)),
    "FIRSTDAYOFLASTMONTH": lambda today: compact(add_months(today, -1).replace(day=1)),
    "LASTDAYOFLASTMONTH": lambda today: compact(last_of_month(add_months(today, -1))),
}
_PARTS: dict[str, Callable[[date], str]] = {
    "GETDAY": lambda day: f"{day.day:02}",
    "GETMONTH": lambda day: f"{day.month:02}",
    "GETYEAR": lambda day: f"{day.year:04}",
}
_SHIFTS: dict[str, Callable[[date, int], date]] = {
    "ADDDAY": lambda day, count: day + timedelta(days=count),
    "ADDMONTH": add_months,
    "ADDYEAR": lambda day, count: add_months(day, 12 * count),
}

#: Each function's parameters. Those with none depend on today's date.
PARAMETERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_OF_TODAY, ()),
    **dict.fromkeys(_PARTS, ("date",)),
    **dict.fromkeys(_SHIFTS, ("date", "number")),
}


def call(function: str, arguments: list[str], today: date) -> str:
    """Raises ValueError, with the reason, for arguments that do not fit."""
    if function in _OF_TODAY:
        return _OF_TODAY[function](today)
    if (day := read_date(arguments[0])) is None:
        raise ValueError(f"`{arguments[0]}` is not a date of the form YYYYMMDD or YYYY-MM-DD")
    if function in _PARTS:
        return _PARTS[function](day)
    if not re.fullmatch(r"[+-]?\d{1,9}", arguments[1]):
        raise ValueError(f"`{arguments[1]}` is not a whole number")
    try:
        return compact(_SHIFTS[function](day, int(arguments[1])))
    except (OverflowError, ValueError):
        raise ValueError("the result lies outside the years 1 to 9999") from None
