"""The SQL and types of SQL Server, Oracle and HANA. No live server of theirs is tried."""

from datetime import UTC, date, datetime
from types import SimpleNamespace

import pyarrow as pa
import pytest
import sqlalchemy as sa

from lakemark.selection.relations import Column, Relation
from lakemark.selection.tree import Compare, In, Like, Read, Within
from lakemark.sources.sql.generic.hana import Hana
from lakemark.sources.sql.generic.oracle import Oracle
from lakemark.sources.sql.generic.sqlserver import SqlServer

MOMENT = datetime(2025, 3, 4, 10)
TIME, INSTANT = pa.timestamp("us"), pa.timestamp("us", "UTC")
A, B = Column("a", pa.int32(), "int"), Column("b", pa.int32(), "int")


def dialect(vendor, answer=None):
    return vendor(str, sa.engine.default.DefaultDialect(), lambda _: answer)


def sqlserver_column(system_type_name):
    answer = (
        [("is_hidden",), ("name",), ("is_nullable",), ("system_type_name",)],
        [(0, "c", 1, system_type_name)],
    )
    return dialect(SqlServer, answer).result_columns("SELECT 1")[0]


def oracle_column(kind, precision=None, scale=None):
    field = ("C", SimpleNamespace(name=f"DB_TYPE_{kind}"), 10, 10, precision, scale, True)
    return dialect(Oracle, ([field], [])).result_columns("SELECT 1")[0]


@pytest.mark.parametrize(
    ("declared", "arrow_type", "output"),
    [
        ("tinyint", pa.int16(), "[c]"),
        ("money", pa.decimal128(19, 4), "[c]"),
        ("decimal(38,10)", pa.decimal128(38, 10), "[c]"),
        ("timestamp", pa.int64(), "CAST([c] AS bigint)"),
        ("datetime2(6)", TIME, "[c]"),
        ("datetime2(7)", pa.string(), "CONVERT(nvarchar(27), [c], 121)"),
        ("datetimeoffset(3)", INSTANT, "CAST(SWITCHOFFSET([c], '+00:00') AS datetime2(7))"),
        ("varchar(10)", pa.string(), "CAST([c] AS nvarchar(10))"),
        ("varchar(8000)", pa.string(), "CAST([c] AS nvarchar(max))"),
        ("nvarchar(max)", pa.string(), "[c]"),
        ("uniqueidentifier", pa.string(), "CAST([c] AS nvarchar(max))"),
    ],
)
def test_sqlserver_types(declared, arrow_type, output):
    column = sqlserver_column(declared)
    assert (column.type, dialect(SqlServer).output(column)) == (arrow_type, output)


@pytest.mark.parametrize(
    ("declared", "value", "literal"),
    [
        ("timestamp", 2018, "0x00000000000007e2"),
        ("timestamp", -5, "0x0000000000000000"),
        ("datetime", MOMENT, "CAST(CAST('2025-03-04 10:00:00' AS datetime2(7)) AS datetime)"),
        ("datetime", datetime(1, 1, 1), "CAST('0001-01-01 00:00:00' AS datetime2(7))"),
        ("datetime2(7)", "1", "'1000-01-01'"),
        ("date", date(2025, 3, 4), "CAST('2025-03-04' AS date)"),
        ("bit", True, "1"),
        ("varchar(9)", "it's", "'it''s'"),
        ("nvarchar(9)", "Größe", "N'Größe'"),
        ("varchar(9)", "a\\\nb", "('a\\' + '\nb')"),
    ],
)
def test_sqlserver_values(declared, value, literal):
    assert dialect(SqlServer).operand(sqlserver_column(declared), value) == literal


