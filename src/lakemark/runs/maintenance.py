"""Upkeep of a table, by hand or when a run finds it due."""

from datetime import UTC, datetime, timedelta

from lakemark.config.project import LAKE_SOURCE
from lakemark.config.sync import Retention
from lakemark.errors import LakemarkError
from lakemark.lake.entry import SyncState
from lakemark.lake.ledger import Ledger
from lakemark.lake.run_log import RunLog
from lakemark.results import Upkeep
from lakemark.runs.environment import Environment
from lakemark.store.draft import Draft, drafting
from lakemark.store.recovery import require_intact
from lakemark.store.upkeep import (
    compact,
    needs_cleaning,
    needs_compaction,
    purge_log,
    remove_expired,
    trim_log,
)


def maintain(environment: Environment, table: str, *, purge: bool) -> Upkeep:
    ledger = environment.ledger(table)
    with drafting(ledger, environment.workshop(table)) as draft:
        before, stored = len(draft.entry.files) + len(draft.entry.log), _stored(ledger)
        if draft.entry.number or draft.head.condition != "intact":
            require_intact(draft)
            if purge:
                purge_log(draft)
            _clean(environment, draft, eagerly=True, purge=purge)
        for sync in environment.feeders.get(table, []):
            RunLog(ledger.storage, sync).bundle()
        removed = [stored[path] for path in stored.keys() - _stored(ledger).keys()]
        return Upkeep(
            table, before, len(draft.entry.files) + len(draft.entry.log), len(removed), sum(removed)
        )


def maintain_if_due(environment: Environment, committed: Draft) -> None:
    """The run has succeeded, so a fault here is only worth a warning."""
    ledger, entry, workshop = committed.ledger, committed.entry, committed.workshop
    is_due = needs_cleaning(entry, _retention(environment, ledger.table).versions)
    # In an object store, a commit of its own costs more requests than a few small files do.
    is_worth_it = ledger.storage.is_local or len(entry.files) + len(entry.log) > 10
    if not (is_due or (is_worth_it and needs_compaction(entry, workshop.sizing))):
        return
    try:
        head = ledger.head()
        if head.condition == "intact" and head.published:
            draft = Draft(ledger, head, workshop, committed.folder)
            if is_due:
                _clean(environment, draft, eagerly=False, purge=False)
            else:
                compact(draft, eagerly=False)
                draft.commit(data_change=False)
            committed.warnings += draft.warnings
    except (LakemarkError, OSError) as error:
        committed.warnings.append(f"The run is committed, but the upkeep after it failed: {error}")


def _clean(environment: Environment, draft: Draft, *, eagerly: bool, purge: bool) -> None:
    table = draft.ledger.table
    retention = _retention(environment, table)
    if retention.log is not None:
        trim_log(
            draft,
            retention.log,
            _fetched_by_all(environment, table, draft.entry.last_request),
            eagerly=eagerly,
        )
    only_compacts = draft.entry == draft.head.entry
    compact(draft, eagerly=eagerly)
    draft.update(maintained=datetime.now(UTC), commits_since_upkeep=0)
    draft.commit(data_change=not only_compacts)
    if not draft.warnings:
        remove_expired(draft.ledger, draft.entry, timedelta(0) if purge else retention.versions)


def _retention(environment: Environment, table: str) -> Retention:
    """The longest that any of the table's syncs asks for."""
    wishes = [environment.config.syncs[sync].retention for sync in environment.feeders.get(table, [])] or [
        Retention()
    ]
    logs = [wish.log for wish in wishes if wish.log is not None]
    return Retention(
        versions=max(wish.versions for wish in wishes), log=max(logs) if len(logs) == len(wishes) else None
    )


def _fetched_by_all(environment: Environment, table: str, latest: int) -> int:
    consumers = [
        name
        for name, sync in environment.config.syncs.items()
        if (sync.source, sync.object) == (LAKE_SOURCE, table)
    ]
    states = (environment.ledger_of(name).head().entry.syncs.get(name, SyncState()) for name in consumers)
    # One that has not begun will start from the rows, not from the log.
    return min((int(state.position.get("request", latest)) for state in states), default=latest)


def _stored(ledger: Ledger) -> dict[str, int]:
    folders = (ledger.table, ledger.log_folder, ledger.inbound_folder, ledger.path(""))
    return {file.path: file.size for folder in folders for file in ledger.storage.list(folder.rstrip("/"))}
