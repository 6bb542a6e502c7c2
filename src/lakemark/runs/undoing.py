"""Keeps a rollback from taking along other loads whose files could not be read again."""

from collections.abc import Iterator

from lakemark.errors import Refused
from lakemark.lake.entry import Entry, Request, SyncState
from lakemark.lake.ledger import Ledger
from lakemark.runs.environment import Environment
from lakemark.sources.protocol import Position
from lakemark.store.rollback import requests_to_undo

_MOST_NAMED = 20


def checked_undoing(environment: Environment, ledger: Ledger, entry: Entry, number: int) -> list[Request]:
    """The requests that a rollback undoes. Only the loads that `number` itself names may be lost for good."""
    undone = requests_to_undo(ledger, entry, number)
    named = {number, *(each for r in undone if r.info.request == number for each in r.info.covers)}
    for name in environment.feeders.get(ledger.table, []):
        loads = [r for r in undone if r.info.kind == "load" and r.info.sync == name]
        if all(load.info.request in named or load.kept for load in loads):
            continue
        sync, now = environment.config.syncs[name], entry.syncs.get(name, SyncState()).position
        restored = _position_before(ledger, name, loads[0]) or {}
        others = _steps(ledger, name, loads, now, named)
        if lost := environment.source(sync.source).lost_files(sync, restored, others, now):
            more = f" and {len(lost) - _MOST_NAMED:,} more" if len(lost) > _MOST_NAMED else ""
            raise Refused(
                f"Rolling back request {number} also undoes other loads of `{name}`, and these files of theirs "
                f"are gone or overwritten: {', '.join(lost[:_MOST_NAMED])}{more}.",
                "Nothing was changed. Put them back, under any name that `object` matches, so that the next "
                "run loads them again. To give them up, roll the requests back one by one, the latest first.",
            )
    return undone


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
