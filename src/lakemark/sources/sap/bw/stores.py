"""DataStore objects and InfoObjects, read from the tables that BW generates for them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from lakemark.errors import ConfigError
from lakemark.selection.relations import Column, Description, Relation
from lakemark.selection.tree import EVERYTHING, Compare, In, Like, Not, Predicate, Read, all_of
from lakemark.sources.protocol import Cuts, Notice
from lakemark.sources.sap.bw.provider import Provider, Request, classic_loads
from lakemark.sources.sap.session import Rows
from lakemark.sources.sap.tables.session import describe_table, explain_table, table_cuts, table_rows
from lakemark.sources.sap.tables.table import Table, Tables

RECORD_MODE = "RECORDMODE"
_FINISHED, _MOVED, _DELETED = "GG", "M", "D"


@dataclass
class Store(Provider):
    """One table holds the content. It may have requests, whose records stand in `log`."""

    name: str
    content: Table
    #: The rows of `content` that count.
    current: Predicate = EVERYTHING
    log: Table | None = None
    list_requests: Callable[[], list[Request]] | None = None
    #: The sync reads by request, and folds the records by key.
    folds_images: bool = False

    def __post_init__(self) -> None:
        self.overwrites = self.log is not self.content

    def describe(self, relation: Relation) -> Description:
        description = describe_table(relation, self.content)
        if not (self.folds_images and self.overwrites and self.log and RECORD_MODE in self.log.fields):
            return description
        columns = [column for column in description.columns if column.name != RECORD_MODE]
        mode = Column(RECORD_MODE, pa.string(), hidden=True, label="Record mode")
        return replace(description, columns=(*columns, mode), record_mode=RECORD_MODE)

    def rows(self, read: Read, up_to: list[Request] | None = None) -> Rows:
        read = self._narrowed(read)
        if up_to is not None and not self.overwrites:
            read = replace(read, where=all_of(read.where, self._not_later_than(up_to)))
        stored = replace(read, columns=tuple(column for column in read.columns if not column.hidden))
        for rows in table_rows(self.content, stored):
            # An active row is an after image, whichever record last wrote it.
            if not isinstance(rows, Notice) and stored.columns != read.columns:
                rows = rows.append_column(RECORD_MODE, pa.repeat("", len(rows)))
            yield rows

    def requests(self) -> list[Request]:
        if self.list_requests is None or self.log is None:
            raise ConfigError(
                f"{self.name} keeps no records by request.",
                "Use a field as the increment, or read it in full.",
            )
        return self.list_requests()

    def request_rows(self, read: Read, request: Request) -> Rows:
        assert self.log
        return table_rows(self.log, replace(read, where=all_of(self._of(request), read.where)))

    def holds(self, request: Request) -> bool:
        assert self.log
        return bool(self.log.look_up(self._request_column.name, self._of(request), limit=1))

    def keeps_order(self, read: Read) -> bool:
        return self.is_keyed and self.content.is_ordered_by(read.order_by)

    def cuts(self, read: Read, rows_per_slice: int, connections: int) -> Cuts | None:
        return table_cuts(self.content, self._narrowed(read), rows_per_slice, connections)

    def explain(self, read: Read) -> str:
        return explain_table(self.content, self._narrowed(read))

    @property
    def _request_column(self) -> Column:
        assert self.log
        return self.log.key[0].column

    def _of(self, request: Request) -> Predicate:
        return Compare(self._request_column, "=", request.name)

    def _not_later_than(self, requests: list[Request]) -> Predicate:
        if self._request_column.zero_padded:
            return Compare(self._request_column, "<=", requests[-1].name if requests else "0")
        # Classic requests have names in no order.
        later = [(each.name,) for each in self.requests()[len(requests) :]]
        return Not(In((self._request_column,), tuple(later)))

    def _narrowed(self, read: Read) -> Read:
        return replace(read, where=all_of(self.current, read.where))


@dataclass
class DataMart(Store):
    """Requests add up in `log`, the inbound table, until activation compresses them into `content`."""

    is_keyed = False

    def __post_init__(self) -> None:
        self.overwrites = False

    def describe(self, relation: Relation) -> Description:
        assert self.log
        columns = tuple(
            field.column for field in self.content.fields.values() if field.name in self.log.fields
        )
        return Description(relation, columns)

    def rows(self, read: Read, up_to: list[Request] | None = None) -> Rows:
        yield from table_rows(self.content, read)
        for request in self.requests() if up_to is None else up_to:
            if request.state == "finished":
                yield from self.request_rows(read, request)

    def cuts(self, read: Read, rows_per_slice: int, connections: int) -> Cuts | None:
        return None

    def explain(self, read: Read) -> str:
        return f"{explain_table(self.content, read)}, and the finished requests in the inbound table"


def find_store(tables: Tables, name: str, folds_images: bool) -> Store | None:
    store = _advanced(tables, name) or _classic(tables, name)
    return store and replace(store, folds_images=folds_images)


def find_info_object(tables: Tables, name: str) -> Store | None:
    """Its attributes: the view M joins those that depend on time to the others in table P."""
    table = tables.get(_generated(name, "M")) or tables.get(_generated(name, "P"))
    return Store(name, table, Compare(table.column("OBJVERS"), "=", "A")) if table else None


def _advanced(tables: Tables, name: str) -> Store | None:
    directory = tables.get("RSOADSO")
    flags = "ACTIVATE_DATA WRITE_CHANGELOG CUBEDELTAONLY DIRECT_UPDATE"
    found = directory.look_up(flags, ADSONM=name, OBJVERS="A") if directory else []
    if not found:
        return None
    activates, logs, adds_up, is_direct = (flag == "X" for flag in found[0])
    inbound, active, change_log = (_generated(name, "A", suffix) for suffix in "123")
    loads = partial(_advanced_requests, tables, name, "AQ")
    if adds_up:
        return DataMart(name, tables[active], log=tables[inbound], list_requests=loads)
    if logs:
        activations = partial(_advanced_requests, tables, name, "CL")
        return Store(name, tables[active], log=tables[change_log], list_requests=activations)
    if activates or is_direct:
        return Store(name, tables[active])
    return Store(name, tables[inbound], log=tables[inbound], list_requests=loads)


def _advanced_requests(tables: Tables, name: str, storage: str) -> list[Request]:
    fields = "REQUEST_TSN STORAGE REQUEST_STATUS RECORDS"
    rows = tables["RSPMREQUEST"].look_up(fields, DATATARGET=name, TLOGO="ADSO")
    # Cleaning the change log deletes an activation there alone, whereas a rollback also deletes it here.
    active = {tsn for tsn, place, status, _ in rows if place == "AT" and status != _DELETED}
    requests = []
    for tsn, place, status, records in sorted(rows):
        if place != storage:
            continue
        if status == _MOVED or (status == _DELETED and storage == "CL" and tsn in active):
            requests.append(Request(tsn, "condensed"))
        elif status != _DELETED:
            requests.append(Request(tsn, "finished" if status == _FINISHED else "open", int(records)))
    return requests


def _classic(tables: Tables, name: str) -> Store | None:
    directory = tables.get("RSDODSO")
    found = directory.look_up("ODSOTYPE", ODSOBJECT=name, OBJVERS="A") if directory else []
    if not found:
        return None
    active = tables[_generated(name, "A", "00")]
    if found[0] == ("W",):
        return Store(name, active, log=active, list_requests=partial(classic_loads, tables, name))
    if found[0] != ("",) or (logs := tables.get("RSTSODS")) is None:
        return Store(name, active)
    # The change log is registered as 8NAME_xx, where xx stands for the system.
    named = Like(logs.column("ODSNAME"), (f"8{name}_", ""))
    listed = logs.look_up("ODSNAME ODSNAME_TECH", named, USERAPP="CHANGELOG", VERSION="000")
    own = [table for alias, table in listed if alias.rpartition("_")[0] == f"8{name}"]
    return Store(
        name,
        active,
        log=tables[own[0]] if own else None,
        list_requests=partial(_classic_activations, tables, name),
    )


def _classic_activations(tables: Tables, name: str) -> list[Request]:
    rows = tables["RSODSACTREQ"].look_up("TIMESTAMP ACTREQUEST STATUS", ODSOBJECT=name, OPERATION="A")
    unfinished = {request for _, request, status in rows if status != "0"}
    in_order = dict.fromkeys(request for _, request, _ in sorted(rows, key=lambda row: (str(row[0]), row[1])))
    return [Request(request, "open" if request in unfinished else "finished") for request in in_order]


def _generated(name: str, letter: str, suffix: str = "") -> str:
    """The name of a generated table. SAP's own objects start with a digit, and partners' with a namespace."""
    if spaced := re.fullmatch(r"(/\w+/)(.+)", name):
        return f"{spaced[1]}{letter}{spaced[2]}{suffix}"
    return f"/BI0/{letter}{name[1:]}{suffix}" if name.startswith("0") else f"/BIC/{letter}{name}{suffix}"
