"""Heavy work as picklable tasks, and the threads that run them by default."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import Protocol, TypeVar

Result = TypeVar("Result")

#: A task calls this with the rows it has just handled. It raises when the run is being stopped.
Tick = Callable[[int], None]
#: Reads and writes files in the lake, and returns only their descriptions. Running it twice must do no harm.
Task = Callable[[Tick], Result]


class Executor(Protocol):
    def run(self, tasks: Sequence[Task[Result]], limit: int | None, tick: Tick) -> list[Result]:
        """The results in the order of the tasks, with at most `limit` running at once (None: one a core).

        The first failure stops the rest, and is raised once they have ended.
        """


class Stopped(BaseException):
    """Ends a task whose run has already failed."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Threads:
    def run(self, tasks: Sequence[Task[Result]], limit: int | None, tick: Tick) -> list[Result]:
        stopping = threading.Event()

        def checked_tick(rows: int) -> None:
            if stopping.is_set():
                raise Stopped
            tick(rows)

        if len(tasks) < 2 or limit == 1:
            return [task(tick) for task in tasks]
        with ThreadPoolExecutor(limit or cores(), thread_name_prefix="lakemark") as pool:
            futures = [pool.submit(copy_context().run, task, checked_tick) for task in tasks]
            try:
                for future in sorted(wait(futures, return_when=FIRST_EXCEPTION).done, key=futures.index):
                    future.result()
                return [future.result() for future in futures]
            finally:
                stopping.set()
                pool.shutdown(cancel_futures=True)
