import socket
import sqlite3
from contextlib import ExitStack, closing

import pyarrow as pa
import pytest

from lakemark.config.sources import SqlConfig
from lakemark.config.sync import SyncConfig
from lakemark.selection.relations import Relation
from lakemark.selection.tree import EVERYTHING, Read, all_of, beyond
from lakemark.sources.protocol import Memory
from lakemark.sources.sql.source import SqlSource
from tests import servers


class Database:
    """A database to fill, and to read as the engine does."""

    def __init__(self, url, folder, sessions, writer_url=None):
        self.url = url
        self.writer_url = writer_url or url
        self.folder = folder
        self._sessions = sessions

    def connect(self):
        if self.url.startswith("sqlite"):
            return sqlite3.connect(self.folder / "erp.db", isolation_level=None)
        return servers.connect(self.writer_url)

    def execute(self, *statements):
        if not self.url.startswith("sqlite"):
            return servers.execute(self.writer_url, *statements)
        with closing(self.connect()) as connection:
            return [connection.execute(statement).fetchall() for statement in statements][-1]

    def source(self, url=None, **settings):
        return SqlSource(SqlConfig(url=url or self.url, **settings), self.folder)

    def open(self, url=None, memory=None, **keys):
        sync = SyncConfig(**{"source": "erp", "object": "t", **keys})
        return self._sessions.enter_context(self.source(url).open(sync, memory or Memory()))

    def read(self, relation="t", where=None, session=None, **options):
        """The session and a read of all columns. `where` makes a predicate from a look-up of columns."""
        session = session or self.open()
        described = session.describe(Relation(relation) if isinstance(relation, str) else relation)
        predicate = where(described.column) if where else EVERYTHING
        return session, Read(described.relation, described.columns, predicate, **options)

    def batches(self, *arguments, **options):
        session, read = self.read(*arguments, **options)
        return list(session.reader(read)())

    def table(self, *arguments, **options):
        return pa.Table.from_batches(self.batches(*arguments, **options))

    def values(self, *arguments, column=0, **options):
        return [value for batch in self.batches(*arguments, **options) for value in batch[column].to_pylist()]

    def ids(self, where, relation="t"):
        return sorted(self.values(relation, where))

    def slices(self, session, read, cuts):
        """The first column of each slice."""
        lows = [EVERYTHING, *(beyond(cuts.columns, ">=", point) for point in cuts.points)]
        highs = [*(beyond(cuts.columns, "<", point) for point in cuts.points), EVERYTHING]
        reads = [
            Read(read.relation, read.columns[:1], all_of(read.where, low, high))
            for low, high in zip(lows, highs, strict=True)
        ]
        return [[v for batch in session.reader(part)() for v in batch[0].to_pylist()] for part in reads]


@pytest.fixture
def sessions():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def sqlite(tmp_path, sessions):
    database = Database("sqlite:///erp.db", tmp_path, sessions)
    database.execute("PRAGMA journal_mode = WAL")
    return database


@pytest.fixture
def postgres(postgres_url, tmp_path, sessions):
    return Database(postgres_url, tmp_path, sessions)


@pytest.fixture
def mariadb(mariadb_url, tmp_path, sessions):
    return Database(mariadb_url, tmp_path, sessions)


@pytest.fixture
def generic(postgres_url, tmp_path, sessions):
    """PostgreSQL by way of SQLAlchemy."""
    return Database(postgres_url.replace("postgresql", "postgresql+pg8000"), tmp_path, sessions, postgres_url)


@pytest.fixture
def unknown(mariadb_url, tmp_path, sessions, monkeypatch):
    """MariaDB, taken for a database of which Lakemark knows nothing."""
    monkeypatch.setattr("lakemark.sources.sql.source._TUNED", {})
    return Database(mariadb_url.replace("mysql", "mysql+pymysql"), tmp_path, sessions, mariadb_url)


@pytest.fixture(params=["sqlite", "postgres", "mariadb", "generic", "unknown"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def closed_port():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]
