"""A ledger entry: everything that is true of one table at one commit."""

from collections.abc import Iterable
from dataclasses import field
from datetime import datetime
from functools import cached_property
from hashlib import sha256
from typing import Any

import pyarrow as pa

from lakemark.columns.keys import Key
from lakemark.columns.own import LOG_FIELDS, SYNC
from lakemark.columns.types import parse_type
from lakemark.frozen import frozen
from lakemark.results import RequestInfo, WatermarkEntry

FORMAT_VERSION = 1
#: A part of a sync's definition that a rollback sets when it cannot restore the watermark.
LOST_WATERMARK = "saved watermark"


@frozen
class DataFile:
    path: str
    rows: int
    size: int
    #: Bytes when read into memory.
    weight: int
    #: The first and last key, where the rows are in key order.
    low: Key = ()
    high: Key = ()
    #: The lowest and highest `_request`, where rows carry one.
    requests: tuple[int, int] = (0, 0)
    last_record: int = 0
    #: The values of `_sync` and `_file` that occur, in a table without a key.
    syncs: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()


@frozen
class TableColumn:
    name: str
    type: str
    aggregation: str | None = None
    protection: str | None = None
    is_stamp: bool = False
    #: No longer in the table; the change log keeps its values until they are purged.
    retired: bool = False

    @property
    def is_negated(self) -> bool:
        return self.aggregation in ("overwrite", "sum")


@frozen
class Layout:
    """The columns of a table. It has a key exactly when it is in merge mode."""

    columns: tuple[TableColumn, ...] = ()
    key: tuple[str, ...] = ()
    #: Records of mode A have come, under which `overwrite` measures add up as sums do.
    takes_differences: bool = False

    @property
    def live(self) -> list[TableColumn]:
        return [column for column in self.columns if not column.retired]

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, parse_type(column.type)) for column in self.live])

    @cached_property
    def log_schema(self) -> pa.Schema:
        return pa.schema([*LOG_FIELDS, *((column.name, parse_type(column.type)) for column in self.columns)])

    @property
    def negated(self) -> list[str]:
        return [column.name for column in self.live if column.is_negated]

    @property
    def is_shared(self) -> bool:
        return any(column.name == SYNC for column in self.columns)

    @property
    def form(self) -> str:
        """Equal for layouts whose files can stand in for each other."""
        columns = [(column.name, column.type, column.protection) for column in self.columns]
        return sha256(repr((columns, self.key)).encode()).hexdigest()[:16]

    def aggregates(self, *how: str) -> bool:
        how += ("overwrite",) if "sum" in how and self.takes_differences else ()
        return any(column.aggregation in how for column in self.live)


@frozen
class SourceColumn:
    """A column as the last run found it. A formula is listed too, with `=` before its name."""

    name: str
    type: str
    stored_as: str | None
    hint: str = ""
    #: `columns` gave it its stored name.
    renamed: bool = False
    #: It has held a time finer than a microsecond.
    kept_as_text: bool = False
    hidden: bool = False
    is_record_mode: bool = False
    in_key: bool = False
    is_protected: bool = False


@frozen
class Begun:
    """The source's clock and the bounds from when a window was begun. It keeps them however long it takes."""

    now: datetime
    open_transactions: frozenset[str]
    untraced_transaction: bool
    bounds: dict[str, int | None]


@frozen
class Partial:
    """A window that a run left at `max_rows_per_run`."""

    begun: Begun
    #: The last key read, as text.
    after: tuple[str, ...]
    highs: dict[str, tuple[int, str | None]]
    seen: tuple[DataFile, ...]
    #: The part of a snapshot that has been read, and is not published yet.
    files: tuple[DataFile, ...] = ()


@frozen
class Uneven:
    """Columns that the rows appended up to a request may lack, or hold in another form than later ones."""

    columns: tuple[str, ...] = ()
    through: int = 0

    def widened(self, columns: Iterable[str], request: int) -> "Uneven":
        added = set(columns)
        return Uneven(tuple(sorted(added.union(self.columns))), request) if added else self


@frozen
class SyncState:
    """One sync's side of a table."""

    #: What the rows were read with, part by part, so that a change can be named.
    definition: dict[str, str] = field(default_factory=dict)
    mode: str | None = None
    columns: tuple[SourceColumn, ...] = ()
    #: The increment's own state, and the same in words.
    position: dict[str, Any] = field(default_factory=dict)
    watermark: str | None = None
    #: `set` or `reset`, until a run has acted on it.
    override: str | None = None
    #: Side files with the hashes of rows that the next run may read again, and what went into them.
    seen: tuple[DataFile, ...] = ()
    seen_columns: str | None = None
    #: Side files with the hashes of all rows of a keyed source that its sums hold.
    summed: tuple[DataFile, ...] = ()
    partial: Partial | None = None
    keys_compared: datetime | None = None
    error_stack: tuple[DataFile, ...] = ()
    uneven: Uneven = Uneven()

    @property
    def side_files(self) -> tuple[DataFile, ...]:
        partial = (*self.partial.seen, *self.partial.files) if self.partial else ()
        return (*self.seen, *self.summed, *self.error_stack, *partial)


@frozen
class WaitingLoad:
    request: int
    files: tuple[DataFile, ...]
    #: Columns that the load did not bring, which keep their stored values.
    absent: tuple[str, ...] = ()
    #: Of the layout that a kept load was written for.
    form: str = ""


@frozen
class Request:
    info: RequestInfo
    #: The entry that stood before it.
    before: int = 0
    #: The records of a load that the source cannot give again.
    kept: WaitingLoad | None = None


@frozen
class History:
    """Later events about a request replace earlier ones."""

    requests: tuple[Request, ...] = ()
    watermarks: tuple[WatermarkEntry, ...] = ()

    @property
    def events(self) -> int:
        return len(self.requests) + len(self.watermarks)


@frozen
class Archive:
    """A side file that holds a `History`."""

    path: str
    events: int


@frozen
class Entry:
    format: int = FORMAT_VERSION
    #: Rises with every commit, and is the version of the Delta app transaction that names this entry.
    number: int = 0
    table_id: str | None = None
    #: Tells this ledger's request numbers from those of an earlier table of the same name.
    origin: str = ""
    #: How often stored values have changed with no image to say so.
    rewrites: int = 0
    layout: Layout = Layout()
    files: tuple[DataFile, ...] = ()
    log: tuple[DataFile, ...] = ()
    waiting: tuple[WaitingLoad, ...] = ()
    syncs: dict[str, SyncState] = field(default_factory=dict)
    last_request: int = 0
    #: Changes up to this request are no longer known one by one.
    baseline: int = 0
    recent: History = History()
    #: The older history, oldest first.
    archives: tuple[Archive, ...] = ()
    maintained: datetime | None = None
    commits_since_upkeep: int = 0

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @property
    def inbound(self) -> tuple[DataFile, ...]:
        return tuple(file for load in self.waiting for file in load.files)

    @property
    def side_files(self) -> set[str]:
        of_syncs = {file.path for state in self.syncs.values() for file in state.side_files}
        return of_syncs | {archive.path for archive in self.archives}
