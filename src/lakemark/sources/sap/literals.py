"""Typed values, back in the spelling in which SAP stores them."""

import re
from datetime import UTC, date, datetime, time
from decimal import ROUND_FLOOR, Context, Decimal, InvalidOperation
from typing import NamedTuple

from lakemark.errors import ConfigError
from lakemark.selection.tree import Value
from lakemark.sources.sap.dictionary import Field, Form

_WIDE = Context(prec=100)
_INTEGER_RANGES = {"INT1": (0, 255), "INT2": (-(2**15), 2**15 - 1), "INT4": (-(2**31), 2**31 - 1)}
_SHORT_MATERIAL = 18


class Stored(NamedTuple):
    """A value of the field that lies next to the one asked for."""

    text: str
    #: 0 if they are equal, 1 if the value asked for is greater, -1 if it is less.
    excess: int = 0


def stored(value: Value, field: Field) -> Stored:
    """SAP rounds or dumps on a literal that does not fit its field, so it only ever gets one that does."""
    try:
        match field.form:
            case Form.TEXT:
                return _text(value, field)
            case Form.DATE:
                moment = _moment(value)
                return Stored(_digits(moment)[:8], int(moment.time() > time()))
            case Form.STAMP:
                moment = _moment(value, in_utc=True)
                return _number(Decimal(f"{_digits(moment)}.{moment.microsecond:06}"), field)
            case Form.UTCLONG:
                return Stored(_moment(value, in_utc=True).isoformat(" ", "microseconds") + "0")
            case Form.BYTES:
                return Stored(
                    (value if isinstance(value, bytes) else bytes.fromhex(str(value))).hex().upper()
                )
            case Form.FLOAT | Form.DECFLOAT:
                return Stored(str(Decimal(str(value))))
        return _number(Decimal(str(value)), field)
    except (ValueError, InvalidOperation):
        raise ConfigError(
            f"`{value!s:.60}` cannot be compared with `{field.name}` ({field.datatype})."
        ) from None


def initial(field: Field) -> str:
    """What the field holds until it is given a value."""
    if field.datatype in ("DATS", "DATN", "NUMC") or field.is_time:
        return "0" * field.length
    if field.form is Form.BYTES:
        return "00" * field.length
    return "" if field.form in (Form.TEXT, Form.UTCLONG) else "0"


def _text(value: Value, field: Field) -> Stored:
    text = _digits(_moment(value))[:8] if isinstance(value, date) else str(value).rstrip(" ")
    if field.is_time or field.datatype in ("DATS", "DATN"):
        text = re.sub(r"[-:]", "", text)
    if field.datatype in ("DATS", "DATN") and 0 < len(text) < field.length:
        return Stored(text.ljust(field.length, "0"), -1)
    if field.is_time or field.datatype in ("NUMC", "CLNT"):
        if text and not text.isdecimal():
            raise ValueError("SAP would drop all but the digits")
        text = (text.lstrip("0") or text[:1]).zfill(field.length if text else 0)
        if len(text) > field.length:
            return Stored("9" * field.length, 1)
    if field.conversion_exit == "MATN1" and re.fullmatch(r"0{22}\d{18}", text):
        # The field grew to 40 characters, but numbers are still padded to 18.
        text = text[-_SHORT_MATERIAL:]
    if field.length and len(text) > field.length:
        return Stored(text[: field.length], 1)
    return Stored(text)


def _number(number: Decimal, field: Field) -> Stored:
    step = Decimal(1).scaleb(-field.decimals)
    lowest: Decimal | int
    highest: Decimal | int
    if field.form is Form.INTEGER:
        lowest, highest = _INTEGER_RANGES.get(field.datatype, (-(2**63), 2**63 - 1))
    else:
        highest = _WIDE.multiply(10**field.length - 1, step)
        lowest = highest.copy_negate()
    nearest = Decimal(min(max(number, lowest), highest)).quantize(step, ROUND_FLOOR, _WIDE)
    return Stored(f"{nearest:f}", int(number.compare(nearest)))


def _moment(value: Value, in_utc: bool = False) -> datetime:
    moment = datetime.fromisoformat(str(value))
    return (moment.astimezone(UTC) if in_utc and moment.tzinfo else moment).replace(tzinfo=None)


def _digits(moment: datetime) -> str:
    return re.sub(r"\D", "", moment.isoformat(timespec="seconds"))
