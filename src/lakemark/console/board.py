"""The state of every sync, read in the background so that no page waits for hundreds of ledgers."""

import threading
import time
from datetime import UTC, datetime, timedelta

from lakemark.errors import LakemarkError
from lakemark.frozen import frozen
from lakemark.project import Project
from lakemark.results import SyncStatus
from lakemark.scheduling.scheduler import Scheduler

_RECENT_RUNS = 16
#: A reading stays good for this long for each sync of the project, which bounds the share of time spent reading.
_SECONDS_PER_SYNC = 0.06


@frozen
class Reading:
    status: SyncStatus
    last_success: datetime | None
    #: Start, status, rows read and seconds; oldest first.
    recent: list[tuple[datetime, str, int, float]]

    @property
    def lag(self) -> float | None:
        return None if self.last_success is None else (datetime.now(UTC) - self.last_success).total_seconds()

    def is_late(self, max_lag: timedelta | None) -> bool:
        return max_lag is not None and (self.lag is None or self.lag > max_lag.total_seconds())


class Board:
    """It reads only while someone asks."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._readings: dict[str, Reading] = {}
        self._read_at: dict[str, float] = {}
        self._wanted_since = 0.0
        self._is_reading = False
        self._changed = threading.Condition()
        scheduler.listeners.append(lambda job, _: self.outdate(job.table))

    def readings(self, patience: float) -> dict[str, Reading]:
        """What is known after at most `patience` seconds. A sync that was never read is left out."""
        with self._changed:
            count = len(self._scheduler.project.config.syncs)
            self._wanted_since = time.monotonic() - count * _SECONDS_PER_SYNC
            if not self._is_reading:
                self._is_reading = True
                threading.Thread(target=self._read_stale, name="board", daemon=True).start()
            self._changed.wait_for(lambda: not self._is_reading, patience)
            return dict(self._readings)

    def outdate(self, table: str) -> None:
        with self._changed:
            for name in self._scheduler.project.config.feeders_of(table):
                self._read_at.pop(name, None)

    def _read_stale(self) -> None:
        never = float("-inf")
        while True:
            with self._changed:
                project = self._scheduler.project
                name = min(
                    project.config.syncs, key=lambda name: self._read_at.get(name, never), default=None
                )
                if name is None or self._read_at.get(name, never) >= self._wanted_since:
                    self._is_reading = False
                    self._changed.notify_all()
                    return
                self._read_at[name] = time.monotonic()
            reading = read(project, name)
            with self._changed:
                self._readings[name] = reading


def read(project: Project, name: str) -> Reading:
    """One damaged table shows as failed, and hides no other."""
    try:
        [status] = project.status(name)
        success = None if status.lag is None else datetime.now(UTC) - timedelta(seconds=status.lag)
        runs = reversed(project.runs(name, _RECENT_RUNS))
    except Exception as error:
        problem = str(LakemarkError(str(error)))
        table = project.config.table_of(name)
        return Reading(SyncStatus(name, table, "failed", None, 0, None, None, False, 0, 0, problem), None, [])
    recent = [(run.started, str(run.result.status), run.result.read, run.result.seconds) for run in runs]
    return Reading(status, success, recent)
