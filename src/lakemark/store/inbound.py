"""Loads of a table with a key: they wait in the inbound table, or are activated in the same commit."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import groupby

import pyarrow as pa

from lakemark.columns import own
from lakemark.config.sync import Activate
from lakemark.frozen import frozen
from lakemark.lake.entry import DataFile, Layout, Request, WaitingLoad
from lakemark.lake.parquet import write_file
from lakemark.results import RequestInfo
from lakemark.store.activation import Changes, activate, as_pieces
from lakemark.store.draft import Draft
from lakemark.store.folding import records_in
from lakemark.store.ranges import KeyRange, key_ranges
from lakemark.store.restaging import restage
from lakemark.store.staging import Stage, Staged
from lakemark.store.tasks import Tick


@frozen
class Load:
    sync: str | None
    passes: tuple[Staged, ...]
    #: Columns of the table that the records do not bring.
    absent: tuple[str, ...] = ()
    repeatable: bool = True

    @property
    def rows(self) -> int:
        return sum(staged.rows for staged in self.passes)


@frozen
class WriteInbound:
    keys: KeyRange
    stage: Stage
    layout: Layout
    ordered: tuple[bool, ...]
    request: int
    task: int

    def __call__(self, tick: Tick) -> list[DataFile]:
        records = records_in(self.stage.storage, self.keys, self.ordered, self.layout)
        if records is None:
            return []
        records = records.append_column(
            own.REQUEST, pa.repeat(pa.scalar(self.request, pa.int64()), len(records))
        )
        records = records.append_column(own.RECORD, own.record_numbers(self.task, 0, len(records)))
        tick(len(records))
        return [
            write_file(self.stage.storage, self.stage.folder, part)
            for part in self.stage.sizing.divided(records)
        ]


def request_of_activation(draft: Draft) -> int | None:
    """The number under which the next load would be logged, if its files could become the table's own."""
    entry = draft.entry
    return None if entry.files or entry.waiting else entry.last_request + 2


def put_in_inbound(draft: Draft, load: Load) -> Request:
    waiting = _as_files(draft, load)
    draft.update(waiting=(*draft.entry.waiting, waiting))
    return draft.open_request("load", "waiting", load.rows, _kept(draft, load, waiting), sync=load.sync)


def deliver(draft: Draft, load: Load, setting: Activate) -> list[RequestInfo]:
    """Activate the load or let it wait, as the sync says."""
    if setting.when == "auto":
        return load_and_activate(draft, load, each=setting.each)
    if load.rows:
        put_in_inbound(draft, load)
    return []


def load_and_activate(draft: Draft, load: Load, *, each: bool) -> list[RequestInfo]:
    """The activations made. A load that changes nothing leaves no request."""
    if draft.entry.waiting:
        if load.rows:
            put_in_inbound(draft, load)
        return activate_waiting(draft, each=each)
    passes = [staged for staged in load.passes if staged.rows]
    changes = activate(draft, passes, draft.entry.last_request + 2, load.absent) if passes else Changes()
    if not changes.rows:
        return []
    kept = None if load.repeatable else _kept(draft, load, _as_files(draft, load))
    loaded = draft.open_request("load", "activated", load.rows, kept, sync=load.sync)
    return [_activated(draft, changes, [loaded.info.request])]


def activate_waiting(draft: Draft, *, each: bool) -> list[RequestInfo]:
    waiting, done = draft.entry.waiting, []
    for loads in [(load,) for load in waiting] if each else [waiting] if waiting else []:
        changes = Changes()
        for absent, alike in groupby(loads, lambda load: load.absent):
            changes += activate(
                draft, [staged_inbound(draft, list(alike))], draft.entry.last_request + 1, absent
            )
        numbers = [load.request for load in loads]
        for request in draft.ledger.requests(draft.entry, numbers):
            draft.note(request, "activated")
        done.append(_activated(draft, changes, numbers))
    draft.update(waiting=())
    return done


def staged_inbound(draft: Draft, loads: Sequence[WaitingLoad]) -> Staged:
    schema = draft.entry.layout.schema.append(pa.field(own.MODE, pa.string()))
    return restage(draft, "sorting", [file for load in loads for file in load.files], schema)


def _activated(draft: Draft, changes: Changes, loads: list[int]) -> RequestInfo:
    return draft.open_request("activation", "done", changes.rows, covers=loads, **asdict(changes)).info


def _as_files(draft: Draft, load: Load) -> WaitingLoad:
    """Repeated keys are settled here, so that a request that waits can always be activated."""
    passes = [as_pieces(draft, staged) for staged in load.passes]
    request, ordered = draft.entry.last_request + 1, tuple(staged.ordered for staged in passes)
    tasks = [
        WriteInbound(keys, draft.stage, draft.entry.layout, ordered, request, index)
        for index, keys in enumerate(key_ranges((), passes, draft.workshop.sizing))
    ]
    return WaitingLoad(
        request,
        tuple(file for files in draft.run("loading", tasks, load.rows) for file in files),
        load.absent,
    )


def _kept(draft: Draft, load: Load, waiting: WaitingLoad) -> WaitingLoad | None:
    return (
        None
        if load.repeatable
        else replace(waiting, files=draft.keep(waiting.files), form=draft.entry.layout.form)
    )
