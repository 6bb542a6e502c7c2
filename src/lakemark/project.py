"""A project: one configuration and its lake. Every command is a call on this class or on a `Table`.

What a run does not need is imported on first use, since start-up is most of an idle run.
"""

from collections.abc import Callable, Mapping
from dataclasses import field, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from lakemark.config.loading import load_config
from lakemark.config.project import ProjectConfig
from lakemark.config.sync import SyncConfig
from lakemark.config.values import Scalar
from lakemark.errors import ConfigError, LakemarkError
from lakemark.frozen import frozen
from lakemark.names import find_name, match_name
from lakemark.results import (
    Listing,
    Progress,
    RunRecord,
    RunResult,
    SyncPlan,
    SyncStatus,
    Upkeep,
    Verification,
    WatermarkEntry,
)
from lakemark.runs import reports
from lakemark.runs.environment import Environment, Options
from lakemark.runs.journal import announcer
from lakemark.runs.maintenance import maintain
from lakemark.runs.runner import Runner, dependencies, in_order, plan_sync
from lakemark.selection.relations import Description, Relation
from lakemark.selection.variables import names_in
from lakemark.sources.protocol import Memory, SourceObject
from lakemark.store.draft import lake_faults
from lakemark.store.tasks import Executor, Threads

if TYPE_CHECKING:
    from lakemark.table import Table

Engine = Literal["threads", "ray"]
Listener = Callable[[Progress], None]


class Project:
    def __init__(self, config: ProjectConfig, path: Path | None = None) -> None:
        self.config = config
        #: The file that the configuration was read from, if any.
        self.path = path
        self._environment = Environment(config)

    @classmethod
    def open(cls, path: str | PathLike[str] = "lakemark.yaml") -> "Project":
        return cls(load_config(Path(path)), Path(path).resolve())

    def __repr__(self) -> str:
        return f"<lakemark.Project: {len(self.config.syncs)} sync(s) into {self.config.lake}>"

    def run(
        self,
        *syncs: str,
        full: bool = False,
        allow_deletes: bool = False,
        parameters: Mapping[str, Scalar] | None = None,
        engine: Engine = "threads",
        progress: Listener | None = None,
        check: bool = False,
    ) -> list[RunResult]:
        """Run the syncs, or all, in dependency order. A failure is a result, unless `check` makes it an error."""
        options = Options(full, allow_deletes, self._checked(parameters))
        results = Runner(self._environment, options, _executor(engine), progress).run(syncs)
        if check and (errors := [result.error for result in results if result.error]):
            raise LakemarkError("\n".join(errors))
        return Listing(results)

    def plan(
        self, *syncs: str, full: bool = False, parameters: Mapping[str, Scalar] | None = None
    ) -> list[SyncPlan]:
        """What the next run would read and write. Nothing changes."""
        options = Options(full, parameters=self._checked(parameters))
        return Listing(
            plan_sync(self._environment, name, options) for name in in_order(self._environment, syncs)
        )

    def status(self, *syncs: str) -> list[SyncStatus]:
        names = [self._environment.sync_name(name) for name in syncs or self.config.syncs]
        with lake_faults(self._environment.storage):
            return Listing(reports.status_of(self._environment, name) for name in names)

    def runs(self, sync: str | None = None, limit: int | None = 100) -> list[RunRecord]:
        """Past runs with their logs, newest first."""
        names = [self._environment.sync_name(sync)] if sync else list(self.config.syncs)
        with lake_faults(self._environment.storage):
            return reports.runs_of(self._environment, names, limit)

    def dependencies(self) -> dict[str, list[str]]:
        """Each sync in the order of a run, with those that it needs."""
        return dependencies(self._environment)

    def watermark(self, sync: str) -> "Watermark":
        return Watermark(self._environment, self._environment.sync_name(sync))

    def verify(
        self,
        sync: str,
        repair: bool = False,
        allow_deletes: bool = False,
        parameters: Mapping[str, Scalar] | None = None,
        progress: Listener | None = None,
    ) -> Verification:
        """Compare source and table, keys and values. `repair` mends the table."""
        from lakemark.runs.verification import verify

        name = self._environment.sync_name(sync)
        workshop = replace(
            self._environment.workshop(self.config.table_of(name)), announce=announcer(name, progress)
        )
        return verify(
            self._environment,
            name,
            Options(False, allow_deletes, self._checked(parameters)),
            workshop,
            repair=repair,
        )

    def tables(self) -> list[str]:
        with lake_faults(self._environment.storage):
            return reports.table_names(self._environment)

    def table(self, name: str) -> "Table":
        """A table of the lake. One that no sync feeds comes into being with its first `load`."""
        from lakemark.table import Table

        return Table(
            self._environment,
            find_name(name, self._environment.feeders) or find_name(name, self.tables()) or name,
        )

    def sql(self, sql: str) -> pa.RecordBatchReader:
        """Query the tables, their change logs and history, `lakemark.runs` and `lakemark.watermarks`."""
        from lakemark.runs.queries import query

        with lake_faults(self._environment.storage):
            return query(self._environment, sql)

    def maintain(self, *tables: str, purge: bool = False) -> list[Upkeep]:
        """Compact, and remove what is past retention. `purge` removes all old versions and dropped columns."""
        known = self.tables()
        names = [match_name(name, known, "table") for name in tables] or known
        return Listing(maintain(self._environment, name, purge=purge) for name in names)

    def discover(
        self, source: str, pattern: str | None = None, kind: str | None = None, context: str | None = None
    ) -> list[SourceObject]:
        if source == "lake":
            return [
                SourceObject(name)
                for name in self.tables()
                if name.lower().startswith((pattern or "").rstrip("*").lower())
            ]
        return Listing(self._environment.source(source).objects(pattern, kind, context))

    def describe(
        self, source: str, object: str, kind: str | None = None, context: str | None = None
    ) -> Description:
        """An object's columns and key."""
        sync = SyncConfig(source=source, object=object, kind=kind or "table", context=context)  # type: ignore[arg-type]
        with self._environment.source(source).open(sync, Memory()) as session:
            return session.describe(Relation(object))

    def preview(self, sync: str | SyncConfig, rows: int = 20) -> pa.Table:
        """The first rows that a sync, saved or not, would store."""
        from lakemark.runs.preview import preview

        name = self._environment.sync_name(sync) if isinstance(sync, str) else "preview"
        return preview(
            self._environment, name, self.config.syncs[name] if isinstance(sync, str) else sync, rows
        )

    def _checked(self, parameters: Mapping[str, Scalar] | None) -> Mapping[str, Scalar]:
        """A mistyped name would leave the file's own value in force without a word."""
        for name in parameters or {}:
            used = (used for sync in self.config.syncs.values() for used in names_in(sync.query or ""))
            match_name(name.lower(), {*map(str.lower, self.config.parameters), *used}, "parameter")
        return parameters or {}


