import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lakemark.errors import ConfigError
from lakemark.selection.arrow import rows_where
from lakemark.selection.filter_syntax import check_filter, without_moving_parts
from lakemark.selection.filters import parse_filter, typed_value
from lakemark.selection.relations import Column, Description, Relation
from lakemark.selection.tree import EVERYTHING, Compare

TODAY = date(2025, 3, 31)
GUIDE = (Path(__file__).parents[2] / "docs/filters.md").read_text()
seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)

TIMES = ["2025-03-03 23:59:59.999999", "2025-03-04", "2025-03-04 23:59:59.999999", "2025-03-05"]
DAYS = ["2019-08-08", "2019-08-09", "2025-02-28", "2025-03-30"]
VALUES = {
    Column("ID", pa.int32(), nullable=False): [1, 2, 3, 4, 5],
    Column("PRICE", pa.decimal128(9, 2)): [*map(Decimal, ["499.99", "500", "650", "650.01"]), None],
    Column("CUSTOMER", pa.string()): ["A", "B", "D", "", None],
    Column("MATERIAL", pa.string()): ["PAL1", "DIS", "XSAP", "P_L%", "a,b;c:*'"],
    Column("MATNR", pa.string(), length=8, zero_padded=True): [
        "00004711",
        "00004712",
        "4711X",
        "10000000",
        None,
    ],
    Column("DATE", pa.date32()): [*map(date.fromisoformat, DAYS), None],
    Column("CHANGED", pa.timestamp("us")): [*map(datetime.fromisoformat, TIMES), None],
    Column("ISO TEXT", pa.string()): [*TIMES, None],
    Column("COMPACT", pa.string()): [*(day.replace("-", "") for day in DAYS), None],
    Column("/BIC/DAY", pa.string(), length=8): [*(day.replace("-", "") for day in DAYS), None],
}
ROWS = pa.record_batch({column.name: pa.array(values, column.type) for column, values in VALUES.items()})
TABLE = Description(Relation("items"), tuple(VALUES))


def selected(text):
    return rows_where(ROWS, parse_filter(text, TABLE, TODAY))["ID"].to_pylist()


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        # Foundry's own examples
        ("PRICE=500:650", [2, 3]),
        ("CUSTOMER=A,B,C", [1, 2]),
        ("PRICE=500:650;CUSTOMER=A,B,C", [2]),
        ("MATERIAL=PAL*,DIS*,SAP*", [1, 2]),
        ("DATE>=20190809", [2, 3, 4]),
        ("DATE>[ADDDAY([FIRSTDAYOFMONTH], -1)]", [4]),
        # as people type it
        (" price = 500 : 650 ;\n customer = A , B ; ", [2]),
        ("DATE>=2019-08-09", [2, 3, 4]),
        ("ID<>1,2", [3, 4, 5]),
        ("ID=1,3:4", [1, 3, 4]),
        ("ID<2,>4", [1, 5]),
        ("PRICE>650,CUSTOMER=A,B;ID>1", [2, 4]),
        ("MATERIAL='a,b;c:*'''", [5]),
        ("MATERIAL=P_L*", [4]),
        ("MATERIAL=*'*'*", [5]),
        ("MATNR=4711", [1]),
        ("MATNR=4711:4712", [1, 2]),
        ("DATE=2019*,202503*", [1, 2, 4]),
        # odd, but no mistakes
        ("CUSTOMER=NULL,(none),(x),'(A,B)',A", [1]),
        ("CUSTOMER=9:10,100:20", []),
        ("DATE=[TODAY]:20250330", []),
        ("CHANGED=2025-03-04 10:00:00:20250304", [3]),
        # no value
        ("CUSTOMER!=A", [2, 3, 4, 5]),
        ("CUSTOMER!=A,B", [3, 4, 5]),
        ("PRICE!=500:650", [1, 4, 5]),
        ("CUSTOMER=''", [4, 5]),
        ("CUSTOMER!='',A", [2, 3]),
        ("DATE=''", [5]),
        # a date is its whole day
        ("CHANGED=20250304", [2, 3]),
        ("CHANGED!=20250304", [1, 4, 5]),
        ("CHANGED<=20250304", [1, 2, 3]),
        ("CHANGED<20250304", [1]),
        ("CHANGED>20250304", [4]),
        ("CHANGED=20250303:20250304", [1, 2, 3]),
        ("CHANGED<=99991231", [1, 2, 3, 4]),
        ("CHANGED>2025-03-04 00:00:00", [3, 4]),
        ("CHANGED=2025-03-03T12:00:2025-03-04T12:00", [1, 2]),
        # dates kept as text, in either spelling
        ("ISO TEXT>=20250304", [2, 3, 4]),
        ('"ISO TEXT"=[ADDDAY([FIRSTDAYOFMONTH], 3)]', [2, 3]),
        ("COMPACT<=2019-08-09", [1, 2]),
        ("COMPACT!=20190809", [1, 3, 4, 5]),
        ("/BIC/DAY>2019-08-09", [3, 4]),
    ],
)
def test_selects(text, ids):
    assert selected(text) == ids


