"""Tables in append and snapshot mode. Their files carry `_request` and `_record` beyond the table's schema."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns import own
from lakemark.columns.types import with_column
from lakemark.frozen import frozen
from lakemark.lake.entry import DataFile, Layout, WaitingLoad
from lakemark.results import RequestInfo
from lakemark.store.draft import Draft
from lakemark.store.restaging import restage


def file_schema(layout: Layout) -> pa.Schema:
    return pa.schema([*layout.schema, *own.LOG_FIELDS[:2]])


@frozen
class Portion:
    """Some of a table's rows. None leaves a condition out."""

    sync: str | None = None
    labels: frozenset[str] | None = None

    def _shares(self, file: DataFile) -> list[tuple[Collection[str], set[str]]]:
        wanted = ((file.syncs, self.sync and {self.sync}), (file.labels, self.labels))
        return [(present, set(chosen)) for present, chosen in wanted if chosen is not None]

    def touches(self, file: DataFile) -> bool:
        return all(chosen.intersection(present) for present, chosen in self._shares(file))

    def covers(self, file: DataFile) -> bool:
        return all(present and chosen.issuperset(present) for present, chosen in self._shares(file))

    def mask(self, rows: pa.Table) -> pa.ChunkedArray:
        mask = pa.repeat(True, len(rows))
        if self.sync is not None:
            mask = pc.and_(mask, pc.equal(rows[own.SYNC], self.sync))
        if self.labels is not None:
            mask = pc.and_(mask, pc.is_in(rows[own.FILE], pa.array(self.labels, pa.string())))
        return mask.fill_null(False)

    def others(self, rows: pa.Table) -> pa.Table:
        return rows.filter(pc.invert(self.mask(rows)))


def append(
    draft: Draft,
    sync: str | None,
    files: Sequence[DataFile],
    replacing: Portion | None,
    *,
    repeatable: bool = True,
) -> RequestInfo | None:
    before = draft.entry.rows
    if replacing:
        _remove(draft, replacing)
    removed, added = before - draft.entry.rows, sum(file.rows for file in files)
    if not (removed or added):
        return None
    draft.update(files=(*draft.entry.files, *files))
    kept = None if repeatable else WaitingLoad(draft.entry.last_request + 1, ())
    request = draft.open_request("load", "done", added, kept, sync=sync, inserted=added, deleted=removed).info
    if removed:
        # What went is not logged, so whoever follows this table has to read it anew.
        draft.update(baseline=request.request)
    return request


def relabel(draft: Draft, sync: str, portion: Portion, moves: Mapping[str, str]) -> None:
    """Give rows their file's new name. A file that is moved over another replaces that one's rows."""
    before, moved = draft.entry.rows, replace(portion, labels=frozenset(moves))
    _remove(draft, replace(portion, labels=frozenset(moves.values() - moves.keys())))
    removed, files = before - draft.entry.rows, draft.entry.files
    touched = [file for file in files if moved.touches(file)]
    if touched or removed:
        change = partial(_relabelled, moved, moves)
        renamed = restage(draft, "renaming", touched, file_schema(draft.entry.layout), change).files
        request = draft.open_request("load", "done", 0, sync=sync, deleted=removed).info
        kept = (file for file in files if not moved.touches(file))
        draft.update(files=(*kept, *renamed), baseline=request.request)


def _relabelled(moved: Portion, moves: Mapping[str, str], rows: pa.Table) -> pa.Table:
    names = pa.array(list(moves.values())).take(pc.index_in(rows[own.FILE], pa.array(list(moves))))
    return with_column(rows, own.FILE, pc.if_else(moved.mask(rows), names, rows[own.FILE]))


def _remove(draft: Draft, portion: Portion) -> None:
    files = draft.entry.files
    mixed = [file for file in files if portion.touches(file) and not portion.covers(file)]
    rest = restage(draft, "replacing", mixed, file_schema(draft.entry.layout), portion.others).files
    draft.update(files=(*(file for file in files if not portion.touches(file)), *rest))
