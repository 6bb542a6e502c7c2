"""Results go to stdout, as text or JSON; everything else goes to stderr."""

import dataclasses
import json
import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import typer

from lakemark.redaction import redact

_STATUS_COLOURS = {
    **dict.fromkeys(("ok", "activated", "done"), "green"),
    **dict.fromkeys(("skipped", "held", "waiting", "late", "rolled_back"), "yellow"),
    "failed": "red",
}
# A source's text could otherwise move the cursor or retitle the window.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def say(text: str = "", bold: bool = False) -> None:
    typer.secho(_printable_lines(text), bold=bold or None)


def note(text: str, label: str = "", colour: str | None = None) -> None:
    prefix = typer.style(f"{label}: ", fg=colour, bold=True) if label else ""
    # A log that nobody reads any longer must not fail the run.
    with suppress(OSError):
        typer.echo(prefix + _printable_lines(redact(text)), err=True)


def warn(text: str) -> None:
    note(text, "Warning", "yellow")


def complain(text: str) -> None:
    note(text, "Error", "red")


class _StderrLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.INFO:
            note(record.getMessage(), "debug" if record.levelno >= logging.DEBUG else "trace")


_STDERR_LOG = _StderrLog()


def log_to_stderr() -> None:
    """Show what `log: debug` and `log: trace` let through. Higher levels repeat what the results say."""
    runs = logging.getLogger("lakemark_runs")
    runs.setLevel(1)
    runs.addHandler(_STDERR_LOG)


def print_json(value: Any) -> None:
    typer.echo(json.dumps(exact(value), indent=2))


def exact(value: Any) -> Any:
    """`value` in JSON's types. What a JSON number could not hold exactly becomes text."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case Decimal():
            return f"{value:f}"
        case date() | time():
            return value.isoformat()
        case bytes():
            return value.hex()
        case dict():
            return {str(key): exact(item) for key, item in value.items()}
        case list() | tuple():
            return [exact(item) for item in value]
    return exact(vars(value)) if dataclasses.is_dataclass(value) else str(value)


def print_records(records: Iterable[Any], *fields: str) -> None:
    """A table of the named attributes."""
    print_table(
        [field.replace("_", " ") for field in fields], [[getattr(r, f) for f in fields] for r in records]
    )


def print_table(headers: Sequence[str], rows: Sequence[Sequence[Any]], indent: str = "") -> None:
    numeric = [
        any(
            isinstance(row[index], int | float | Decimal) and not isinstance(row[index], bool) for row in rows
        )
        for index in range(len(headers))
    ]
    cells = [[_cell(value) for value in row] for row in rows]
    layout = Layout(headers, numeric, cells, indent)
    layout.print_header()
    layout.print_rows(cells)


class Layout:
    """Columns as wide as the rows at hand. Nothing is cut: a wider value pushes its neighbours aside."""

    def __init__(
        self, headers: Sequence[str], numeric: Sequence[bool], rows: Sequence[Sequence[str]], indent: str = ""
    ) -> None:
        self.headers = [printable(header) for header in headers]
        self.numeric = numeric
        self.indent = indent
        self.widths = [max(map(_width, column)) for column in zip(self.headers, *rows, strict=True)]

    def print_header(self) -> None:
        typer.secho(self._line(self.headers), bold=True)
        typer.secho(self._line(["-" * width for width in self.widths]), dim=True)

    def print_rows(self, rows: Iterable[Sequence[str]]) -> None:
        typer.echo("".join(f"{self._line(row)}\n" for row in rows), nl=False)

    def _line(self, cells: Sequence[str]) -> str:
        padded = []
        for cell, header, width, numeric in zip(cells, self.headers, self.widths, self.numeric, strict=True):
            gap = " " * (width - _width(cell))
            if header == "status" and cell in _STATUS_COLOURS:
                cell = typer.style(cell, fg=_STATUS_COLOURS[cell])
            padded.append(gap + cell if numeric else cell + gap)
        return self.indent + "  ".join(padded).rstrip(" ")


def printable(text: str) -> str:
    return text if text.isprintable() else _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds:.0f}s"


def _printable_lines(text: str) -> str:
    return "\n".join(printable(line) for line in text.expandtabs(4).split("\n"))


def _cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else ""
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.1f}"
        case datetime():
            return value.astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
        case list() | tuple():
            return printable(", ".join(map(str, value)))
    return printable(str(exact(value)))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(sign) in "WF") for sign in text if not unicodedata.combining(sign)
    )
