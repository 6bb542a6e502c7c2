import io
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pymysql
import pytest

from lakemark.errors import ConfigError, PassingFault, SourceError
from lakemark.selection.relations import Column, Relation
from lakemark.selection.tree import Compare, In, IsNull
from tests import servers

TYPES = [
    ("tinyint(1)", "7", pa.int8(), 7),
    ("tinyint unsigned", "200", pa.int16(), 200),
    ("int(5) zerofill", "42", pa.int64(), 42),
    ("bigint", "-9007199254740995", pa.int64(), -9007199254740995),
    ("bigint unsigned", "18446744073709551615", pa.decimal128(20, 0), Decimal(18446744073709551615)),
    ("decimal(15,2)", "-19.95", pa.decimal128(15, 2), Decimal("-19.95")),
    ("decimal(5,5) unsigned", "0.5", pa.decimal128(5, 5), Decimal("0.5")),
    ("decimal(65,1)", "1.5", pa.string(), "1.5"),
    ("float", "16777215", pa.float32(), 16777215.0),
    ("double", "0.30000000000000004e0", pa.float64(), 0.30000000000000004),
    ("bit(9)", "257", pa.int64(), 257),
    ("year", "2025", pa.int16(), 2025),
    ("varchar(20)", r"'a\0\\ 😀 '", pa.string(), "a\0\\ 😀 "),
    ("varchar(9) character set latin1", "'Größe'", pa.string(), "Größe"),
    ("varchar(9) collate utf8mb4_bin", "''", pa.string(), ""),
    ("text", "repeat('x', 300)", pa.string(), "x" * 300),
    ("json", "'null'", pa.string(), "null"),
    ("enum('ok')", "'ok'", pa.string(), "ok"),
    ("varbinary(9)", "x'00fffb'", pa.binary(), b"\0\xff\xfb"),
    ("time", "'-30:00:00'", pa.string(), "-30:00:00"),
    ("date", "'9999-12-31'", pa.date32(), date(9999, 12, 31)),
    ("datetime(6)", "'2025-03-30 02:30:00.000001'", pa.timestamp("us"), datetime(2025, 3, 30, 2, 30, 0, 1)),
    ("timestamp null", "'2025-01-01 09:00'", pa.timestamp("us", "UTC"), datetime(2025, 1, 1, tzinfo=UTC)),
]


def as_user(mariadb, password="secret-1"):
    """The URL of a new user who can only SELECT."""
    name = mariadb.url.rpartition("/")[2]
    mariadb.execute(f"GRANT SELECT ON {name}.* TO {name}@localhost IDENTIFIED BY '{password}'")
    return mariadb.url.replace("root@", f"{name}:{password}@")


@pytest.mark.parametrize("relation", [Relation("t"), Relation(query="SELECT * FROM t")], ids=str)
def test_types(mariadb, relation):
    mariadb.execute(
        "SET time_zone = '+09:00'",
        f"CREATE TABLE t ({', '.join(f'c{at} {case[0]}' for at, case in enumerate(TYPES))})",
        f"INSERT INTO t VALUES ({', '.join(case[1] for case in TYPES)})",
        "INSERT INTO t VALUES ()",
    )
    table = mariadb.table(relation)
    assert table.schema.types == [case[2] for case in TYPES]
    assert [column.to_pylist() for column in table.columns] == [[case[3], None] for case in TYPES]
    session, read = mariadb.read(relation)
    for column, (*_, value) in zip(read.columns, TYPES, strict=True):
        assert len(mariadb.values(relation, lambda _, c=column, v=value: Compare(c, "=", v), session)) == 1


def test_zero_dates_are_null_and_partial_ones_are_text(mariadb):
    mariadb.execute(
        "CREATE TABLE t (id int, day date, at datetime, part date)",
        "INSERT INTO t VALUES (1, '0000-00-00', '0000-00-00', '2024-00-12'),"
        " (2, '2025-01-01', '2025-01-01', 0)",
    )
    assert mariadb.table().to_pylist()[0] == {"id": 1, "day": None, "at": None, "part": "2024-00-12"}
    assert mariadb.ids(lambda c: IsNull(c("day"))) == mariadb.ids(lambda c: IsNull(c("at"))) == [1]


def test_large_unsigned_keys_stay_distinct(mariadb):
    top = 2**64 - 1
    mariadb.execute(
        "CREATE TABLE t (id bigint unsigned PRIMARY KEY)", f"INSERT INTO t VALUES ({top - 1}), ({top})"
    )
    for value in (top, Decimal(top), str(top)):
        assert mariadb.ids(lambda c, v=value: Compare(c("id"), ">=", v)) == [top]
        assert mariadb.ids(lambda c, v=value: In((c("id"),), ((v,), (1,)))) == [top]


def test_rows_of_every_size(mariadb):
    packet = 0xFFFFFF
    sizes = [0, 250, 251, 65535, 65536, packet - 4, 1, packet + 1, 2]
    mariadb.execute("SET GLOBAL max_allowed_packet = 1 << 26")
    query = " UNION ALL ".join(f"SELECT repeat('x', {size})" for size in sizes)
    assert mariadb.values(Relation(query=query)) == ["x" * size for size in sizes]


