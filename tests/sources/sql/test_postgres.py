import math
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from threading import Timer
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from lakemark.errors import ConfigError, PassingFault, SourceError
from lakemark.selection.relations import Relation
from lakemark.selection.tree import Compare, In
from tests import servers

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
TYPES = [
    ("boolean", "true", pa.bool_(), True),
    ("smallint", "-7", pa.int16(), -7),
    ("bigint", "9007199254740995", pa.int64(), 9007199254740995),
    ("real", "0.5", pa.float32(), 0.5),
    ("float8", "0.30000000000000004", pa.float64(), 0.30000000000000004),
    ("float8", "-Infinity", pa.float64(), -math.inf),
    ("numeric(38,10)", "1.0000000001", pa.decimal128(38, 10), Decimal("1.0000000001")),
    ("numeric(9)", "12", pa.decimal128(9, 0), Decimal(12)),
    ("numeric(39,1)", "1.5", pa.string(), "1.5"),
    ("numeric", "0.00000000000025", pa.string(), "0.00000000000025"),
    ("price", "19.95", pa.decimal128(15, 2), Decimal("19.95")),
    ("money", "1019.95", pa.decimal128(19, 2), Decimal("1019.95")),
    ("char(4)", "ab", pa.string(), "ab  "),
    ("text", "", pa.string(), ""),
    ("text", 'NULL "a",\r\n\\. 😀 ', pa.string(), 'NULL "a",\r\n\\. 😀 '),
    ("text", "\\N", pa.string(), "\\N"),
    ("text", "\\n\\\n\t\b\f\v\\\\t", pa.string(), "\\n\\\n\t\b\f\v\\\\t"),
    ("uuid", UUID, pa.string(), UUID),
    ("json", "null", pa.string(), "null"),
    ("jsonb", '{"a": 1}', pa.string(), '{"a": 1}'),
    ("mood", "ok", pa.string(), "ok"),
    ("int[]", "{{1,2},{3,NULL}}", pa.string(), "{{1,2},{3,NULL}}"),
    ("text", "\\\\\\\n\\", pa.string(), "\\\\\\\n\\"),
    ("bytea", "\\x00ff0a", pa.binary(), b"\0\xff\n"),
    ("bytea", "", pa.binary(), b""),
    ("time", "24:00:00", pa.string(), "24:00:00"),
    ("interval", "1 month 2 days", pa.string(), "1 mon 2 days"),
    ("date", "9999-12-31", pa.date32(), date(9999, 12, 31)),
    ("timestamp(3)", "0001-01-01 00:00:00.5", pa.timestamp("us"), datetime(1, 1, 1, 0, 0, 0, 500000)),
    ("timestamptz", "1800-01-01 01:00+01", pa.timestamp("us", "UTC"), datetime(1800, 1, 1, tzinfo=UTC)),
]


def as_role(postgres, options="", password="secret-1"):
    """The URL of a new role that can only SELECT."""
    name = "reader_" + postgres.url.rpartition("/")[2]
    postgres.execute(
        f"CREATE ROLE {name} LOGIN PASSWORD '{password}' {options}",
        f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}",
    )
    return postgres.url.replace("postgres@", f"{name}:{password}@")


@pytest.mark.parametrize(
    "relation", [Relation("t"), Relation("v"), Relation(query="SELECT * FROM t")], ids=str
)
def test_types_whatever_the_settings(postgres, relation):
    name = postgres.url.rpartition("/")[2]
    postgres.execute(
        "CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN amount AS numeric(15,2)",
        "CREATE DOMAIN price AS amount",
        f"CREATE TABLE t ({', '.join(f'c{at} {case[0]}' for at, case in enumerate(TYPES))})",
        f"INSERT INTO t VALUES ({', '.join(f'$${case[1]}$$' for case in TYPES)})",
        "INSERT INTO t DEFAULT VALUES; CREATE VIEW v AS SELECT * FROM t",
        *(
            f"ALTER DATABASE {name} SET {setting}"
            for setting in (
                "DateStyle = German",
                "TimeZone = 'Europe/Berlin'",
                "IntervalStyle = iso_8601",
                "extra_float_digits = -5",
                "client_encoding = LATIN1",
                "standard_conforming_strings = off",
            )
        ),
    )
    table = postgres.table(relation)
    assert table.schema.types == [case[2] for case in TYPES]
    assert [column.to_pylist() for column in table.columns] == [[case[3], None] for case in TYPES]
    session, read = postgres.read(relation)
    assert read.columns[12].length == 4
    assert session.clock().zone == ZoneInfo("Europe/Berlin")
    row = tuple(case[3] for case in TYPES)
    assert len(postgres.table(relation, lambda _: In(read.columns, (row, row)))) == 1
    for column, value in zip(read.columns, row, strict=True):
        assert len(postgres.values(relation, lambda _, c=column, v=value: Compare(c, "=", v), session)) == 1


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("date", "infinity"),
        ("date", "0044-03-15 BC"),
        ("timestamp", "10000-01-01 00:00:00"),
        ("timestamptz", "-infinity"),
        ("numeric(15,2)", "NaN"),
    ],
)
def test_a_value_that_no_type_holds_is_passed_on_as_text(postgres, declared, value):
    postgres.execute(f"CREATE TABLE t AS SELECT '{value}'::{declared} AS odd, date '2025-01-01' AS day")
    assert postgres.table().to_pylist() == [{"odd": value, "day": date(2025, 1, 1)}]


