"""A 128-bit digest of each row, equal from release to release."""

from collections.abc import Sequence
from hashlib import blake2b

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_digest

DIGEST = pa.binary(16)


def hash_rows(rows: pa.Table, columns: Sequence[str], secret: bytes = b"") -> pa.Array:
    parts = [part for name in sorted(columns) for part in _spelled(rows[name])]
    lines = pc.binary_join_element_wise(*parts, b",", null_handling="replace", null_replacement="-")
    digest = (lambda line: blake2b(line, digest_size=16, key=secret).digest()) if secret else xxh3_128_digest
    # Arrow has no hash kernel, and loading DuckDB for one takes longer than this loop over a usual overlap.
    digests = b"".join(map(digest, lines.to_numpy(zero_copy_only=False)))
    return pa.Array.from_buffers(DIGEST, len(rows), [None, pa.py_buffer(digests)])


def _spelled(values: pa.ChunkedArray) -> list[pa.ChunkedArray]:
    if pa.types.is_string(values.type) or pa.types.is_binary(values.type):
        # The length keeps ("4", "56") apart from ("45", "6"), and NULL from any text.
        return [*_spelled(pc.binary_length(values)), values.cast(pa.binary())]
    if pa.types.is_temporal(values.type):
        values = values.cast(pa.int32() if pa.types.is_date(values.type) else pa.int64())
    return [values.cast(pa.string()).cast(pa.binary())]
