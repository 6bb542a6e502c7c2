"""The SQLAlchemy path on a real server. `test_reading.py` runs on it too."""

import sys
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from lakemark.errors import ConfigError, PassingFault, SourceError
from lakemark.selection.relations import Relation
from lakemark.selection.tree import Compare
from tests import servers

TYPES = [
    ("boolean", "true", True),
    ("bigint", "9007199254740995", 9007199254740995),
    ("float8", "0.30000000000000004", 0.30000000000000004),
    ("numeric(38,10)", "1.0000000001", Decimal("1.0000000001")),
    ("numeric(15,2)", "NaN", "NaN"),
    ("numeric", "0.00000000000025", "0.00000000000025"),
    ("text", "100% \\ :x", "100% \\ :x"),
    ("money", "1019.95", "1019.95"),
    ("json", "null", "null"),
    ("text[]", "{{a,b},{c,NULL}}", "{{a,b},{c,NULL}}"),
    ("interval", "1 month 2 days", "1 mon 2 days"),
    ("time", "24:00:00", "24:00:00"),
    ("bytea", "\\x00ff", b"\0\xff"),
    ("date", "9999-12-31", date(9999, 12, 31)),
    ("date", "infinity", "infinity"),
    ("timestamp", "-infinity", "-infinity"),
    ("timestamptz", "infinity", "infinity"),
    ("timestamptz", "2025-01-01 01:00+01", datetime(2025, 1, 1, tzinfo=UTC)),
]


def test_types(generic):
    generic.execute(
        f"""CREATE TABLE t ({", ".join(f'"c{at}%" {case[0]}' for at, case in enumerate(TYPES))})""",
        f"INSERT INTO t VALUES ({', '.join(f'$${case[1]}$$' for case in TYPES)})",
        "INSERT INTO t DEFAULT VALUES",
    )
    assert [column.to_pylist() for column in generic.table().columns] == [[case[2], None] for case in TYPES]
    assert len(generic.table(where=lambda c: Compare(c("c6%"), "=", "100% \\ :x"))) == 1


def test_a_query_is_typed_by_values_beyond_the_first_rows(generic):
    query = "SELECT CASE WHEN n = 900 THEN n END AS late FROM generate_series(1, 900) n"
    assert generic.table(Relation(query=query)).schema.types == [pa.int64()]


def test_slices_in_another_schema(generic):
    generic.execute(
        'CREATE SCHEMA "Sales"; CREATE TABLE "Sales".t (a int, b text, PRIMARY KEY (a, b))',
        """INSERT INTO "Sales".t SELECT n, 'x' || n % 2 FROM generate_series(1, 250) n""",
    )
    session, read = generic.read("sales.T")
    assert list(map(len, generic.slices(session, read, session.cuts(read, 100)))) == [100, 100, 50]


def test_clock(generic):
    generic.execute(f"ALTER DATABASE {generic.url.rpartition('/')[2]} SET TimeZone = 'Asia/Kathmandu'")
    with closing(servers.connect(generic.writer_url)) as writer:
        writer.cursor().execute("BEGIN")
        clock = generic.open().clock()
    assert len(clock.open_transactions) == 1
    assert clock.zone.utcoffset(None) == timedelta(hours=5, minutes=45)
    assert abs(clock.now - datetime.now(UTC)) < timedelta(minutes=1)


def test_clock_of_an_unknown_database(unknown):
    assert abs(unknown.open().clock().now - datetime.now(UTC)) < timedelta(minutes=1)


def test_rows_are_streamed_and_a_cut_connection_is_a_passing_fault(generic):
    generic.execute("CREATE VIEW t AS SELECT repeat('x', 9999), generate_series(1, 100000000)")
    session, read = generic.read()
    batches = session.reader(read)()
    assert next(batches).nbytes < 6e6
    generic.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'lakemark'"
    )
    with pytest.raises(PassingFault, match="broke off"):
        sum(map(len, batches))


def test_failures_are_one_line_without_the_password(generic, closed_port, monkeypatch):
    monkeypatch.setitem(sys.modules, "oracledb", None)
    monkeypatch.setitem(sys.modules, "pyodbc", None)
    place = f"me:p@ss/w%rd@127.0.0.1:{closed_port}/erp"
    wrong = {
        generic.url.replace("postgres@", "me:p@ss/w%rd@"): (SourceError, "password authentication failed"),
        generic.url + "?nonsense=1": (ConfigError, "nonsense"),
        f"postgresql+pg8000://{place}": (PassingFault, "Cannot connect"),
        f"postgers://{place}": (ConfigError, "No database is known"),
        f"oracle://{place}": (SourceError, "`oracle` extra"),
        f"mssql+pyodbc://{place}": (SourceError, "pyodbc"),
    }
    for address, (kind, words) in wrong.items():
        with pytest.raises(kind, match=words) as failure:
            generic.open(address).describe(Relation("t"))
        assert type(failure.value) is kind
        assert "w%rd" not in str(failure.value)
        assert "\n" not in str(failure.value)