def test_a_time_of_day_can_be_asked_for_blanks(postgres):
    postgres.execute("CREATE TABLE t AS SELECT time '00:00' AS at")
    assert postgres.values(where=lambda c: Compare(c("at"), "<", "0")) == []


def test_single_column_of_awkward_text(postgres):
    postgres.execute(
        "CREATE TABLE t (v text)", "INSERT INTO t VALUES ('\ufeffa'), (NULL), (''), ('\\.'), (NULL)"
    )
    assert postgres.values() == ["\ufeffa", None, "", "\\.", None]


def test_large_values_come_in_bounded_batches_of_whole_rows(postgres):
    postgres.execute(
        "CREATE TABLE t AS SELECT repeat(E'\"a\\n,', CASE n WHEN 9 THEN 1500000 ELSE 250000 END) AS v"
        " FROM generate_series(1, 16) n"
    )
    batches = postgres.batches()
    assert max(batch.nbytes for batch in batches) < 7e6
    values = [value for batch in batches for value in batch[0].to_pylist()]
    assert values == ['"a\n,' * (1500000 if n == 9 else 250000) for n in range(1, 17)]


def test_odd_names_and_schemas(postgres):
    postgres.execute(
        'CREATE SCHEMA "Sales"',
        'CREATE TABLE "Sales"."a.b" ("x""%s" int, "Ref" int, ref int, PRIMARY KEY (ref, "Ref"))',
        'INSERT INTO "Sales"."a.b" VALUES (1, 2, 3)',
    )
    assert postgres.table('sales."a.b"').to_pylist() == [{'x"%s': 1, "Ref": 2, "ref": 3}]
    assert postgres.open().describe(Relation('"Sales"."a.b"')).key == ("ref", "Ref")
    with pytest.raises(ConfigError, match="2 columns named `a`"):
        postgres.read(Relation(query="SELECT 1 AS a, 2 AS a"))


def test_all_readers_see_one_snapshot(postgres):
    postgres.execute("CREATE TABLE t AS SELECT 1 AS id")
    session, read = postgres.read()
    session.clock()
    postgres.execute("INSERT INTO t VALUES (2)")
    assert postgres.values(session=session) == [1]
    ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'lakemark'"
    assert postgres.execute(f"{ours} AND datname = current_database()") == [(1,)]
    with pytest.raises(SourceError, match="division by zero"):
        postgres.values(Relation(query="SELECT 1 / (id - 1) FROM t"), session=session)
    assert [len(batch) for batch in pickle.loads(pickle.dumps(session.reader(read)))()] == [1]


def test_sessions_are_read_only(postgres):
    postgres.execute("CREATE SEQUENCE s")
    with pytest.raises(SourceError, match="read-only"):
        postgres.values(Relation(query="SELECT nextval('s')"))


NUMBERS = "SELECT n FROM generate_series(1, 60000) n"
PARTITIONS = (
    "CREATE TABLE t (n int PRIMARY KEY) PARTITION BY RANGE (n);"
    "CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (9000); CREATE TABLE b PARTITION OF t DEFAULT"
)


@pytest.mark.parametrize(
    ("create", "fill", "by_key"),
    [
        ("CREATE TABLE t (id bigint PRIMARY KEY)", "power(n, 3)", True),
        ("CREATE TABLE t (id char(9) PRIMARY KEY)", "lpad(n::text, 8, '0')", True),
        ("CREATE TABLE t (id uuid PRIMARY KEY)", "md5(n::text)::uuid", False),
        ("CREATE TABLE t (id int, client int, PRIMARY KEY (client, id))", "n, 100", False),
        ("CREATE TABLE t (id int)", "n", False),
        (PARTITIONS, "n", False),
    ],
    ids=["sparse", "text", "random", "one client", "keyless", "partitioned"],
)
def test_slices_are_even_and_complete_without_statistics(postgres, create, fill, by_key):
    postgres.execute(create, f"INSERT INTO t SELECT {fill} FROM ({NUMBERS}) numbers")
    session, read = postgres.read()
    cuts = session.cuts(read, 10_000)
    assert (cuts.stable, cuts.sorted_cheaply) == (by_key, by_key)
    slices = postgres.slices(session, read, cuts)
    assert sum(map(len, slices)) == len({value for part in slices for value in part}) == 60_000
    assert all(7_000 < len(part) < 13_000 for part in slices), list(map(len, slices))


