from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from lakemark.columns.texts import parse_texts
from lakemark.columns.types import parse_type


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("int", " +7.00 ", 7),
        ("int", "+-5", None),
        ("int", "2.5", None),
        ("int", "0x10", None),
        ("tinyint", "200", None),
        ("decimal(5,2)", "1e2", Decimal(100)),
        ("decimal(5,2)", "1.555", None),
        ("decimal(5,2)", "1000", None),
        ("decimal(38,0)", "9" * 39, None),
        ("decimal(38,0)", str(2**128 + 1), None),
        ("decimal(38,20)", "1" + "0" * 60, None),
        ("decimal(38,0)", "1e200", None),
        ("date", "20240229", date(2024, 2, 29)),
        ("date", "2023-02-29", None),
        ("date", "2024-01-01 10:00:00", None),
        ("timestamp", "9999-12-31T23:59:59.9999990", datetime.max),
        ("timestamp", "2024-01-01 10:00:00.1234567", None),
        ("timestamptz", "2024-01-01 10:00+02:00", datetime(2024, 1, 1, 8, tzinfo=UTC)),
        ("boolean", "7", None),
    ],
)
def test_a_text_gives_its_exact_value_or_none(kind, text, value):
    assert parse_texts(pa.array([None, text]), parse_type(kind)).to_pylist() == [None, value]
