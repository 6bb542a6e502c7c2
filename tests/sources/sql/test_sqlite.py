import sqlite3
import time
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from lakemark.errors import DataError, SourceError
from lakemark.selection.relations import Relation
from lakemark.selection.tree import Compare, In, IsNull, any_of
from lakemark.sources.protocol import Memory
from lakemark.sources.sql.sqlite.times import FUNCTION


@pytest.mark.parametrize(
    ("declared", "stored", "expected"),
    [
        ("INTEGER", "9007199254740995", 9007199254740995),
        ("INTEGER", "2.5", "2.5"),
        ("INTEGER", "'n/a'", "n/a"),
        ("INTEGER", "9007199254740991", 9007199254740991),
        ("INTEGER", "'0x10'", "0x10"),
        ("REAL", "3", 3.0),
        ("DECIMAL(15,2)", "0.1 + 0.2", "0.30000000000000004"),
        ("DECIMAL(15,2)", "-9999999999999.99", Decimal("-9999999999999.99")),
        ("DECIMAL(38,20)", "0.1", Decimal("0.1")),
        ("DECIMAL(15,2)", "19.95", Decimal("19.95")),
        ("DECIMAL(15,2)", "19.955", "19.955"),
        ("DECIMAL(15,2)", "'n/a'", "n/a"),
        ("DECIMAL(20,2)", "9007199254740995", Decimal("9007199254740995")),
        ("DECIMAL(20,14)", "2.5e-13", Decimal("2.5e-13")),
        ("DECIMAL(4,2)", "100", "100"),
        ("DECIMAL(38,10)", "3.402823669209385e38", "3.402823669209385e+38"),
        ("NUMERIC", "3", "3"),
        ("NUMERIC", "0.30000000000000004", "0.30000000000000004"),
        ("BOOLEAN", "1", True),
        ("BOOLEAN", "7", "7"),
        ("TEXT", "'a' || char(0) || 'b'", "a\0b"),
        ("BLOB", "x'00ff'", b"\0\xff"),
        ("", "5", "5"),
        ("DATE", "'9999-12-31'", date(9999, 12, 31)),
        ("DATE", "'2024-00-12'", "2024-00-12"),
        ("DATETIME", "'2025-01-01T10:00'", datetime(2025, 1, 1, 10)),
        ("DATETIME", "1735725600", "1735725600"),
        ("TIME", "'24:00:00'", "24:00:00"),
    ],
)
def test_a_value_fits_its_declared_type_or_is_text(sqlite, declared, stored, expected):
    sqlite.execute(f"CREATE TABLE t (v {declared})", f"INSERT INTO t VALUES ({stored}), (NULL)")
    values = sqlite.values()
    assert values == [expected, None]
    assert type(values[0]) is type(expected)


def test_a_bad_value_leaves_its_neighbours_readable(sqlite):
    sqlite.execute("CREATE TABLE t (v INTEGER)", "INSERT INTO t VALUES (2.5), (100000000000000)")
    assert sqlite.values() == ["2.5", "100000000000000"]


def test_bytes_in_a_text_column_name_the_column(sqlite):
    for value in ("x'ff'", "CAST(x'ff' AS TEXT)"):
        sqlite.execute(
            "DROP TABLE IF EXISTS t", "CREATE TABLE t (note TEXT)", f"INSERT INTO t VALUES ({value})"
        )
        with pytest.raises(DataError, match="`note`"):
            sqlite.values()


def test_computed_columns_are_typed_by_all_their_values_and_then_remembered(sqlite):
    sqlite.execute(
        "CREATE TABLE t AS"
        " WITH RECURSIVE s(n) AS (SELECT 1 UNION SELECT n + 1 FROM s LIMIT 5000) SELECT n FROM s"
    )
    relation = Relation(
        query="SELECT n + 0 AS a, iif(n = 5000, 0.5, n) AS b, iif(n = 5000, 'x', n) AS c FROM t"
    )
    assert sqlite.table(relation).schema.types == [pa.int64(), pa.float64(), pa.string()]
    columns = sqlite.open().describe(relation).columns
    sqlite.execute("DELETE FROM t")
    assert sqlite.open(memory=Memory(columns=columns)).describe(relation).columns == columns


