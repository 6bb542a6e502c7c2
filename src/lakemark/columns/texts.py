"""Reading typed values from their ISO or decimal spelling, by column and without rounding."""

import pyarrow as pa
import pyarrow.compute as pc

_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?"
_OFFSET = r"(?:Z|[+-]\d\d(?::?\d\d)?)"
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?"


def parse_texts(values: pa.Array, target: pa.DataType) -> pa.Array:
    """`values` as `target`, with NULL wherever a value has no exact equal in that type."""
    if values.type == target:
        return values
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_string(target) or pa.types.is_binary(target):
        return _cast_or_null(values, target)
    # Going through text makes every narrowing exact or a miss; Arrow's own casts cut some off.
    texts = pc.utf8_trim_whitespace(values.cast(pa.string()))
    if pa.types.is_temporal(target):
        return _moments(texts, target)
    if pa.types.is_integer(target):
        whole = pc.replace_substring_regex(texts, r"^\+(\d)|\.0*$", r"\1")
        return _cast_or_null(_matching(whole, r"-?\d+"), target)
    if pa.types.is_decimal(target):
        # Arrow wraps round on digits beyond the type's width, so count them first.
        short = pc.less_equal(pc.binary_length(texts), 70)
        wide = _cast_or_null(
            _matching(pc.if_else(short, texts, None), _NUMBER), pa.decimal256(76, target.scale)
        )
        return _cast_or_null(wide, target)
    if pa.types.is_boolean(target):
        words = pc.utf8_lower(texts)
        true = pc.is_in(words, pa.array(["true", "t", "1", "x", "y", "yes"]))
        false = pc.is_in(words, pa.array(["false", "f", "0", "n", "no"]))
        return pc.if_else(pc.or_(true, false), true, None)
    return _cast_or_null(_matching(texts, rf"(?i:{_NUMBER}|[+-]?(?:nan|inf|infinity))"), target)


def _moments(texts: pa.Array, target: pa.DataType) -> pa.Array:
    texts = pc.replace_substring_regex(texts, r"(\.\d{6})0+(Z|[+-][\d:]+)?$", r"\1\2")
    texts = pc.replace_substring_regex(texts, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    texts = pc.if_else(pc.match_substring_regex(texts, r"^0000|^\d{4}-00|^\d{4}-\d\d-00"), None, texts)
    if pa.types.is_date(target):
        days = pc.replace_substring_regex(texts, r"[T ]00:00(:00(\.0+)?)?$", "")
        return _cast_or_null(_matching(days, _DATE), target)
    zoneless = _cast_or_null(_matching(texts, _DATE + _TIME), pa.timestamp("us"))
    if zoneless.null_count == texts.null_count:
        return zoneless.cast(target)
    # A time that names its offset keeps its instant, as UTC.
    zoned = _cast_or_null(_matching(texts, _DATE + _TIME + _OFFSET), pa.timestamp("us", "UTC"))
    return pc.coalesce(zoneless.cast(target), zoned.cast(target))


def _matching(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(texts, f"^(?:{pattern})$"), texts, None)


def _cast_or_null(values: pa.Array, target: pa.DataType) -> pa.Array:
    try:
        return values.cast(target)
    except pa.ArrowInvalid:
        distinct = values.unique()
        return _cast_by_halves(distinct, target).take(pc.index_in(values, distinct))


def _cast_by_halves(values: pa.Array, target: pa.DataType) -> pa.Array:
    """Arrow's cast is all or nothing, so close in on the values that stop it."""
    try:
        return values.cast(target)
    except pa.ArrowInvalid:
        if len(values) == 1:
            return pa.nulls(1, target)
        half = len(values) // 2
        return pa.concat_arrays(
            [_cast_by_halves(values[:half], target), _cast_by_halves(values[half:], target)]
        )
