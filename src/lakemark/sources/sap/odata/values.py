"""OData's spellings of values: read by column, and written as literals."""

import re
from base64 import b64decode, urlsafe_b64encode
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.texts import parse_texts
from lakemark.errors import DataError
from lakemark.selection.tree import Value
from lakemark.sources.sap.odata.metadata import Property

_DAY = 86_400_000
_YEAR_1, _YEAR_10000 = -62_135_596_800_000, 253_402_300_800_000
_V2_SUFFIXES = {"Decimal": "M", "Int64": "L", "Double": "d", "Single": "f"}


def decode(values: pa.Array, declared: Property) -> pa.Array:
    """Values as JSON had them, in the column's type or as text that Lakemark parses."""
    if not pa.types.is_string(values.type):
        return values
    match declared.edm:
        case "DateTime" | "DateTimeOffset":
            return _moments(values, declared.column.type)
        case "Time" | "TimeOfDay":
            # A day has few distinct times.
            distinct = values.unique()
            return _times(distinct).take(pc.index_in(values, distinct))
        case "Binary":
            return _bytes(values, declared.name)
    return values


def _moments(texts: pa.Array, target: pa.DataType) -> pa.Array:
    """V2 writes `/Date(milliseconds)/`, or local milliseconds followed by an offset in minutes."""
    wrapped = pc.and_(pc.starts_with(texts, "/Date("), pc.ends_with(texts, ")/"))
    if pc.any(wrapped).as_py() is False:
        return texts
    inner = pc.if_else(wrapped, pc.utf8_slice_codeunits(texts, 6, -2), None)
    try:
        milliseconds = pc.replace_substring(inner, "+0000", "").cast(pa.int64())
    except pa.ArrowInvalid:
        parts = pc.extract_regex(inner, r"^(?P<local>-?\d{1,16})\+?(?P<offset>-?\d{0,4})$").flatten()
        local, offset = (parse_texts(part, pa.int64()) for part in parts)
        milliseconds = pc.subtract(local, pc.multiply(offset.fill_null(0), 60_000))
    fits = pc.and_(pc.greater_equal(milliseconds, _YEAR_1), pc.less(milliseconds, _YEAR_10000))
    if pa.types.is_date(target):
        fits = pc.and_(fits, pc.equal(pc.multiply(pc.divide(milliseconds, _DAY), _DAY), milliseconds))
    moments = pc.if_else(fits, milliseconds, None).cast(pa.timestamp("ms")).cast(target)
    if moments.null_count == texts.null_count:
        return moments
    return pc.coalesce(moments.cast(pa.string()), texts)


def _times(texts: pa.Array) -> pa.Array:
    """`PT9H05M00S` and `09:05:00` as `090500`, which is how SAP's tables hold a time."""
    pattern = r"^PT(?:(?P<h>\d\d?)H)?(?:(?P<m>\d\d?)M)?(?:(?P<s>\d\d?)(?P<rest>\.\d+)?S)?$"
    *parts, rest = pc.extract_regex(texts, pattern).flatten()
    joined = pc.binary_join_element_wise(*(pc.utf8_lpad(part, 2, "0") for part in parts), rest, "")
    return pc.coalesce(joined, pc.replace_substring(texts, ":", ""))


def _bytes(texts: pa.Array, name: str) -> pa.Array:
    # Arrow has no kernel for base 64. V4 uses the URL-safe alphabet and may leave out the padding.
    try:
        return pa.array(
            [
                None if text is None else b64decode(text + "=" * (-len(text) % 4), "-_", validate=True)
                for text in texts.to_pylist()
            ],
            pa.binary(),
        )
    except ValueError:
        raise DataError(f"The service sent a value of `{name}` that is not base 64.") from None


def literal(value: Value, declared: Property, v4: bool) -> str:
    """Raises ValueError for a value that the property's type cannot spell."""
    kind = declared.column.type
    if isinstance(value, str) and not pa.types.is_string(kind):
        value = parse_texts(pa.array([value]), kind)[0].as_py()
    match declared.edm, value:
        case "String", str():
            return "'" + value.replace("'", "''") + "'"
        case "Boolean", bool():
            return str(value).lower()
        case "Guid", str():
            return str(UUID(value)) if v4 else f"guid'{UUID(value)}'"
        case "Binary", bytes():
            return f"binary'{urlsafe_b64encode(value).decode() if v4 else value.hex().upper()}'"
        case "Time" | "TimeOfDay", str() if re.fullmatch(r"([01]\d|2[0-3]):?[0-5]\d:?[0-5]\d", value):
            return time.fromisoformat(value).strftime("%H:%M:%S" if v4 else "time'PT%HH%MM%SS'")
        case "Date", date() if not isinstance(value, datetime):
            return value.isoformat()
        case "DateTime" | "DateTimeOffset", date():
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
            text = (moment.astimezone(UTC) if moment.tzinfo else moment).replace(tzinfo=None).isoformat()
            if declared.edm == "DateTime":
                return f"datetime'{text}'"
            return f"{text}Z" if v4 else f"datetimeoffset'{text}Z'"
        case "Byte" | "SByte" | "Int16" | "Int32" | "Int64", int():
            return f"{value:d}{'' if v4 else _V2_SUFFIXES.get(declared.edm, '')}"
        case "Decimal" | "Double" | "Single", int() | float() | Decimal() if Decimal(value).is_finite():
            return f"{Decimal(str(value)):f}{'' if v4 else _V2_SUFFIXES[declared.edm]}"
    raise ValueError(f"no {declared.edm} literal")
