"""Dates and times as people and ERP systems write them: `31.12.2024`, `12/31/2024 1:05 PM`, `31 Dec 2024`."""

import re
from collections.abc import Callable
from datetime import date, datetime
from functools import lru_cache
from itertools import islice
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.sources.files.numbers import CERTAIN_POINT
from lakemark.sources.files.shapes import Shapes

DAY_FIRST, MONTH_FIRST = "d", "m"
_MONTHS = {
    name[:length]: number
    for names in (
        "january february march april may june july august september october november december",
        "januar februar märz april mai juni juli august september oktober november dezember",
    )
    for number, name in enumerate(names.split(), 1)
    for length in (3, 4, None)
} | {"mrz": 3}
_DAYS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>\d{4})(?P<sign>[-/.])(?P<month>\d\d?)(?P=sign)(?P<day>\d\d?)",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        r"(?P<day>\d\d?)(?P<either>/)(?P<month>\d\d?)/(?P<year>\d{4}|\d\d)",
        r"(?P<day>\d\d?)(?P<either>-)(?P<month>\d\d?)-(?P<year>\d{4})",
        r"(?P<day>\d\d?)\.?[- ](?P<month>[^\W\d]{3,9})\.?[- ](?P<year>\d{4}|\d\d)",
        r"(?P<month>[^\W\d]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
_DAY_AND_TIME = r"(?s)^(?P<day>.*?)(?:(?:T|,? +)(?P<time>\d\d?:\d\d.*))?$"
_TIME = re.compile(r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AaPp][Mm])? ?(Z|UTC|[-+]\d\d(?::?\d\d)?)?")
_PLAIN_TIME = r"^\d\d:\d\d:\d\d(\.\d+)?$"
_HAS_TIME = re.compile("%[HIT]")
#: SAP's way to write no date.
_ZERO = re.compile(r"0+([-./]0+[-./]0+)?")
#: Excel's count of days, from 1949 to 2119 and for 31 December 9999. Its fraction is the time of day.
_SERIAL = rf"^(1[89]\d{{3}}|[2-7]\d{{4}}|2958465)([.,{CERTAIN_POINT}]\d+)?$"
_SERIAL_SHAPE = re.compile(r"9{5}([.,]9+)?|9{7}")
_SERIAL_OF_1970 = 25569
#: Where such a number is a date. In text, one among a file's other dates is more likely mistyped or cut off.
Serials = Literal["alone", "anywhere"]
_LETTERS = {"yyyy": "%Y", "yy": "%y", "mmmm": "%B", "mmm": "%b", "mm": "%m", "m": "%m", "dd": "%d", "d": "%d"}


def strptime_pattern(date_format: str | None) -> str:
    """`format.date_format`, which is written as `%d/%m/%Y` or as `DD/MM/YYYY`."""
    if not date_format or "%" in date_format:
        return date_format or ""
    day = re.sub(r"(?i)[T ]+hh?:.*", "", date_format)
    return re.sub("(?i)" + "|".join(_LETTERS), lambda found: _LETTERS[found[0].lower()], day)


def looks_like_date(shape: str, pattern: str = "") -> bool:
    return len(shape) <= 60 and _looks_like_date(shape, pattern)


@lru_cache(maxsize=4096)
def _looks_like_date(shape: str, pattern: str) -> bool:
    if not (found := re.match(_DAY_AND_TIME, shape)):
        return False
    if pattern and any(_by_pattern(text.replace("9", "1"), pattern) for text in (found["day"], shape)):
        return True
    return any(day.fullmatch(found["day"]) for day in _DAYS) and bool(
        _TIME.fullmatch(found["time"] or "0:00")
    )


def split_days(values: pa.Array, pattern: str) -> tuple[pa.Array, pa.Array]:
    """Each value's day and time. A pattern that spells out the time takes the value whole."""
    if _HAS_TIME.search(pattern):
        return values, pa.repeat("", len(values))
    parts = [re.match(_DAY_AND_TIME, shape) for shape in islice(Shapes(values).counts, 50)]
    cuts = {(found.end("day"), found.start("time")) for found in parts if found}
    # Cutting by position is several times faster, and serves where all days are as long as each other.
    if len(cuts) == 1 and len(parts) < 50 and pc.string_is_ascii(values).false_count == 0:
        end, start = cuts.pop()
        return _part(values, 0, end), _part(values, max(start, end), 2**30)
    days, times = pc.extract_regex(values, _DAY_AND_TIME).flatten()
    return days, times


