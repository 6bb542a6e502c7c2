"""One read-only connection to a SQLite file, shared by all readers so that they see one state."""

import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import Any

import pyarrow as pa

from lakemark.errors import PassingFault, SourceError
from lakemark.names import TRACE
from lakemark.selection.relations import Column
from lakemark.sources.sql.batches import fetch_batches, schema_of
from lakemark.sources.sql.sqlite import times
from lakemark.sources.sql.sqlite.types import carrier, declared_or_text

log = logging.getLogger(__name__)

_BUSY_SECONDS = 10


class Database:
    """A pickled copy opens the file again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._lock = RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Database, (self.path,)

    def query(self, sql: str, *parameters: str) -> list[tuple[Any, ...]]:
        log.debug("%s", sql)
        with self._using() as connection:
            rows = connection.execute(sql, parameters).fetchall()
        return [tuple(v.decode(errors="replace") if isinstance(v, bytes) else v for v in row) for row in rows]

    def begin(self) -> None:
        """From here on the file is seen as it is now."""
        with self._using() as connection:
            if not connection.in_transaction:
                connection.executescript("BEGIN; SELECT 1 FROM sqlite_master LIMIT 1")

    def batches(
        self, select: str, columns: Sequence[Column], page_size: int | None
    ) -> Iterator[pa.RecordBatch]:
        log.debug("%s", select)
        with self._using() as connection:
            cursor = connection.execute(select)
        stored_batches = fetch_batches(cursor.fetchmany, schema_of(columns, carrier), page_size)
        try:
            while True:
                # Threads that fetch at once would hand the interpreter back and forth for every row.
                with self._using():
                    stored = next(stored_batches, None)
                if stored is None:
                    return
                log.log(TRACE, "%d rows", len(stored))
                yield pa.record_batch(
                    list(map(declared_or_text, stored.columns, columns)), stored.schema.names
                )
        finally:
            with suppress(sqlite3.ProgrammingError):
                cursor.close()

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._connection = self._connection or self._open()
                yield self._connection
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                raise PassingFault(f"{self.path} is locked by a writer.", "Run again.") from None
            raise SourceError(
                f"Cannot read {self.path}: {error}.", "Check the source's URL and the sync's definition."
            ) from None

    def _open(self) -> sqlite3.Connection:
        if not self.path.is_file():
            raise SourceError(
                f"There is no SQLite file at {self.path}.",
                "Write sqlite:///relative/path.db, which starts at lakemark.yaml, or sqlite:////absolute/path.db.",
            )
        uri = f"{self.path.as_uri()}?mode=ro"
        connection = sqlite3.connect(
            uri, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        # Arrow checks and takes UTF-8 much faster than Python decodes it.
        connection.text_factory = bytes
        connection.create_function(times.FUNCTION, 1, times.canonical, deterministic=True)
        return connection
