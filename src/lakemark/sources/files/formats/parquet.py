"""Parquet, whose columns declare their types."""

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from lakemark.columns.types import storable_type
from lakemark.sources.files.formats.blocks import BLOCK_BYTES, Block, json_text, numbered
from lakemark.sources.files.formats.grid import column_names


def parquet_blocks(file: pa.NativeFile) -> Iterator[Block]:
    # Spark's 96-bit times reach beyond the years that nanoseconds can hold.
    parquet = pq.ParquetFile(file, buffer_size=2**18, pre_buffer=False, coerce_int96_timestamp_unit="us")
    about = parquet.metadata
    size = sum(about.row_group(index).total_byte_size for index in range(about.num_row_groups))
    rows = min(max(BLOCK_BYTES * about.num_rows // (size or 1), 1), 65536)
    names = column_names(parquet.schema_arrow.names)
    empty = [] if about.num_rows else [pa.RecordBatch.from_pylist([], parquet.schema_arrow)]
    line = 1
    for batch in chain(parquet.iter_batches(rows, use_threads=False), empty):
        columns = dict(zip(names, map(_storable, batch.columns), strict=True))
        yield Block(columns, numbered(line, len(batch)), declared=True, point=True)
        line += len(batch)


def _storable(values: pa.Array) -> pa.Array:
    """In a type that Delta has, or else as text."""
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        return _storable(values.dictionary_decode())
    if kind == pa.uuid():
        return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return _storable(values.storage)
    if types.is_nested(kind):
        return pa.array([None if v is None else json_text(v) for v in values.to_pylist()], pa.string())
    if types.is_duration(kind):
        return pa.array(
            [None if v is None else f"{v} {kind.unit}" for v in values.cast("int64").to_pylist()], pa.string()
        )
    try:
        return values.cast(storable_type(kind))
    except pa.ArrowInvalid:
        # Nanoseconds, which Delta would cut off.
        return values.cast(pa.string())
