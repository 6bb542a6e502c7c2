"""Parquet, whose columns declare their types."""

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakemark.columns.types import storable_type
from lakemark.sources.files.formats.blocks import BLOCK_BYTES, Block, check_unpacked, numbered, too_deep
from lakemark.sources.files.formats.grid import column_names
from lakemark.sources.json_text import json_text


def parquet_blocks(file: pa.NativeFile) -> Iterator[Block]:
    about = pq.read_metadata(file)
    groups = [about.row_group(index) for index in range(about.num_row_groups)]
    check_unpacked(file.size(), size := sum(group.total_byte_size for group in groups))
    # No text is longer than the whole, so a small file is harmless whatever it repeats.
    at_risk = range(about.num_columns) if size * about.num_rows > 4 * BLOCK_BYTES else ()
    parquet = pq.ParquetFile(
        file,
        metadata=about,
        read_dictionary=[n for n in at_risk if any(_repeats(g.column(n)) for g in groups)],
        buffer_size=2**18,
        pre_buffer=False,
        # Spark's 96-bit times reach beyond the years that nanoseconds can hold.
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )
    rows = min(max(BLOCK_BYTES * about.num_rows // (size or 1), 1), 65536)
    names = column_names(parquet.schema_arrow.names)
    empty = [] if about.num_rows else [pa.RecordBatch.from_pylist([], parquet.schema_arrow)]
    line = 1
    for batch in chain(
        chain.from_iterable(map(_divided, parquet.iter_batches(rows, use_threads=False))), empty
    ):
        columns = dict(zip(names, map(_storable, batch.columns), strict=True))
        yield Block(columns, numbered(line, len(batch)), declared=True, point=True)
        line += len(batch)


def _repeats(column: pq.ColumnChunkMetaData) -> bool:
    """Whether its rows are mere references to texts, whose length the file's size then says nothing of."""
    if column.physical_type != "BYTE_ARRAY" or not column.has_dictionary_page or "." in column.path_in_schema:
        return False
    references = column.total_compressed_size - (column.data_page_offset - column.dictionary_page_offset)
    return bool(references < 4 * column.num_values + 1000)


def _divided(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """In parts that are a few blocks large once their repeated texts are written out."""
    size = sum(
        pc.sum(pc.binary_length(values.dictionary).take(values.indices), min_count=0).as_py()
        for values in batch.columns
        if pa.types.is_dictionary(values.type) and values.dictionary.type in (pa.string(), pa.binary())
    )
    if size <= 4 * BLOCK_BYTES or len(batch) == 1:
        yield batch
    else:
        yield from _divided(batch[: len(batch) // 2])
        yield from _divided(batch[len(batch) // 2 :])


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
        return pa.array(
            [None if v is None else json_text(v, too_deep) for v in values.to_pylist()], pa.string()
        )
    if types.is_duration(kind):
        return pa.array(
            [None if v is None else f"{v} {kind.unit}" for v in values.cast("int64").to_pylist()], pa.string()
        )
    try:
        return values.cast(storable_type(kind))
    except pa.ArrowInvalid:
        # Nanoseconds, which Delta would cut off.
        return values.cast(pa.string())
