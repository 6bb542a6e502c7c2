"""The writing side of a source, through which the suite sets up its cases."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any

from lakemark.testing.relay import Relay

Row = Mapping[str, Any]
#: What stands under `sources` in `lakemark.yaml`.
SourceEntry = str | Mapping[str, Any]


class Unsupported(Exception):
    """The source cannot express a case, which is then skipped. The text ends "This source has no ..."."""


class Odd(str):
    """The spelling of a value that few systems hold, such as the date `infinity` or `0000-00-00`."""


class Backend(ABC):
    """A source with no tables, new for each case. Only `source`, `create`, `insert` and `delete` are required.

    Every source should have the types `int`, `bigint`, `text`, `text(N)`, `decimal(15,2)`, `float`, `date` and
    `timestamp` (zoneless), whose values are the matching Python ones. Rarer are `bool`, `binary`, `instant`,
    `number` (no declared precision), `unsigned bigint`, `byte` (0 to 255), `money`, and these, whose values are
    texts: `caseless text`, `timestamp(7)`, `time`, `interval`, `uuid`, `enum` (of `open` and `closed`), `json`
    and `array` (of integers, as JSON).
    """

    #: The source's `Session` has the attributes of the same names.
    shows_deletes = True
    speaks_sql = False
    #: `Session.cuts` divides a table of some thousand rows by key, so that a killed load can go on.
    resumes = False
    #: `Session.clock` names open transactions.
    shows_transactions = False

    @property
    @abstractmethod
    def source(self) -> SourceEntry: ...

    @abstractmethod
    def create(self, table: str, columns: Mapping[str, str], key: Sequence[str]) -> None:
        """Make an empty table from names and types. Raise `Unsupported` for a type, a name or an empty key."""

    @abstractmethod
    def insert(self, table: str, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def delete(self, table: str, where: Row) -> None:
        """Delete the rows that have these values. None matches NULL, and an empty `where` matches all."""

    def update(self, table: str, where: Row, row: Row) -> None:
        """Put the whole `row` in place of the one that `where` matches."""
        self.delete(table, where)
        self.insert(table, [row])

    def sync(self, table: str) -> Mapping[str, Any]:
        """The sync keys that read the table."""
        return {"object": table}

    def now(self) -> datetime:
        """The zoneless time on the source's clock."""
        return datetime.now(UTC).replace(tzinfo=None)

    def holds(self, kind: str, value: Any) -> bool:
        """Whether a column of that type keeps the value as it is."""
        return not isinstance(value, Odd)

    def arrives_as(self, kind: str, value: Any) -> Any:
        """The lake's value, where the source has its own spelling for a whole type, like digits for a time."""
        return value

    def add_column(self, table: str, column: str, kind: str, default: Any) -> None:
        """Add a column that is `default` in every row."""
        raise Unsupported("way to add a column")

    def drop_column(self, table: str, column: str) -> None:
        raise Unsupported("way to drop a column")

    def drop(self, table: str) -> None:
        """The suite changes a column's type or place by making the table anew."""
        raise Unsupported("way to drop a table")

    def uncommitted(self, table: str, row: Row) -> AbstractContextManager[object]:
        """Insert the row in a transaction that commits when the block ends, while others can write."""
        raise Unsupported("concurrent transactions")

    def another(self) -> "Backend":
        """A second, empty system of the same kind."""
        raise Unsupported("second system")

    def in_zone(self, zone: str) -> SourceEntry:
        """The same source, with connections that are set to an IANA time zone."""
        raise Unsupported("time zone for a connection")

    def through(self, relay: Relay) -> SourceEntry:
        """The same source at 127.0.0.1, on the port that `relay.to(host, port)` returns."""
        raise Unsupported("network connection")

    def set_password(self, password: str) -> None:
        """Give this password to an account that can read the tables made so far, and do nothing else."""
        raise Unsupported("passwords")

    def with_password(self, password: str) -> SourceEntry:
        """The same source, logging on to that account with a password that may be wrong."""
        raise Unsupported("passwords")