def test_sqlserver_has_no_row_values_and_no_limit():
    server = dialect(SqlServer)
    assert server.condition(In((A, B), ((1, 2), (3, 4)))) == "([a] = 1 AND [b] = 2 OR [a] = 3 AND [b] = 4)"
    assert server.condition(Within((A, B), Read(Relation("u"), (B, A)))) == (
        "EXISTS (SELECT 1 FROM (SELECT [b] AS lakemark_0, [a] AS lakemark_1 FROM u) lakemark_keys"
        " WHERE lakemark_keys.lakemark_0 = [a] AND lakemark_keys.lakemark_1 = [b])"
    )
    first = Read(Relation("t"), (A,), limit=1)
    assert server.select(first) == "SELECT TOP (1) [a] FROM t"
    assert server.select(first, skip=9).endswith(
        "ORDER BY (SELECT NULL) OFFSET 9 ROWS FETCH NEXT 1 ROWS ONLY"
    )
    assert (
        server.condition(Like(sqlserver_column("nvarchar(9)"), ("[a]", ""))) == "[c] LIKE '![a]%' ESCAPE '!'"
    )
    assert server.quote("a]b") == "[a]]b]"


@pytest.mark.parametrize(
    ("declared", "arrow_type", "output"),
    [
        (("NUMBER", 9, 0), pa.int64(), '"C"'),
        (("NUMBER", 38, 0), pa.decimal128(38, 0), '"C"'),
        (("NUMBER", 5, -2), pa.decimal128(7, 0), 'CAST("C" AS NUMBER(7))'),
        (("NUMBER", 0, -127), pa.string(), "TO_CHAR(\"C\", 'TM9')"),
        (("NUMBER", 126, -127), pa.string(), "TO_CHAR(\"C\", 'TM9')"),
        (("DATE",), TIME, '"C"'),
        (("TIMESTAMP", 0, 9), pa.string(), "TO_CHAR(\"C\", 'YYYY-MM-DD HH24:MI:SS.FF9')"),
        (("TIMESTAMP_TZ", 0, 6), INSTANT, 'SYS_EXTRACT_UTC("C")'),
        (("INTERVAL_YM",), pa.string(), 'TO_CHAR("C")'),
        (("CLOB",), pa.string(), '"C"'),
    ],
)
def test_oracle_types(declared, arrow_type, output):
    column = oracle_column(*declared)
    assert (column.type, dialect(Oracle).output(column)) == (arrow_type, output)


def test_oracle_conditions():
    condition, text = dialect(Oracle).condition, oracle_column("VARCHAR")
    assert condition(Compare(text, "=", "")) == '"C" IS NULL'
    assert condition(Compare(text, "!=", "")) == 'NOT ("C" IS NULL)'
    assert condition(In((text,), (("",), ("a",)))) == "(\"C\" IN ('', 'a') OR \"C\" IS NULL)"
    assert condition(In((A,), tuple((n,) for n in range(1001)))).endswith(', 999) OR "a" IN (1000))')
    assert condition(Compare(oracle_column("DATE"), ">=", MOMENT)) == (
        "\"C\" >= CAST(TIMESTAMP '2025-03-04 10:00:00' AS DATE)"
    )
    assert condition(Compare(oracle_column("TIMESTAMP_TZ"), ">=", MOMENT.replace(tzinfo=UTC))) == (
        "\"C\" >= TIMESTAMP '2025-03-04 10:00:00 +00:00'"
    )


def test_hana_text_dates_and_fine_times():
    hana = dialect(Hana)
    erdat = Column("ERDAT", pa.string(), "NVARCHAR(8)", length=8)
    changed = Column("AT", TIME, "TIMESTAMP")
    assert hana.select(
        Read(Relation("t"), (erdat, changed), Compare(erdat, ">=", date(2025, 3, 4)), limit=5)
    ) == (
        'SELECT "ERDAT", TO_VARCHAR("AT", \'YYYY-MM-DD HH24:MI:SS.FF7\') AS lakemark_1 FROM t'
        " WHERE \"ERDAT\" >= '20250304' LIMIT 5"
    )


@pytest.mark.parametrize("name", ["generic", "unknown"])
def test_a_semi_join_without_row_values_runs_on_real_servers(request, name):
    database = request.getfixturevalue(name)
    database.execute("CREATE TABLE t (a int, b int)", "INSERT INTO t VALUES (1, 2), (2, 1), (3, 4)")
    _, read = database.read()
    assert database.ids(lambda _: Within(read.columns, Read(read.relation, read.columns[::-1]))) == [1, 2]