@pytest.mark.parametrize(("call", "result"), re.findall(r"^\| `(\[.*)` \| `(\d+)` \|$", GUIDE, re.MULTILINE))
def test_date_functions_give_what_the_guide_says(call, result):
    assert parse_filter(f"/BIC/DAY={call}", TABLE, TODAY).value == result


def test_the_guides_filters_are_valid():
    filters = re.findall(r"^\| `(\w+[=!<>].*?)` \|", GUIDE, re.MULTILINE)
    assert len(filters) >= 10
    for text in filters:
        assert parse_filter(text, TABLE, TODAY) != EVERYTHING


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("PRICE^", "operator is missing"),
        ("^=5", "column name is missing"),
        ("PRICE>=^", "value is missing"),
        ("PRICE=500:^;ID=1", "value is missing"),
        ("PRICE=^=5", "value is missing"),
        ("PRICE=1:2^:3", "not expected"),
        ("PRICE>1,^5", "takes one value"),
        ("PRICE>1^:5", "range needs"),
        ("MATERIAL>^A*", "wildcard"),
        ("CUSTOMER=O^'Brien", "never closed"),
        ('CUSTOMER=^"A"', "single quotes"),
        ("ID=1 ^and PRICE=2", "Write `;`"),
        ("DATE>[^TODY]", "Did you mean `TODAY`"),
        ("DATE>[ADDDAY([TODAY]^)]", "`,` is missing"),
        ("DATE>[TODAY^", "`]` is missing"),
        ("DATE>^[ADDDAY(22102022, 1)]", "not a date"),
        ("DATE>^[ADDYEAR([TODAY], 999999999)]", "outside the years"),
        ("ID=1;^PRIZE=5", "Did you mean `PRICE`"),
        ("ID=1,^x", "does not fit"),
        ("PRICE=^5*", "not text"),
        ("PRICE=1,^30:10", "lower end first"),
        ("PRICE!=^-1:-2", "lower end first"),
        ("MATNR=^4712:999", "lower end first"),
        ("CHANGED=^20250305:20250304", "lower end first"),
        ("COMPACT=^2025-03-05:20250304", "lower end first"),
        ("PRICE=^NULL", "Write '' for no value"),
        ("DATE!=^null", "Write '' for no value"),
        ("CUSTOMER=^(A,B);ID=1", "no brackets"),
        ("CUSTOMER=^('A', 'B')", "no brackets"),
        ("ID=^(1:2)", "no brackets"),
        ("DATE=^09.08.2019", "not a date"),
        ("DATE>^2019-08-09 10:00", "not a date"),
    ],
)
def test_errors_point_at_the_character(marked, words):
    with pytest.raises(ConfigError) as caught:
        selected(marked.replace("^", ""))
    message = str(caught.value)
    assert words in message
    assert f"character {marked.index('^') + 1}:" in message
    assert message.splitlines()[-1].index("^") - 4 == marked.index("^")


