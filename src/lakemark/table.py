"""One table of the lake, with its change log, inbound table, requests and error stack."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import pyarrow as pa

from lakemark.errors import ConfigError
from lakemark.names import suggestion
from lakemark.results import Listing, RequestInfo, html_table
from lakemark.runs.corrections import error_stack, load_corrections
from lakemark.runs.environment import Environment
from lakemark.runs.feeding import load_rows
from lakemark.runs.maintenance import maintain_if_due
from lakemark.runs.undoing import undone_by
from lakemark.store.draft import Draft, drafting, lake_faults
from lakemark.store.inbound import activate_waiting
from lakemark.store.recovery import require_intact
from lakemark.store.rollback import roll_back
from lakemark.store.views import Views


class Table:
    """Every call sees the latest commit. A reader goes on seeing the state at which it was made."""

    def __init__(self, environment: Environment, name: str) -> None:
        if name not in environment.feeders and (not re.fullmatch(r"[^\W_][\w-]*", name) or "__" in name):
            raise ConfigError(f"There is no table named `{name}`.", suggestion(name, environment.feeders))
        self.name = name
        self._environment = environment
        self._ledger = environment.ledger(name)

    def __repr__(self) -> str:
        entry = self._views(must_exist=False).entry
        size = f"{entry.rows:,} rows, {len(entry.layout.live)} columns"
        return f"<lakemark.Table {self.name}: {size}, request {entry.last_request}>"

    def _repr_html_(self) -> str:
        first = next(iter(self.read()), None) if self.rows else None
        return html_table(repr(self).strip("<>"), self.schema.names, first[:10].to_pylist() if first else [])

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets pandas, Polars and DuckDB take the table as it is."""
        return self.read().__arrow_c_stream__(requested_schema)

    @property
    def key(self) -> list[str]:
        return list(self._views(must_exist=False).entry.layout.key)

    @property
    def mode(self) -> str:
        """The mode of the latest run."""
        entry = self._views(must_exist=False).entry
        modes = (state.mode for state in entry.syncs.values() if state.mode)
        return "merge" if entry.layout.key else next(modes, "append")

    @property
    def schema(self) -> pa.Schema:
        return self._views(must_exist=False).entry.layout.schema

    @property
    def negated(self) -> list[str]:
        """The measures that before and reverse images hold with the opposite sign."""
        return self._views(must_exist=False).entry.layout.negated

    @property
    def rows(self) -> int:
        return self._views(must_exist=False).entry.rows

    def read(
        self, as_of: int | datetime | None = None, key: Mapping[str, Any] | None = None
    ) -> pa.RecordBatchReader:
        """The rows now, or after a request or at a time (UTC if it names no zone). `key` picks rows by value."""
        return self._views().rows(key) if as_of is None else self._views().as_of(as_of, key)

    def changes(self, after: int | None = None, key: Mapping[str, Any] | None = None) -> pa.RecordBatchReader:
        """The change log's images from requests later than `after`, in order."""
        return self._views().changes(after, key)

    def versions(self, key: Mapping[str, Any] | None = None) -> pa.RecordBatchReader:
        """Each state that each row has had, with `_valid_from` and `_valid_to`."""
        return self._views().versions(key)

    def inbound(self, key: Mapping[str, Any] | None = None) -> pa.RecordBatchReader:
        return self._views().inbound(key)

    @property
    def waiting(self) -> list[int]:
        """The requests that are loaded and not yet activated."""
        return [load.request for load in self._views(must_exist=False).entry.waiting]

    def requests(self, limit: int | None = None) -> list[RequestInfo]:
        """All, or the latest `limit`. Oldest first."""
        entry = self._views(must_exist=False).entry
        numbers = range(1, entry.last_request + 1)[-(limit or 0) :]
        return Listing(request.info for request in self._ledger.requests(entry, numbers))

    def load(
        self, data: Any, sync: str | None = None, key: Sequence[str] | None = None
    ) -> RequestInfo | None:
        """Load an Arrow table or a data frame as a request. In merge mode it waits for `activate`.

        A `_mode` column gives record modes. Name the `sync` if several feed the table, and the `key` if none does.
        """
        return load_rows(self._environment, self.name, data, sync, key)

    def activate(self, each: bool | None = None) -> list[RequestInfo]:
        """Activate the waiting requests as one, or `each` on its own."""
        syncs = (
            self._environment.config.syncs[name] for name in self._environment.feeders.get(self.name, [])
        )
        with self._changing() as draft:
            return activate_waiting(
                draft, each=any(sync.activate.each for sync in syncs) if each is None else each
            )

    def rollback_preview(self, request: int) -> list[RequestInfo]:
        """The requests that a rollback would undo."""
        return undone_by(self._environment, self._ledger, self._views().entry, request)

    def rollback(self, request: int) -> RequestInfo:
        """Undo the request and all later ones, and put the watermarks back."""
        with self._changing() as draft:
            undone = undone_by(self._environment, self._ledger, draft.entry, request)
            return roll_back(draft, request, [name for each in undone for name in each.lost_files])

    def errors(self) -> pa.Table:
        """The error stack, all as text."""
        return error_stack(self._environment, self._views(must_exist=False).entry)

    def correct(self, rows: pa.Table) -> RequestInfo | None:
        """Take rows of `errors` back with their values corrected, or with `discard` as their `_reason`."""
        return load_corrections(self._environment, self.name, rows)

    def _views(self, *, must_exist: bool = True) -> Views:
        with lake_faults(self._ledger.storage):
            head = self._ledger.head()
        if not head.entry.layout.columns:
            if self.name not in self._environment.feeders:
                raise ConfigError(
                    f"There is no table named `{self.name}`.",
                    suggestion(self.name, self._environment.feeders),
                )
            if must_exist:
                raise ConfigError(f"The table `{self.name}` has not been loaded yet.", "Run its sync first.")
        return Views(self._ledger, head.entry)

    @contextmanager
    def _changing(self) -> Iterator[Draft]:
        self._views(must_exist=False)
        with drafting(self._ledger, self._environment.workshop(self.name)) as draft:
            require_intact(draft)
            yield draft
            draft.commit()
            maintain_if_due(self._environment, draft)
