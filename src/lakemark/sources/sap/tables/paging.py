"""Pages by key range. Row skips would lose and repeat rows while the table is being written."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.errors import PassingFault, SourceError
from lakemark.frozen import frozen
from lakemark.sources.sap.dictionary import Field, Form
from lakemark.sources.sap.tables.open_sql import Condition, both, fits_a_line, past, quoted
from lakemark.sources.sap.tables.read_table import ROW_WIDTH, ReadTable, fits_a_row
from lakemark.sources.sap.values import decode

#: The text of each key field.
Point = tuple[str, ...]
_ATTEMPTS = 5


@frozen
class KeyRange:
    after: Point | None = None
    up_to: Point | None = None


@frozen
class Pager:
    """No call asks for more than `size` rows, and pages come in rising key order."""

    read: ReadTable
    #: The table's key without the client.
    key: tuple[Field, ...]
    size: int
    before_page: Callable[[], object]

    def pages(self, fields: Sequence[Field], where: Condition) -> Iterator[pa.Table]:
        """Text rows with the key and `fields`. What is too wide for one call is read in groups."""
        groups = self._groups(fields)
        for span, page in self._walk(groups[0], where, KeyRange(), self.before_page):
            yield self._completed(page, groups, where, span) if len(page) and groups[1:] else page

    def page_ends(self, where: Condition) -> Iterator[tuple[Point | None, int]]:
        """The highest key and the size of each page, from a read of the keys alone."""
        for span, page in self._walk(self.key, where, KeyRange(), self.before_page):
            yield span.up_to, len(page)

    def _groups(self, fields: Sequence[Field]) -> list[list[Field]]:
        others = [field for field in fields if field not in self.key]
        room = ROW_WIDTH - sum(field.length for field in self.key)
        groups: list[list[Field]] = []
        unfit: list[Field] = []
        for field in others:
            if not fits_a_row(field) or field.length > room:
                unfit.append(field)
            elif groups and sum(each.length for each in groups[-1]) + field.length <= room:
                groups[-1].append(field)
            else:
                groups.append([field])
        return [[*self.key, *group] for group in (*groups, unfit) if group] or [list(self.key)]

    def _completed(
        self, page: pa.Table, groups: list[list[Field]], where: Condition, span: KeyRange
    ) -> pa.Table:
        """`page`, which holds the first group, with the others. No row is a mix of two versions.

        SAP has no snapshot across calls. But a row whose earlier groups are still the same after the last
        one has been read was whole at that moment. The other rows are read again.
        """

        def fetch(group: list[Field]) -> pa.Table:
            return pa.concat_tables(rows for _, rows in self._walk(group, where, span, lambda: None))

        settled, pending = [], page
        for _ in range(_ATTEMPTS):
            rows = reduce(self._joined, map(fetch, groups[1:]), pending)
            rows, again = self._aligned(rows, reduce(self._joined, map(fetch, groups[:-1])))
            names = again.column_names[len(self.key) :]
            same = reduce(pc.and_, (pc.equal(rows[name], again[name]) for name in names))
            settled.append(rows.filter(same))
            pending = again.filter(pc.invert(same)).select(page.column_names)
            if not len(pending):
                return self._aligned(page, pa.concat_tables(settled))[1]
        raise PassingFault(
            f"The row {'/'.join(self._point(pending, 0))} of {self.read.table} changed between its column "
            f"groups {_ATTEMPTS} times running, so no whole version of it could be read.",
            "Run again, set a smaller `page_size`, or leave fields out with `drop_columns`.",
        )

    def _walk(
        self, fields: Sequence[Field], where: Condition, whole: KeyRange, before_page: Callable[[], object]
    ) -> Iterator[tuple[KeyRange, pa.Table]]:
        """Ranges that together make up `whole`, each with all its rows."""
        pending = [whole]
        while pending:
            span = pending.pop()
            before_page()
            condition = self._within(where, span)
            # Without an order, a full page is an arbitrary sample and is thrown away. So try keys first.
            keys_first = not self.read.sorts and span is not whole and len(fields) > len(self.key)
            page = self.read(self.key if keys_first else fields, condition, self.size)
            if keys_first and len(page) < self.size:
                page = self.read(fields, len(page) > 0 and condition, self.size)
            if len(page) < self.size:
                yield span, page if self.read.sorts else self._sorted(page)
            elif self.read.sorts:
                # A view may repeat a key, so the rows of the last one are left to the next page.
                at = self._usable_point(page, len(page) - 1, self._point(page, len(page) - 1))
                pending.append(KeyRange(self._point(page, at), span.up_to))
                yield KeyRange(span.after, self._point(page, at)), page.slice(0, at + 1)
            else:
                # Halves at one point cover the range however the database orders text.
                page = self._sorted(page)
                middle = self._point(page, self._usable_point(page, (len(page) - 1) // 2, span.up_to))
                pending += KeyRange(middle, span.up_to), KeyRange(span.after, middle)

    def _within(self, where: Condition, span: KeyRange) -> Condition:
        return both(
            span.after is None or past(self.key, span.after, upwards=True),
            span.up_to is None or past(self.key, span.up_to, upwards=False),
            where,
        )

    def _usable_point(self, page: pa.Table, start: int, excluded: Point | None) -> int:
        """The nearest row from `start` downwards whose key a condition can name exactly."""
        for at in chain(range(start, -1, -1), range(start + 1, len(page))) if self.key else ():
            point = self._point(page, at)
            if point != excluded and all(map(_can_be_named, self.key, point)):
                return at
        raise SourceError(
            f"The key of {self.read.table} does not tell {self.size} rows apart, so it cannot be paged.",
            "Set a `page_size` above the number of rows that share a key.",
        )

    def _point(self, page: pa.Table, at: int) -> Point:
        return tuple(page[field.name][at].as_py() for field in self.key)

    def _sorted(self, page: pa.Table) -> pa.Table:
        if len(page) < 2 or not self.key:
            return page
        keys = self._typed_keys(page)
        return page.take(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]))

    def _typed_keys(self, page: pa.Table) -> pa.Table:
        return pa.table(
            {
                str(index): texts if field.form is Form.BYTES else decode(texts, field)
                for index, field in enumerate(self.key)
                for texts in [page[field.name].combine_chunks()]
            }
        )

    def _joined(self, page: pa.Table, more: pa.Table) -> pa.Table:
        page, more = self._aligned(page, more)
        for name in more.column_names[len(self.key) :]:
            page = page.append_column(name, more[name])
        return page

    def _aligned(self, page: pa.Table, more: pa.Table) -> tuple[pa.Table, pa.Table]:
        """By key: a row that came or went between the calls is left out, as if it had done so around them."""
        left, right = self._identities(page), self._identities(more)
        if len(left.unique()) < len(left) or len(right.unique()) < len(right):
            raise SourceError(
                f"Rows of {self.read.table} share a key, so their column groups cannot be joined.",
                f"Leave out fields with `drop_columns`, down to {ROW_WIDTH} characters.",
            )
        if not left.equals(right):
            partners = pc.index_in(left, right)
            page, more = page.filter(partners.is_valid()), more.take(partners.drop_null())
        return page, more

    def _identities(self, page: pa.Table) -> pa.Array:
        if not self.key:
            return pa.repeat("", len(page))
        texts = [column.combine_chunks().cast(pa.string()) for column in self._typed_keys(page).columns]
        return pc.binary_join_element_wise(*texts, "\0")


def _can_be_named(field: Field, text: str) -> bool:
    """SAP converts a literal to the field's type, which would change blanks among digits."""
    is_digits = field.is_time or field.datatype in ("NUMC", "DATS", "DATN")
    return fits_a_line(quoted(text)) and (not is_digits or (text.isdecimal() and len(text) == field.length))
