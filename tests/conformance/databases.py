"""Conformance backends for real databases."""

import math
import sqlite3
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import quote, urlsplit
from zoneinfo import ZoneInfo

from lakemark.testing import Backend, Odd, Unsupported
from tests import servers

_EVERYWHERE = {
    "int": "integer",
    "bigint": "bigint",
    "text": "varchar(200)",
    "decimal(15,2)": "decimal(15,2)",
    "float": "double precision",
    "date": "date",
    "time": "time",
    "bool": "boolean",
    "json": "json",
    "uuid": "uuid",
}


class Database(Backend):
    speaks_sql = resumes = True
    mark, quotation, same = "%s", '"', "IS NOT DISTINCT FROM"

    def __init__(self, url, spare=None):
        self.url, self.spare = url, spare
        self.connection = self.connect()
        self.kinds = {}

    def connect(self):
        return servers.connect(self.url)

    def close(self):
        for table in list(self.kinds):
            self.drop(table)
        self.connection.close()

    def another(self):
        return self.spare()

    def execute(self, sql, values=(), connection=None):
        with closing((connection or self.connection).cursor()) as cursor:
            cursor.execute(sql, values)

    def quoted(self, name):
        return self.quotation + name.replace(self.quotation, self.quotation * 2) + self.quotation

    def native(self, kind):
        if kind.startswith("text("):
            return kind.replace("text", "varchar")
        if kind not in self.types:
            raise Unsupported(f"type {kind}")
        return self.types[kind]

    def spelled(self, kind, value):
        return str(value) if isinstance(value, Odd) else value

    def create(self, table, columns, key):
        parts = [f"{self.quoted(name)} {self.native(kind)}" for name, kind in columns.items()]
        parts += [f"PRIMARY KEY ({', '.join(map(self.quoted, key))})"] if key else []
        self.execute(f"CREATE TABLE {self.quoted(table)} ({', '.join(parts)})")
        self.kinds[table] = dict(columns)

    def drop(self, table):
        self.execute(f"DROP TABLE {self.quoted(table)}")
        del self.kinds[table]

    def add_column(self, table, column, kind, default):
        self.execute(f"ALTER TABLE {table} ADD COLUMN {column} {self.native(kind)} DEFAULT {default!r}")
        self.kinds[table][column] = kind

    def drop_column(self, table, column):
        self.execute(f"ALTER TABLE {table} DROP COLUMN {column}")

    def insert(self, table, rows, connection=None):
        names, marks = ", ".join(map(self.quoted, rows[0])), f"({', '.join([self.mark] * len(rows[0]))})"
        for at in range(0, len(rows), 2000):
            some = rows[at : at + 2000]
            sql = f"INSERT INTO {self.quoted(table)} ({names}) VALUES {', '.join([marks] * len(some))}"
            self.execute(sql, self._values(table, *some), connection)

    def update(self, table, where, row):
        changes = ", ".join(f"{self.quoted(name)} = {self.mark}" for name in row)
        sql = f"UPDATE {self.quoted(table)} SET {changes} WHERE {self._matching(where)}"
        self.execute(sql, self._values(table, row, where))

    def delete(self, table, where):
        sql = f"DELETE FROM {self.quoted(table)} WHERE {self._matching(where)}"
        self.execute(sql, self._values(table, where))

    def _matching(self, where):
        return " AND ".join(f"{self.quoted(name)} {self.same} {self.mark}" for name in where) or "true"

    def _values(self, table, *rows):
        return [self.spelled(self.kinds[table][name], value) for row in rows for name, value in row.items()]


class CaselessNames(Database):
    def create(self, table, columns, key):
        if len({name.lower() for name in columns}) < len(columns):
            raise Unsupported("column names that differ only in case")
        super().create(table, columns, key)


class Sqlite(CaselessNames):
    mark, same = "?", "IS"
    types = _EVERYWHERE | {
        "timestamp": "timestamp",
        "timestamp(7)": "timestamp",
        "caseless text": "text COLLATE NOCASE",
        "number": "numeric",
        "byte": "tinyint",
        "binary": "blob",
    }

    @property
    def source(self):
        return f"sqlite:///{self.url}"

    def connect(self):
        connection = sqlite3.connect(self.url, isolation_level=None, check_same_thread=False)
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
        return connection

    def holds(self, kind, value):
        if isinstance(value, Decimal):
            # Whatever is no 64-bit integer is stored as a float.
            return Decimal(repr(float(value))) == value
        return not (isinstance(value, float) and math.isnan(value)) and (
            kind in ("date", "timestamp", "time", "text") or super().holds(kind, value)
        )

    def spelled(self, kind, value):
        return str(value) if isinstance(value, date | Decimal | Odd) else value


