"""Keeps a table small and quick however many runs it has seen. None of it changes a row or adds an image."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns import own
from lakemark.frozen import frozen
from lakemark.lake.delta import GRACE, DeltaFolder
from lakemark.lake.entry import DataFile, Entry
from lakemark.lake.ledger import RANDOM_BITS, Ledger
from lakemark.lake.parquet import read_files, write_file
from lakemark.store.draft import Draft, sweep_staging
from lakemark.store.replay import replay
from lakemark.store.restaging import fitting_together, restage
from lakemark.store.staging import Sizing, Stage
from lakemark.store.tasks import Tick
from lakemark.store.unkeyed import file_schema

_CLEAN_EVERY = timedelta(days=1)
_CLEAN_AFTER_COMMITS = 50
#: A file that is less full than this is worth joining to its neighbour.
_SMALL = 0.3


@frozen
class Join:
    files: tuple[DataFile, ...]
    stage: Stage
    schema: pa.Schema

    def __call__(self, tick: Tick) -> DataFile:
        rows = read_files(self.stage.storage, self.files, self.schema)
        tick(len(rows))
        return write_file(self.stage.storage, self.stage.folder, rows, self.stage.key)


def _groups(files: Sequence[DataFile], sizing: Sizing, *, eagerly: bool) -> list[tuple[DataFile, ...]]:
    """Unless `eagerly`, wait until joining would halve the files, so that rows are seldom rewritten."""
    groups = fitting_together(files, sizing)
    if eagerly:
        return groups
    # A well-filled file is not written again just to take in a few rows.
    groups = [
        part
        for group in groups
        for part in (
            (group[:1], group[1:]) if sizing.fill(group[0].rows, group[0].weight) > _SMALL else (group,)
        )
        if part
    ]
    return groups if len(files) > 2 * len(groups) else [(file,) for file in files]


def needs_compaction(entry: Entry, sizing: Sizing) -> bool:
    return any(len(_groups(files, sizing, eagerly=False)) < len(files) for files in (entry.files, entry.log))


def needs_cleaning(entry: Entry, keep: timedelta) -> bool:
    age, commits = datetime.now(UTC) - (entry.maintained or datetime.now(UTC)), entry.commits_since_upkeep
    return age > _CLEAN_EVERY or commits >= _CLEAN_AFTER_COMMITS // (5 if age > keep else 1)


def compact(draft: Draft, *, eagerly: bool) -> None:
    def joined(files: Sequence[DataFile], schema: pa.Schema, stage: Stage) -> tuple[DataFile, ...]:
        groups = _groups(files, draft.workshop.sizing, eagerly=eagerly)
        done = iter(
            draft.run("compacting", [Join(group, stage, schema) for group in groups if len(group) > 1])
        )
        return tuple(next(done) if len(group) > 1 else group[0] for group in groups)

    entry, layout = draft.entry, draft.entry.layout
    files = joined(entry.files, layout.schema if layout.key else file_schema(layout), draft.stage)
    draft.update(files=files, log=joined(entry.log, layout.log_schema, replace(draft.stage, key=())))


def trim_log(draft: Draft, keep: timedelta | None, fetched: int, *, eagerly: bool) -> None:
    """Replace old images, as far as every consumer has `fetched` them, with the rows that they add up to."""
    entry = draft.entry
    if keep is None or not entry.layout.key:
        return
    cutoff = datetime.now(UTC) - keep
    old = [
        request.info.request for request in draft.ledger.history(entry).requests if request.info.at <= cutoff
    ]
    through = min(max(old, default=0), fetched)
    trimmed = [file for file in entry.log if file.requests[0] <= through]
    # A baseline costs a rewrite of the whole table, so runs wait until it saves something.
    if (
        through <= entry.baseline
        or not trimmed
        or (not eagerly and sum(file.rows for file in trimmed) < 1.5 * entry.rows)
    ):
        return
    cut = [file for file in trimmed if file.requests[1] > through]
    rest = restage(
        draft,
        "trimming",
        cut,
        entry.layout.log_schema,
        partial(_later, through),
        replace(draft.stage, key=()),
    )
    replay(draft, through, through)
    baseline = draft.entry.log[len(entry.log) :]
    draft.update(
        files=entry.files, log=(*baseline, *rest.files, *entry.log[len(trimmed) :]), baseline=through
    )


def _later(through: int, images: pa.Table) -> pa.Table:
    return images.filter(pc.greater(images[own.REQUEST], through))


def purge_log(draft: Draft) -> None:
    """Remove the values of dropped columns from the log. Protected ones were rewritten when they became so."""
    entry = draft.entry
    layout = replace(entry.layout, columns=tuple(entry.layout.live))
    if layout != entry.layout:
        stage = replace(draft.stage, key=())
        log, *waiting = (
            tuple(restage(draft, "purging", files, layout.log_schema, None, stage).files)
            for files in (entry.log, *(load.files for load in entry.waiting))
        )
        loads = tuple(replace(load, files=files) for load, files in zip(entry.waiting, waiting, strict=True))
        draft.update(layout=layout, log=log, waiting=loads)


def remove_expired(ledger: Ledger, entry: Entry, keep: timedelta) -> None:
    """Remove the versions, entries and side files that are older than `keep`. `entry` is the committed one."""
    storage, cutoff = ledger.storage, datetime.now(UTC) - keep
    for folder in (ledger.table, ledger.log_folder, ledger.inbound_folder):
        DeltaFolder(storage, folder).vacuum(keep)
    if not storage.has_locks:
        sweep_staging(ledger)
        # Another writer may be about to commit what it has just written.
        cutoff = min(cutoff, datetime.now(UTC) - GRACE)
    entries = {
        int(file.path[-24:-5]): file
        for file in storage.list(ledger.path("entries"))
        if file.path.endswith(".json")
    }
    young = [number for number, file in entries.items() if file.modified > cutoff]
    # The entry that stood at the cutoff is what the oldest retained request would be rolled back to.
    oldest = (min(young) >> RANDOM_BITS) - 1 if young else entry.number >> RANDOM_BITS
    storage.delete(file.path for number, file in entries.items() if number >> RANDOM_BITS < oldest)
    standing = [ledger.find_entry(number) for number in entries if number >> RANDOM_BITS == oldest]
    needed = entry.side_files.union(*(each.side_files for each in standing if each))
    archives = [file for file in storage.list(ledger.path("side")) if file.path not in needed]
    storage.delete(file.path for file in archives if file.modified <= cutoff)