@lru_cache(maxsize=65536)
def iso_day(text: str, order: str, pattern: str) -> str | None:
    """Empty for a zero date. None if there is no such day, or no telling which it is."""
    if _ZERO.fullmatch(text) and len(text) >= 8:
        return ""
    if pattern and (moment := _by_pattern(text, pattern)):
        return moment.isoformat(" ").removesuffix("" if _HAS_TIME.search(pattern) else " 00:00:00")
    if not (parts := _parts(text)) or len(parts["year"]) < 4 or ("either" in parts and not order):
        return None
    day, month = parts["day"], parts["month"]
    if "either" in parts and order == MONTH_FIRST:
        day, month = month, day
    try:
        return date(int(parts["year"]), _MONTHS.get(month.lower()) or int(month), int(day)).isoformat()
    except ValueError:
        return None


def lacks_century(text: str) -> bool:
    if not (parts := _parts(text)) or len(parts["year"]) != 2:
        return False
    return any(iso_day(f"{text[:-2]}20{text[-2:]}", order, "") for order in (DAY_FIRST, MONTH_FIRST))


def iso_moments(values: pa.Array, order: str, pattern: str) -> pa.Array:
    """Dates and times in ISO spelling. Other values stay as they are."""
    days, times = split_days(values, pattern)
    days = _map_distinct(days, lambda day: iso_day(day, order, pattern))
    if pc.match_substring_regex(times, _PLAIN_TIME).false_count:
        moments = pc.binary_join_element_wise(days, _map_distinct(times, _iso_time), "")
    else:
        moments = pc.binary_join_element_wise(days, times, " ")
    return pc.if_else(pc.equal(days, "").fill_null(False), None, pc.coalesce(moments, values))


def count_serials(values: pa.Array, shapes: Shapes) -> int:
    """How many values have the shape of a serial. Zero dates among them count too."""
    count = sum(count for shape, count in shapes.counts.items() if _SERIAL_SHAPE.fullmatch(shape))
    if count and any(len(shape) >= 8 and shape.startswith("0") for shape in shapes.counts):
        count += pc.match_substring_regex(values, f"^{_ZERO.pattern}$").true_count
    return count


def without_serials(values: pa.Array) -> pa.Array:
    """Excel shows a date as a number once its cell has lost its format. Such values become ISO text."""
    chosen = pc.match_substring_regex(values, _SERIAL).fill_null(False)
    if not chosen.true_count:
        return values
    days = pc.replace_substring_regex(values.filter(chosen), r"\D", ".").cast(pa.float64()).to_numpy()
    moments = pa.array(((days - _SERIAL_OF_1970) * 86400).round().astype("datetime64[s]")).cast(pa.string())
    return pc.replace_with_mask(values, chosen, pc.replace_substring(moments, " 00:00:00", ""))


def _part(values: pa.Array, start: int, stop: int) -> pa.Array:
    return pc.binary_slice(values.view(pa.binary()), start, stop).view(pa.string())


def _parts(text: str) -> dict[str, str] | None:
    return next((found.groupdict() for day in _DAYS if (found := day.fullmatch(text))), None)


def _by_pattern(text: str, pattern: str) -> datetime | None:
    try:
        moment = datetime.strptime(text, pattern)
    except ValueError:
        return None
    # strptime would read 202411 as the first of January.
    return None if text.isdigit() and len(text) != len(datetime(2000, 1, 1).strftime(pattern)) else moment


def _iso_time(text: str) -> str | None:
    if not (found := _TIME.fullmatch(text)):
        return None if text else ""
    hour, rest, half, zone = found.groups("")
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    return f" {hours:02}{rest.replace(',', '.')}{zone.replace('UTC', 'Z')}"


def _map_distinct(values: pa.Array, function: Callable[[str], str | None]) -> pa.Array:
    coded = values.dictionary_encode()
    return pa.array(map(function, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
