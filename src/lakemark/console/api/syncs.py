"""The overview, and one sync's page."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import Field

from lakemark.console.board import Board, Reading, read
from lakemark.console.editing.variables import concealer
from lakemark.frozen import frozen
from lakemark.names import match_name
from lakemark.results import SyncPlan, WatermarkEntry
from lakemark.scheduling.queue import Job, Kind
from lakemark.scheduling.scheduler import Scheduler

_PATIENCE = 0.25
_MOST_ENTRIES = 1000

Limit = Annotated[int, Field(ge=1, le=_MOST_ENTRIES)]


@frozen
class SyncsApi:
    scheduler: Scheduler
    board: Board

    def overview(self) -> dict[str, Any]:
        project = self.scheduler.project
        # Jobs first: one that ends in between shows as running once more, and never with an old status.
        jobs, times = self._jobs(), self.scheduler.next_times()
        readings = self.board.readings(_PATIENCE)
        return {
            "project": project.config.folder.name,
            "now": datetime.now(UTC),
            "problem": self.scheduler.problem,
            "editable": project.path is not None,
            "syncs": [self._line(name, readings.get(name), jobs, times) for name in project.config.syncs],
        }

    def sync(self, name: str, limit: Limit = 30) -> dict[str, Any]:
        project, name, jobs = self.scheduler.project, self._named(name), self._jobs()
        line = self._line(name, read(project, name), jobs, self.scheduler.next_times())
        runs = project.runs(name, limit + 1)
        increment = project.config.syncs[name].incremental
        return line | {
            "now": datetime.now(UTC),
            "editable": project.path is not None,
            "followers": self.scheduler.outline.followers[name],
            "fields": increment.fields if increment and increment.type in ("any", "twin") else (),
            "runs": [{"started": run.started, **vars(run.result)} for run in runs[:limit]],
            "more": len(runs) > limit and limit < _MOST_ENTRIES,
        }

    def log(self, name: str, started: datetime, limit: Limit = 30) -> dict[str, list[str]]:
        runs = self.scheduler.project.runs(name, limit + 10)
        return {"log": next((run.log for run in runs if run.started == started), [])}

    def plan(self, name: str, full: bool = False) -> SyncPlan:
        with self.scheduler.asking(self._source_of(name)) as project:
            return project.plan(name, full=full)[0]

    def watermarks(self, name: str) -> list[WatermarkEntry]:
        return self.scheduler.project.watermark(name).history(_MOST_ENTRIES)[::-1]

    def run(self, name: str, full: bool = False, allow_deletes: bool = False) -> None:
        self.scheduler.run_now(self._named(name), full=full, allow_deletes=allow_deletes)

    def stop(self, name: str) -> None:
        self.scheduler.queue.cancel(self._named(name))

    def set_watermark(self, name: str, value: str | dict[str, str]) -> WatermarkEntry:
        with self.scheduler.asking(self._source_of(name)) as project:
            return self._noted(project.watermark(name).set(value))

    def reset_watermark(self, name: str) -> WatermarkEntry:
        return self._noted(self.scheduler.project.watermark(name).reset())

    def _noted(self, entry: WatermarkEntry) -> WatermarkEntry:
        self.board.outdate(self.scheduler.project.config.table_of(entry.sync))
        return entry

    def _named(self, name: str) -> str:
        return match_name(name, self.scheduler.project.config.syncs, "sync")

    def _source_of(self, name: str) -> str:
        return self.scheduler.project.config.syncs[self._named(name)].source

    def _jobs(self) -> dict[str, Job]:
        return {job.sync: job for job in sorted(self.scheduler.queue.jobs(), key=lambda job: job.running)}

    def _line(
        self,
        name: str,
        reading: Reading | None,
        jobs: dict[str, Job],
        times: dict[tuple[Kind, str], datetime],
    ) -> dict[str, Any]:
        outline, job = self.scheduler.outline, jobs.get(name)
        config = outline.project.config
        sync = config.syncs[name]
        line: dict[str, Any] = {
            "sync": name,
            "table": config.table_of(name),
            "source": sync.source,
            "object": sync.object and concealer(outline.project.path)(sync.object),
            "needs": outline.needs[name],
            "schedule": sync.schedule,
            "time_zone": config.time_zone,
            "next_run": times.get(("run", name)),
            "next_activation": times.get(("activation", name)),
            "job": job and {"running": job.running, "stopping": job.cancelled, "progress": job.progress},
            "status": "loading",
            "recent": [],
        }
        if reading is None:
            return line
        line |= vars(reading.status)
        line |= {"lag": reading.lag, "late": reading.is_late(sync.max_lag), "recent": reading.recent}
        outcome, last_run = self.scheduler.outcomes.get(name), reading.status.last_run
        if outcome and outcome.result.status != "ok" and (last_run is None or outcome.at > last_run):
            line |= {"status": outcome.result.status, "error": outcome.result.error}
        return line
