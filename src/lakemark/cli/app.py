"""The commands, in the order in which a user meets them."""

from pathlib import Path
from typing import Annotated

import typer

from lakemark.cli import running, starting, tables, watermarks

app = typer.Typer(
    name="lakemark",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
    epilog="Exit status: 0 done; 1 a run failed or was refused; 2 wrong call or configuration; "
    "3 verify found differences; 4 another run holds the table.",
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"lakemark {version('lakemark')}")
        raise typer.Exit


@app.callback()
def _root(
    config: Annotated[Path | None, typer.Option("--config", "-c", hidden=True)] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Keep Delta Lake tables in step with ERP systems by reading only what changed.

    New here? Try: lakemark demo
    """


for command in (
    starting.demo,
    starting.init,
    starting.discover,
    running.plan,
    running.run,
    running.status,
    tables.requests,
    tables.activate,
    tables.rollback,
    tables.errors,
    running.verify,
    tables.sql,
    tables.maintain,
    running.serve,
):
    app.command()(command)
app.add_typer(watermarks.app)
