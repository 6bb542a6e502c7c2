"""Read-only connections, each with a consistent snapshot of its own: the server cannot share one."""

import logging
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from lakemark.errors import ConfigError, missing_extra
from lakemark.names import TRACE, suggestion
from lakemark.selection.relations import Column
from lakemark.sources.sql.batches import pages
from lakemark.sources.sql.mysql.packets import ResultError, read_rows
from lakemark.sources.sql.pool import Pool

try:
    import pymysql
except ImportError:
    raise missing_extra("Reading MySQL and MariaDB", "mysql") from None

log = logging.getLogger(__name__)

_SETTINGS = (
    # The server gives up on a reader that is slow to take rows, and may be set to cut results short.
    "SET time_zone = '+00:00', net_write_timeout = 3600, wait_timeout = 86400, lock_wait_timeout = 120,"
    " sql_select_limit = 18446744073709551615, sql_auto_is_null = 0",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
)
_TEXT_OPTIONS = (
    "unix_socket",
    "password",
    "ssl_ca",
    "ssl_cert",
    "ssl_key",
    "ssl_key_password",
    "read_default_file",
)
_FLAG_OPTIONS = ("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity")
#: Too many connections, shutdown, lock wait, deadlock, interrupted, table changed, killed, connection lost.
_PASSING_CODES = {1040, 1203, 1226, 1053, 1205, 1213, 1317, 1412, 1927, 2003, 2006, 2013, 4031}


class Connections(Pool[pymysql.Connection]):
    driver_errors = (pymysql.MySQLError, ResultError)

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return self.query_unless(sql, None) or []

    def query_unless(self, sql: str, code: int | None) -> list[tuple[Any, ...]] | None:
        """The rows of a statement, or None if it fails with this code."""
        log.debug("%s", sql)
        with self.borrow() as connection, connection.cursor() as cursor:
            try:
                cursor.execute(sql)
            except pymysql.MySQLError as error:
                if error.args[0] != code:
                    raise
                return None
            return list(cursor.fetchall())

    def fields(self, select: str) -> list[Any]:
        """The server's full description of a result, of which the DB-API shows only a part."""
        log.debug("%s", select)
        with self.borrow() as connection:
            connection.query(select)
            return list(connection._result.fields)  # type: ignore[attr-defined]

    def batches(
        self, select: str, columns: Sequence[Column], page_size: int | None
    ) -> Iterator[pa.RecordBatch]:
        log.debug("%s", select)
        with self.borrow() as connection:
            # The driver reads the description and stops. Its own loop over the rows is many times slower.
            driver: Any = connection
            driver.query(select, unbuffered=True)
            driver._result.unbuffered_active = False
            for batch in read_rows(driver._rfile, columns):
                log.log(TRACE, "%d rows", len(batch))
                yield from pages(batch, page_size)

    def _interrupt(self, connection: Any) -> None:
        with suppress(OSError, AttributeError):
            connection._sock.shutdown(socket.SHUT_RDWR)

    def _open(self) -> pymysql.Connection:
        address = self.address
        options: dict[str, Any] = {"password": address.password or ""}
        for name, value in address.options.items():
            if name not in (known := (*_TEXT_OPTIONS, *_FLAG_OPTIONS, "charset")):
                raise ConfigError(f"A MySQL URL takes no option `{name}`.", suggestion(name, known))
            options[name] = value.lower() in ("true", "1", "yes") if name in _FLAG_OPTIONS else value
        if "ssl_ca" in options:
            # By itself, PyMySQL loads the authority and then checks nothing against it.
            options.setdefault("ssl_verify_identity", options.setdefault("ssl_verify_cert", True))
        options |= {
            "password": options["password"].encode(),
            "charset": "utf8mb4",
            "program_name": "lakemark",
        }
        # Without autocommit, the first read of a table takes the snapshot.
        try:
            connection: pymysql.Connection = pymysql.connect(
                host=address.host,
                port=address.port or 3306,
                user=address.user,
                database=address.database,
                **options,
            )
        except OSError as error:
            raise ConfigError(
                f"The TLS files for {address} cannot be read: {error.strerror}.",
                "Check `ssl_ca`, `ssl_cert` and `ssl_key` in the URL.",
            ) from None
        for statement in _SETTINGS:
            connection.query(statement)
        return connection

    def _diagnose(self, error: Any, *, connected: bool) -> tuple[str, bool]:
        reason = str(error.args[-1]).partition("\n")[0] or "the connection is closed"
        is_cut = error.args[0] in _PASSING_CODES or isinstance(error, pymysql.InterfaceError)
        return reason, is_cut and "CERTIFICATE_VERIFY_FAILED" not in reason
