"""Divides the key space into ranges that one task each can hold in memory."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise

import pyarrow as pa

from lakemark.columns.keys import Key, key_range, sort_by_key
from lakemark.frozen import frozen
from lakemark.lake.entry import DataFile
from lakemark.lake.parquet import read_files
from lakemark.lake.storage import Storage
from lakemark.store.staging import Extent, Sizing, Staged

#: A range takes this many files' worth of records before it is cut, so that a reload keeps to the files.
_OVERFULL = 1.5


@frozen
class KeyRange:
    """The keys from `low` up to `high`: the active file that may hold them, and the staged records that may."""

    low: Key | None
    high: Key | None
    file: DataFile | None
    #: Other ranges take the rest of the file.
    shares_file: bool
    #: For each pass, its extents in order.
    extents: tuple[tuple[Extent, ...], ...]

    def stored(self, storage: Storage, schema: pa.Schema, key: Sequence[str]) -> pa.Table:
        rows = read_files(storage, [self.file] if self.file else [], schema)
        return key_range(rows, key, self.low, self.high) if self.shares_file else rows

    def records(self, storage: Storage, key: Sequence[str], index: int) -> pa.Table | None:
        """The records of one pass, sorted by key and then as they came."""
        found = [
            rows
            for extent in self.extents[index]
            if len(rows := extent.read(storage, key, self.low, self.high))
        ]
        if not found:
            return None
        rows = pa.concat_tables(found)
        found.clear()
        return sort_by_key(rows, key).combine_chunks()


def key_ranges(files: Sequence[DataFile], passes: Sequence[Staged], sizing: Sizing) -> list[KeyRange]:
    """Ranges that cover every key. `files` are in key order."""
    file_starts = [file.low for file in files[1:]]
    starts = sorted({*file_starts, *_further_cuts(file_starts, passes, sizing)})
    bounds: list[Key | None] = [None, *starts, None]
    extents: list[list[list[Extent]]] = [[[] for _ in passes] for _ in range(len(starts) + 1)]
    for number, staged in enumerate(passes):
        for piece in staged.pieces:
            fences = piece.fences
            for index in range(bisect_right(starts, fences[0]), bisect_right(starts, fences[-1]) + 1):
                low, high = bounds[index], bounds[index + 1]
                first = 0 if low is None else max(bisect_left(fences, low, hi=piece.blocks) - 1, 0)
                end = piece.blocks if high is None else bisect_left(fences, high, hi=piece.blocks)
                extents[index][number].append(piece.extent(first, end))
    owners = [0 if low is None else bisect_right(file_starts, low) for low in bounds[:-1]]
    return [
        KeyRange(
            low,
            high,
            files[owners[index]] if files else None,
            owners[max(index - 1, 0) : index + 2].count(owners[index]) > 1,
            tuple(map(tuple, extents[index])),
        )
        for index, (low, high) in enumerate(pairwise(bounds))
    ]


def _further_cuts(file_starts: list[Key], passes: Sequence[Staged], sizing: Sizing) -> list[Key]:
    by_file: dict[int, list[tuple[Key, float]]] = {}
    for piece in (piece for staged in passes for piece in staged.pieces):
        fill = sizing.fill(piece.rows, piece.offsets[-1]) / piece.blocks
        for fence in piece.fences[:-1]:
            by_file.setdefault(bisect_right(file_starts, fence), []).append((fence, fill))
    cuts = []
    for blocks in by_file.values():
        total = sum(fill for _, fill in blocks)
        if total > _OVERFULL:
            share, so_far = total / round(total), 0.0
            for fence, fill in sorted(blocks):
                if so_far >= share:
                    cuts.append(fence)
                    so_far -= share
                so_far += fill
    return cuts
