"""Recognises rows that the overlap reads again, by their hashes, and takes them out of a load."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.hashes import DIGEST, hash_rows
from lakemark.columns.keys import Mask, as_mask
from lakemark.columns.own import RECENCY, RECORD, RECORDS_PER_TASK, REQUEST
from lakemark.frozen import frozen
from lakemark.lake.entry import DataFile
from lakemark.lake.parquet import read_file, read_files
from lakemark.lake.storage import Storage
from lakemark.store.draft import Draft
from lakemark.store.restaging import Restage, restage
from lakemark.store.staging import Stage, Staged
from lakemark.store.unkeyed import Portion, file_schema

HASH = "hash"
#: The hash over just those columns that stored rows can be compared by.
STORED_HASH = "stored_hash"
#: The same without the columns that older rows lack.
EVEN_HASH = "even_hash"
GROUP_HASH = "group_hash"
KEPT_HASHES = pa.schema({HASH: DIGEST, GROUP_HASH: DIGEST})
_HASHES_AT_ONCE = 2_000_000


@frozen
class Repeats:
    #: For each read task, which of its records came before.
    by_task: dict[int, Mask]
    #: Earlier rows that did not come again.
    unmatched: int

    @property
    def count(self) -> int:
        return sum(int(mask.sum()) for mask in self.by_task.values())

    def of_task(self, task: int) -> "Repeats":
        return Repeats({task: self.by_task[task]} if task in self.by_task else {}, 0)


def hashes_of_table(
    draft: Draft, portion: Portion, requests: range, columns: Sequence[str], secret: bytes
) -> list[DataFile]:
    """For when the saved hashes do not serve: after a rewind, an adoption or a change of columns."""
    files = [
        file
        for file in draft.entry.files
        if portion.touches(file) and file.requests[0] < requests.stop and file.requests[1] >= requests.start
    ]
    change = partial(_hashed, portion, requests, columns, secret)
    return restage(draft, "comparing", files, file_schema(draft.entry.layout), change).files


def _hashed(
    portion: Portion, requests: range, columns: Sequence[str], secret: bytes, rows: pa.Table
) -> pa.Table:
    rows = rows.filter(portion.mask(rows))
    numbers = rows[REQUEST].to_numpy()
    rows = rows.filter((numbers >= requests.start) & (numbers < requests.stop))
    return pa.table({HASH: hash_rows(rows, columns, secret)})


def of_other_groups(draft: Draft, earlier: Sequence[DataFile], current: Sequence[DataFile]) -> list[DataFile]:
    """The earlier hashes of those groups of rows that this run has not read."""
    read = read_files(draft.storage, current, pa.schema({GROUP_HASH: DIGEST}))[GROUP_HASH].unique()
    return restage(
        draft, "saving", earlier, KEPT_HASHES, partial(_outside, read), replace(draft.stage, key=())
    ).files


def _outside(groups: pa.Array, hashes: pa.Table) -> pa.Table:
    return hashes.filter(pc.invert(pc.is_in(hashes[GROUP_HASH], groups)))


def find_repeats(
    storage: Storage,
    earlier: Sequence[DataFile],
    current: Sequence[DataFile],
    column: str = HASH,
    found: Repeats | None = None,
) -> Repeats:
    """Equal rows count: if two came before and three come now, one is new. It adds to those `found` already."""
    shares = ceil(sum(file.rows for file in (*earlier, *current)) / _HASHES_AT_ONCE)
    by_task, unmatched = (dict(found.by_task), found.unmatched) if found else ({}, 0)
    for share in range(shares):
        known = _share(storage, earlier, pa.schema({HASH: DIGEST}), share, shares)[HASH].value_counts()
        now = _share(storage, current, pa.schema({column: DIGEST, RECORD: pa.int64()}), share, shares)
        if found and found.by_task:
            now = now.filter(~is_repeat(found, now[RECORD]))
        counts = known.field("counts").to_numpy()
        match = pc.index_in(now[column], known.field("values")).fill_null(-1).to_numpy()
        order = np.flatnonzero(match >= 0)
        order = order[np.argsort(match[order], kind="stable")]
        rank = np.arange(len(order)) - np.searchsorted(match[order], match[order])
        repeated = now[RECORD].to_numpy()[order[rank < counts[match[order]]]]
        unmatched += int(counts.sum()) - len(repeated)
        tasks, numbers = np.divmod(repeated, RECORDS_PER_TASK)
        for task in np.flatnonzero(np.bincount(tasks)).tolist():
            own, mask = numbers[tasks == task], by_task.get(task, np.zeros(0, dtype=bool))
            by_task[task] = mask = np.pad(mask, (0, max(int(own.max()) + 1 - len(mask), 0)))
            mask[own] = True
    return Repeats(by_task, unmatched)


def _share(
    storage: Storage, files: Sequence[DataFile], schema: pa.Schema, share: int, shares: int
) -> pa.Table:
    parts = [schema.empty_table()]
    for file in files:
        rows = read_file(storage, file.path, schema).combine_chunks()
        if shares > 1:
            leading = np.frombuffer(rows.column(0).chunk(0).buffers()[1], np.uint32)[: 4 * len(rows) : 4]
            rows = rows.filter(leading % shares == share)
        parts.append(rows)
    return pa.concat_tables(parts)


def without_repeats(
    draft: Draft, stage: Stage, by_task: Sequence[Staged], repeats: Repeats, *, keeps_rivals: bool = False
) -> list[Staged]:
    """`by_task` holds what each read task staged."""
    touched = [task for task in range(len(by_task)) if task in repeats.by_task or stage.condense]
    jobs = [
        (task, Restage((item,), stage, None, partial(_new_rows, repeats.of_task(task), keeps_rivals)))
        for task in touched
        for item in by_task[task].items
    ]
    thinned = list(by_task)
    for task in touched:
        thinned[task] = replace(thinned[task], items=())
    for (task, _), items in zip(jobs, draft.run("comparing", [job for _, job in jobs]), strict=True):
        thinned[task] = replace(thinned[task], items=thinned[task].items + items)
    return thinned


def _new_rows(repeats: Repeats, keeps_rivals: bool, rows: pa.Table) -> pa.Table:
    kept = ~is_repeat(repeats, rows[RECORD])
    if keeps_rivals:
        # Where a key may repeat, a new row has to meet those it competes with. One with no watermark value
        # beats none of them, and may have lost to a row that has since left the window.
        kept |= as_mask(pc.is_valid(rows[RECENCY])) if RECENCY in rows.schema.names else True
    return rows.filter(kept)


def is_repeat(repeats: Repeats, records: pa.ChunkedArray) -> Mask:
    tasks, numbers = np.divmod(records.cast(pa.int64()).to_numpy(), RECORDS_PER_TASK)
    found = np.zeros(len(records), dtype=bool)
    for task, repeated in repeats.by_task.items():
        found |= (tasks == task) & np.append(repeated, False)[np.minimum(numbers, len(repeated))]
    return found
