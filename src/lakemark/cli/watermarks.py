"""The `watermark` commands."""

from typing import Annotated

import typer

from lakemark.cli import options, output
from lakemark.cli.options import DEFAULT_FILE, open_project

app = typer.Typer(name="watermark", no_args_is_help=True, help="Show or override how far a sync has read.")


@app.command()
def show(sync: options.Sync, json: options.Json = False, config: options.Config = DEFAULT_FILE) -> None:
    """Show the watermark that the next run starts from."""
    entry = open_project(config).watermark(sync).show()
    if json:
        output.print_json(entry or {"sync": sync, "watermark": None})
    elif entry and entry.watermark is not None:
        output.say(entry.watermark)
    else:
        output.note(f"{sync} has no watermark, so its next run starts from the beginning.")


@app.command()
def history(sync: options.Sync, json: options.Json = False, config: options.Config = DEFAULT_FILE) -> None:
    """List every load and override. The latest counts, not the highest."""
    entries = open_project(config).watermark(sync).history()
    if json:
        output.print_json(entries)
    else:
        output.print_records(entries, "at", "cause", "request", "window_start", "watermark")


@app.command("set")
def set_(
    sync: options.Sync,
    values: Annotated[
        list[str], typer.Argument(metavar="VALUE", help="One value, or FIELD=VALUE for each field.")
    ],
    json: options.Json = False,
    config: options.Config = DEFAULT_FILE,
) -> None:
    """Make the next run read from a value, also before the first run."""
    value = values[0] if len(values) == 1 and "=" not in values[0] else options.pairs(values)
    entry = open_project(config).watermark(sync).set(value)
    if json:
        output.print_json(entry)
    else:
        output.say(f"The watermark of {sync} is now {entry.watermark}.")


@app.command()
def reset(sync: options.Sync, json: options.Json = False, config: options.Config = DEFAULT_FILE) -> None:
    """Make the next run read everything and replace the sync's rows."""
    entry = open_project(config).watermark(sync).reset()
    if json:
        output.print_json(entry)
    else:
        output.say(f"The watermark of {sync} is reset. Its next run reads everything and replaces its rows.")
