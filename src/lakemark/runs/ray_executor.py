"""Runs tasks on a Ray cluster. Workers read the source and write to the lake; the driver sees only descriptions."""

import logging
import pickle
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from lakemark import redaction
from lakemark.errors import LakemarkError
from lakemark.frozen import frozen
from lakemark.runs.ray_cluster import connect
from lakemark.store.tasks import Result, Stopped, Task, Tick

log = logging.getLogger(__name__)

_ATTEMPTS = 4
_REPORT_SECONDS = 0.25
#: Tasks that wait for a core are what makes a cluster grow.
_QUEUED_PER_CORE = 2


@frozen
class _Report:
    """What a worker sends while it runs a task. The last one has the result or the error."""

    #: All rows so far, so that a second attempt does not count them again.
    rows: int
    lines: list[tuple[int, str]]
    is_last: bool = False
    result: Any = None
    error: Exception | None = None


@dataclass
class _Running:
    index: int
    attempt: int = 1
    rows: int = 0


class RayExecutor:
    def __init__(self) -> None:
        self._ray = connect()
        # Ray's own retries would replay a task's reports, which differ from one attempt to the next.
        self._work = self._ray.remote(max_retries=0, scheduling_strategy="SPREAD")(_work)

    def run(self, tasks: Sequence[Task[Result]], limit: int | None, tick: Tick) -> list[Result]:
        ray = self._ray
        results: dict[int, Result] = {}
        running: dict[Any, _Running] = {}
        unstarted = iter(range(len(tasks)))
        try:
            while len(results) < len(tasks):
                room = limit or _QUEUED_PER_CORE * max(1, int(self._cores()))
                while len(running) < room and (index := next(unstarted, None)) is not None:
                    running[self._start(tasks[index])] = _Running(index)
                for reports in ray.wait([*running], timeout=_REPORT_SECONDS)[0]:
                    state = running[reports]
                    try:
                        report: _Report = ray.get(next(reports))
                    except ray.exceptions.RayError as error:
                        del running[reports]
                        self._check_worth_repeating(error, state.attempt)
                        running[self._start(tasks[state.index])] = replace(state, attempt=state.attempt + 1)
                        continue
                    for level, line in report.lines:
                        log.log(level, "%s", line)
                    if report.is_last:
                        del running[reports]
                        results[state.index] = report.result
                    if report.error:
                        raise report.error
                    tick(max(0, report.rows - state.rows))
                    state.rows = max(state.rows, report.rows)
        finally:
            self._stop([*running])
        return [results[index] for index in range(len(tasks))]

    def _cores(self) -> float:
        return float(self._ray.cluster_resources().get("CPU", 0))

    def _start(self, task: Task[Any]) -> Any:
        pickled = self._ray.cloudpickle.dumps(task)
        secrets = [secret for secret in redaction.known_secrets() if secret.encode() in pickled]
        return self._work.remote(pickled, secrets)

    def _check_worth_repeating(self, error: Exception, attempt: int) -> None:
        """A task's own errors come in its last report, so this one is the cluster's."""
        kinds = self._ray.exceptions
        if isinstance(error, kinds.RayTaskError):
            raise LakemarkError(
                f"A Ray worker cannot run the task: {str(error.cause).strip().splitlines()[-1]}.",
                "Install the same Lakemark, with the same extras, on every node.",
            ) from None
        if attempt == _ATTEMPTS:
            raise LakemarkError(
                f"A task lost its Ray worker {attempt} times, last with {type(error).__name__}.",
                "Check the nodes' free memory and Ray's logs, and run again.",
            ) from None
        log.info("A task lost its Ray worker (%s). Running it again.", type(error).__name__)

    def _stop(self, running: list[Any]) -> None:
        """Nothing may still read the source or write to the lake when the run clears up or tries again."""
        for reports in running:
            self._ray.cancel(reports)
        for reports in running:
            with suppress(self._ray.exceptions.RayError):
                self._ray.get(reports.completed())


def _work(pickled: bytes, secrets: list[str]) -> Iterator[_Report]:
    """On a worker. The task has a thread of its own, so that this one can report and be cancelled."""
    for secret in secrets:
        redaction.register_secret(secret)
    task, stopping, rows = pickle.loads(pickled), threading.Event(), 0

    def tick(more: int) -> None:
        nonlocal rows
        if stopping.is_set():
            raise Stopped
        rows += more

    with _Lines.collected() as lines, ThreadPoolExecutor(1) as pool:
        try:
            future = pool.submit(task, tick)
            while not wait([future], _REPORT_SECONDS).done:
                yield _Report(rows, lines.taken())
        finally:
            stopping.set()
        if error := future.exception():
            log.debug("The fault's origin on a worker:", exc_info=error)
            yield _Report(rows, lines.taken(), True, error=_fit_to_send(error))
        else:
            yield _Report(rows, lines.taken(), True, future.result())


def _fit_to_send(error: BaseException) -> Exception:
    """The error itself, unless it holds a secret or would not arrive whole."""
    text = redaction.redact(str(error))
    with suppress(Exception):
        if isinstance(error, Exception) and str(pickle.loads(pickle.dumps(error))) == text:
            return error
    return RuntimeError(f"{type(error).__name__}: {text}")


class _Lines(logging.Handler):
    """A task's log, for the run's journal on the driver."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[tuple[int, str]] = []

    @classmethod
    @contextmanager
    def collected(cls) -> Iterator["_Lines"]:
        package, handler = logging.getLogger("lakemark"), cls()
        package.setLevel(1)
        package.propagate = False
        package.addHandler(handler)
        try:
            yield handler
        finally:
            package.removeHandler(handler)

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append((record.levelno, redaction.redact(self.format(record))))

    def taken(self) -> list[tuple[int, str]]:
        return [self._lines.pop(0) for _ in range(len(self._lines))]