def test_small_reads_and_views_are_not_sliced(postgres):
    postgres.execute(f"CREATE TABLE t AS {NUMBERS}", "CREATE VIEW v AS SELECT * FROM t", "ANALYZE t")
    session, small = postgres.read(where=lambda c: Compare(c("n"), ">", 59_000))
    assert session.cuts(small, 10_000) is None
    assert session.cuts(postgres.read("v", session=session)[1], 10_000) is None
    assert session.describe(small.relation).estimated_rows == 60_000


def test_a_list_of_composite_keys_uses_the_index(postgres):
    postgres.execute(
        "CREATE TABLE t (a char(6), b int, PRIMARY KEY (a, b))",
        f"INSERT INTO t SELECT n, n FROM ({NUMBERS}) numbers; ANALYZE t",
    )
    session, read = postgres.read(where=lambda c: In((c("a"), c("b")), (("7", 7), ("80", 80))))
    assert "Index Cond: ((a = " in str(postgres.execute(f"EXPLAIN {session.explain(read)}"))


def test_a_plain_role_sees_open_transactions(postgres):
    postgres.execute("CREATE TABLE t (id int)")
    url = as_role(postgres)
    other = postgres.open()
    other.clock()
    idle = postgres.open(url).clock()
    assert (idle.open_transactions, idle.untraced_transaction) == (frozenset(), False)
    assert abs(idle.now - datetime.now(UTC)) < timedelta(minutes=1)
    with closing(servers.connect(postgres.url)) as writer:
        writer.cursor().execute("BEGIN; SELECT now()")
        first = postgres.open(url).clock().open_transactions
        writer.cursor().execute("INSERT INTO t VALUES (1)")
        assert len(first) == 1
        assert postgres.open(url).clock().open_transactions == first
        writer.cursor().execute("PREPARE TRANSACTION 'later'")
        assert postgres.open(url).clock().untraced_transaction
        writer.cursor().execute("ROLLBACK PREPARED 'later'")


def test_a_transaction_is_either_reported_or_read(postgres):
    postgres.execute("CREATE TABLE t (id int)")
    with closing(servers.connect(postgres.url)) as writer:
        writer.cursor().execute("BEGIN; INSERT INTO t VALUES (1)")
        session, _ = postgres.read()
        commit = Timer(0.05, writer.cursor().execute, ["COMMIT"])
        commit.start()
        clock = session.clock()
        commit.join()
    assert clock.open_transactions or postgres.values(session=session) == [1]


def test_a_standby_reports_a_writer_on_its_primary(postgres):
    postgres.execute("CREATE TABLE t (id int)")
    with servers.start_standby(postgres.url) as url, closing(servers.connect(postgres.url)) as writer:

        def clock_after(statement):
            writer.cursor().execute(statement)
            [(position,)] = postgres.execute("CHECKPOINT", "SELECT pg_current_wal_flush_lsn()")
            while servers.execute(url, f"SELECT pg_last_wal_replay_lsn() < '{position}'") == [(True,)]:
                time.sleep(0.01)
            session = postgres.open(url)
            return session.clock().untraced_transaction, postgres.values(session=session)

        assert clock_after("BEGIN; INSERT INTO t VALUES (1)") == (True, [])
        assert clock_after("COMMIT") == (False, [1])


def test_waits_when_the_server_is_short_of_connections(postgres):
    with servers.start_postgres("max_connections=5", "superuser_reserved_connections=3") as url:
        other = servers.connect(url)
        other.cursor().execute("CREATE TABLE t AS SELECT 1 AS id")
        session = postgres.open(url, retry={"count": 1, "delay": 0.01})
        with closing(session), pytest.raises(PassingFault, match="short of free connections"):
            postgres.values(session=session)
        with closing(postgres.open(url, resource_check="never")) as session:
            assert postgres.values(session=session) == [1]
        Timer(0.1, other.close).start()
        assert postgres.values(session=postgres.open(url, retry={"count": 500, "delay": 0.02})) == [1]


def test_readers_take_turns_where_a_role_has_one_connection(postgres):
    postgres.execute("CREATE VIEW t AS SELECT 1 AS id FROM pg_sleep(0.05)")
    session, read = postgres.read(session=postgres.open(as_role(postgres, "CONNECTION LIMIT 1")))
    with ThreadPoolExecutor(3) as threads:
        assert (
            list(threads.map(lambda reader: sum(map(len, reader())), [session.reader(read)] * 3)) == [1] * 3
        )


