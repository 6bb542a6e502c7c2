"""The conformance suite on SQLite, PostgreSQL, MariaDB and the generic SQLAlchemy path."""

import os
from contextlib import ExitStack, closing

import pytest

from lakemark.testing import Conformance
from tests.conformance.databases import GenericPostgres, MariaDb, Postgres, Sqlite


def opened(kind, first, second):
    with ExitStack() as stack:
        yield stack.enter_context(closing(kind(first, lambda: stack.enter_context(closing(kind(second))))))


@pytest.fixture(scope="module")
def postgres_databases(postgres_server):
    return [Postgres.new_database(postgres_server) for _ in range(2)]


@pytest.fixture(scope="module")
def mariadb_databases(mariadb_server):
    return [MariaDb.new_database(mariadb_server) for _ in range(2)]


class TestSqlite(Conformance):
    @pytest.fixture
    def backend(self, tmp_path):
        yield from opened(Sqlite, tmp_path / "erp.db", tmp_path / "other.db")


class TestPostgres(Conformance):
    @pytest.fixture
    def backend(self, postgres_databases):
        yield from opened(Postgres, *postgres_databases)


class TestGenericPath(Conformance):
    @pytest.fixture
    def backend(self, postgres_databases, monkeypatch):
        pytest.importorskip("pg8000")
        # pg8000 parses the system's certificates for each connection, and this server speaks no TLS.
        monkeypatch.setenv("SSL_CERT_FILE", os.devnull)
        yield from opened(GenericPostgres, *postgres_databases)


class TestMariaDb(Conformance):
    @pytest.fixture
    def backend(self, mariadb_databases):
        yield from opened(MariaDb, *mariadb_databases)
