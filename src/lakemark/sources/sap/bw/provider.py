"""What the different InfoProviders have in common."""

from abc import ABC, abstractmethod
from typing import Literal

from lakemark.frozen import frozen
from lakemark.selection.relations import Description, Relation
from lakemark.selection.tree import Read
from lakemark.sources.protocol import Cuts
from lakemark.sources.sap.session import Rows
from lakemark.sources.sap.tables.table import Tables

_GREEN_LIGHT = "@08@"


@frozen
class Request:
    name: str
    #: Open is running or failed. Condensed is finished, but its records can no longer be told from others.
    state: Literal["open", "finished", "condensed"]
    #: None where BW does not say.
    records: int | None = None


class Provider(ABC):
    #: Whether a full read gives one row for each key that exists.
    is_keyed = True
    #: Requests change the current content in place, so that a read cannot leave an open one out.
    overwrites = False

    @abstractmethod
    def describe(self, relation: Relation) -> Description: ...

    @abstractmethod
    def rows(self, read: Read, up_to: list[Request] | None = None) -> Rows:
        """The current content; with `up_to`, only what is owed to those requests, where that can be told."""

    @abstractmethod
    def requests(self) -> list[Request]:
        """Those that have not been deleted, oldest first."""

    @abstractmethod
    def request_rows(self, read: Read, request: Request) -> Rows: ...

    @abstractmethod
    def holds(self, request: Request) -> bool:
        """Whether any record still carries the request's name."""

    @abstractmethod
    def explain(self, read: Read) -> str: ...

    def keeps_order(self, read: Read) -> bool:
        return False

    def cuts(self, read: Read, rows_per_slice: int, connections: int) -> Cuts | None:
        return None


def classic_loads(tables: Tables, provider: str) -> list[Request]:
    """The requests of an InfoCube or a classic write-optimised DataStore object."""
    rows = tables["RSSTATMANPART"].look_up("TIMESTAMP_ANF RNR STATUS INSERT_RECS", DTA=provider)
    return [
        Request(name, "finished" if status == _GREEN_LIGHT else "open", int(records))
        for _, name, status, records in sorted(rows, key=lambda row: (str(row[0]), row[1]))
    ]
