"""Turns times and successes into jobs, does them, and follows the configuration file as it changes."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from lakemark.errors import LakemarkError, Refused, TableHeld
from lakemark.frozen import frozen
from lakemark.names import find_name
from lakemark.project import Project
from lakemark.results import Progress, RunResult
from lakemark.runs.alerts import alert
from lakemark.scheduling.outline import Outline
from lakemark.scheduling.queue import Job, Kind, Queue
from lakemark.scheduling.times import Schedule

log = logging.getLogger(__name__)

RETRY_WHEN_HELD = timedelta(seconds=30)
SECONDS_BETWEEN_LOOKS = 1
#: Together they stay under the ten seconds after which a container is killed.
SECONDS_TO_FINISH, SECONDS_TO_WIND_DOWN = 5, 3


class _Cancelled(KeyboardInterrupt):
    """The engine takes it as it takes Ctrl-C: nothing is committed, and finished slices are kept."""


@frozen
class Outcome:
    kind: Kind
    at: datetime
    result: RunResult


class Scheduler:
    def __init__(self, project: Project) -> None:
        self.outline = Outline(project)
        self.queue = Queue(self._do)
        #: Why the file as it now stands is not in use.
        self.problem: str | None = None
        #: How each sync's latest job ended. Skipped runs and activations leave no other record.
        self.outcomes: dict[str, Outcome] = {}
        self.listeners: list[Callable[[Job, RunResult], None]] = []
        self._skipped: set[str] = set()
        self._reloading = threading.Lock()
        self._stopping = threading.Event()
        self._file: bytes | None = None
        # Timers only add to the queue. On one thread, those that fall due together fire in the order of their ids.
        self._timers = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},
            job_defaults={"coalesce": True, "misfire_grace_time": None},
        )

    @property
    def project(self) -> Project:
        return self.outline.project

    def start(self) -> None:
        self._timers.start(paused=True)
        self._timers.add_jobstore("memory", "schedules")
        with self._reloading:
            self._set_timers()
        threading.Thread(target=self._watch, name="watch", daemon=True).start()

    def stop(self) -> bool:
        """False if a run is still at work. Ending the process all the same loses nothing."""
        self._stopping.set()
        self.queue.close()
        with self._reloading:
            if self._timers.running:
                self._timers.shutdown()
        if self.queue.wait_until_idle(SECONDS_TO_FINISH):
            return True
        self.queue.cancel()
        return self.queue.wait_until_idle(SECONDS_TO_WIND_DOWN)

    def run_now(self, name: str, *, full: bool = False, allow_deletes: bool = False) -> None:
        if any(job.sync == name and job.kind == "run" and job.running for job in self.queue.jobs()):
            raise Refused(f"`{name}` is already running.", "Wait until it has ended.")
        job = self.outline.job("run", name)
        job.by_hand, job.full, job.allow_deletes = True, full, allow_deletes
        self.queue.add([job])

    @contextmanager
    def asking(self, source: str, project: Project | None = None) -> Iterator[Project]:
        """The project, held to one of the source's `connections`, for a plan, a preview or a look-up."""
        project = project or self.project
        if (name := find_name(source, project.config.sources)) is None:
            yield project
            return
        with self.queue.borrowed(name, project.config.sources[name].connections):
            yield _held_to(project, name, 1)

    def next_times(self) -> dict[tuple[Kind, str], datetime]:
        return {timer.args: timer.next_run_time for timer in self._timers.get_jobs("schedules")}

    def reload(self) -> None:
        """Take up the file if it has changed. Runs under way end by the definitions they began with."""
        if (path := self.project.path) is None:
            return
        with self._reloading:
            try:
                content = path.read_bytes()
            except OSError:
                content = b""
            if content == self._file:
                return
            self._file = content
            try:
                outline = Outline(Project.open(path))
            except LakemarkError as error:
                self.problem = str(error)
                log.warning("The last good configuration stays in use. %s", error)
                return
            self.problem, previous = None, self.project.config
            if outline.project.config != previous:
                self.outline = outline
                self._set_timers()
                log.info("Took up the changes to %s.", path.name)

    def _watch(self) -> None:
        while not self._stopping.wait(SECONDS_BETWEEN_LOOKS):
            self.reload()
            # APScheduler sleeps by a clock that stands still while the machine is suspended.
            self._timers.wakeup()

    def _set_timers(self) -> None:
        if not self._timers.running:
            return
        self._timers.pause()
        kept = {
            (*timer.args, timer.trigger.text, timer.trigger.zone): timer.next_run_time
            for timer in self._timers.get_jobs("schedules")
        }
        self._timers.remove_all_jobs("schedules")
        now = datetime.now(UTC)
        for place, (kind, name, schedule) in enumerate(self.outline.schedules):
            due = kept.get((kind, name, schedule.text, schedule.zone)) or self._first(
                kind, name, schedule, now
            )
            self._timers.add_job(
                self._fall_due,
                schedule,
                (kind, name),
                id=f"{place:09}",
                jobstore="schedules",
                next_run_time=due,
            )
        self._timers.resume()

    def _first(self, kind: Kind, name: str, schedule: Schedule, now: datetime) -> datetime:
        """The lake says what was missed, so the scheduler keeps no state of its own."""
        project, since = self.project, None
        with suppress(LakemarkError):
            if kind == "run":
                runs = project.runs(name, limit=1)
                held = runs and runs[0].result.status == "held"
                since = project.status(name)[0].last_run if held else runs[0].started if runs else None
            else:
                requests = project.table(project.config.table_of(name)).requests()
                since = next((request.at for request in requests if request.status == "waiting"), None)
        return schedule.first(since, now)

    def _fall_due(self, kind: Kind, name: str) -> None:
        outline = self.outline
        if name in outline.needs:
            names = outline.with_prerequisites(name) if kind == "run" else [name]
            self.queue.add(outline.job(kind, each) for each in names)

    def _do(self, job: Job) -> None:
        outline = self.outline
        if job.sync not in outline.needs:
            return
        try:
            result = self._run(outline, job) if job.kind == "run" else _activate(outline.project, job)
        except _Cancelled:
            result = RunResult(
                job.sync, "skipped", error=f"`{job.sync}` was stopped. What it had committed stays."
            )
        except Exception as error:
            result = _failure(outline.project, job, error)
        self.outcomes[job.sync] = Outcome(job.kind, datetime.now(UTC), result)
        log.info("%s", result.error or _summary(job, result))
        for warning in result.warnings:
            log.warning("%s: %s", job.sync, warning)
        if result.status == "ok" and (job.kind == "run" or result.request):
            self._start_followers(job)
        elif result.status == "held" and not job.by_hand:
            self._timers.add_job(
                self._fall_due,
                args=(job.kind, job.sync),
                id=f"{job.kind} {job.sync}",
                replace_existing=True,
                next_run_time=datetime.now(UTC) + RETRY_WHEN_HELD,
            )
        for listener in self.listeners:
            listener(job, result)

    def _run(self, outline: Outline, job: Job) -> RunResult:
        if not job.by_hand and (need := self._unmet_need(outline, job.sync)):
            self._skipped.add(job.sync)
            error = (
                f"`{job.sync}` was skipped, because `{need}` did not succeed. It runs as soon as that does."
            )
            return RunResult(job.sync, "skipped", error=error)
        self._skipped.discard(job.sync)

        def note(progress: Progress) -> None:
            job.progress = progress
            if job.cancelled:
                raise _Cancelled

        project = _held_to(outline.project, job.source, job.share)
        return project.run(job.sync, full=job.full, allow_deletes=job.allow_deletes, progress=note)[0]

    def _unmet_need(self, outline: Outline, name: str) -> str | None:
        project = outline.project
        for need in outline.needs[name]:
            # A table that is only read may have been filled by other means than a run.
            good = ("ok",) if need in project.config.syncs[name].after else ("ok", "never")
            if need in self._skipped or project.status(need)[0].status not in good:
                return need
        return None

    def _start_followers(self, job: Job) -> None:
        outline = self.outline
        syncs = outline.project.config.syncs
        followers = outline.followers.get(job.sync, [])
        names = [name for name in followers if not syncs[name].schedule or name in self._skipped]
        self.queue.add((outline.job("run", name) for name in names), job.turn)


