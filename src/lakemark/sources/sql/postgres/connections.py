"""Read-only connections that all see one snapshot."""

import logging
import os
import threading
import time
from collections.abc import Callable
from datetime import tzinfo
from functools import partial
from typing import Any

from lakemark.config.sync import Retry
from lakemark.errors import PassingFault, missing_extra
from lakemark.sources.sql.address import Address
from lakemark.sources.sql.pool import Pool
from lakemark.sources.sql.postgres.dialect import APPLICATION_NAME

try:
    import psycopg2
except ImportError:
    raise missing_extra("Reading PostgreSQL", "postgres") from None

log = logging.getLogger(__name__)

Connection = psycopg2.extensions.connection
_DEFAULTS = {"connect_timeout": "15", "keepalives_idle": "60", "keepalives_interval": "10"}
#: LOCAL settings end with the transaction, so none is left behind on a connection of a pooler.
_SETTINGS = "; ".join(
    f"SET LOCAL {setting}"
    for setting in (
        "DateStyle = ISO",
        "IntervalStyle = postgres",
        "extra_float_digits = 3",
        "bytea_output = hex",
        "standard_conforming_strings = on",
        "max_parallel_workers_per_gather = 0",
        "jit = off",
        "synchronize_seqscans = off",
        "idle_in_transaction_session_timeout = 0",
        "statement_timeout = 0",
        # A TRUNCATE that waits for our first connection would block the others for ever.
        "lock_timeout = '2min'",
    )
)
_SETTINGS += "; SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'transaction_timeout'"
_BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
#: SQLSTATE classes and codes: connection, rollback, resources, operator intervention, lock not available.
_PASSING_STATES = ("08", "40", "53", "57", "55P03")
#: A failed logon comes with no SQLSTATE.
_PASSING_WORDS = ("refused", "timeout", "timed out", "closed", "system is", "too many", "slots are")
_FREE_CONNECTIONS = """
SELECT pg_stat_clear_snapshot();
SELECT current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
       - coalesce(current_setting('reserved_connections', true)::int, 0)
       - count(*) FROM pg_stat_activity WHERE datid IS NOT NULL AND usesysid IS NOT NULL"""
# `pg_class` is read through the snapshot, while the functions see the catalogue as it is now.
_REPLACED = """
SELECT relation::regclass::text FROM pg_locks LEFT JOIN pg_class ON oid = relation
WHERE pid = pg_backend_pid() AND coalesce(relfilenode, 1) NOT IN (0, pg_relation_filenode(relation))
  AND pg_relation_filenode(relation) IS NOT NULL AND pg_get_indexdef(relation) IS NULL"""
_ENVIRONMENT = threading.Lock()


def _connect(parameters: dict[str, Any]) -> Connection:
    """libpq sends `PGTZ`, unless it is `default`, and the session can then no longer learn the server's zone."""
    connect: Callable[[], Connection] = partial(psycopg2.connect, **parameters)
    if "PGTZ" not in os.environ:
        return connect()
    with _ENVIRONMENT:
        zone, os.environ["PGTZ"] = os.environ["PGTZ"], "default"
        try:
            return connect()
        finally:
            os.environ["PGTZ"] = zone


class Connections(Pool[Connection]):
    driver_errors = (psycopg2.Error,)
    #: It may be the one that holds the snapshot.
    keeps_spoiled = True
    snapshot: str | None = None

    def __init__(self, address: Address, zone: tzinfo | None) -> None:
        super().__init__(address)
        # The server has to read a zoneless time in the zone in which Lakemark means it.
        self._settings = f"{_SETTINGS}; SET LOCAL TimeZone = '{zone}'" if zone else _SETTINGS

    def query(self, sql: str, *, pinned: bool = True) -> list[tuple[Any, ...]]:
        return self.answer(sql, pinned=pinned)[1]

    def answer(self, sql: str, *, pinned: bool = True) -> tuple[Any, list[tuple[Any, ...]]]:
        """The description and rows of a statement. Before the snapshot, each has its own transaction."""
        log.debug("%s", sql)
        with self.borrow() as connection, connection.cursor() as cursor:
            if not self.snapshot:
                cursor.execute(f"{_BEGIN}; {self._settings if pinned else ''}")
            cursor.execute(sql)
            answer = cursor.description, cursor.fetchall()
            if not self.snapshot:
                cursor.execute("ROLLBACK")
            return answer

    def take_snapshot(self) -> None:
        with self.borrow() as connection, connection.cursor() as cursor:
            cursor.execute(f"{_BEGIN}; {self._settings}; SELECT pg_export_snapshot()")
            [(self.snapshot,)] = cursor.fetchall()
            # A failed or cancelled statement now ends only the savepoint, and the snapshot lives on.
            cursor.execute("SAVEPOINT reading")

    def check_snapshot(self, connection: Connection) -> None:
        """To a snapshot, a table that was truncated, rewritten or swapped after it was taken looks empty."""
        with connection.cursor() as cursor:
            cursor.execute(_REPLACED)
            if replaced := cursor.fetchone():
                raise PassingFault(f"`{replaced[0]}` was replaced while the run was under way.", "Run again.")

    def wait_for_room(self, retry: Retry) -> None:
        """Wait until the server has a connection to spare. Waiting cannot free those of our other readers."""
        for waits_left in range(retry.count, -1, -1):
            [(free,)] = self.query(_FREE_CONNECTIONS)
            if free + max(self.size - 1, 0) > 0:
                return
            if waits_left:
                log.info("%s has no free connection; waiting %g s", self.address, retry.delay)
                time.sleep(retry.delay)
        raise PassingFault(
            f"{self.address} is short of free connections.",
            "Run again later, or set `resource_check: never`.",
        )

    def _interrupt(self, connection: Connection) -> None:
        connection.cancel()

    def _open(self) -> Connection:
        address = self.address
        named = {"host": address.host, "port": address.port, "dbname": address.database}
        named |= {"user": address.user, "password": address.password}
        parameters: dict[str, Any] = _DEFAULTS | named | address.options
        parameters |= {"application_name": APPLICATION_NAME, "client_encoding": "UTF8"}
        connection = _connect(parameters)
        connection.autocommit = True
        if self.snapshot:
            try:
                connection.cursor().execute(
                    f"{_BEGIN}; SET TRANSACTION SNAPSHOT '{self.snapshot}'; {self._settings}"
                )
            except psycopg2.Error:
                connection.close()
                # As a driver's error, this lets readers take turns on the connections that they have.
                raise psycopg2.OperationalError(
                    "the snapshot's connection is closed, or on another server"
                ) from None
        return connection

    def _diagnose(self, error: psycopg2.Error, *, connected: bool) -> tuple[str, bool]:
        if error.pgcode:
            return str(error.diag.message_primary), error.pgcode.startswith(_PASSING_STATES)
        reason = (
            str(error).strip().partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip()
        )
        return reason, connected or any(words in reason for words in _PASSING_WORDS)