@frozen
class Watermark:
    """How far one sync has read. The latest entry counts, not the highest."""

    _environment: Environment = field(repr=False)
    sync: str

    def history(self, limit: int | None = None) -> list[WatermarkEntry]:
        """All entries, or the latest `limit`. Oldest first."""
        ledger = self._environment.ledger_of(self.sync)
        with lake_faults(ledger.storage):
            entries = (entry for entry in ledger.watermarks(ledger.head().entry) if entry.sync == self.sync)
            return Listing(reversed([*islice(entries, limit)]))

    def show(self) -> WatermarkEntry | None:
        return next(iter(self.history(1)), None)

    def set(self, value: Scalar | Mapping[str, Scalar]) -> WatermarkEntry:
        """Make the next run read from `value`, or from a value for each field."""
        from lakemark.runs.watermarks import set_watermark

        texts = (
            {name: str(each) for name, each in value.items()} if isinstance(value, Mapping) else str(value)
        )
        return set_watermark(self._environment, self.sync, texts)

    def reset(self) -> WatermarkEntry:
        """Make the next run read everything and replace the sync's rows."""
        from lakemark.runs.watermarks import reset_watermark

        return reset_watermark(self._environment, self.sync)


def _executor(engine: str) -> Executor:
    if engine == "ray":
        from lakemark.runs.ray_executor import RayExecutor

        return RayExecutor()
    if engine != "threads":
        raise ConfigError(f"There is no engine named `{engine}`.", "Choose `threads` or `ray`.")
    return Threads()
