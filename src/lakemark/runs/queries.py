"""`sql`: DuckDB over the lake's tables, their logs and their history."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pyarrow as pa

from lakemark.columns.sql import blaming, mentioned, quote
from lakemark.errors import ConfigError
from lakemark.lake.scans import Scans, scanning
from lakemark.names import suggestion
from lakemark.runs.environment import Environment
from lakemark.runs.reports import runs_of, table_names
from lakemark.store.views import Views

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_STORED, _DERIVED = ("", "__changelog", "__inbound"), ("__versions", "__as_of")
_SUFFIXES = (*_STORED, *_DERIVED)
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
    from duckdb import CatalogException

    with ExitStack() as stack, blaming("The query"):
        scans = stack.enter_context(scanning(environment.storage, memory=None))
        connection, tables = scans.connection, table_names(environment)
        if not _only_reads(connection, sql):
            raise ConfigError("`sql` only reads, and does not change the lake.", "Write a SELECT.")
        # Opening only what the query names keeps it quick in a project of hundreds of tables.
        named = set(mentioned([table + suffix for table in tables for suffix in _SUFFIXES], sql))
        if mentioned(["show", "information_schema"], sql):
            named |= {table + suffix for table in tables for suffix in _STORED}
        for table in tables:
            if wanted := {suffix for suffix in _SUFFIXES if table + suffix in named}:
                ledger = environment.ledger(table)
                _add_table(scans, Views(ledger, ledger.head().entry), wanted)
        _add_ledger(connection, environment, sql)
        if mentioned(["decrypt"], sql):
            _add_decrypt(connection, environment)
        try:
            reader = connection.sql(sql).to_arrow_reader(65_536)
        except CatalogException as error:
            if missing := re.search(r'Table with name "?(.+?)"? does not exist', str(error)):
                advice = "Run its sync first." if missing[1] in tables else suggestion(missing[1], tables)
                raise ConfigError(f"The lake has no table named `{missing[1]}`.", advice) from None
            raise
        cleanup = stack.pop_all()

    def batches() -> Iterator[pa.RecordBatch]:
        with cleanup:
            try:
                yield from reader
            except (OSError, pa.ArrowException) as error:
                raise ConfigError(f"The query failed: {error}", "Correct the SQL.") from None

    return pa.RecordBatchReader.from_batches(reader.schema, batches())


def _only_reads(connection: "DuckDBPyConnection", sql: str) -> bool:
    kinds = {statement.type.name for statement in connection.extract_statements(sql)}
    # PIVOT counts as several statements. It can stand inside COPY, and EXPLAIN ANALYZE runs what it explains.
    may_write = mentioned(["copy", "export", "attach"], sql)
    return bool(kinds) and kinds <= ({"SELECT"} if may_write else {"SELECT", "EXPLAIN", "MULTI"})


def _add_table(scans: Scans, views: Views, suffixes: set[str]) -> None:
    entry, table, connection = views.entry, views.ledger.table, scans.connection
    if not entry.layout.columns:
        return
    if "" in suffixes:
        scans.add(table, entry.files, entry.layout.schema)
    for suffix, files in (("__changelog", entry.log), ("__inbound", entry.inbound)):
        if entry.layout.key and suffix in suffixes:
            scans.add(table + suffix, files, entry.layout.log_schema)
    if suffixes.isdisjoint(_DERIVED):
        return
    views.add_history(scans, f"__images of {table}", f"__requests of {table}", {})
    images, requests = quote(f"__images of {table}"), quote(f"__requests of {table}")
    number = "try_cast(__moment::VARCHAR AS BIGINT)"
    time = f"if({number} IS NULL, __moment::VARCHAR, NULL)::TIMESTAMPTZ"
    request = f"coalesce({number}, (SELECT max(request) FROM {requests} WHERE made <= {time}), 0)"
    forgotten = f"error('the history begins at request {entry.baseline}')"
    checked = f"(SELECT if(n < {entry.baseline}, {forgotten}, n) FROM (SELECT {request} AS n))"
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
        ledgers = map(environment.ledger, environment.feeders)
        rows = [vars(mark) for ledger in ledgers for mark in ledger.history(ledger.head().entry).watermarks]
        connection.from_arrow(pa.Table.from_pylist(rows, _WATERMARKS)).create("lakemark.watermarks")
