"""Runs syncs in dependency order, tries again after passing faults, and keeps a record of each run."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from graphlib import CycleError, TopologicalSorter

from lakemark.config.project import LAKE_SOURCE
from lakemark.errors import ConfigError, LakemarkError, PassingFault, TableHeld
from lakemark.frozen import frozen
from lakemark.lake.entry import SyncState
from lakemark.lake.ledger import check_format
from lakemark.lake.run_log import RunLog
from lakemark.results import Progress, RunRecord, RunResult, SyncPlan
from lakemark.runs.alerts import alert
from lakemark.runs.environment import Environment, Options
from lakemark.runs.execution import execute
from lakemark.runs.journal import announcer, journal
from lakemark.runs.maintenance import maintain_if_due
from lakemark.runs.moves import follow_moves
from lakemark.runs.plan_report import describe_plan
from lakemark.runs.planning import is_afresh, plan_run
from lakemark.runs.survey import surveyed
from lakemark.selection.relations import Column
from lakemark.sources.protocol import Outgrown
from lakemark.store.draft import Workshop, drafting, lake_faults
from lakemark.store.recovery import require_intact
from lakemark.store.tasks import Executor

log = logging.getLogger(__name__)

UNCHANGED = "The table and its watermark are as they were."


def dependencies(environment: Environment) -> dict[str, list[str]]:
    """The syncs as the file has them, except that each comes after those it needs."""
    needs = {name: _needs(environment, name) for name in environment.config.syncs}
    place = {name: index for index, name in enumerate(needs)}
    sorter, order = TopologicalSorter(needs), []
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise ConfigError(
            f"The syncs depend on each other in a cycle: {cycle}.", "Break it. Nothing was run."
        ) from None
    while ready := sorted(sorter.get_ready(), key=place.__getitem__):
        order += ready
        sorter.done(*ready)
    return {name: needs[name] for name in order}


def _needs(environment: Environment, name: str) -> list[str]:
    sync = environment.config.syncs[name]
    tables = [sync.object or ""] if sync.source == LAKE_SOURCE else []
    tables += [table for table in environment.looked_up(sync) if table != (sync.table or name)]
    feeders = [feeder for table in tables for feeder in environment.feeders.get(table, [])]
    return list(dict.fromkeys([*sync.after, *feeders]))


def in_order(environment: Environment, names: Sequence[str]) -> list[str]:
    chosen = {environment.sync_name(name) for name in names}
    return [name for name in dependencies(environment) if name in chosen or not names]


def plan_sync(environment: Environment, name: str, options: Options) -> SyncPlan:
    with lake_faults(environment.storage):
        head = environment.ledger_of(name).head()
    sync = environment.config.syncs[name]
    options = replace(options, full=options.full or sync.reload)
    afresh = is_afresh(head.entry.syncs.get(name, SyncState()), options, head.condition) is not None
    with surveyed(environment, name, sync, head.entry, options.parameters, afresh=afresh) as survey:
        return describe_plan(plan_run(survey, options, head.condition))


@frozen
class Runner:
    environment: Environment
    options: Options
    executor: Executor
    progress: Callable[[Progress], None] | None = None

    def run(self, names: Sequence[str]) -> list[RunResult]:
        needs, results = dependencies(self.environment), dict[str, RunResult]()
        for name in in_order(self.environment, names):
            failed = [other for other in needs[name] if other in results and results[other].status != "ok"]
            results[name] = self._recorded(name, failed[0] if failed else None)
        return list(results.values())

    def _recorded(self, name: str, failed_need: str | None) -> RunResult:
        environment, started, clock = self.environment, datetime.now(UTC), time.perf_counter()
        sync = environment.config.syncs[name]
        with journal(sync.log, keeps_statements=not sync.protect) as lines:
            if failed_need:
                result = RunResult(
                    name, "skipped", error=f"`{name}` was skipped, because `{failed_need}` did not succeed."
                )
            else:
                result = self._guarded(name)
        result = replace(result, seconds=round(time.perf_counter() - clock, 3))
        if (
            result.status == "failed"
            and sync.on_failure
            and (trouble := alert(sync.on_failure, result, environment.config.folder))
        ):
            result = replace(result, warnings=[*result.warnings, trouble])
        # The run's outcome stands even if the lake cannot take a note of it.
        with suppress(OSError, LakemarkError):
            check_format(environment.storage)
            RunLog(environment.storage, name).add(
                RunRecord(environment.config.table_of(name), started, result, lines)
            )
        return result

    def _guarded(self, name: str) -> RunResult:
        try:
            return self._retried(name)
        except Exception as error:
            if not isinstance(error, LakemarkError):
                log.debug("The fault's origin:", exc_info=True)
                error = LakemarkError(
                    f"Unexpected {type(error).__name__}: {error}.",
                    "Please report it, with the output of `log: debug`.",
                )
            message = f"`{name}` failed: {error.problem} {UNCHANGED} {error.advice}".strip()
            status = "held" if isinstance(error, TableHeld) else "failed"
            return RunResult(name, status, error=message, exit_status=error.exit_status)  # type: ignore[arg-type]

    def _retried(self, name: str) -> RunResult:
        retry = self.environment.config.syncs[name].retry
        retries = 0
        columns: tuple[Column, ...] = ()
        while True:
            try:
                return self._attempt(name, columns)
            except Outgrown as error:
                if error.columns == columns or not error.columns:
                    raise
                log.info("%s Starting again with a wider type.", error.problem)
                texts = {column.name: column for column in columns if str(column.type) == "string"}
                columns = tuple(texts.get(column.name, column) for column in error.columns)
            except PassingFault as error:
                if (retries := retries + 1) > retry.count:
                    raise
                log.info("%s Trying again in %g s.", error.problem, retry.delay)
                self._pause(name, retry.delay)

    def _pause(self, name: str, seconds: float) -> None:
        """A listener can stop the run only at a tick."""
        tick, end = announcer(name, self.progress)("waiting to try again", None), time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 0.2))
            tick(0)

    def _attempt(self, name: str, outgrown: tuple[Column, ...]) -> RunResult:
        environment = self.environment
        sync, ledger = environment.config.syncs[name], environment.ledger_of(name)
        options = replace(self.options, full=self.options.full or sync.reload)
        workshop: Workshop = replace(
            environment.workshop(ledger.table),
            executor=self.executor,
            announce=announcer(name, self.progress),
        )
        with drafting(ledger, workshop) as draft:
            condition = draft.head.condition
            if condition == "mendable":
                require_intact(draft)
            afresh = is_afresh(draft.entry.syncs.get(name, SyncState()), options, condition) is not None
            workshop.announce("connecting", None)
            with surveyed(
                environment, name, sync, draft.entry, options.parameters, afresh=afresh, outgrown=outgrown
            ) as survey:
                workshop.announce("planning", None)
                plan = plan_run(survey, options, condition)
                with plan.resumption.kept_after_interruption():
                    follow_moves(plan, draft)
                    result = execute(plan, draft)
                    draft.commit()
            maintain_if_due(environment, draft)
        return replace(result, warnings=list(dict.fromkeys(draft.warnings)))