def test_a_column_without_a_type_is_compared_as_it_arrives(sqlite):
    sqlite.execute("CREATE TABLE t (id INTEGER, v)", "INSERT INTO t VALUES (1, 100), (2, '99'), (3, 7)")
    assert sqlite.ids(lambda c: Compare(c("v"), ">=", "7")) == [2, 3]
    assert sqlite.ids(lambda c: Compare(c("v"), ">=", 99)) == [1, 2]
    assert sqlite.ids(lambda c: In((c("v"),), (("100",),))) == [1]


EARLIER = ["2025-03-04", "2025-03-04T09:59:59.999999999", "2025-03-05T00:30:00+15:00", "0001-01-01"]
LATER = ["2025-03-04 10:00", "2025-03-04T10:00:00Z", "2025-03-03T23:30:00-11:00", "2025-03-05", "9999-12-31"]
UNREADABLE = [1741082400, 2460738.5, "04.03.2025", "20.03.2025", "2/3/2025", "2025-03-99", "soon"]
BLANK = ["", "0000-00-00", None]


def test_times_compare_in_time_order_through_the_index(sqlite):
    stored = [*EARLIER, *LATER, *UNREADABLE, *BLANK]
    sqlite.execute(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, at DATETIME, v)", "CREATE INDEX by_time ON t (at)"
    )
    with closing(sqlite3.connect(sqlite.folder / "erp.db")) as connection:
        connection.executemany("INSERT INTO t VALUES (?, ?, 0)", enumerate(stored))
        connection.commit()
        connection.create_function(FUNCTION, 1, str)
        mark = datetime(2025, 3, 4, 10)
        session, read = sqlite.read(where=lambda c: any_of(Compare(c("at"), ">=", mark), IsNull(c("at"))))
        assert "SCAN" not in str(connection.execute(f"EXPLAIN QUERY PLAN {session.explain(read)}").fetchall())

    def selected(operator):
        return [stored[n] for n in sqlite.ids(lambda c: Compare(c("at"), operator, mark))]

    assert selected(">=") == LATER + UNREADABLE
    assert selected("<") == EARLIER
    assert selected("=") == LATER[:2]
    assert [stored[n] for n in sqlite.ids(lambda c: IsNull(c("at")))] == BLANK


def test_slices_see_one_state(sqlite):
    sqlite.execute(
        "CREATE TABLE t (id INTEGER PRIMARY KEY)",
        "WITH RECURSIVE s(n) AS (SELECT 1 UNION SELECT n + 1 FROM s LIMIT 250)"
        " INSERT INTO t SELECT n * n FROM s",
    )
    session, read = sqlite.read()
    cuts = session.cuts(read, 100)
    sqlite.execute("DELETE FROM t")
    assert list(map(len, sqlite.slices(session, read, cuts))) == [100, 100, 50]
    assert session.cuts(read, 250) is None


def test_a_missing_file_is_not_created(sqlite):
    with pytest.raises(SourceError, match=r"no SQLite file at .*typo\.db"):
        sqlite.open("sqlite:///typo.db").describe(Relation("t"))
    assert not (sqlite.folder / "typo.db").exists()
    (sqlite.folder / "notes.db").write_text("This is not a database. " * 9)
    with pytest.raises(SourceError, match="not a database"):
        sqlite.open("sqlite:///notes.db").describe(Relation("t"))


@pytest.mark.parametrize(("zone", "hours"), [("JST-9", 0), ("MST7", -7)])
def test_the_zone_is_the_one_that_is_behind(sqlite, monkeypatch, zone, hours):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        clock = sqlite.open().clock()
    time.tzset()
    assert datetime.now(UTC).astimezone(clock.zone).utcoffset() == timedelta(hours=hours)


def test_large_values_come_in_bounded_batches(sqlite):
    sqlite.execute("CREATE TABLE t (v BLOB)", *["INSERT INTO t VALUES (zeroblob(1000000))"] * 30)
    batches = sqlite.batches()
    assert sum(map(len, batches)) == 30
    assert max(batch.nbytes for batch in batches) < 9e6


def test_a_mistake_that_mentions_a_lock_is_not_retried(sqlite):
    with pytest.raises(SourceError, match="no such table: blocked") as failure:
        sqlite.open().describe(Relation(query="SELECT * FROM blocked"))
    assert type(failure.value) is SourceError
