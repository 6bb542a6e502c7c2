"""Rollback: a new request that undoes a request and all later ones, and puts the watermarks back."""

from dataclasses import asdict, replace

from lakemark.errors import ConfigError, Refused
from lakemark.lake.entry import LOST_WATERMARK, Entry, Request, SyncState, WaitingLoad
from lakemark.lake.ledger import Ledger
from lakemark.results import RequestInfo
from lakemark.store.activation import Changes
from lakemark.store.draft import Draft
from lakemark.store.replay import undo


def requests_to_undo(ledger: Ledger, entry: Entry, number: int) -> list[Request]:
    """The request, every later one, and the loads that were activated together with any of them."""
    requests = {request.info.request: request for request in ledger.history(entry).requests}
    if number not in requests:
        raise ConfigError(
            f"`{ledger.table}` has no request {number}.", f"See `lakemark requests {ledger.table}`."
        )
    target = requests[number].info
    if target.kind == "rollback":
        raise Refused(f"Request {number} is itself a rollback.", "Run the sync again to load what it undid.")
    if target.status == "rolled_back":
        raise Refused(f"Request {number} is already rolled back.")
    # A load that was activated on its own does not take the loads before it along.
    activations = (
        each.info
        for each in requests.values()
        if each.info.kind == "activation" and each.info.status == "done"
    )
    number = next((info.request for info in activations if number in info.covers), number)
    later = [info for request in requests.values() if (info := request.info).request >= number]
    standing = [info for info in later if info.kind != "rollback" and info.status != "rolled_back"]
    numbers = {each for info in standing for each in (info.request, *info.covers)}
    return [requests[each] for each in sorted(numbers)]


def roll_back(draft: Draft, number: int, lost_files: list[str]) -> RequestInfo:
    undone = requests_to_undo(draft.ledger, draft.entry, number)
    loads = [request for request in undone if request.info.kind == "load"]
    own_number = draft.entry.last_request + 1
    if draft.entry.layout.key:
        for load in (load for load in loads if load.info.request == draft.entry.baseline):
            if (before := _entry_before(draft, load)) is None or before.files:
                raise _too_old(number, "the table was emptied for it, to change its key or mode")
        changes = _undo_activations(
            draft, [request for request in undone if request.info.kind == "activation"], own_number
        )
        _return_to_inbound(draft, loads)
    else:
        changes = _restore_files(draft, loads, own_number)
    for request in undone:
        draft.note(request, "waiting" if request.kept else "rolled_back")
    covers = [request.info.request for request in undone]
    info = draft.open_request(
        "rollback", "done", changes.rows, covers=covers, lost_files=lost_files, **asdict(changes)
    ).info
    earliest = {load.info.sync: load for load in reversed(loads)}
    for sync, load in earliest.items():
        if sync is not None and not load.kept:
            draft.set_state(sync, _state_before(draft, sync, load))
            draft.note_watermark(sync, "rollback", request=info.request)
    return info


def _undo_activations(draft: Draft, activations: list[Request], own_number: int) -> Changes:
    if not activations:
        return Changes()
    first = activations[0].info.request
    if first <= draft.entry.baseline:
        raise _too_old(first, "the change log no longer holds its images")
    return undo(draft, first, own_number)


def _return_to_inbound(draft: Draft, loads: list[Request]) -> None:
    """A load that the source cannot give again waits for another activation. The others just go."""
    gone = {load.info.request for load in loads if not load.kept}
    waiting: dict[int, WaitingLoad] = {
        load.request: load for load in draft.entry.waiting if load.request not in gone
    }
    for kept in (load.kept for load in loads if load.kept and load.kept.request not in waiting):
        if not all(draft.storage.stat(file.path) for file in kept.files):
            raise _too_old(
                kept.request, "its records are past `retention` and the source cannot give them again"
            )
        if kept.form != draft.entry.layout.form:
            raise _too_old(
                kept.request, "the columns have changed since, and the source cannot give it again"
            )
        waiting[kept.request] = kept
    draft.update(waiting=tuple(waiting[number] for number in sorted(waiting)))


def _restore_files(draft: Draft, loads: list[Request], own_number: int) -> Changes:
    first = loads[0]
    if any(load.kept for load in loads):
        raise Refused(
            f"The source cannot give request {first.info.request} again, and only merge mode has an inbound "
            "table for it to wait in.",
            "Reload with `lakemark run --full`.",
        )
    before = _entry_before(draft, first)
    if before is None or before.layout.key or not all(draft.storage.stat(file.path) for file in before.files):
        raise _too_old(first.info.request, "the table's files from before it are gone")
    _refuse_unprotecting(draft, before, first)
    changes = sum(
        (Changes(inserted=load.info.deleted, deleted=load.info.inserted) for load in loads), Changes()
    )
    draft.update(
        files=before.files,
        layout=before.layout if before.layout.columns else draft.entry.layout,
        baseline=own_number,
    )
    return changes


def _state_before(draft: Draft, sync: str, load: Request) -> SyncState:
    if (before := _entry_before(draft, load)) is not None:
        state = before.syncs.get(sync, SyncState())
        if state.error_stack:
            _refuse_unprotecting(draft, before, load)
        now = {column.name: column.protection for column in draft.entry.layout.live}
        has_lost_values = any(
            now.get(column.name, "dropped") != column.protection for column in before.layout.live
        )
        if has_lost_values and state.definition:
            # The old definition must not pass for that of the rows.
            return replace(state, definition=state.definition | {"set of columns": "changed"})
        return state
    state = draft.entry.syncs[sync]
    # A sync without a watermark reads all rows on every run, and starts its sums again.
    if draft.entry.layout.aggregates("sum") and state.position:
        raise _too_old(load.info.request, "the watermark from before it is past `retention`")
    # Without the old watermark the next run has to read everything, as after a changed definition.
    return replace(state, definition=state.definition | {LOST_WATERMARK: "lost"}, watermark=None)


def _refuse_unprotecting(draft: Draft, before: Entry, load: Request) -> None:
    plain = {column.name for column in before.layout.columns if not column.protection}
    for column in draft.entry.layout.columns:
        if column.protection and column.name in plain:
            raise _too_old(load.info.request, f"it would bring back the plain values of `{column.name}`")


def _entry_before(draft: Draft, request: Request) -> Entry | None:
    return draft.ledger.find_entry(request.before) if request.before else Entry()


def _too_old(number: int, why: str) -> Refused:
    return Refused(f"Request {number} cannot be rolled back: {why}.", "Reload with `lakemark run --full`.")
