"""Parquet files, written and read whole."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakemark.columns.keys import key_at
from lakemark.columns.own import FILE, RECORD, REQUEST, SYNC
from lakemark.columns.types import conform
from lakemark.lake.entry import DataFile
from lakemark.lake.storage import Storage

_SAMPLE_ROWS = 512


def new_path(folder: str, suffix: str = "parquet") -> str:
    return f"{folder}/{os.urandom(12).hex()}.{suffix}"


def write_file(storage: Storage, folder: str, rows: pa.Table, key: Sequence[str] = ()) -> DataFile:
    """With a `key`, the rows are sorted by it."""
    texts = [field.name for field in rows.schema if field.type in (pa.string(), pa.binary())]
    # The bounds of floats leave NaN out, so a reader would skip rows that hold one.
    unbounded = {field.name for field in rows.schema if pa.types.is_floating(field.type)}
    unbounded |= {*texts} - {*key[:1]}
    sink = pa.BufferOutputStream()
    # A column that is declared to hold no NULL is quicker to encode.
    fields = [
        field.with_nullable(values.null_count > 0)
        for field, values in zip(rows.schema, rows.columns, strict=True)
    ]
    pq.write_table(
        pa.table(rows.columns, schema=pa.schema(fields)),
        sink,
        compression="zstd",
        # As small as Snappy, and a third quicker to read back. Level 1 would be a third smaller and slower.
        compression_level=-5,
        use_dictionary=_repetitive(rows, texts),
        write_batch_size=8192,
        write_statistics=[name for name in rows.schema.names if name not in unbounded],
        store_decimal_as_integer=True,
        store_schema=False,
    )
    data, path = sink.getvalue(), new_path(folder)
    storage.write(path, data, durable=False)
    return DataFile(path, len(rows), data.size, rows.nbytes, **_contents(rows, key))


def _repetitive(rows: pa.Table, columns: list[str]) -> list[str]:
    """A dictionary costs time, and saves nothing where values hardly repeat."""
    sample = rows[:_SAMPLE_ROWS]
    return [name for name in columns if len(sample[name].unique()) * 8 <= len(sample)]


def _contents(rows: pa.Table, key: Sequence[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    names = rows.schema.names
    if REQUEST in names:
        found["requests"] = tuple(bound or 0 for bound in pc.min_max(rows[REQUEST]).as_py().values())
        found["last_record"] = pc.max(rows[RECORD]).as_py() or 0
    if key:
        return found | {"low": key_at(rows, key, 0), "high": key_at(rows, key, len(rows) - 1)}
    for column, attribute in ((SYNC, "syncs"), (FILE, "labels")):
        if column in names:
            found[attribute] = tuple(rows[column].unique().fill_null("").to_pylist())
    return found


def read_file(storage: Storage, path: str, schema: pa.Schema | None = None) -> pa.Table:
    with storage.open(path) as source:
        file = pq.ParquetFile(source, pre_buffer=not storage.is_local)
        stored = file.schema_arrow
        schema = pa.schema(zip(stored.names, stored.types, strict=True)) if schema is None else schema
        wanted = [index for index, name in enumerate(stored.names) if schema.get_field_index(name) >= 0]
        return conform(file.reader.read_all(column_indices=wanted, use_threads=False), schema)


def read_files(storage: Storage, files: Iterable[DataFile], schema: pa.Schema) -> pa.Table:
    return pa.concat_tables(
        [read_file(storage, file.path, schema) for file in files] or [schema.empty_table()]
    )


def stream_files(storage: Storage, files: Iterable[DataFile], schema: pa.Schema) -> Iterable[pa.Table]:
    return (read_file(storage, file.path, schema) for file in files)


def as_dataset(storage: Storage, files: Iterable[DataFile], schema: pa.Schema) -> Any:
    """For DuckDB, which then reads only the columns and row groups that a query needs."""
    import pyarrow.dataset as ds

    paths = [file.path for file in files]
    return ds.dataset(paths, schema=schema, format="parquet", filesystem=storage.filesystem())
