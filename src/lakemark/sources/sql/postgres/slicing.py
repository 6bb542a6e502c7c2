"""Dividing a large read of a table into even slices: by key where that is cheap, else by page."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil
from typing import Any

import pyarrow as pa

from lakemark.selection.relations import Column
from lakemark.selection.tree import Compare, Read, all_of
from lakemark.sources.protocol import Cuts
from lakemark.sources.sql.batches import rows_of
from lakemark.sources.sql.dialect import Dialect
from lakemark.sources.sql.postgres.connections import Connections
from lakemark.sources.sql.postgres.copy import CopyReader

_CTID = Column("ctid", pa.string(), "tid", nullable=False, hidden=True)
_PAGE = Column("page", pa.int64(), expression="(ctid::text::point)[0]::bigint")
_FIRST_WITH_PAGE_RANGES = 14_0000
_PROBES_PER_SLICE = 40
_LEAST_PROBES = 400
#: The share of rows that must lie in key order for a walk along the index to be as cheap as a scan.
_IN_ORDER = 0.85
# A view has no pages. A foreign table, or one of which only columns are granted, does not show them.
_STORAGE = """
WITH RECURSIVE family AS (
    SELECT {table}::oid AS oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = oid)
SELECT pg_relation_size(oid) / current_setting('block_size')::int,
       relkind = 'f' OR NOT has_table_privilege({table}, 'SELECT'), current_setting('server_version_num')::int
FROM family JOIN pg_class USING (oid) WHERE relkind <> 'p'"""


def cut(
    connections: Connections, dialect: Dialect, read: Read, key: Column | None, rows: int, *, analysed: bool
) -> Cuts | None:
    """Slices of about `rows` rows of a table. `key` is the leading column of its key."""
    expected = _planned_rows(connections, dialect, read) if analysed else None
    if expected is not None and expected <= rows:
        return None
    table = dialect.from_clause(read.relation)
    storage = connections.query(_STORAGE.format(table=f"{dialect.text(table)}::regclass"))
    sizes = [pages for pages, _, _ in storage]
    if not sum(sizes) or any(hides_ctid for _, hides_ctid, _ in storage):
        return None
    slices = ceil((expected or _sampled_rows(connections, dialect, read, sum(sizes))) / rows)
    if slices < 2:
        return None
    has_page_ranges = storage[0][2] >= _FIRST_WITH_PAGE_RANGES
    if key and len(sizes) == 1:
        sample = _sample(connections, dialect, read, key, sizes[0], slices)
        points = _quantiles([value for value, _ in sample], slices)
        in_order = _share_in_order([page for _, page in sample]) >= _IN_ORDER
        if points and (in_order or not has_page_ranges):
            return Cuts((key,), tuple((point,) for point in points), sorted_cheaply=in_order)
    pages = _even_pages(sizes, slices) if has_page_ranges else []
    return Cuts((_CTID,), tuple((f"({page},0)",) for page in pages), stable=False) if pages else None


def _planned_rows(connections: Connections, dialect: Dialect, read: Read) -> float:
    [([plan],)] = connections.query(f"EXPLAIN (FORMAT json) {dialect.select(replace(read, order_by=()))}")
    return float(plan["Plan"]["Plan Rows"])


def _sampled_rows(connections: Connections, dialect: Dialect, read: Read, pages: int) -> float:
    """Without statistics the planner guesses the width of a row, and that any range holds a third."""
    share = min(1, _LEAST_PROBES / pages)
    [(count,)] = connections.query(
        f"SELECT count(*) FROM {dialect.from_clause(read.relation)} TABLESAMPLE SYSTEM ({share * 100})"
        f" REPEATABLE (0) WHERE {dialect.condition(read.where)}"
    )
    return float(count / share)


def _sample(
    connections: Connections, dialect: Dialect, read: Read, key: Column, pages: int, slices: int
) -> list[tuple[Any, ...]]:
    """Key and page of the first row of evenly spaced pages, in key order. It needs no statistics."""
    step = max(1, pages // max(_LEAST_PROBES, slices * _PROBES_PER_SLICE))
    addresses = f"ARRAY(SELECT format('(%s,1)', page)::tid FROM generate_series(0, {pages}, {step}) page)"
    probed = Compare(Column("probed", pa.bool_(), expression=f"ctid = ANY({addresses})"), "=", True)
    probe = Read(read.relation, (key, _PAGE), all_of(probed, read.where), order_by=(key, _CTID))
    return rows_of(CopyReader(connections, dialect.select(probe), probe.columns))


def _quantiles(values: Sequence[Any], slices: int) -> list[Any]:
    """Nothing where values are too few or too alike to give even slices."""
    if len(values) < 2 * slices:
        return []
    points = [values[len(values) * number // slices] for number in range(slices)]
    return [] if any(a == b for a, b in pairwise(points)) else points[1:]


def _share_in_order(pages: Sequence[int]) -> float:
    """The longest rising subsequence, as a share of the whole."""
    tails: list[int] = []
    for page in pages:
        at = bisect_left(tails, page)
        tails[at : at + 1] = [page]
    return len(tails) / max(len(pages), 1)


def _even_pages(sizes: Sequence[int], slices: int) -> list[int]:
    """A range of pages takes those pages from every partition, so later ranges are wider."""

    def pages_before(page: int) -> int:
        return sum(min(size, page) for size in sizes)

    shares = (sum(sizes) * number // slices for number in range(1, slices))
    return sorted({bisect_left(range(max(sizes)), share, key=pages_before) for share in shares} - {0})
