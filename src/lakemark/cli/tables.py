"""Commands about the lake's tables: requests, activate, rollback, errors, sql and maintain."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lakemark.cli import options, output
from lakemark.cli.options import DEFAULT_FILE, open_project
from lakemark.errors import ConfigError, Refused
from lakemark.results import RequestInfo

if TYPE_CHECKING:
    import pyarrow as pa


def requests(table: options.Table, json: options.Json = False, config: options.Config = DEFAULT_FILE) -> None:
    """List a table's requests, oldest first."""
    _print_requests(open_project(config).table(table).requests(), json)


def activate(
    table: options.Table,
    each: Annotated[bool, typer.Option("--each", help="Log each request on its own.")] = False,
    json: options.Json = False,
    config: options.Config = DEFAULT_FILE,
) -> None:
    """Fold the waiting requests into a table."""
    activations = open_project(config).table(table).activate(each=each or None)
    if activations or json:
        _print_requests(activations, json)
    else:
        output.say(f"No request of {table} is waiting.")


def rollback(
    table: options.Table,
    request: Annotated[int, typer.Argument(metavar="REQUEST", min=1, help="Its number, from `requests`.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Skip the question.")] = False,
    json: options.Json = False,
    config: options.Config = DEFAULT_FILE,
) -> None:
    """Undo a request and all later ones.

    It shows what would be undone and asks first. With no terminal to ask on, it needs --yes.
    """
    target = open_project(config).table(table)
    if not yes:
        undone = target.rollback_preview(request)
        with redirect_stdout(sys.stderr):
            _print_requests(undone, json=False)
        _warn_of_lost_files(undone)
        action = f"undo {output.counted(len(undone), 'request')} of {table}"
        if not sys.stdin.isatty():
            raise Refused(
                f"This would {action}, and there is no terminal to ask on.", "Nothing was changed. Add --yes."
            )
        if not typer.confirm(f"Really {action}?", err=True):
            raise Refused("The rollback was not confirmed.", "Nothing was changed.")
        if target.rollback_preview(request) != undone:
            raise Refused(f"{table} has changed since that list was shown.", "Nothing was undone. Try again.")
    done = target.rollback(request)
    if json:
        output.print_json(done)
    else:
        _print_requests([done], json)
    if yes:
        _warn_of_lost_files([done])


def _warn_of_lost_files(requests: list[RequestInfo]) -> None:
    if lost := [name for request in requests for name in request.lost_files]:
        output.warn(
            "The rollback also takes out the records of files that are gone or overwritten. "
            f"To have them back, send these again: {', '.join(lost)}."
        )


def _print_requests(requests: list[RequestInfo], json: bool) -> None:
    if json:
        output.print_json(requests)
        return
    output.print_table(
        ["request", "kind", "status", "rows", "inserted", "updated", "deleted", "covers", "sync", "at"],
        [
            [
                str(r.request),
                r.kind,
                r.status,
                r.rows,
                r.inserted,
                r.updated,
                r.deleted,
                _span(r.covers),
                r.sync,
                r.at,
            ]
            for r in requests
        ],
    )


def _span(requests: list[int]) -> Any:
    return requests if len(requests) <= 4 else f"{min(requests)} to {max(requests)}"


def errors(
    table: options.Table,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the stack to a new CSV file.")
    ] = None,
    load: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Load the rows of a corrected file.")
    ] = None,
    json: options.Json = False,
    config: options.Config = DEFAULT_FILE,
) -> None:
    """Show, export or load the error stack.

    In the file, a leading apostrophe keeps a value as text in a spreadsheet, and is removed on loading.
    An empty cell is NULL. To give a row up, write discard as its _reason. Rows that are still wrong, or
    not in the file, stay on the stack.
    """
    from lakemark.cli import error_file, rows

    if export and load:
        raise ConfigError(
            "--export and --load cannot go together.", "Export, correct the file, then load it."
        )
    target = open_project(config).table(table)
    stack = target.errors()
    report: dict[str, Any]
    if export:
        error_file.export(stack, export)
        report = {"file": export, "rows": len(stack)}
        text = f"Wrote {output.counted(len(stack), 'row')}. Next: lakemark errors {table} --load {export}"
    elif load:
        if not len(stack):
            raise Refused(f"The error stack of {table} is empty.", "Nothing was changed.")
        request = target.correct(error_file.load(load, stack.column_names))
        loaded, left = request.rows if request else 0, len(target.errors())
        report = {"request": request and request.request, "rows": loaded, "left": left}
        text = f"Loaded {output.counted(loaded, 'row')}; {left:,} left on the error stack."
    elif json:
        return rows.print_json_rows(stack.to_reader())
    elif len(stack):
        rows.print_rows(stack.to_reader())
        return None
    else:
        text = f"The error stack of {table} is empty."
    return output.print_json(report) if json else output.say(text)


def sql(
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="A SELECT statement, or - to read it from stdin.")
    ],
    csv: Annotated[
        bool, typer.Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")
    ] = False,
    raw: Annotated[
        bool, typer.Option("--raw", help="Print CSV with no apostrophe before a formula.")
    ] = False,
    json: options.Json = False,
    config: options.Config = DEFAULT_FILE,
) -> None:
    """Query the lake with SQL.

    It knows each TABLE, TABLE__changelog, TABLE__inbound, TABLE__versions and TABLE__as_of(request or
    time), and lakemark.runs and lakemark.watermarks.
    decrypt(column) needs the protect_key.
    """
    from lakemark.cli import rows

    if json and (csv or raw):
        raise ConfigError("JSON and CSV cannot go together.", "Choose one.")
    reader = open_project(config).sql(sys.stdin.read() if query == "-" else query)
    if json:
        rows.print_json_rows(reader)
    elif csv or raw:
        _print_csv(reader, raw)
    elif (count := rows.print_rows(reader)) != 1 and sys.stdout.isatty():
        output.note(output.counted(count, "row"))


def _print_csv(reader: "pa.RecordBatchReader", raw: bool) -> None:
    from lakemark.cli import rows

    guarded = 0

    def guard(texts: "pa.Array") -> "pa.Array":
        nonlocal guarded
        formulas = rows.looks_like_formula(texts)
        guarded += formulas.true_count
        return rows.with_apostrophe(texts, formulas)

    rows.write_csv(reader, sys.stdout.buffer, (lambda texts: texts) if raw else guard)
    if guarded:
        output.warn(
            f"A spreadsheet would run {output.counted(guarded, 'value')} as a formula, so an apostrophe "
            "was put in front. --raw leaves it out."
        )


def maintain(
    tables: Annotated[
        list[str] | None,
        typer.Argument(metavar="TABLE", autocompletion=options.table_names, help="Default: all."),
    ] = None,
    purge: Annotated[
        bool,
        typer.Option(
            "--purge",
            help="Also remove old versions, and logged values of columns since protected or dropped.",
        ),
    ] = False,
    json: options.Json = False,
    config: options.Config = DEFAULT_FILE,
) -> None:
    """Compact files, and remove what is past retention.

    Runs do this too, when it is due.
    """
    if purge and not tables:
        raise ConfigError(
            "--purge cannot be undone, so it needs a table.", "Write: lakemark maintain --purge TABLE"
        )
    done = open_project(config).maintain(*tables or (), purge=purge)
    if json:
        output.print_json(done)
    else:
        output.print_records(done, "table", "files_before", "files_after", "removed_files", "freed_bytes")
