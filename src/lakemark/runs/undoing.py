"""Says which of the loads that a rollback takes along could not be read again from their files."""

from collections.abc import Iterator
from dataclasses import replace

from lakemark.lake.entry import Entry, Request, SyncState
from lakemark.lake.ledger import Ledger
from lakemark.results import RequestInfo
from lakemark.runs.environment import Environment
from lakemark.sources.protocol import Position
from lakemark.store.rollback import requests_to_undo


def undone_by(environment: Environment, ledger: Ledger, entry: Entry, number: int) -> list[RequestInfo]:
    """Each sync's last load names the `lost_files` of all its loads, bar those that `number` itself names."""
    undone = requests_to_undo(ledger, entry, number)
    named = {number, *(each for r in undone if r.info.request == number for each in r.info.covers)}
    lost = {}
    for name in environment.feeders.get(ledger.table, []):
        loads = [r for r in undone if r.info.kind == "load" and r.info.sync == name]
        if all(load.info.request in named or load.kept for load in loads):
            continue
        sync, now = environment.config.syncs[name], entry.syncs.get(name, SyncState()).position
        restored = _position_before(ledger, name, loads[0]) or {}
        others = _steps(ledger, name, loads, now, named)
        lost[loads[-1].info.request] = environment.source(sync.source).lost_files(sync, restored, others, now)
    return [replace(each.info, lost_files=lost.get(each.info.request, [])) for each in undone]


def _steps(
    ledger: Ledger, sync: str, loads: list[Request], after: Position, named: set[int]
) -> Iterator[tuple[Position, Position]]:
    """The positions before and after each load that is not named, the latest first."""
    for load in reversed(loads):
        before = _position_before(ledger, sync, load)
        if load.info.request not in named:
            # Past `retention`, any file may be this load's.
            yield before or {}, after
        after = after if before is None else before


def _position_before(ledger: Ledger, sync: str, load: Request) -> Position | None:
    entry = ledger.find_entry(load.before) if load.before else Entry()
    return entry.syncs.get(sync, SyncState()).position if entry else None
