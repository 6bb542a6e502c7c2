"""What the ledger and the run log say about a project, without asking any source."""

from collections.abc import Iterable
from datetime import UTC, datetime

from lakemark.lake.entry import SyncState
from lakemark.lake.ledger import LEDGER_FOLDER
from lakemark.lake.run_log import RunLog
from lakemark.results import RunRecord, SyncStatus
from lakemark.runs.environment import Environment


def status_of(environment: Environment, name: str) -> SyncStatus:
    ledger, max_lag = environment.ledger_of(name), environment.config.syncs[name].max_lag
    entry, latest = ledger.head().entry, RunLog(environment.storage, name).latest()
    state = entry.syncs.get(name, SyncState())
    lag = datetime.now(UTC) - latest.last_success if latest and latest.last_success else None
    return SyncStatus(
        sync=name,
        table=ledger.table,
        status=latest.run.result.status if latest else "never",
        last_run=latest.run.started if latest else None,
        rows=entry.rows,
        watermark=state.watermark,
        lag=None if lag is None else round(lag.total_seconds(), 3),
        late=max_lag is not None and (lag is None or lag > max_lag),
        waiting=len(entry.waiting),
        diverted=sum(file.rows for file in state.error_stack),
        error=latest.run.result.error if latest else None,
    )


def runs_of(environment: Environment, names: Iterable[str], limit: int | None) -> list[RunRecord]:
    runs = [run for name in names for run in RunLog(environment.storage, name).newest_first(limit)]
    return sorted(runs, key=lambda run: run.started, reverse=True)[:limit]


def table_names(environment: Environment) -> list[str]:
    """The configured tables, and then others that the lake holds."""
    return list(
        dict.fromkeys([*environment.feeders, *sorted(environment.storage.folders(f"{LEDGER_FOLDER}/tables"))])
    )