def _held_to(project: Project, source: str | None, connections: int) -> Project:
    config = project.config
    if source not in config.sources:
        return project
    sources = {
        **config.sources,
        source: config.sources[source].model_copy(update={"connections": connections}),
    }
    return Project(config.model_copy(update={"sources": sources}), project.path)


def _activate(project: Project, job: Job) -> RunResult:
    done = project.table(job.table).activate()
    return RunResult(
        job.sync,
        "ok",
        request=done[-1].request if done else None,
        inserted=sum(request.inserted for request in done),
        updated=sum(request.updated for request in done),
        deleted=sum(request.deleted for request in done),
    )


def _failure(project: Project, job: Job, error: Exception) -> RunResult:
    """A run calls `on_failure` by itself. This is for activations, and for what fails before a run begins."""
    message = str(LakemarkError(f"The {job.kind} of `{job.sync}` failed: {error}"))
    if isinstance(error, TableHeld):
        return RunResult(job.sync, "held", error=message)
    result, target = RunResult(job.sync, "failed", error=message), project.config.syncs[job.sync].on_failure
    trouble = target and alert(target, result, project.config.folder)
    return replace(result, warnings=[trouble]) if trouble else result


def _summary(job: Job, result: RunResult) -> str:
    did = f"read {result.read:,} rows in {result.seconds:g} s" if job.kind == "run" else "was activated"
    changes = f"{result.inserted:,} inserted, {result.updated:,} updated, {result.deleted:,} deleted"
    return f"`{job.sync}` {did}: {changes}."
