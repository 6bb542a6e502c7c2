"""Commands for a first look: demo, init and discover."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer

from lakemark.cli import options, output
from lakemark.cli.options import DEFAULT_FILE, open_project
from lakemark.names import find_name
from lakemark.results import RunResult

if TYPE_CHECKING:
    from lakemark.onboarding.demo import Demo
    from lakemark.selection.relations import Description

Kind = Literal["table", "infoprovider", "bex", "slt", "extractor", "odata", "function", "data_model"]


def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put it.")] = Path("lakemark-demo"),
    json: options.Json = False,
    config: options.Config = DEFAULT_FILE,
) -> None:
    """See Lakemark at work on a small ERP in SQLite.

    It syncs the ERP, changes it, syncs again and shows the change log. Everything stays in DIR.
    Run it again for another round of changes.
    """
    from lakemark.onboarding.demo import run_demo

    done = run_demo(folder, config.name)
    if json:
        output.print_json({**vars(done), "log": done.log.to_pylist()})
    else:
        _tell(done)


def _tell(done: "Demo") -> None:
    from lakemark.cli.rows import print_rows

    def step(title: str, *lines: str) -> None:
        output.say(f"\n{title}", bold=True)
        for line in lines:
            output.say(f"   {line}")

    def print_runs(results: list[RunResult]) -> None:
        fields = ("sync", "read", "inserted", "updated", "deleted")
        output.print_table(
            fields, [[getattr(result, field) for field in fields] for result in results], "   "
        )

    folder = done.config.parent
    step("1. A small ERP in SQLite", f"{folder / 'erp.db'} holds customers, orders and their items.")
    step("2. The first run loads it into Delta tables" if done.new else "2. A run catches up with it")
    print_runs(done.first)
    step("3. The ERP changes", *done.changes)
    step("4. The next run picks up only what changed")
    print_runs(done.second)
    step("5. The change log of orders shows what happened")
    print_rows(done.log.to_reader(), "   ")
    output.say("\n   Old amounts are negated, so the log always adds up to the table.")
    step(
        "Next",
        f"cd {shlex.quote(str(folder))}",
        f"cat {shlex.quote(done.config.name)}",
        'lakemark sql "SELECT * FROM orders LIMIT 5"',
        "lakemark status",
        "lakemark serve",
    )


def init(
    url: Annotated[
        str, typer.Argument(metavar="URL", help="postgresql://, mysql://, sqlite:/// or the like.")
    ],
    pattern: Annotated[
        str | None,
        typer.Argument(metavar="PATTERN", help="Only tables that begin so, or fit its * wildcards."),
    ] = None,
    json: options.Json = False,
    config: options.Config = DEFAULT_FILE,
) -> None:
    """Write a lakemark.yaml for the tables of a database.

    It overwrites no file and writes no password. It proposes an increment only where a column
    looks like the time of the last change; other tables are read in full.
    """
    from lakemark.onboarding.init import write_project

    written = write_project(url, config, pattern)
    if json:
        return output.print_json(written)
    output.print_table(
        ["sync", "key", "incremental"],
        [[sync.name, sync.key or "none", sync.fields or "none: read in full"] for sync in written.syncs],
    )
    for reason in written.skipped:
        output.warn(reason)
    output.say(f"\nWrote {config}. Check that each increment's columns move with every change, then:\n")
    if written.variable:
        output.say(f"   export {written.variable}='the URL that you gave'")
    elsewhere = "" if config == DEFAULT_FILE else f" --config {shlex.quote(str(config))}"
    return output.say(f"   lakemark plan{elsewhere}\n   lakemark run{elsewhere}")


def discover(
    source: options.Source,
    pattern: Annotated[
        str | None,
        typer.Argument(metavar="PATTERN", help="A name, its beginning, or a name with * wildcards."),
    ] = None,
    kind: Annotated[
        Kind | None, typer.Option("--kind", metavar="KIND", help=f"One of {', '.join(get_args(Kind))}.")
    ] = None,
    context: Annotated[str | None, typer.Option(metavar="NAME", help="A context of the SAP source.")] = None,
    json: options.Json = False,
    config: options.Config = DEFAULT_FILE,
) -> None:
    """List a source's objects, or one object's columns and key."""
    project = open_project(config)
    objects = project.discover(source, pattern, kind=kind, context=context)
    unqualified = [
        found.name for found in objects if found.name.casefold().endswith(f".{pattern}".casefold())
    ]
    named = find_name(pattern or "", [found.name for found in objects])
    if name := named or (pattern and len(unqualified) == 1 and unqualified[0]):
        _print_description(name, project.describe(source, name, kind=kind, context=context), json)
    elif json:
        output.print_json(objects)
    elif objects:
        output.print_records(objects, "name", "kind", "label")
    else:
        output.note(f"{source} has no objects{f' that fit `{pattern}`' if pattern else ''}.")


def _print_description(name: str, description: "Description", json: bool) -> None:
    from lakemark.columns.types import type_name

    columns = [
        {
            "name": column.name,
            "type": type_name(column.type),
            "source_type": column.native_type,
            "key": column.name in description.key,
            "nullable": column.nullable,
            "indexed": column.name in description.indexed,
            "label": column.label,
        }
        for column in description.columns
        if not column.hidden
    ]
    rows = description.estimated_rows
    if json:
        output.print_json({"name": name, "key": description.key, "estimated_rows": rows, "columns": columns})
        return
    key = f"key {', '.join(description.key)}" if description.key else "no key"
    output.say(
        f"{name}: {key}{'' if rows is None else ', about ' + output.counted(rows, 'row')}\n", bold=True
    )
    headers = ["column", "type", "source type", "key", "nullable", "indexed", "label"]
    output.print_table(headers, [list(column.values()) for column in columns])
