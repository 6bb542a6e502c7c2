"""The lake's files as tables of a DuckDB connection."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from lakemark.columns.sql import database, quote
from lakemark.frozen import frozen
from lakemark.lake.entry import DataFile
from lakemark.lake.parquet import as_dataset
from lakemark.lake.storage import Storage

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@frozen
class Scans:
    connection: "DuckDBPyConnection"
    storage: Storage

    def add(self, name: str, files: Sequence[DataFile], schema: pa.Schema) -> None:
        # DuckDB takes every path as a pattern.
        if not (files and self.storage.is_local) or re.search(r"[*?[]", self.storage.uri()):
            self.connection.register(name, as_dataset(self.storage, files, schema))
            return
        # DuckDB's own reader needs half the memory of Arrow's, but an extension for object stores.
        paths = ", ".join("'" + self.storage.uri(file.path).replace("'", "''") + "'" for file in files)
        # Files from before a column was added lack it.
        kinds = zip(schema.names, self.connection.from_arrow(schema.empty_table()).types, strict=True)
        columns = ", ".join(f"NULL::{kind} AS {quote(column)}" for column, kind in kinds)
        try:
            self.connection.execute(
                f"CREATE TEMP VIEW {quote(name)} AS SELECT {', '.join(map(quote, schema.names))} FROM ("
                f"FROM read_parquet([{paths}], union_by_name = true, hive_partitioning = false) "
                f"UNION ALL BY NAME SELECT {columns} WHERE false)"
            )
        except Exception:
            for file in files:
                # A missing or closed file is the lake's fault, and not the query's.
                self.storage.open(file.path).close()
            raise


@contextmanager
def scanning(storage: Storage, *, memory: str | None = "256MB") -> Iterator[Scans]:
    with database({}, memory=memory, readable=storage.uri() if storage.is_local else None) as connection:
        yield Scans(connection, storage)
