"""`sql`: DuckDB over the lake's tables, their logs and their history."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from typing import TYPE_CHECKING

import pyarrow as pa

from lakemark.columns.sql import blaming, database, mentioned, quote
from lakemark.errors import ConfigError
from lakemark.lake.parquet import as_dataset
from lakemark.runs.environment import Environment
from lakemark.runs.reports import runs_of, table_names, watermarks_of
from lakemark.store.views import Views

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SUFFIXES = ("", "__changelog", "__inbound", "__versions", "__as_of")
_TIME, _TEXT, _COUNT = pa.timestamp("us", "UTC"), pa.string(), pa.int64()
_RUNS = pa.schema(
    {"sync": _TEXT, "table": _TEXT, "started": _TIME, "status": _TEXT}
    | dict.fromkeys(("request", "read", "inserted", "updated", "deleted"), _COUNT)
    | {
        "watermark": _TEXT,
        "warnings": pa.list_(_TEXT),
        "seconds": pa.float64(),
        "error": _TEXT,
        "log": pa.list_(_TEXT),
    }
)
_WATERMARKS = pa.schema(
    {"sync": _TEXT, "at": _TIME, "cause": _TEXT, "watermark": _TEXT, "window_start": _TEXT, "request": _COUNT}
)


def query(environment: Environment, sql: str) -> pa.RecordBatchReader:
    with ExitStack() as stack, blaming("The query"):
        connection = stack.enter_context(database({}, memory=None))
        tables = table_names(environment)
        # Opening only what the query names keeps it quick in a project of hundreds of tables.
        named = [table for table in tables if mentioned([table + suffix for suffix in _SUFFIXES], sql)]
        for table in tables if mentioned(["show", "information_schema"], sql) else named:
            ledger = environment.ledger(table)
            if (views := Views(ledger, ledger.head().entry)).entry.layout.columns:
                _add_table(connection, views, sql)
        _add_ledger(connection, environment, sql)
        if mentioned(["decrypt"], sql):
            _add_decrypt(connection, environment)
        if (relation := connection.sql(sql)) is None:
            raise ConfigError(
                "The statement gives no rows, and `sql` does not change the lake.", "Write a SELECT."
            )
        reader, cleanup = relation.to_arrow_reader(65_536), stack.pop_all()

    def batches() -> Iterator[pa.RecordBatch]:
        with cleanup:
            try:
                yield from reader
            except (OSError, pa.ArrowException) as error:
                raise ConfigError(f"The query failed: {error}", "Correct the SQL.") from None

    return pa.RecordBatchReader.from_batches(reader.schema, batches())


def _add_table(connection: "DuckDBPyConnection", views: Views, sql: str) -> None:
    entry, table, storage = views.entry, views.ledger.table, views.ledger.storage
    connection.register(table, as_dataset(storage, entry.files, entry.layout.schema))
    if entry.layout.key:
        connection.register(f"{table}__changelog", views.images_dataset())
        connection.register(f"{table}__inbound", as_dataset(storage, entry.inbound, entry.layout.log_schema))
    if not mentioned([f"{table}__versions", f"{table}__as_of"], sql):
        return
    connection.register(f"__images of {table}", views.images_dataset())
    connection.register(f"__requests of {table}", views.requests_table())
    images, requests = quote(f"__images of {table}"), quote(f"__requests of {table}")
    number = "try_cast(__moment::VARCHAR AS BIGINT)"
    time = f"if({number} IS NULL, __moment::VARCHAR, NULL)::TIMESTAMPTZ"
    request = f"coalesce({number}, (SELECT max(request) FROM {requests} WHERE made <= {time}), 0)"
    checked = f"(SELECT if(n < {entry.baseline}, error('the history begins at request {entry.baseline}'), n) FROM (SELECT {request} AS n))"
    connection.execute(
        f"CREATE TEMP VIEW {quote(f'{table}__versions')} AS {views.versions_sql(images, requests)}"
    )
    connection.execute(
        f"CREATE TEMP MACRO {quote(f'{table}__as_of')}(__moment) AS TABLE {views.as_of_sql(images, checked)}"
    )


def _add_decrypt(connection: "DuckDBPyConnection", environment: Environment) -> None:
    from duckdb.func import ARROW

    connection.create_function("decrypt", environment.protector.decrypt, ["varchar"], "varchar", type=ARROW)


def _add_ledger(connection: "DuckDBPyConnection", environment: Environment, sql: str) -> None:
    connection.execute("CREATE SCHEMA lakemark")
    if not mentioned(["lakemark"], sql):
        return
    if mentioned(["runs"], sql):
        runs = reversed(runs_of(environment, environment.config.syncs, None))
        rows = [
            {**vars(run.result), "table": run.table, "started": run.started, "log": run.log} for run in runs
        ]
        connection.from_arrow(pa.Table.from_pylist(rows, _RUNS)).create("lakemark.runs")
    if mentioned(["watermarks"], sql):
        rows = [asdict(entry) for table in environment.feeders for entry in watermarks_of(environment, table)]
        connection.from_arrow(pa.Table.from_pylist(rows, _WATERMARKS)).create("lakemark.watermarks")
