"""Small typed values that several parts of the file share."""

import re
from datetime import timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"kb": 10**3, "mb": 10**6, "gb": 10**9}


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True)


def parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if found := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])", str(value).strip()):
        return timedelta(seconds=float(found[1]) * _SECONDS[found[2]])
    raise ValueError("write a duration such as 30s, 15m, 24h or 7d")


def _share(value: Any) -> float:
    if isinstance(value, float) and 0 <= value <= 1:
        return value
    if (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?%", str(value))) and float(found[1]) <= 100:
        return float(found[1]) / 100
    raise ValueError("write a share from 0% to 100%")


def _names(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError):
        raise ValueError("write a zone such as Europe/Berlin or UTC") from None
    return name


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
Share = Annotated[float, BeforeValidator(_share)]
Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
ZoneName = Annotated[str, AfterValidator(_zone)]


class FileSize(Settings):
    """`10000 rows` or `400MB`."""

    rows: int | None = None
    bytes: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return value
        found = re.fullmatch(r"([1-9]\d*) ?(rows|kb|mb|gb)", str(value).strip().lower())
        if not found:
            raise ValueError("write a size such as `10000 rows` or `400MB`")
        count, unit = int(found[1]), found[2]
        return {"rows": count} if unit == "rows" else {"bytes": count * _BYTES[unit]}
