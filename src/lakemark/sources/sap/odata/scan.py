"""Reading what an entity set holds now."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.texts import parse_texts
from lakemark.errors import SourceError
from lakemark.frozen import frozen
from lakemark.selection.arrow import rows_where
from lakemark.selection.tree import EVERYTHING, NOTHING, Read, beyond
from lakemark.sources.protocol import Notice
from lakemark.sources.sap.batches import in_batches
from lakemark.sources.sap.odata.feed import Feed
from lakemark.sources.sap.odata.filters import split
from lakemark.sources.sap.odata.gateway import Trail
from lakemark.sources.sap.odata.metadata import EntitySet
from lakemark.sources.sap.odata.record_modes import RECORD_MODE, with_record_modes

_STEPPABLE = {"String", "Byte", "SByte", "Int16", "Int32", "Int64", "Date"}


def steps_by_key(entity_set: EntitySet) -> bool:
    """Many services send everything in one reply unless the client asks for one key range after another."""
    key = [entity_set.properties[name] for name in entity_set.key]
    return (
        bool(key)
        and entity_set.pageable
        and not entity_set.is_queue
        and all(part.filterable and part.sortable and part.edm in _STEPPABLE for part in key)
    )


class _Unsorted(Exception):
    """The first page is not in key order, so a range that starts at its last row could miss rows."""


@frozen
class Scan:
    feed: Feed
    read: Read
    #: Page by key range. The feed then holds the key.
    by_key: bool

    def __call__(self) -> Iterator[pa.RecordBatch | Notice]:
        room = self.read.limit
        if self.read.where == NOTHING or room == 0:
            return
        names = [column.name for column in self.read.columns]
        for item in self._pages():
            if isinstance(item, Notice):
                yield item
                continue
            rows = with_record_modes(item) if RECORD_MODE in names else item
            rows = rows_where(rows, self.feed.filter.rest).select(names).slice(0, room)
            yield from in_batches(rows)
            if room is not None and (room := room - len(rows)) == 0:
                return

    def first_link(self) -> str:
        options = {}
        if (
            order := self.feed.entity_set.key
            if self.by_key
            else [column.name for column in self.read.order_by]
        ):
            options["$orderby"] = ",".join(name + " desc" * self.read.descending for name in order)
        if top := self._top():
            options["$top"] = str(top)
        return self.feed.link(options)

    def _top(self) -> int | None:
        limit = self.read.limit if self.feed.filter.rest == EVERYTHING else None
        if self.by_key:
            return min(limit or self.feed.page_size, self.feed.page_size)
        return limit if self.feed.entity_set.pageable else None

    def _pages(self) -> Iterator[pa.RecordBatch | Notice]:
        try:
            yield from self._follow()
        except _Unsorted:
            yield from replace(self, by_key=False)._follow()

    def _follow(self) -> Iterator[pa.RecordBatch | Notice]:
        trail, in_range, top = Trail(), 0, self._top()
        last: pa.Table | None = None
        link: str | None = self.first_link()
        while link:
            yield from self.feed.check(len(trail))
            trail.add(link)
            page = self.feed.page(self.feed.get(link))
            link, in_range = page.next, in_range + len(page.rows)
            # More rows than were asked for mean that the service ignored `$top` and sent all.
            is_all = last is None and not link and in_range != top
            if self.by_key and len(page.rows) and not is_all:
                last = self._last_key(page.rows, last)
            yield page.rows
            if self.by_key and last is not None and not link and in_range == top:
                link, in_range = self._range_after(last), 0

    def _last_key(self, rows: pa.RecordBatch, before: pa.Table | None) -> pa.Table:
        declared = self.feed.entity_set
        keys = pa.table({n: parse_texts(rows[n], declared.properties[n].column.type) for n in declared.key})
        if _rises(keys if before is None else pa.concat_tables([before, keys])):
            return keys.take([len(keys) - 1])
        if before is None:
            raise _Unsorted
        raise SourceError(
            f"{declared.name} did not keep to the order and range of keys that it was asked for, "
            "so pages could lose or repeat rows.",
            "Set a `page_size` above its number of rows.",
        )

    def _range_after(self, last: pa.Table) -> str:
        declared = self.feed.entity_set
        key = [declared.properties[name].column for name in declared.key]
        after = split(beyond(key, ">", [column[0].as_py() for column in last.columns]), declared)
        return self.feed.link({"$orderby": ",".join(declared.key), "$top": str(self._top())}, after.text)


def _rises(keys: pa.Table) -> bool:
    """Each row's key is above that of the row before."""
    above = pa.repeat(False, len(keys) - 1)
    for column in reversed(keys.columns):
        earlier, later = column[:-1], column[1:]
        above = pc.or_(pc.greater(later, earlier), pc.and_(pc.equal(later, earlier), above))
    return not any(column.null_count for column in keys.columns) and pc.all(above, min_count=0).as_py()
