"""Small typed values that several parts of the file share."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import unquote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from lakemark.config.mistakes import Mistake, config_error
from lakemark.names import suggestion
from lakemark.redaction import register_secret

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"kb": 10**3, "mb": 10**6, "gb": 10**9}
_DURATION = r"(\d{1,6}(?:\.\d+)?) ?([smhdw])"
#: As text, a database would read these by its own custom, or compare them letter by letter.
_LOCAL_DATE = (
    r"(\d\d?([./-])\d\d?\2\d{4}|\d{4}([./])\d\d?\3\d\d?|\d\d?[ -][A-Za-z]{3,9}[ -]\d{4})( \d\d?:\d\d.*)?"
)
#: For each field: its lowest and highest value, the names of its values, and its further forms.
_CRON_FIELDS = (
    (0, 59, "", ""),
    (0, 23, "", ""),
    (1, 31, "", "lw?"),
    (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec", ""),
    (0, 7, "sun mon tue wed thu fri sat", "[0-7](l|#[1-5])"),
)
_LONGEST_MONTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)


class Settings(BaseModel):
    """A mapping in the file. A wrong value raises ConfigError, and an empty one means the default."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True, coerce_numbers_to_str=True
    )

    if not TYPE_CHECKING:

        def __init__(self, /, **values):
            try:
                super().__init__(**values)
            except ValidationError as error:
                raise config_error(error) from None

        # Marked as the plain constructor, it is not called for nested models, whose errors keep their place.
        __init__.__pydantic_base_init__ = True

    @classmethod
    def expand(cls, value: Any) -> Any:
        """The mapping that a short form stands for."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        value = value if isinstance(value, cls) else cls.expand(value)
        if not isinstance(value, dict):
            return value
        fields = cls.model_fields
        for key in value:
            if key not in fields and cls.model_config["extra"] == "forbid":
                raise Mistake(f"There is no such key. {suggestion(str(key), fields)}", key)
        return {key: item for key, item in value.items() if item is not None}


class Unquoted(str):
    """A scalar as the file spells it. It stays text unless its key asks for another type."""


def natural(value: Any) -> Any:
    """Type an unquoted scalar where nothing is lost: `1.10` is a Decimal, `0100` and `no` stay text."""
    if not isinstance(value, Unquoted):
        return Decimal(repr(value)) if isinstance(value, float) else value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if number := re.fullmatch(r"-?(?:0|[1-9][0-9]{0,75})(\.[0-9]+)?", value):
        return Decimal(value) if number[1] else int(value)
    if day := re.fullmatch(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?", value):
        with suppress(ValueError):
            return datetime.fromisoformat(value) if day[1] else date.fromisoformat(value)
    return str(value)


def each_scalar(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: each_scalar(item, convert) for key, item in value.items()}
    return [each_scalar(item, convert) for item in value] if isinstance(value, list) else convert(value)


def _as_written(value: Any) -> Any:
    return each_scalar(value, lambda item: str(item) if isinstance(item, Unquoted) else item)


def _scalar(value: Any) -> Any:
    if value is None or isinstance(value, list | dict):
        raise ValueError("Write one value: a text, number, date or time.")
    if isinstance(value, Unquoted) and re.fullmatch(_LOCAL_DATE, value):
        raise ValueError("Write a date as 2024-01-31. If this is text, put it in quotes.")
    return natural(value)


def parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if found := re.fullmatch(_DURATION, str(value).strip()):
        return timedelta(seconds=float(found[1]) * _SECONDS[found[2]])
    raise ValueError("Write a duration such as 30s, 15m, 24h or 7d.")


def is_duration(value: Any) -> bool:
    return isinstance(value, timedelta) or bool(re.fullmatch(_DURATION, str(value).strip()))


def is_cron(text: str) -> bool:
    if re.fullmatch(r"@(hourly|daily|weekly|monthly|yearly)", text):
        return True
    if len(fields := text.lower().split()) != len(_CRON_FIELDS):
        return False
    values = [_cron_values(field, *rules) for field, rules in zip(fields, _CRON_FIELDS, strict=True)]
    if not all(values):
        return False
    # Where both a day and a weekday are given, either one suffices.
    either = "*" not in (fields[2][0], fields[4][0])
    return either or any(min(values[2]) <= _LONGEST_MONTHS[month - 1] for month in values[3])


def _cron_values(field: str, low: int, high: int, names: str, further: str) -> list[int]:
    """Empty if the field is wrong. A form such as "the last day" counts as the lowest value."""
    for number, name in enumerate(names.split(), low):
        field = re.sub(rf"\b{name}\b", str(number), field)
    values: list[int] = []
    for part in field.split(","):
        if found := re.fullmatch(r"(?:\*|(\d\d?)(?:-(\d\d?))?)(?:/([1-9]\d?))?", part, re.ASCII):
            first, last = int(found[1] or low), int(found[2] or (not found[3] and found[1]) or high)
            if not low <= first <= last <= high:
                return []
            values += range(first, last + 1, int(found[3] or 1))
        elif part and re.fullmatch(further, part):
            values.append(low)
        else:
            return []
    return values


def _share(value: Any) -> float:
    if isinstance(value, float) and 0 <= value <= 1:
        return value
    if (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?%", str(value))) and float(found[1]) <= 100:
        return float(found[1]) / 100
    raise ValueError("Write a share from 0% to 100%, with the percent sign.")


def _whole(value: Any) -> Any:
    # pydantic would read 50.000 as 50.
    if isinstance(value, str) and "." in value:
        raise ValueError("Write a whole number, with no point.")
    return value


def _split(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    seen = set()
    for name in names:
        if name in seen or not name:
            raise ValueError(f"`{name}` is named twice." if name else "One of the names is empty.")
        seen.add(name)
    return names


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError, ValueError):
        raise ValueError(
            f"There is no such time zone. {suggestion(name, sorted(available_timezones()))}"
        ) from None
    return name


def _secret(secret: SecretStr) -> SecretStr:
    register_secret(secret.get_secret_value())
    return secret


def hide_passwords_in(url: str) -> None:
    """Register the password of a URL, also where it is a query parameter or part of an ODBC string."""
    if found := re.search(r"://[^:/@]*:(.*)@", url):
        register_secret(found[1])
    for password in re.findall(r"(?i)(?:password|passwd|pwd|secret|token)=([^&;]+)", unquote(url)):
        register_secret(password)


Scalar = Annotated[
    bool | int | Decimal | datetime | date | str,
    BeforeValidator(_scalar),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]
Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    WithJsonSchema({"title": "duration", "type": "string", "pattern": f"^{_DURATION}$"}),
]
Share = Annotated[
    float, BeforeValidator(_share), WithJsonSchema({"title": "share", "type": "string", "pattern": "%$"})
]
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(_split),
    AfterValidator(_distinct),
    WithJsonSchema({"title": "names", "type": ["array", "string"], "items": {"type": "string"}}),
]
#: Handed on to another system, which knows the types. From a file, every scalar is text.
Untyped = Annotated[dict[str, Any], AfterValidator(_as_written)]
ZoneName = Annotated[str, AfterValidator(_zone)]
Secret = Annotated[SecretStr, AfterValidator(_secret)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
Positive = Annotated[int, Field(ge=1), BeforeValidator(_whole)]


class FileSize(Settings):
    """`10000 rows` or `400MB`."""

    rows: Positive | None = None
    bytes: Positive | None = None

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        found = re.fullmatch(r"([1-9]\d{0,17}) ?(rows|kb|mb|gb)", str(value).strip().lower())
        if not found:
            raise ValueError("Write a size such as `10000 rows` or `400MB`.")
        count, unit = int(found[1]), found[2]
        return {"rows": count} if unit == "rows" else {"bytes": count * _BYTES[unit]}
