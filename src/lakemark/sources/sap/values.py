"""SAP's spelling of values, read into Arrow a column at a time."""

from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.texts import parse_texts
from lakemark.errors import DataError
from lakemark.sources.sap.dictionary import Field, Form

_NULL = pa.scalar(None, pa.string())


def decode(texts: pa.Array, field: Field) -> pa.Array:
    """Right-trimmed `texts` in the field's stored type.

    If one of them is malformed, all come as ISO or decimal text, so that it meets the sync's `bad_values`.
    """
    match field.form:
        case Form.TEXT:
            return texts
        case Form.DATE:
            return _by_distinct_value(texts, lambda distinct: _typed(_iso_dates(distinct), field))
        case Form.STAMP | Form.UTCLONG:
            return _typed(_iso_stamps(texts), field)
        case Form.BYTES:
            return _from_hex(texts, field)
        case Form.DECFLOAT:
            return _plain_numbers(texts)
    return _numbers(texts, field)


def _by_distinct_value(texts: pa.Array, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    encoded = texts.dictionary_encode()
    return convert(encoded.dictionary).take(encoded.indices)


def _typed(texts: pa.Array, field: Field) -> pa.Array:
    typed = parse_texts(texts, field.stored_type)
    return typed if typed.null_count == texts.null_count else texts


def _iso_dates(texts: pa.Array) -> pa.Array:
    dates = pc.replace_substring_regex(texts, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    # A malformed date is reported as SAP holds it.
    dates = pc.if_else(pc.is_valid(parse_texts(dates, pa.date32())), dates, texts)
    return pc.if_else(pc.match_substring_regex(texts, r"^[ 0-]*$"), _NULL, dates)


def _iso_stamps(texts: pa.Array) -> pa.Array:
    # As a number, a stamp from before the year 1000 has lost its leading zeros.
    padded = pc.replace_substring_regex(texts, r"^ *(\d{11,13}(\.|$))", r"000\1")
    digits = r"^ *0{0,2}(\d{4})-?(\d\d)-?(\d\d)[T ]?(\d\d):?(\d\d):?(\d\d)(\.|$)"
    stamps = pc.replace_substring_regex(padded, digits, r"\1-\2-\3T\4:\5:\6\7")
    return pc.if_else(pc.match_substring_regex(texts, r"^[ 0.:T-]*$"), _NULL, stamps)


def _numbers(texts: pa.Array, field: Field) -> pa.Array:
    plain = _plain_numbers(texts)
    # Arrow's cast wraps round on too many digits, and takes exponents and hexadecimal.
    longest = pc.max(pc.binary_length(plain)).as_py() or 0
    if longest <= 36 and field.form is not Form.FLOAT and not _has_letters(plain):
        with suppress(pa.ArrowInvalid):
            return plain.cast(field.stored_type)
    return _typed(plain, field)


def _has_letters(texts: pa.Array) -> bool:
    data = texts.buffers()[2]
    return bool(
        data and pc.max(pa.Array.from_buffers(pa.uint8(), data.size, [None, data])).as_py() > ord("9")
    )


def _plain_numbers(texts: pa.Array) -> pa.Array:
    """A minus trails the digits, and a blank stands for zero."""
    plain = pc.ascii_ltrim(texts, " ")
    if pc.any(negative := pc.ends_with(plain, "-")).as_py():
        digits = pc.utf8_slice_codeunits(plain.filter(negative), 0, -1)
        plain = pc.replace_with_mask(plain, negative, pc.utf8_replace_slice(digits, 0, 0, "-"))
    if pc.min(pc.binary_length(plain)).as_py() == 0:
        plain = pc.if_else(pc.equal(plain, ""), "0", plain)
    return plain


def _from_hex(texts: pa.Array, field: Field) -> pa.Array:
    try:
        return pa.array(map(bytes.fromhex, texts.to_pylist()), pa.binary(), size=len(texts))
    except ValueError:
        raise DataError(
            f"SAP sent the bytes of `{field.name}` in a form that is not hexadecimal.",
            "Leave the field out with `drop_columns`.",
        ) from None
