"""One table's page."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, Json

from lakemark.columns import own
from lakemark.console.board import Board
from lakemark.console.grids import PAGE_ROWS, Grid, changes_between_rows, changes_in_log, grid_of, window
from lakemark.errors import Refused
from lakemark.frozen import frozen
from lakemark.results import RequestInfo
from lakemark.scheduling.scheduler import Scheduler
from lakemark.table import Table

_MOST_VERSIONS = 500

Number = Annotated[int, Field(ge=0, lt=2**53)]
Key = Json[Annotated[dict[str, str], Field(min_length=1)]]


@frozen
class TablesApi:
    scheduler: Scheduler
    board: Board

    def table(self, name: str, limit: Number = 20) -> dict[str, Any]:
        table = self._table(name)
        key, waiting = table.key, len(table.waiting)
        # Far enough back to hold an activation, however many loads wait.
        requests = table.requests(limit + waiting + 1)[::-1]
        logged = (each for each in requests if (each.kind == "load") != bool(key) and each.rows)
        return {
            "name": table.name,
            "mode": table.mode,
            "key": key,
            "rows": table.rows,
            "columns": len(table.schema),
            "syncs": self.scheduler.project.config.feeders_of(table.name),
            "waiting": waiting,
            "latest_logged": next((each.request for each in logged), None),
            "requests": requests[:limit],
            "more": len(requests) > limit,
        }

    def rows(
        self,
        name: str,
        part: Literal["inbound", "active", "changes", "errors"],
        start: Number = 0,
        request: Number = 0,
    ) -> Grid:
        table = self._table(name)
        if part == "changes":
            return _changes(table, request, start)
        if part == "errors":
            return grid_of(table.errors().slice(start, PAGE_ROWS + 1))
        with table.inbound() if part == "inbound" else table.read() as reader:
            return grid_of(window(reader, reader.schema, start, PAGE_ROWS + 1))

    def history(self, name: str, key: Key) -> Grid:
        """The latest states of one key, oldest first."""
        table = self._table(name)
        if not table.key or set(key) != set(table.key):
            raise Refused(
                f"A history needs a value for each key column: {', '.join(table.key) or 'there is none'}."
            )
        versions = table.versions(key).read_all()
        shown = versions[-_MOST_VERSIONS:]
        grid = grid_of(shown, _MOST_VERSIONS)
        grid.changed, grid.more = changes_between_rows(shown), len(versions) > len(shown)
        return grid

    def activate(self, name: str, each: bool | None = None) -> list[RequestInfo]:
        table = self._table(name)
        done = table.activate(each)
        self.board.outdate(table.name)
        return done

    def rollback_preview(self, name: str, request: Number) -> list[RequestInfo]:
        return self._table(name).rollback_preview(request)

    def rollback(self, name: str, request: Number, previewed: list[int]) -> RequestInfo:
        table = self._table(name)
        if [each.request for each in table.rollback_preview(request)] != previewed:
            raise Refused("The table has changed since the preview. Nothing was undone.", "Preview it again.")
        done = table.rollback(request)
        self.board.outdate(table.name)
        return done

    def _table(self, name: str) -> Table:
        return self.scheduler.project.table(name)


def _changes(table: Table, request: int, start: int) -> Grid:
    # One image more on each side, since a page may end between a before image and its after image.
    lead = min(start, 1)
    with table.changes(after=max(request - 1, 0)) as reader:
        images = window(_of_request(reader, request), reader.schema, start - lead, lead + PAGE_ROWS + 1)
    grid = grid_of(images[lead:])
    grid.changed = changes_in_log(images, table.negated)[lead : lead + PAGE_ROWS]
    return grid


def _of_request(reader: pa.RecordBatchReader, request: int) -> Iterator[pa.RecordBatch]:
    for batch in reader:
        wanted = batch.filter(pc.equal(batch[own.REQUEST], request))
        yield wanted
        if len(wanted) < len(batch):
            return
