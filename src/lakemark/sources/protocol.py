"""What a source has to provide. Only `Source.open`, `Session.describe` and `Session.reader` are required."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

import pyarrow as pa

from lakemark.config.sources import SourceConfig
from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError, DataError
from lakemark.frozen import frozen
from lakemark.selection.relations import Column, Description, Relation
from lakemark.selection.tree import Read, Value

#: How far a source's own delta has been fetched, as JSON values that only the source interprets.
Position = Mapping[str, Any]
#: Each record's line in its file. A session that `numbers_lines` fills it in when asked.
LINE = Column("_line", pa.int64(), hidden=True)
#: The `Column.hint` of a column that has held no value yet, whose type may therefore still change freely.
NO_VALUE_YET = "empty"


class Outgrown(DataError):
    """A value needs a wider type than was described. The run starts again with `columns` in its `Memory`."""

    def __init__(self, problem: str, advice: str = "", columns: tuple[Column, ...] = ()) -> None:
        super().__init__(problem, advice)
        self.columns = columns


@frozen
class Notice:
    """A warning for the run's result. Equal ones are reported once."""

    text: str


@frozen
class Reached:
    """Keys to set in the position, learnt while reading. They are saved only together with the rows."""

    position: Position
    #: The reader stopped early, at `max_rows_per_run`.
    more: bool = False
    #: Takes the place of `Delta.watermark`.
    watermark: str | None = None


#: A picklable callable that yields the rows of one read, in batches of a few megabytes, and raises unless it
#: reached the true end. A column comes in its declared type or as text. Text is parsed by Lakemark (ISO dates
#: and times, plain decimals), so a value that fits no type is passed on as text and meets `bad_values`.
Reader = Callable[[], Iterator[pa.RecordBatch | Notice | Reached]]


@frozen
class Clock:
    """The source's own time, taken before anything is read."""

    now: datetime
    #: The zone in which the source writes zoneless times.
    zone: tzinfo = UTC
    #: Names of transactions that were already open and may yet commit rows with old values.
    open_transactions: frozenset[str] = frozenset()
    #: Some open transaction cannot be followed from run to run by name, so it may be of any age.
    untraced_transaction: bool = False


@frozen
class Cuts:
    """Rising points, in the source's own order, that divide a read into slices for parallel reading."""

    columns: tuple[Column, ...]
    points: tuple[tuple[Value, ...], ...]
    #: A row stays in its slice when it changes, which holds for keys and not for physical addresses.
    stable: bool = True
    #: Sorting a slice by key costs the source next to nothing.
    sorted_cheaply: bool = False


@frozen
class Part:
    """One step of a source's own delta: a file, a request, a queue's content."""

    reader: Reader
    label: str
    #: Keys to set in the position once this part is stored; None removes a key.
    position: Position = field(default_factory=dict)
    estimated_rows: int | None = None
    #: In append mode the rows carry the label as `_file`, and replace earlier rows with that label.
    is_file: bool = False


@frozen
class Delta:
    """What the source has beyond a position. Parts, and the records in each, are in the order of events."""

    parts: tuple[Part, ...]
    #: Keys to set in the position whatever is read.
    position: Position = field(default_factory=dict)
    #: The parts hold every row that the source has, as on a first load.
    complete: bool = False
    #: An earlier position can be read from again. If not, a rolled-back load returns to the inbound table.
    repeatable: bool = True
    #: The position in a few words, for `status`.
    watermark: str | None = None
    #: The new labels of files that were loaded before and have moved since, by their former ones.
    moves: Mapping[str, str] = field(default_factory=dict)


@frozen
class Memory:
    """What the last successful run of the sync left. Empty on a first load and on a reload."""

    position: Position = field(default_factory=dict)
    columns: tuple[Column, ...] = ()
    #: Records of mode A have come, so a record that is sent twice may count twice.
    has_differences: bool = False
    #: The position that a reload has set aside. It still tells in which order things came.
    set_aside: Position = field(default_factory=dict)


@frozen
class SourceObject:
    name: str
    kind: str = "table"
    label: str = ""


class Session(ABC):
    """One sync's use of a source for one run. Where the source allows, all reads see one state."""

    #: Takes `Within` and `Relation.joins`. Otherwise Lakemark asks by batches of keys.
    can_join = False
    #: Takes any `Read.order_by`, also descending. Otherwise only the key, rising, is asked for.
    can_sort = False
    #: Rows come only through `delta`, never through `reader`.
    delta_only = False
    #: The rows are a table's current content, so keys that are absent have been deleted.
    shows_deletes = False
    #: Takes the column `LINE`.
    numbers_lines = False
    #: Before and reverse images come with their measures' true signs, not negated.
    sends_plain_images = False
    #: The most rows in one `In`.
    max_keys = 1000

    @abstractmethod
    def describe(self, relation: Relation) -> Description:
        """Columns and key, from the catalogue and not from the rows at hand."""

    @abstractmethod
    def reader(self, read: Read) -> Reader:
        """Prepare a read without starting it. It may run on another thread or machine."""

    def describe_expression(self, relation: Relation, sql: str) -> Column:
        """The column that a SQL expression over the relation would give."""
        raise ConfigError(f"The source of {relation} cannot work out the SQL expression `{sql}`.")

    def clock(self) -> Clock:
        return Clock(datetime.now(UTC))

    def cuts(self, read: Read, rows_per_slice: int) -> Cuts | None:
        """None reads it all as one slice."""
        return None

    def delta(self, read: Read, position: Position) -> Delta:
        """For `incremental: {type: delta}` and `{type: request}`. Changes nothing until a reader is called."""
        raise ConfigError(
            f"{read.relation} has no delta of its own.", "Name a watermark column with `incremental: COLUMN`."
        )

    def has_lost_rows(self) -> bool:
        """Some of what was loaded, such as a file since moved away, would not come in a reload."""
        return False

    def explain(self, read: Read) -> str:
        """The read in the source's own language, for `plan`."""
        return f"read {read.relation}"

    def close(self) -> None:  # noqa: B027
        """Release connections."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Source(ABC):
    """A system that rows come from. Making one connects to nothing."""

    def __init__(self, config: SourceConfig, folder: Path) -> None:
        self.config = config
        #: Where relative paths start.
        self.folder = folder

    @property
    def zone(self) -> tzinfo | None:
        """The configured `time_zone`, which overrides what the source says of itself."""
        return ZoneInfo(self.config.time_zone) if self.config.time_zone else None

    @abstractmethod
    def open(self, sync: SyncConfig, memory: Memory) -> Session: ...

    def identity(self, sync: SyncConfig) -> str:
        """What the sync reads from, free of secrets. When it changes, the saved watermark no longer counts."""
        return f"{self.config.type}:{sync.object}"

    def lost_files(
        self, sync: SyncConfig, restored: Position, loads: Iterable[tuple[Position, Position]], now: Position
    ) -> list[str]:
        """What would not come again if `loads`, each from one position to another, were undone to `restored`."""
        return []

    def objects(self, pattern: str | None, kind: str | None, context: str | None) -> list[SourceObject]:
        """Objects whose name starts with `pattern`, or fits its `*` wildcards, without regard to case."""
        return []
