"""A page in batches of a few megabytes."""

from collections.abc import Iterator

import pyarrow as pa

_BATCH_BYTES = 8 * 2**20


def in_batches(rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    step = max(1, len(rows) * _BATCH_BYTES // max(rows.nbytes, 1))
    return (rows.slice(start, step) for start in range(0, len(rows), step))
