"""Activation: folds staged records into the active files that hold their keys, and logs what changed."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from lakemark.columns import own
from lakemark.columns.keys import Key, Mask, differing
from lakemark.frozen import frozen
from lakemark.lake.entry import DataFile, Layout
from lakemark.lake.images import flip_signs
from lakemark.lake.parquet import write_file
from lakemark.store.draft import Draft
from lakemark.store.folding import Folded, fold, records_in
from lakemark.store.ranges import KeyRange, key_ranges
from lakemark.store.restaging import Restage
from lakemark.store.staging import Piece, Stage, Staged
from lakemark.store.tasks import Tick


@frozen
class Changes:
    inserted: int = 0
    updated: int = 0
    deleted: int = 0

    def __add__(self, other: "Changes") -> "Changes":
        return Changes(
            self.inserted + other.inserted, self.updated + other.updated, self.deleted + other.deleted
        )

    @property
    def rows(self) -> int:
        return self.inserted + self.updated + self.deleted


@frozen
class Rewritten:
    #: None if the range's file stays as it is.
    files: tuple[DataFile, ...] | None = None
    log: tuple[DataFile, ...] = ()
    changes: Changes = Changes()


@frozen
class ActivateRange:
    keys: KeyRange
    stage: Stage
    layout: Layout
    ordered: tuple[bool, ...]
    absent: Collection[str]
    aggregate: bool
    #: None logs nothing.
    request: int | None
    task: int

    def __call__(self, tick: Tick) -> Rewritten:
        storage, key = self.stage.storage, self.layout.key
        records = records_in(storage, self.keys, self.ordered, self.layout)
        if records is None and not self.keys.shares_file:
            return Rewritten()
        stored = self.keys.stored(storage, self.layout.schema, key)
        if records is None:
            return Rewritten(self._write(stored, key))
        folded = fold(stored, records, self.layout, self.absent, aggregate=self.aggregate)
        tick(len(records))
        del records
        compared = [
            column.name for column in self.layout.live if not column.is_stamp and column.name not in key
        ]
        inserted, deleted = folded.alive & ~folded.existed, folded.existed & ~folded.alive
        updated = folded.alive & folded.existed
        if updated.any():
            updated &= differing(folded.before, folded.after, compared)
        changes = Changes(int(inserted.sum()), int(updated.sum()), int(deleted.sum()))
        if not changes.rows:
            return Rewritten(self._write(stored, key) if self.keys.shares_file else None)
        if self.request is None:
            return Rewritten(self._write(folded.applied_to(stored, key, updated | deleted), key), (), changes)
        images = self._images(folded, inserted, updated, deleted)
        if not len(stored):
            # New images are the rows themselves, so the table and the log share the files.
            files = self._write(images, key)
            return Rewritten(files, files, changes)
        logged = self._write(images, key)
        del images
        rows = folded.applied_to(stored, key, updated | deleted)
        del folded, stored
        return Rewritten(self._write(rows, key), logged, changes)

    def _images(self, folded: Folded, inserted: Mask, updated: Mask, deleted: Mask) -> pa.Table:
        old, new = np.flatnonzero(updated | deleted), np.flatnonzero(updated | inserted)
        modes = pa.array([own.BEFORE, own.REVERSE, own.AFTER, own.NEW])
        if inserted.all():
            images = folded.after.add_column(0, own.MODE, pa.repeat(own.NEW, len(new)))
        else:
            before = folded.before.take(old).add_column(0, own.MODE, modes.take(deleted[old].astype(np.int8)))
            after = folded.after.take(new).add_column(
                0, own.MODE, modes.take(inserted[new].astype(np.int8) + 2)
            )
            images = pa.concat_tables([flip_signs(before, self.layout.negated), after])
            images = images.take(np.argsort(np.concatenate([old, new]), kind="stable"))
        images = images.add_column(0, own.RECORD, own.record_numbers(self.task, 0, len(images)))
        return images.add_column(0, own.REQUEST, pa.repeat(pa.scalar(self.request, pa.int64()), len(images)))

    def _write(self, rows: pa.Table, key: Sequence[str]) -> tuple[DataFile, ...]:
        stage = self.stage
        return tuple(
            write_file(stage.storage, stage.folder, part, key) for part in stage.sizing.divided(rows)
        )


def activate(
    draft: Draft,
    passes: Sequence[Staged],
    request: int | None,
    absent: Collection[str] = (),
    *,
    aggregate: bool = True,
) -> Changes:
    """Apply the passes in order, logging under `request`."""
    changes = Changes()
    if len(passes) == 1 and not draft.entry.files and (ready := _ready_files(passes[0], request)):
        draft.update(files=tuple(ready), log=(*draft.entry.log, *ready))
        changes = Changes(inserted=sum(file.rows for file in ready))
        adopted = {file.path for file in ready}
        passes = [
            replace(passes[0], items=tuple(item for item in passes[0].items if item.path not in adopted))
        ]
    passes = [as_pieces(draft, staged) for staged in passes]
    entry, ordered = draft.entry, tuple(staged.ordered for staged in passes)
    ranges = key_ranges(entry.files, passes, draft.workshop.sizing)
    touched = [keys for keys in ranges if any(keys.extents) or keys.shares_file]
    # Records that this request has logged already keep their numbers.
    first = (
        max((file.last_record for file in entry.log if file.requests[1] == request), default=-1)
        // own.RECORDS_PER_TASK
        + 1
    )
    tasks = [
        ActivateRange(keys, draft.stage, entry.layout, ordered, absent, aggregate, request, first + index)
        for index, keys in enumerate(touched)
    ]
    results = draft.run("activating", tasks, sum(staged.rows for staged in passes))
    replaced = {
        keys.file.path
        for keys, done in zip(touched, results, strict=True)
        if keys.file and done.files is not None
    }
    files = [
        *(file for file in entry.files if file.path not in replaced),
        *(file for done in results for file in done.files or ()),
    ]
    draft.update(
        files=tuple(sorted(files, key=lambda file: file.low)),
        log=(*entry.log, *(file for done in results for file in done.log)),
    )
    return sum((done.changes for done in results), changes)


def as_pieces(draft: Draft, staged: Staged) -> Staged:
    """Turn files that were written for adoption, in vain, into pieces."""
    results = iter(
        draft.run("sorting", [Restage((file,), draft.stage, None, _without_request) for file in staged.files])
    )
    pieces = [
        piece for item in staged.items for piece in ((item,) if isinstance(item, Piece) else next(results))
    ]
    return replace(staged, items=tuple(pieces))


def _without_request(rows: pa.Table) -> pa.Table:
    return rows.drop_columns(own.REQUEST)


def _ready_files(staged: Staged, request: int | None) -> list[DataFile]:
    """The finished files whose keys nothing else touches, in key order."""
    spans: list[tuple[Key, Key, Piece | DataFile]] = sorted(
        (
            (item.fences[0], item.fences[-1], item)
            if isinstance(item, Piece)
            else (item.low, item.high, item)
            for item in staged.items
        ),
        key=lambda span: span[0],
    )
    ready, reach = [], None
    for index, (low, high, item) in enumerate(spans):
        alone = (reach is None or reach < low) and (index + 1 == len(spans) or high < spans[index + 1][0])
        if alone and isinstance(item, DataFile) and item.requests[0] == request:
            ready.append(item)
        reach = high if reach is None else max(reach, high)
    return ready
