"""The parser of RFC_READ_TABLE's rows on generated input. `LAKEMARK_FUZZ=20000` sets the number of examples."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from xml.etree.ElementTree import fromstring

import pyarrow as pa
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lakemark.errors import DataError
from lakemark.sources.sap.dictionary import Field
from lakemark.sources.sap.rfc.soap import lift_lines
from lakemark.sources.sap.tables.lines import cut, split
from lakemark.sources.sap.values import decode

fuzzed = settings(
    max_examples=int(os.environ.get("LAKEMARK_FUZZ", 60)), derandomize=True, deadline=None, database=None
)
NUMBERS = [Field("F", "DEC", 31, 14), Field("F", "CURR", 5, 2), Field("F", "INT4"), Field("F", "INT8")]
MOMENTS = [Field("F", "DATS", 8), Field("F", "DEC", 21, 7, domain="TZNTSTMPL")]
OTHERS = [
    Field("F", "TIMS", 6),
    Field("F", "FLTP"),
    Field("F", "RAW", 2),
    Field("F", "UTCL"),
    Field("F", "D34N"),
]


def made_of(*pieces, most=6):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


CELLS = made_of(
    *" -+.,*:Ex0179é٣😀", "00", "9" * 9, "3402823669209384634633746", "20240229", "235959", "240000"
)


@fuzzed
@given(
    made_of(
        "<item><WA>",
        "</WA></item>",
        "</WA></item><item><WA>",
        "<WA/>",
        "<DATA>",
        "</DATA>",
        *"a é<&;\n",
        "&lt;",
        "&#x41;",
        "&#55357;",
        "&#9999999;",
        "&b;",
    )
)
def test_lines_are_lifted_as_a_parser_reads_them_or_not_at_all(inside):
    body = f"<R><DATA><item><WA>{inside}</WA></item></DATA></R>".encode()
    if lifted := lift_lines(body, "DATA"):
        assert lifted[0] == b"<R></R>"
        assert lifted[1].to_pylist() == [line.text or "" for line in fromstring(body).iter("WA")]


def test_control_characters_stay_in_their_line():
    _, lines = lift_lines(b"<DATA><item><WA>a&#0;&#x1F;&#11;</WA></item></DATA>", "DATA")
    assert lines.to_pylist() == ["a\0\x1f\v"]


@fuzzed
@given(st.lists(made_of(*"a \0ß日😀"), max_size=4), st.lists(st.integers(1, 3), min_size=1, max_size=4))
@example(["😀"], [1, 1])
def test_any_line_is_cut_into_whole_characters_and_loses_none(lines, widths):
    slots = [(sum(widths[:at]), width) for at, width in enumerate([*widths, 99])]
    try:
        columns = cut(pa.array(["x", *lines])[1:], slots)
    except DataError:
        assert "😀" in "".join(lines)
        return
    for column in columns:
        column.validate(full=True)
    joined = ["".join(cells) for cells in zip(*(column.to_pylist() for column in columns), strict=True)]
    assert [re.sub("[ \0]", "", line) for line in joined] == [re.sub("[ \0]", "", line) for line in lines]


@fuzzed
@given(st.lists(CELLS, min_size=1, max_size=2), st.sampled_from(NUMBERS))
@example(["3402823669209384634633746"], NUMBERS[0])
def test_a_number_is_exact_or_stays_text(cells, field):
    values = decode(pa.array([cell.rstrip() for cell in cells]), field)
    if values.type != pa.string():
        values.validate(full=True)
        spelt = [re.sub(r"(.*)-$", r"-\1", cell.strip()) or "0" for cell in cells]
        assert values.to_pylist() == [Decimal(text.replace(" ", "")) for text in spelt]


@fuzzed
@given(CELLS, st.sampled_from(MOMENTS))
def test_a_moment_has_the_digits_that_were_sent_or_stays_text(cell, field):
    [value] = decode(pa.array([cell.rstrip()]), field).to_pylist()
    digits = re.sub(r"[^1-9]", "", cell)
    if value is None:
        assert not digits
    elif not isinstance(value, str):
        value = value.astimezone(UTC).replace(tzinfo=None) if isinstance(value, datetime) else value
        assert re.sub(r"[^1-9]", "", value.isoformat()) == digits


@fuzzed
@given(st.lists(CELLS, max_size=3), st.sampled_from(NUMBERS + MOMENTS + OTHERS))
def test_a_delimited_row_gives_values_or_a_clear_error(cells, field):
    with suppress(DataError):
        _, texts = split(pa.array([f"key|{cell}" for cell in cells], pa.string()), "|", [Field("K"), field])
        assert len(decode(texts, field).to_pylist()) == len(cells)