class Server(Database):
    shows_transactions = True

    def address(self, account=None, port=None):
        parts = urlsplit(self.url)
        return f"{self.scheme}://{account or self.account}@127.0.0.1:{port or parts.port}{parts.path}"

    @property
    def source(self):
        return self.address()

    def through(self, relay):
        return self.address(port=relay.to("127.0.0.1", urlsplit(self.url).port))

    def with_password(self, password):
        return self.address(f"reader:{quote(password, safe='')}")

    @contextmanager
    def uncommitted(self, table, row):
        with closing(self.connect()) as writer:
            self.execute("BEGIN", connection=writer)
            self.insert(table, [row], writer)
            yield
            self.execute("COMMIT", connection=writer)


class Postgres(Server):
    scheme, account = "postgresql", "postgres"
    types = _EVERYWHERE | {
        "timestamp": "timestamp",
        "instant": "timestamptz",
        "caseless text": "citext",
        "number": "numeric",
        "unsigned bigint": "numeric(20)",
        "money": "money",
        "interval": "interval",
        "enum": "state",
        "array": "integer[]",
        "binary": "bytea",
    }

    @staticmethod
    def new_database(server):
        url = servers.new_database(server)
        servers.execute(
            url,
            "CREATE EXTENSION citext",
            "CREATE TYPE state AS ENUM ('open', 'closed')",
            "DO $$ BEGIN CREATE ROLE reader LOGIN; EXCEPTION WHEN duplicate_object THEN END $$",
        )
        return url

    def close(self):
        self.execute(f"ALTER DATABASE {urlsplit(self.url).path[1:]} RESET ALL")
        super().close()

    def holds(self, kind, value):
        return not isinstance(value, Odd) or value in ("infinity", "-infinity", "24:00:00", "NaN")

    def spelled(self, kind, value):
        if kind == "array" and value:
            return value.translate(str.maketrans("[]", "{}"))
        return super().spelled(kind, value)

    def in_zone(self, zone):
        self.execute(f"ALTER DATABASE {urlsplit(self.url).path[1:]} SET timezone = %s", [zone])
        return self.source

    def set_password(self, password):
        self.execute("ALTER ROLE reader PASSWORD %s", [password])
        self.execute("GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader")


class GenericPostgres(Postgres):
    """A driver that Lakemark has no tuned path for."""

    scheme = "postgresql+pg8000"


class MariaDb(Server, CaselessNames):
    # Reading the list of transactions twice in a row costs a wait, so only cases with one open may see it.
    scheme, account = "mysql", "plain"
    quotation, same = "`", "<=>"
    types = _EVERYWHERE | {
        "text": "varchar(200) COLLATE utf8mb4_nopad_bin",
        "timestamp": "datetime(6)",
        "instant": "timestamp(6) NULL",
        "caseless text": "varchar(200)",
        "unsigned bigint": "bigint unsigned",
        "byte": "tinyint(1) unsigned",
        "enum": "enum('open', 'closed')",
        "binary": "varbinary(200)",
    }

    @staticmethod
    def new_database(server):
        url = servers.new_database(server)
        for user in ("plain", "reader"):
            servers.execute(
                url,
                f"CREATE USER IF NOT EXISTS {user}@'127.0.0.1'",
                f"GRANT SELECT ON {urlsplit(url).path[1:]}.* TO {user}@'127.0.0.1'",
            )
        return url

    def connect(self):
        connection = super().connect()
        self.execute("SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES'", connection=connection)
        return connection

    def close(self):
        self.execute("SET GLOBAL time_zone = '+00:00'")
        super().close()

    def holds(self, kind, value):
        if isinstance(value, float):
            return math.isfinite(value)
        return not (isinstance(value, Odd) and value.endswith(("infinity", "NaN")))

    def arrives_as(self, kind, value):
        return int(value) if isinstance(value, bool) else value

    def spelled(self, kind, value):
        if isinstance(value, datetime) and value.tzinfo:
            return value.astimezone(UTC).replace(tzinfo=None)
        return super().spelled(kind, value)

    def in_zone(self, zone):
        offset = f"{datetime.now(ZoneInfo(zone)):%z}"
        self.execute("SET GLOBAL time_zone = %s", [f"{offset[:3]}:{offset[3:]}"])
        return self.source

    def set_password(self, password):
        self.execute("ALTER USER reader@'127.0.0.1' IDENTIFIED BY %s", [password])

    @contextmanager
    def uncommitted(self, table, row):
        accounts = "plain@'127.0.0.1', reader@'127.0.0.1'"
        self.execute(f"GRANT PROCESS ON *.* TO {accounts}")
        try:
            with super().uncommitted(table, row):
                yield
        finally:
            self.execute(f"REVOKE PROCESS ON *.* FROM {accounts}")