@pytest.mark.parametrize("hours", [-12, 0, 14])
@pytest.mark.parametrize("hour", [0, 11, 23])
@pytest.mark.parametrize("operator", ["=", ">=", "<="])
def test_today_holds_this_moment_in_any_zone(hours, hour, operator):
    now = datetime(2025, 3, 31, hour, tzinfo=timezone(timedelta(hours=hours)))
    rows = pa.record_batch({"zoned": [now.astimezone(UTC)], "wall": [now.replace(tzinfo=None)]})
    table = Description(Relation("t"), tuple(Column(field.name, field.type) for field in rows.schema))
    assert (
        len(rows_where(rows, parse_filter(f"zoned{operator}[TODAY];wall{operator}[TODAY]", table, now))) == 1
    )


def test_limits():
    with pytest.raises(ConfigError, match="more than 100 wildcards"):
        selected("CUSTOMER=" + "a*" * 101)
    assert selected("ID=" + ",".join(map(str, range(3, 2500)))) == [3, 4, 5]
    with pytest.raises(ConfigError, match="limit is 200,000"):
        check_filter("A=" + "1," * 100_000)
    with pytest.raises(ConfigError, match="deeper than 20"):
        check_filter("A=" + "[ADDDAY(" * 5000)


@pytest.mark.parametrize(
    ("text", "steady"),
    [
        ("A=1;B>[ADDDAY([TODAY], -7)];C='x;y'", "A=1;C='x;y'"),
        ("A=1,B=[CURRENTYEAR]", None),
        ("A='[TODAY]';B>[ADDDAY(20250101, 1)]", "A='[TODAY]';B>[ADDDAY(20250101, 1)]"),
    ],
)
def test_without_moving_parts(text, steady):
    assert without_moving_parts(text) == steady


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        ("9007199254740995", pa.int64(), 9007199254740995),
        ("1" * 36 + ".25", pa.decimal128(38, 2), Decimal("1" * 36 + ".25")),
        ("9" * 38, pa.decimal128(38, 0), Decimal("9" * 38)),
        ("-0.5", pa.float64(), -0.5),
        (20250304, pa.date32(), date(2025, 3, 4)),
        (datetime(2025, 3, 4, 10), pa.date32(), date(2025, 3, 4)),
        (date(2025, 3, 4), pa.timestamp("us"), datetime(2025, 3, 4)),
        ("20250304103000", pa.timestamp("us"), datetime(2025, 3, 4, 10, 30)),
        ("2025-03-04T10:00+02:00", pa.timestamp("us", "UTC"), datetime(2025, 3, 4, 8, tzinfo=UTC)),
        (Decimal("1.10"), pa.string(), "1.10"),
        ("X", pa.bool_(), True),
        ("00ff", pa.binary(), b"\0\xff"),
    ],
)
def test_typed_value(value, kind, expected):
    typed = typed_value(value, Column("c", kind))
    assert (typed, type(typed)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("2.5", pa.int32()),
        ("128", pa.int8()),
        ("1,5", pa.decimal128(9, 2)),
        ("0.001", pa.decimal128(9, 2)),
        ("1e999", pa.decimal128(9, 2)),
        ("20250230", pa.date32()),
        ("2025-03-04T10:00+02:00", pa.timestamp("us")),
        ("maybe", pa.bool_()),
    ],
)
def test_a_value_that_does_not_fit_is_refused(value, kind):
    with pytest.raises(ConfigError, match="does not fit the column `c`"):
        typed_value(value, Column("c", kind))


PIECES = [*";,:*'\"[]()=!<> -.\n0x²", "TODAY", "[ADDDAY(", "[TODAY]", "20250304", "99991231", "1e99", "''"]


@seeded
@given(
    st.sampled_from(ROWS.schema.names),
    st.sampled_from(["=", "!=", "<=", ">", ""]),
    st.lists(st.sampled_from(PIECES), max_size=6).map("".join),
)
def test_any_text_selects_rows_or_is_a_config_error(column, operator, rest):
    with suppress(ConfigError):
        assert set(selected(column + operator + rest)) <= {1, 2, 3, 4, 5}


@seeded
@given(st.text(min_size=1))
def test_quotes_protect_any_value(value):
    quoted = value.replace("'", "''")
    assert parse_filter(f"CUSTOMER='{quoted}'", TABLE, TODAY) == Compare(TABLE.column("CUSTOMER"), "=", value)
