"""Following a service's own change tracking: a first load, then one delta link after another.

The position holds `delta`, the link that gives the changes not yet stored. While a load or a delta is spread
over several runs it also holds `next`, the page to go on with, and `taken` and `last`: how many records are
stored, and a digest of the last of them.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from typing import TypeAlias
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.errors import Refused, SourceError
from lakemark.frozen import frozen
from lakemark.selection.arrow import rows_where
from lakemark.selection.tree import EVERYTHING, Predicate
from lakemark.sources.protocol import Notice, Position, Reached
from lakemark.sources.replies import Reply
from lakemark.sources.sap.batches import in_batches
from lakemark.sources.sap.odata.entities import changed_entities
from lakemark.sources.sap.odata.feed import Feed
from lakemark.sources.sap.odata.gateway import NotServed, Trail
from lakemark.sources.sap.odata.pages import Page
from lakemark.sources.sap.odata.record_modes import (
    ARCHIVED,
    RECORD_MODE,
    refuse_undeclared_differences,
    with_record_modes,
)

Item: TypeAlias = pa.RecordBatch | Notice | Reached

_BETWEEN_DELTAS = {"next": None, "taken": None, "last": None, "restart": None}
_RELOAD = "Run the sync with `--full` to load everything again."


def token_in(link: str) -> str:
    found = re.search(r"(?:deltatoken=|\(')'?([^'&]+)", unquote(link), re.IGNORECASE)
    return found[1] if found else link


@frozen
class Changes:
    """Reads from a position to the end of what the service has, or to the page that reaches `max_rows`."""

    feed: Feed
    names: tuple[str, ...]
    position: Position
    max_rows: int | None
    #: Records are folded by key, so archived ones are left out. Otherwise all are kept as they come.
    merges: bool
    #: A row that changes so that it no longer passes this part of the filter is deleted.
    must_pass: Predicate
    #: The part of the filter that a delete has to pass, since it may hold nothing but its key.
    on_key: Predicate
    #: Numbers of which neither SAP nor the sync says whether they are measures.
    undeclared: tuple[str, ...] = ()

    def __call__(self) -> Iterator[Item]:
        return self._read(skip=0)

    def first_link(self) -> str:
        return self.position.get("next") or self.position.get("delta") or self.feed.link()

    def _read(self, skip: int) -> Iterator[Item]:
        trail, link = Trail(), self.first_link()
        taken, last, fresh = self.position.get("taken") or 0, self.position.get("last"), 0
        while True:
            yield from self.feed.check(len(trail))
            try:
                reply = self.feed.get(link, track=True)
            except NotServed as refusal:
                if len(trail) or link == self.feed.link():
                    raise
                yield from self._after_lost_link(refusal)
                return
            page = self._page(reply, starts_load=not len(trail) and link == self.feed.link())
            trail.add(link)
            rows = page.rows
            if skip:
                skipped, rows = rows[:skip], rows[skip:]
                skip -= len(skipped)
                if (skip and not page.next) or (not skip and _digest(skipped) != last):
                    raise self._cannot_go_on("repeated it with other records")
            yield from in_batches(self._shaped(rows))
            if len(rows):
                taken, last, fresh = taken + len(rows), _digest(rows), fresh + len(rows)
            if not page.next:
                link = page.delta or self._newest_link(taken)
                yield Reached({**_BETWEEN_DELTAS, "delta": link}, watermark=token_in(link))
                return
            if self.max_rows and fresh >= self.max_rows:
                yield Reached({"next": page.next, "taken": taken, "last": last}, more=True)
                return
            link = page.next

    def _page(self, reply: Reply, starts_load: bool) -> Page:
        declared = self.feed.entity_set
        if self.position.get("delta") and not declared.is_queue:
            return changed_entities(self.feed, reply)
        page = self.feed.page(reply)
        if (
            starts_load
            and not page.delta
            and "track-changes" not in reply.headers.get("preference-applied", "")
        ):
            raise SourceError(
                f"{declared.name} does not track changes.",
                "Name a watermark column with `incremental: COLUMN`, or have deltas enabled for the service.",
            )
        return page

    def _after_lost_link(self, refusal: NotServed) -> Iterator[Item]:
        """ODP serves a page once, so a run that failed after fetching the saved page has used it up."""
        name = self.feed.entity_set.name
        if not self.position.get("next"):
            raise Refused(
                f"SAP does not accept the delta token {token_in(self.position['delta'])}; it has probably "
                f"expired, or the subscription was ended. {refusal.problem}",
                f"If so, the changes since then are gone from the queue. {_RELOAD}",
            )
        again = replace(self, position={**self.position, "next": None})
        if not self.position.get("delta"):
            yield Notice(f"SAP no longer has the rest of {name}'s first load. The next run starts it anew.")
            yield Reached({**_BETWEEN_DELTAS, "restart": True}, more=True)
        elif self.feed.entity_set.is_queue:
            yield from again._read(skip=self.position["taken"])
        elif self.merges:
            # Entities show their present state, so merging them twice does no harm, but skipping some could.
            yield from replace(again, max_rows=None)._read(skip=0)
        else:
            raise self._cannot_go_on("can only repeat it whole")

    def _cannot_go_on(self, what_sap_did: str) -> Refused:
        return Refused(
            f"Part of a delta of {self.feed.entity_set.name} is stored, and SAP {what_sap_did}, "
            "so going on could lose or double changes.",
            _RELOAD,
        )

    def _newest_link(self, records: int) -> str:
        """ODP's last page may lack its delta link. The token is then the newest in the service's list."""
        declared, old = self.feed.entity_set, self.position.get("delta")
        if old and not records:
            return str(old)
        listed = (
            self.feed.gateway.listing(f"{declared.service}/{declared.delta_links}")
            if declared.delta_links
            else []
        )
        tokens = [each["DeltaToken"] for each in listed if old or each.get("IsInitialLoad")]
        if not tokens or (old and max(tokens) <= token_in(old)):
            raise SourceError(
                f"{declared.name} sent its last page without a delta link, so its deltas cannot be followed.",
                "Check the subscription in SAP's transaction ODQMON, then run again.",
            )
        return self.feed.link({"!deltatoken": f"'{max(tokens)}'"})

    def _shaped(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        if RECORD_MODE in self.names or self.feed.filter.rest != EVERYTHING:
            rows = self._filtered(with_record_modes(rows))
        if self.merges and RECORD_MODE in self.names:
            rows = rows.filter(pc.not_equal(rows[RECORD_MODE], ARCHIVED))
            refuse_undeclared_differences(rows, self.undeclared)
        return rows.select(self.names)

    def _filtered(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        if self.feed.filter.rest == EVERYTHING:
            return rows
        numbers, modes = pa.arange(0, len(rows)), rows[RECORD_MODE]
        numbered = rows.append_column("_number", numbers)

        def passes(where: Predicate) -> pa.Array:
            return pc.is_in(numbers, rows_where(numbered, where)["_number"])

        if self.position.get("delta"):
            modes = pc.if_else(pc.and_not(pc.equal(modes, ""), passes(self.must_pass)), "D", modes)
            rows = rows.drop_columns(RECORD_MODE).append_column(RECORD_MODE, modes)
        deletes = pc.and_(pc.equal(modes, "D"), passes(self.on_key))
        return rows.filter(pc.or_(passes(self.feed.filter.rest), deletes))


def _digest(rows: pa.RecordBatch) -> str:
    """Of the last record. Short, since its values may be protected."""
    return sha256(str(rows[-1:].to_pylist()).encode()).hexdigest()[:6]