def test_a_result_cut_at_any_byte_raises():
    packets = pytest.importorskip("lakemark.sources.sql.mysql.packets")
    result = b"\x02\0\0\1\x017" + b"\x01\0\0\2\xfb" + b"\x05\0\0\3\xfe\0\0\0\0"

    def read(data):
        batches = packets.read_rows(io.BufferedReader(io.BytesIO(data)), [Column("n", pa.int32())])
        return [value for batch in batches for value in batch[0].to_pylist()]

    assert read(result) == [7, None]
    for length in range(len(result)):
        with pytest.raises(packets.ResultError):
            read(result[:length])


def test_an_error_after_some_rows_is_raised(mariadb):
    query = "SELECT seq, (SELECT 1 UNION SELECT 2 FROM dual WHERE seq = 5000) FROM seq_1_to_9000"
    with pytest.raises(SourceError, match="more than 1 row"):
        mariadb.values(Relation(query=query))


def test_a_killed_connection_is_a_passing_fault(mariadb):
    url = as_user(mariadb)
    mariadb.execute("CREATE TABLE t AS SELECT seq FROM seq_1_to_9000")
    session, read = mariadb.read(Relation(query="SELECT repeat('x', 9999) FROM t"), session=mariadb.open(url))
    batches = session.reader(read)()
    assert next(batches).nbytes < 4e6
    mariadb.execute(f"KILL USER {url.rpartition('/')[2]}")
    with pytest.raises(PassingFault, match="broke off"):
        sum(map(len, batches))


@pytest.mark.parametrize(
    ("columns", "fill"),
    [
        ("id int PRIMARY KEY", "seq"),
        ("id bigint PRIMARY KEY", "seq * seq"),
        (
            "id varchar(9), client char(3), PRIMARY KEY (client, id)",
            "concat(IF(seq % 2, 'a', 'B'), seq), '100'",
        ),
    ],
    ids=["dense", "sparse", "without case"],
)
def test_slices_are_even_and_complete(mariadb, columns, fill):
    mariadb.execute(
        f"CREATE TABLE t ({columns})", f"INSERT INTO t SELECT {fill} FROM seq_1_to_6000", "ANALYZE TABLE t"
    )
    session, read = mariadb.read()
    slices = mariadb.slices(session, read, session.cuts(read, 1000))
    assert sum(map(len, slices)) == len({value for part in slices for value in part}) == 6000
    assert all(700 < len(part) < 1300 for part in slices)
    assert session.cuts(read, 10_000) is None


def test_a_read_by_awkward_values_can_be_planned(mariadb):
    mariadb.execute("CREATE TABLE t (id int PRIMARY KEY, v text, b blob)", "INSERT INTO t VALUES (1, '', '')")
    session, read = mariadb.read(where=lambda c: In((c("v"), c("b")), (("\\q", b"\xff"), ("'", b"\0"))))
    assert session.cuts(read, 10) is None


def test_open_transactions_where_the_server_shows_them(mariadb):
    mariadb.execute("CREATE TABLE t (id int)")
    with closing(servers.connect(mariadb.url)) as writer:
        assert not mariadb.open().clock().open_transactions
        writer.query("BEGIN")
        writer.query("INSERT INTO t VALUES (1)")
        session = mariadb.open()
        clock = session.clock()
        assert mariadb.values(session=session) == []
        assert len(clock.open_transactions) == 1
        assert mariadb.open().clock().open_transactions == clock.open_transactions
        assert not mariadb.open(as_user(mariadb)).clock().open_transactions
    assert abs(clock.now - datetime.now(UTC)) < timedelta(minutes=1)


def test_sessions_are_read_only(mariadb):
    mariadb.execute("CREATE SEQUENCE s")
    with pytest.raises(SourceError, match="READ ONLY"):
        mariadb.values(Relation(query="SELECT nextval(s)"))


def test_logon_failures_show_no_password(mariadb, closed_port):
    mariadb.execute("CREATE TABLE t AS SELECT 1 AS id")
    url = as_user(mariadb, password="p@ss/w%rd€")
    assert mariadb.values(session=mariadb.open(url)) == [1]
    wrong = {
        url.replace("w%rd", "w%rd2"): (SourceError, "Access denied"),
        url + "?ssl_kay=1": (ConfigError, "Did you mean `ssl_key`"),
        url + "?ssl_ca=no-such.pem": (ConfigError, "TLS files"),
        f"mysql://me:w%rd@127.0.0.1:{closed_port}/erp": (PassingFault, "Cannot connect"),
    }
    for address, (kind, words) in wrong.items():
        with pytest.raises(kind, match=words) as failure:
            mariadb.open(address).describe(Relation("t"))
        assert type(failure.value) is kind
        assert "w%rd" not in str(failure.value)


@pytest.mark.parametrize(
    ("more", "checks"), [("", (True, True)), ("&ssl_verify_identity=false", (True, False))]
)
def test_naming_an_authority_has_the_certificate_checked(mariadb, monkeypatch, more, checks):
    def connect(**options):
        assert (options["ssl_verify_cert"], options["ssl_verify_identity"]) == checks
        raise pymysql.OperationalError(2003, "[SSL: CERTIFICATE_VERIFY_FAILED]")

    monkeypatch.setattr(pymysql, "connect", connect)
    with pytest.raises(SourceError, match="CERTIFICATE") as failure:
        mariadb.open(f"{mariadb.url}?ssl_ca=ca.pem{more}").describe(Relation("t"))
    assert not isinstance(failure.value, PassingFault)
