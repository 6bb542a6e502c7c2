"""Under a `sum` measure, telling a file's new postings from an edited copy of those that were summed."""

import json
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lakemark.columns.hashes import hash_rows
from lakemark.columns.sql import mentioned
from lakemark.config.sync import SyncConfig
from lakemark.errors import Refused
from lakemark.sources.files.formats.blocks import loose
from lakemark.sources.files.tracking import Loaded
from lakemark.sources.protocol import LINE, Notice, Reached, Reader

_SAMPLE_RECORDS = 16
#: A column of words with no more values than this is taken for a status or a remark.
_FEW_VALUES = 8
#: A digit, or a month in English or German.
_NUMBERED = (
    r"(?i)\d|\b(jan|feb|m[aä]r|apr|ma[iy]|ju[ln]|aug|sep|o[ck]t|nov|de[cz])"
    r"([eiyz]|r?uary?|ch|il|ust|[teo]*m?ber)?\b"
)


def summed_once(
    reader: Reader, sync: SyncConfig, path: str, entry: Loaded, last_sample: str
) -> Iterator[pa.RecordBatch | Notice | Reached]:
    """The reader's items. The file's entry in the position gains a sample of its records.

    A posting is known by its key and amounts, and by the dates and references that both files have.
    """
    last_references, *last_hashes = json.loads(last_sample) if last_sample else ([], "", "")
    compared: list[str] | None = None
    for item in reader():
        if isinstance(item, pa.RecordBatch):
            if compared is None:
                core = _key_and_amounts(sync, [name for name in item.schema.names if name != LINE.name])
                references = [name for name in item.schema.names if name not in core and _tells(item, name)]
                plain = _sample(item, core)
                samples = [plain, _sample(item, core + references) if references else plain]
                yield Reached({path: list(entry._replace(sample=json.dumps([references, *samples])))})
                has_them = all(_is_filled(item, name) for name in last_references)
                compared = core + last_references if has_them else core
                wanted = np.frombuffer(bytes.fromhex(last_hashes[has_them]), "<u4")
                is_back = np.zeros(len(wanted), bool)
            if len(wanted):
                is_back |= np.isin(wanted, _hashes(item, compared))
            if is_back.any() and is_back.mean() >= 0.5:
                raise Refused(
                    f"The file {path} has changed but still holds many records of its last load, "
                    "which would be summed twice.",
                    "If it is a corrected or longer copy, undo that load with `lakemark rollback`. "
                    "If all its records are new postings, give it a new name.",
                )
        yield item


def _key_and_amounts(sync: SyncConfig, names: list[str]) -> list[str]:
    amounts = [name for name, how in (sync.measures or {}).items() if how == "sum" or sync.record_mode]
    wanted = set(map(loose, [*(sync.key or ()), *amounts, sync.record_mode or ""]))
    formulas = "\n".join(sql for name, sql in sync.columns.items() if loose(name) in wanted)
    return [name for name in names if loose(name) in wanted or mentioned([name], formulas)] or names


def _is_filled(batch: pa.RecordBatch, name: str) -> bool:
    return name in batch.schema.names and batch[name].null_count * 2 <= len(batch)


def _tells(batch: pa.RecordBatch, name: str) -> bool:
    """Whether the column may tell two postings of one amount apart, as a date or a document number does."""
    if name == LINE.name or not _is_filled(batch, name):
        return False
    values = batch[name].drop_null().unique()
    if len(values) > _FEW_VALUES:
        return True
    is_numbered = pc.all(pc.match_substring_regex(values.cast(pa.string()), _NUMBERED)).as_py()
    return bool(is_numbered) and not re.search(r"(?i)status|state(?!ment)", name)


def _sample(batch: pa.RecordBatch, names: Sequence[str]) -> str:
    return np.unique(_hashes(batch, names))[:_SAMPLE_RECORDS].tobytes().hex()


def _hashes(batch: pa.RecordBatch, names: Sequence[str]) -> NDArray[np.uint32]:
    rows = pa.table({name: _unwidened(batch[name]) for name in names})
    return np.frombuffer(hash_rows(rows, rows.schema.names).buffers()[1], "<u4")[::4]


def _unwidened(values: pa.Array) -> pa.Array:
    """As text that stays the same when the column gets a wider type."""
    return pc.replace_substring_regex(values.cast(pa.string()), r"( 00:00:00)?\.0+$|(\.\d+?)0+$", r"\2")
