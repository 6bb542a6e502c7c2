"""Under a `sum` measure, telling a file's new postings from an edited copy of those that were summed."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lakemark.columns.hashes import hash_rows
from lakemark.errors import Refused
from lakemark.sources.protocol import LINE, Notice, Reached, Reader

_SAMPLE_RECORDS = 16


def summed_once(
    reader: Reader, path: str, entry: str, last_entry: str
) -> Iterator[pa.RecordBatch | Notice | Reached]:
    """The reader's items. The file's entry in the position gains `COLUMNS HASHES`, a sample of its records."""
    last_width, last_hashes = last_entry.split()[2:4] if last_entry.count(" ") == 3 else ("0", "")
    last_sample = np.frombuffer(bytes.fromhex(last_hashes), "<u4")
    is_back, is_sampled = np.zeros(len(last_sample), bool), False
    for item in reader():
        if isinstance(item, pa.RecordBatch):
            columns = [item[name] for name in item.schema.names if name != LINE.name]
            if not is_sampled:
                sample = np.unique(_hashes(columns))[:_SAMPLE_RECORDS]
                yield Reached({path: f"{entry} {len(columns)} {sample.tobytes().hex()}"})
                is_sampled = True
            if len(last_sample):
                # Columns that have been added since come last.
                is_back |= np.isin(last_sample, _hashes(columns[: int(last_width)]))
            if is_back.any() and is_back.mean() >= 0.5:
                raise Refused(
                    f"The file {path} has changed but still holds many records of its last load, "
                    "which would be summed twice.",
                    "If it is a corrected or longer copy, undo that load with `lakemark rollback`. "
                    "If all its records are new postings, give it a new name.",
                )
        yield item


def _hashes(columns: list[pa.Array]) -> NDArray[np.uint32]:
    rows = pa.table({str(number): _unwidened(values) for number, values in enumerate(columns)})
    return np.frombuffer(hash_rows(rows, rows.schema.names).buffers()[1], "<u4")[::4]


def _unwidened(values: pa.Array) -> pa.Array:
    """As text that stays the same when the column gets a wider type."""
    return pc.replace_substring_regex(values.cast(pa.string()), r"( 00:00:00)?\.0+$|(\.\d+?)0+$", r"\2")
