"""Turning a column of a block into its type. What does not fit stays text, for `bad_values` to judge."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.buffers import text_buffers
from lakemark.columns.types import MAX_DIGITS, is_number
from lakemark.frozen import frozen
from lakemark.sources.files import dates, numbers
from lakemark.sources.files.shapes import Shapes


@frozen
class Spelling:
    """How one column of one file is written. What is unknown is empty."""

    mark: str = ""
    order: str = ""
    date_pattern: str = ""
    serial_dates: bool = False


def typed(values: pa.Array, kind: pa.DataType, spelling: Spelling) -> pa.Array:
    if values.type == kind:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    # Going through text makes each conversion exact or a miss.
    texts = values.cast(pa.string())
    if values.type != pa.string():
        spelling = Spelling(mark=".")
    if is_number(kind):
        return _numbers(texts, kind, spelling.mark)
    if pa.types.is_temporal(kind):
        iso = texts if spelling.date_pattern.startswith("%Y-%d") else _cast(texts, kind)
        if iso.type != kind:
            iso = dates.iso_moments(texts, spelling.order, spelling.date_pattern)
            if (moments := _cast(iso, kind)).type == kind or not spelling.serial_dates:
                return moments
            return _cast(dates.without_serials(iso), kind)
        # Arrow takes the year 0, which no reader of the table does.
        return texts if pc.year(pc.min(iso)).as_py() < 1 else iso
    return _cast(texts, kind)


def _numbers(texts: pa.Array, kind: pa.DataType, mark: str) -> pa.Array:
    if _are_plain(texts, kind, mark) and (values := _cast(texts, kind)).type == kind:
        return values
    shapes = Shapes(texts)
    plain = numbers.plain_numbers(texts, shapes, mark)
    forms = list(map(numbers.form_of, shapes.counts))
    if not all(form and _fits(form, kind, mark) for form in forms):
        return plain
    if pa.types.is_integer(kind) and any(form and form.mark for form in forms):
        plain = pc.replace_substring_regex(plain, r"\.0+$", "")
    return _cast(plain, kind)


def _are_plain(texts: pa.Array, kind: pa.DataType, mark: str) -> bool:
    """What `_fits` would say of short runs of digits, minus signs and points, without finding their shapes."""
    bounds, data = text_buffers(texts)
    if not len(data) or data.min() < ord("-") or data.max() > ord("9"):
        return False
    if pa.types.is_decimal(kind):
        return mark == "." and bool(np.diff(bounds).max() <= kind.precision - kind.scale)
    is_padded = (data.take(bounds[:-1], mode="clip") == ord("0")) & (np.diff(bounds) > 1)
    return pa.types.is_integer(kind) and not is_padded.any()


def _fits(form: numbers.Form, kind: pa.DataType, mark: str) -> bool:
    """Whether Arrow's cast can be trusted with it: that drops zeros, and wraps round on too many digits."""
    if (form.ambiguous and not mark) or (mark and form.proves not in ("", mark)) or form.exponent:
        return False
    if pa.types.is_decimal(kind):
        return bool(form.digits <= kind.precision - kind.scale and form.digits + form.scale <= MAX_DIGITS)
    return not form.padded


def _cast(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    try:
        # Arrow goes on to the end after a failure, and each one is slow.
        texts[:16].cast(kind)
        return texts.cast(kind)
    except pa.ArrowInvalid:
        return texts