def test_a_role_with_only_some_columns(postgres):
    url = as_role(postgres)
    postgres.execute(
        f"CREATE TABLE t AS SELECT n, 0 AS secret FROM ({NUMBERS}) numbers", "GRANT SELECT (n) ON t TO public"
    )
    session, read = postgres.read(session=postgres.open(url))
    read = replace(read, columns=read.columns[:1])
    assert session.cuts(read, 1000) is None
    assert sum(map(len, session.reader(read)())) == 60_000


def test_a_cut_connection_is_a_passing_fault(postgres):
    session, read = postgres.read(Relation(query="SELECT repeat('x', 9999), generate_series(1, 100000)"))
    batches = session.reader(read)()
    next(batches)
    postgres.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'lakemark'"
    )
    with pytest.raises(PassingFault, match="broke off"):
        sum(map(len, batches))


def test_a_read_left_in_the_middle_keeps_the_snapshot(postgres):
    postgres.execute("CREATE TABLE t AS SELECT 1 AS id")
    session, read = postgres.read(Relation(query="SELECT repeat('x', 9999), generate_series(1, 10000000)"))
    batches = session.reader(read)()
    next(batches)
    batches.close()
    postgres.execute("INSERT INTO t VALUES (2)")
    assert postgres.values(session=session) == [1]


def test_logon_failures_show_no_password(postgres):
    postgres.execute("CREATE TABLE t AS SELECT 1 AS id")
    url = as_role(postgres, password="p@ss/w%rd")
    assert postgres.values(session=postgres.open(url)) == [1]
    assert postgres.values(session=postgres.open(url.replace("p@ss/w%rd", "p%40ss%2Fw%25rd"))) == [1]
    wrong = {
        url.replace("w%rd", "w%rd2"): (SourceError, "password authentication failed"),
        url + "x": (SourceError, "does not exist"),
        url + "?nonsense=1": (SourceError, "nonsense"),
    }
    for address, (kind, words) in wrong.items():
        with pytest.raises(kind, match=words) as failure:
            postgres.open(address).describe(Relation("t"))
        assert type(failure.value) is kind
        assert "w%rd" not in str(failure.value)


def test_an_absent_server_is_a_passing_fault(postgres, closed_port):
    with pytest.raises(PassingFault, match="Cannot connect to postgresql://127"):
        postgres.open(f"postgresql://u:pw@127.0.0.1:{closed_port}/db").describe(Relation("t"))


def test_missing_driver_names_the_extra_and_sqlalchemy_is_not_imported():
    script = """
import sys
import lakemark.sources.sql.source, lakemark.sources.sql.sqlite.session
sys.modules["psycopg2"] = None
try:
    import lakemark.sources.sql.postgres.session
except lakemark.errors.SourceError as error:
    print(error)
del sys.modules["psycopg2"]
import lakemark.sources.sql.postgres.session
assert "sqlalchemy" not in sys.modules
"""
    assert "`postgres` extra" in subprocess.check_output([sys.executable, "-c", script], text=True)


@pytest.mark.parametrize(
    "refill",
    [
        "TRUNCATE t; INSERT INTO t VALUES (2)",
        "CREATE TABLE u AS SELECT 2 AS id; DROP TABLE t CASCADE; ALTER TABLE u RENAME TO t",
    ],
)
def test_a_table_that_is_refilled_after_the_snapshot_is_not_taken_for_empty(postgres, refill):
    postgres.execute("CREATE TABLE t AS SELECT 1 AS id")
    session = postgres.open()
    session.clock()
    session.describe(Relation("t"))
    postgres.execute(refill)
    with pytest.raises(PassingFault, match="`t` was replaced"):
        postgres.batches(session=session)
    assert postgres.values() == [2]


def test_a_view_is_worked_out_in_the_zone_of_the_database(postgres):
    postgres.execute(
        f"ALTER DATABASE {postgres.url.rpartition('/')[2]} SET TimeZone = 'Asia/Tokyo'",
        "CREATE TABLE base AS SELECT timestamptz '2025-01-01 20:00+00' AS at",
        "CREATE VIEW t AS SELECT at, at::date AS day FROM base",
    )
    instant = datetime(2025, 1, 1, 20, tzinfo=UTC)
    assert postgres.table().to_pylist() == [{"at": instant, "day": date(2025, 1, 2)}]
    assert postgres.values("t", lambda column: Compare(column("at"), "=", instant.replace(tzinfo=None))) == [
        instant
    ]
