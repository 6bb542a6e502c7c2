"""The kind `infoprovider`: InfoCubes, DataStore objects and InfoObjects."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError, PassingFault, Refused
from lakemark.selection.relations import Description, Relation
from lakemark.selection.tree import EVERYTHING, Read
from lakemark.sources.protocol import Cuts, Delta, Memory, Notice, Part, Position, Reached
from lakemark.sources.sap.bw.cubes import find_cube
from lakemark.sources.sap.bw.provider import Provider, Request
from lakemark.sources.sap.bw.stores import RECORD_MODE, find_info_object, find_store
from lakemark.sources.sap.session import Rows, SapSession
from lakemark.sources.sap.system import System

#: A position has this key once the first load is stored, and one more for each request that it covers.
_LOADED = "loaded"
_RELOAD = "Run the sync with `--full` to load it again."

Items = Iterator[pa.RecordBatch | Notice | Reached]


class InfoProviderSession(SapSession):
    def __init__(self, system: System, sync: SyncConfig, memory: Memory) -> None:
        super().__init__(system, sync, memory)
        self._name = (sync.object or "").strip().upper()
        self._increment = sync.incremental.type if sync.incremental else None
        self._by_request = self._increment in ("request", "delta")
        if self._increment in ("twin", "change_documents"):
            raise ConfigError(
                f"An InfoProvider has no `{self._increment}` increment.", "Use a field, or `request`."
            )
        # Requests report their own deletes.
        self.shows_deletes = not self._by_request

    def describe(self, relation: Relation) -> Description:
        if self._increment and not self._by_request and not self._provider.is_keyed:
            raise ConfigError(
                f"{self._name} adds its requests up, so a field cannot tell which rows are new.",
                "Use `incremental: {type: request}`.",
            )
        return self._provider.describe(relation)

    def rows(self, read: Read) -> Rows:
        return self._provider.rows(read)

    def keeps_order(self, read: Read) -> bool:
        return self._provider.keeps_order(read)

    def cuts(self, read: Read, rows_per_slice: int) -> Cuts | None:
        if not self.cuts_slices:
            return None
        return self._provider.cuts(read, rows_per_slice, self.system.config.connections)

    def explain(self, read: Read) -> str:
        return self._provider.explain(read) + ("; later, each finished request" if self._by_request else "")

    def delta(self, read: Read, position: Position) -> Delta:
        requests = self._provider.requests()
        # An open request may yet finish, so nothing after it is fetched.
        ready = list(takewhile(lambda request: request.state != "open", requests))
        watermark = f"request {ready[-1].name}" if ready else "no request yet"
        if _LOADED not in position:
            if self._provider.overwrites and ready != requests:
                raise PassingFault(
                    f"The activation {requests[len(ready)].name} of {self._name} is running or has failed.",
                    "Run again once it has finished.",
                )
            covered = dict.fromkeys((_LOADED, *(request.name for request in ready)), True)
            first_load = Part(partial(self._first_load, read, requests, ready), self._name, covered)
            return Delta((first_load,), complete=True, watermark=watermark)
        standing = {request.name for request in requests if request.state != "open"}
        if gone := sorted(position.keys() - standing - {_LOADED}):
            raise Refused(
                f"The request {gone[0]} of {self._name} has been deleted or turned red since its fetch.",
                _RELOAD,
            )
        parts = (
            Part(
                partial(self._request, read, request),
                f"request {request.name}",
                {request.name: True},
                request.records,
            )
            for request in ready
            if request.name not in position
        )
        return Delta(tuple(parts), watermark=watermark)

    @cached_property
    def _provider(self) -> Provider:
        provider = (
            find_store(self.tables, self._name, self._by_request)
            or find_cube(self.tables, self._name, self.sync, self._by_request)
            or find_info_object(self.tables, self._name)
        )
        if provider is None:
            raise ConfigError(
                f"SAP has no InfoCube, DataStore object or InfoObject with master data named `{self._name}`.",
                "Look for it with `lakemark discover SOURCE PREFIX --kind infoprovider`.",
            )
        return provider

    def _first_load(self, read: Read, requests: list[Request], ready: list[Request]) -> Items:
        yield from self.batches(read, self._provider.rows(read, ready))
        # What a later request has already put into this read comes again with the request.
        overwritten = self._provider.is_keyed and self.sync.mode in (None, "merge")
        now = self._provider.requests()
        if overwritten and "sum" not in (self.sync.measures or {}).values():
            disturbed = now[: len(ready)] != ready
        else:
            disturbed = now != requests
        if disturbed:
            raise PassingFault(f"The requests of {self._name} changed during the first load.", "Run again.")

    def _request(self, read: Read, request: Request) -> Items:
        if request.state != "condensed":
            rows = self._provider.request_rows(read, request)
            # Under a key of the sync's own, a sum is over several rows, and the before image adds to it.
            adds_rows_up = self.sync.key is not None and "sum" in (self.sync.measures or {}).values()
            folds = self.sync.mode in (None, "merge") and not adds_rows_up
            if folds and self._provider.overwrites and read.where != EVERYTHING:
                rows = _with_reverse_images(rows)
            yield from self.batches(read, rows)
        # Asked afterwards, since the request can be compressed while it is being read.
        if request.state == "condensed" or (request.records and not self._provider.holds(request)):
            raise Refused(
                f"The request {request.name} of {self._name} was compressed or cleaned up unfetched.",
                _RELOAD,
            )
        yield Reached({}, watermark=f"request {request.name}")


def _with_reverse_images(pages: Rows) -> Rows:
    """Of a row that leaves the filter only the before image comes, so that has to remove the row."""
    for page in pages:
        if not isinstance(page, Notice) and (at := page.schema.get_field_index(RECORD_MODE)) >= 0:
            page = page.set_column(at, RECORD_MODE, pc.replace_substring(page[RECORD_MODE], "X", "R"))
        yield page
