"""Commands about syncs: plan, run, status, verify and serve."""

import signal
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Literal

import typer

from lakemark.cli import options, output
from lakemark.cli.options import DEFAULT_FILE, open_project
from lakemark.cli.progress import reporting
from lakemark.errors import TableHeld
from lakemark.results import RunResult, SyncPlan, Verification

_DIFFERENCES_FOUND = 3


def plan(
    syncs: options.Syncs = None,
    full: options.Full = False,
    param: options.Params = None,
    json: options.Json = False,
    config: options.Config = DEFAULT_FILE,
) -> None:
    """Show what the next run would do, and change nothing."""
    project = open_project(config)
    plans = project.plan(*syncs or (), full=full, parameters=options.parameters(project, param))
    if json:
        return output.print_json(plans)
    for index, sync_plan in enumerate(plans):
        if index:
            output.say()
        _print_plan(sync_plan)
    return None


def _print_plan(plan: SyncPlan) -> None:
    output.say(f"{plan.sync}: {plan.action}", bold=True)
    table = f"{plan.table} ({plan.mode}{' by ' + ', '.join(plan.key) if plan.key else ''})"
    details: dict[str, Sequence[str | None]] = {
        "because": [plan.reason],
        "table": [table],
        "window": [plan.window],
        "reads": plan.queries,
        "writes": plan.writes,
        "warning": plan.warnings,
    }
    for label, texts in details.items():
        for index, line in enumerate(line for text in texts if text for line in text.splitlines()):
            output.say(f"  {'' if index else label:9}{line}")


def run(
    syncs: options.Syncs = None,
    full: options.Full = False,
    allow_deletes: options.AllowDeletes = False,
    param: options.Params = None,
    engine: Annotated[
        Literal["threads", "ray"],
        typer.Option("--engine", metavar="NAME", help="What runs the tasks: threads or ray."),
    ] = "threads",
    json: options.Json = False,
    config: options.Config = DEFAULT_FILE,
) -> None:
    """Read what changed, and bring the tables up to date.

    Syncs run in dependency order. A failure skips the syncs that depend on it, and no others.
    """
    project = open_project(config)
    parameters = options.parameters(project, param)
    with reporting() as progress:
        results = project.run(
            *syncs or (),
            full=full,
            allow_deletes=allow_deletes,
            parameters=parameters,
            engine=engine,
            progress=progress,
        )
    if json:
        output.print_json(results)
    else:
        output.print_records(
            results, "sync", "status", "read", "inserted", "updated", "deleted", "seconds", "watermark"
        )
    for result in results:
        _print_remarks(result)
    # "Held" tells a scheduler that waiting is enough, so any other failure goes first.
    statuses = {result.exit_status for result in results}
    raise typer.Exit(max(statuses - {0, TableHeld.exit_status} or statuses, default=0))


def _print_remarks(result: RunResult) -> None:
    for warning in result.warnings:
        output.warn(f"{result.sync}: {warning}")
    if result.error:
        output.complain(result.error)
    if result.more:
        output.note(f"{result.sync} stopped at max_rows_per_run. The next run goes on.")


def status(
    syncs: options.Syncs = None,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if a sync failed or is late.")] = False,
    json: options.Json = False,
    config: options.Config = DEFAULT_FILE,
) -> None:
    """Show each sync's last run, lag, rows and watermark."""
    states = open_project(config).status(*syncs or ())
    if json:
        output.print_json(states)
    else:
        lags = [None if state.lag is None else output.duration(state.lag) for state in states]
        output.print_table(
            ["sync", "status", "last run", "lag", "rows", "waiting", "diverted", "watermark"],
            [
                [s.sync, s.status, s.last_run, lag, s.rows, s.waiting, s.diverted, s.watermark]
                for s, lag in zip(states, lags, strict=True)
            ],
        )
    for state in states:
        if state.error:
            output.warn(state.error)
        if state.late:
            output.warn(f"{state.sync} is late: it has not succeeded within its max_lag.")
    if check and any(state.late or state.status == "failed" for state in states):
        raise typer.Exit(1)


def verify(
    sync: options.Sync,
    repair: Annotated[bool, typer.Option("--repair", help="Mend the table, as a logged request.")] = False,
    allow_deletes: options.AllowDeletes = False,
    param: options.Params = None,
    json: options.Json = False,
    config: options.Config = DEFAULT_FILE,
) -> None:
    """Compare source and table, keys and values.

    Exits with 3 if they differ and were not repaired.
    """
    project = open_project(config)
    parameters = options.parameters(project, param)
    with reporting() as progress:
        found = project.verify(sync, repair, allow_deletes, parameters, progress)
    if json:
        output.print_json({**vars(found), "equal": found.equal})
    else:
        _print_verification(found)
    if not (found.equal or found.repaired):
        raise typer.Exit(_DIFFERENCES_FOUND)


def _print_verification(found: Verification) -> None:
    if found.equal:
        output.say(f"{found.sync} equals its source: {output.counted(found.rows, 'row')}.")
        return
    output.say(
        f"{found.sync} differs from its source: {found.missing:,} missing, {found.extra:,} extra, "
        f"{found.changed:,} changed.",
        bold=True,
    )
    if found.columns:
        output.say("By column: " + ", ".join(f"{name} {count:,}" for name, count in found.columns.items()))
    output.say()
    output.print_table(
        ["row", "is", "columns"],
        [
            [[f"{name}={value}" for name, value in output.exact(row.key).items()], row.kind, row.columns]
            for row in found.examples
        ],
    )
    if (more := found.missing + found.extra + found.changed - len(found.examples)) > 0:
        output.say(f"and {more:,} more")
    output.say("\n" + (f"Repaired. {found.advice}".strip() if found.repaired else found.advice))


def serve(
    port: Annotated[
        int,
        typer.Option(
            "--port", metavar="PORT", min=0, max=65535, help="The port on loopback; 0 takes a free one."
        ),
    ] = 8642,
    config: options.Config = DEFAULT_FILE,
) -> None:
    """Start the web console and the scheduler."""
    from lakemark.console import server

    project = open_project(config)
    # A signal is how a server is meant to end, and it may take its time over that.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        server.serve(project, port)
