"""Runs in processes of their own, to be killed or to race."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

from lakemark.config.project import ProjectConfig
from lakemark.project import Project
from lakemark.results import RunResult
from lakemark.store.staging import Sizing

_PATIENCE = 120
#: Importing takes longer than a run, so all children are forked from one process that has done it.
#: Arrow imports pandas wherever that is installed.
_IMPORTED_ONCE = ("__main__", "httpx", "pandas", "psycopg2", "pymysql", "sqlalchemy.dialects.postgresql")


@dataclass(frozen=True)
class Moment:
    """Just before a run's `nth` call of a method, which is named like `package.module:Class.method`."""

    method: str
    nth: int = 1
    #: Only calls with this in a text argument count.
    mentioning: str = ""


START = Moment("lakemark.project:Project.run")


@dataclass(frozen=True)
class Child:
    """A run that has been started and waits at a moment."""

    pipe: Connection

    def go_on(self) -> None:
        self.pipe.send(None)

    def ends_within(self, seconds: float) -> bool:
        return self.pipe.poll(seconds)

    def results(self) -> list[RunResult]:
        assert self.ends_within(_PATIENCE), "the run hangs"
        return list(self.pipe.recv())


@contextmanager
def small_slices(rows: int = 1000) -> Iterator[None]:
    """Have a few thousand rows read the way that millions are."""
    with patch("lakemark.runs.slicing.Sizing", partial(Sizing, rows=rows)):
        yield


@contextmanager
def paused(config: Mapping[str, Any], moment: Moment, slice_rows: int = 1000) -> Iterator[Child]:
    """The process is dead when the block has ended."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        [*_IMPORTED_ONCE, *(name for name in sys.modules if name.startswith("lakemark."))]
    )
    ours, theirs = context.Pipe()
    process = context.Process(target=_run, args=(config, moment, slice_rows, theirs))
    process.start()
    theirs.close()
    try:
        child = Child(ours)
        early = child.results()
        assert not early, f"the run ended before {moment}: {early}"
        yield child
    finally:
        process.kill()
        process.join()
        ours.close()


def kill_at(config: Mapping[str, Any], moment: Moment) -> None:
    with paused(config, moment):
        pass


def _run(config: Mapping[str, Any], moment: Moment, slice_rows: int, pipe: Connection) -> None:
    home, _, name = moment.method.rpartition(".")
    owner, calls = resolve_name(home), count(1)
    method: Callable[..., Any] = getattr(owner, name)

    def pausing(*arguments: Any, **options: Any) -> Any:
        texts = " ".join(argument for argument in arguments if isinstance(argument, str))
        if moment.mentioning in texts and next(calls) == moment.nth:
            pipe.send([])
            pipe.recv()
        return method(*arguments, **options)

    with patch.object(owner, name, pausing), small_slices(slice_rows):
        pipe.send(Project(ProjectConfig(**config)).run())
