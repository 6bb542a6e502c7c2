"""What the Python API returns. The command line and the console only render these values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from html import escape
from typing import Any, Literal, TypeVar

Item = TypeVar("Item")
RunStatus = Literal["ok", "failed", "skipped", "held"]
RequestKind = Literal["load", "activation", "rollback"]
RequestStatus = Literal["waiting", "activated", "done", "rolled_back"]


def html_table(title: str, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> str:
    """For notebooks."""
    head = "".join(f"<th>{escape(name)}</th>" for name in columns)
    cells = ("".join(f"<td>{escape(str(row[name]))}</td>" for name in columns) for row in rows)
    body = "".join(f"<tr>{line}</tr>" for line in cells)
    return f"<table><caption>{escape(title)}</caption><tr>{head}</tr>{body}</table>"


class Listing(list[Item]):
    """A plain list of results that a notebook shows as a table."""

    def _repr_html_(self) -> str | None:
        rows = [vars(item) for item in self]
        return html_table("", list(rows[0]), rows) if rows else None


@dataclass(frozen=True)
class RunResult:
    sync: str
    status: RunStatus
    #: The table's latest request once the run has ended.
    request: int | None = None
    #: Rows that were new to this run: what the overlap gave again unchanged is not counted.
    read: int = 0
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    watermark: str | None = None
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0.0
    error: str | None = None
    exit_status: int = 0
    #: The run stopped at `max_rows_per_run`, and the next one goes on.
    more: bool = False


@dataclass(frozen=True)
class RunRecord:
    """A run as `lakemark.runs` keeps it."""

    table: str
    started: datetime
    result: RunResult
    log: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Progress:
    sync: str
    step: str
    rows: int
    total: int | None = None


@dataclass(frozen=True)
class SyncPlan:
    sync: str
    table: str
    mode: str
    key: list[str]
    #: `first load`, `reload`, `full read` or `incremental`.
    action: str
    reason: str | None
    window: str | None
    queries: list[str]
    writes: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class SyncStatus:
    sync: str
    table: str
    #: The last run's status, or `never`.
    status: str
    last_run: datetime | None
    rows: int
    watermark: str | None
    #: Seconds since the last successful run began.
    lag: float | None
    late: bool
    waiting: int
    diverted: int
    error: str | None


@dataclass(frozen=True)
class WatermarkEntry:
    sync: str
    at: datetime
    #: `load`, `set`, `reset` or `rollback`.
    cause: str
    watermark: str | None
    #: Where the run that made the entry began to read.
    window_start: str | None = None
    request: int | None = None


@dataclass(frozen=True)
class RequestInfo:
    request: int
    kind: RequestKind
    status: RequestStatus
    rows: int
    at: datetime
    sync: str | None = None
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    #: The loads that an activation took in, or the requests that a rollback undid.
    covers: list[int] = field(default_factory=list)
    #: In a rollback and its preview: files of other undone loads that are gone, and have to be sent again.
    lost_files: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Difference:
    key: dict[str, Any]
    #: `missing` from the table, `extra` in it, or `changed`.
    kind: str
    columns: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Verification:
    sync: str
    #: The sync's rows in the table.
    rows: int
    missing: int
    extra: int
    changed: int
    #: How many rows differ in each column.
    columns: dict[str, int]
    #: The first differences; the counts above cover them all.
    examples: list[Difference]
    repaired: bool = False
    #: What to do about the differences that are left.
    advice: str = ""

    @property
    def equal(self) -> bool:
        return not (self.missing or self.extra or self.changed)


@dataclass(frozen=True)
class Upkeep:
    table: str
    files_before: int
    files_after: int
    removed_files: int
    freed_bytes: int
