"""One query's way through Compass: submit, poll, page, and cancel if nobody waits any more."""

import logging
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from lakemark.errors import LakemarkError, PassingFault, SourceError
from lakemark.names import TRACE
from lakemark.sources.compass.tenant import Tenant
from lakemark.sources.replies import Reply, ReplyTooLarge, text_column

log = logging.getLogger(__name__)

MAX_PAGE_ROWS = 100_000
_PAGE_TOO_LARGE = "760"
#: Compass holds a status call open this long. It is short because an interrupt waits for it.
_POLL_SECONDS = 2


class QueryFailed(SourceError):
    """Compass could not run the statement."""


class Job:
    def __init__(self, tenant: Tenant, sql: str) -> None:
        self._tenant, self.sql = tenant, sql
        self._path = ""
        self._running = False
        self._status: dict[str, Any] | None = None

    @property
    def columns(self) -> list[dict[str, Any]]:
        """Rows leave out their nulls, so only the finished job knows its columns."""
        return list((self._status or {}).get("columns") or [])

    def finish(self) -> "Job":
        for _ in self.polls():
            pass
        return self

    def polls(self) -> Generator[None]:
        """Run the query unless it has run, and yield now and then so that the caller can give up."""
        if self._status is not None:
            return
        try:
            self._submit()
            pause = 0.05
            while not self._has_finished():
                yield
                time.sleep(pause := min(2 * pause, 1))
        finally:
            self.cancel()

    def cancel(self) -> None:
        """A query left alone would run on for up to an hour, at the tenant's cost."""
        if self._running:
            self._running = False
            with suppress(LakemarkError):
                self._tenant.call("cancel", "PUT", f"{self._path}/cancel/")

    def _submit(self) -> None:
        log.debug("%s", self.sql)
        reply = self._tenant.call("submit", "POST", "compass/v2/jobs/", self.sql)
        match reply.json():
            case {"queryId": str(query_id)} if reply.ok:
                self._path, self._running = f"compass/v2/jobs/{quote(query_id, safe='')}", True
            case _:
                raise self._refusal(reply, "take the query")

    def _has_finished(self) -> bool:
        reply = self._tenant.call("status", "GET", f"{self._path}/status/?timeout={_POLL_SECONDS}")
        # HTTP 201 says that the job has ended, not that it succeeded.
        match status := reply.json():
            case {"status": "FINISHED"} if reply.ok:
                self._running, self._status = False, status
                return True
            case {"status": "FAILED"}:
                self._running = False
                result = self._result(0, 50)
                reason = (
                    _messages(status) or _messages(result.json()) or result.excerpt or "it gave no reason"
                )
                raise QueryFailed(f"Compass could not run the query: {reason}.", "Check the object or query.")
            case {"status": "CANCELED" | "CANCELLED"}:
                self._running = False
                raise SourceError("The query was cancelled in Compass.", "Run again.")
            case {"status": str()} if reply.status in (200, 202):
                return False
        raise self._refusal(reply, "tell the query's status")

    def pages(self, size: int) -> Iterator[pa.RecordBatch]:
        """The finished job's rows as text, under the job's column names."""
        count = (self._status or {}).get("rowCount")
        total, offset = None if count is None else int(count), 0
        while total is None or offset < total:
            if (rows := self._page(offset, size)) is None:
                if size == 1:
                    raise SourceError(
                        f"Row {offset + 1} of the result is larger than the 10 MB that a page may hold.",
                        "Leave out its largest column with `drop_columns`.",
                    )
                size = min(size, total - offset if total else size) // 2 or 1
                continue
            if not rows and total is None:
                return
            if not rows or offset + len(rows) > (total or offset + len(rows)):
                raise PassingFault(
                    f"Compass counted {total} rows but sent {offset + len(rows)}.", "Run again."
                )
            log.log(TRACE, "%d rows from row %d", len(rows), offset)
            offset += len(rows)
            yield self._batch(rows)

    def _page(self, offset: int, limit: int) -> list[dict[str, Any]] | None:
        """None if it is too large."""
        try:
            rows = (reply := self._result(offset, limit)).json()
        except ReplyTooLarge:
            return None
        if reply.status == 400 and any(str(m.get("messageCode")) == _PAGE_TOO_LARGE for m in _notes(rows)):
            return None
        if not reply.ok:
            raise self._refusal(reply, "send the query's result")
        if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
            raise PassingFault(f"Compass sent a damaged page after row {offset}.", "Run again.")
        return rows

    def _result(self, offset: int, limit: int) -> Reply:
        return self._tenant.call("result", "GET", f"{self._path}/result/?offset={offset}&limit={limit}")

    def _batch(self, rows: list[dict[str, Any]]) -> pa.RecordBatch:
        names = [column["name"] for column in self.columns]
        if not set().union(*rows) <= set(names):
            # Compass does not tell upper from lower case in names, and need not spell them alike twice.
            spelling = {name.casefold(): name for name in names}
            if unknown := {key for key in set().union(*rows) if key.casefold() not in spelling}:
                raise SourceError(f"Compass sent a column `{min(unknown)}` that its job does not list.")
            rows = [{spelling[key.casefold()]: value for key, value in row.items()} for row in rows]
        return pa.record_batch([text_column([row.get(name) for row in rows], name) for name in names], names)

    def _refusal(self, reply: Reply, action: str) -> SourceError:
        reason = _messages(reply.json()) or ("" if reply.ok else reply.excerpt) or "an unknown reply"
        problem = f"Compass did not {action} (HTTP {reply.status}): {reason.rstrip('.')}."
        if reply.status >= 500:
            return PassingFault(problem, "Run again later, or raise `retry`.")
        return SourceError(problem, "Check the .ionapi file's tenant, and that its account may use Compass.")


def _notes(body: Any) -> list[dict[str, Any]]:
    """Compass sends a message as an object, in a list, or in a list under `messages` or `errors`."""
    if isinstance(body, list):
        return [note for item in body for note in _notes(item)]
    return [body, *_notes(body.get("messages") or body.get("errors"))] if isinstance(body, dict) else []


def _messages(body: Any) -> str:
    texts = (note.get("message") or note.get("localizedMessage") for note in _notes(body))
    return "; ".join(str(text).rstrip(".") for text in texts if text)[:1000]
