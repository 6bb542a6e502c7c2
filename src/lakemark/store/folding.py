"""Folds the records of each key, in their order, onto the row that the table holds."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lakemark.columns import own
from lakemark.columns.keys import (
    Mask,
    as_mask,
    describe_key,
    differing,
    positions_in,
    sort_by_key,
    sort_order,
    starts_of_keys,
)
from lakemark.columns.types import MAX_DIGITS, conform, type_name, with_column
from lakemark.errors import DataError
from lakemark.frozen import frozen
from lakemark.lake.entry import Layout
from lakemark.lake.storage import Storage
from lakemark.store.ranges import KeyRange

Indices = NDArray[np.int64]


@frozen
class Folded:
    """One row for each key that had records."""

    before: pa.Table
    after: pa.Table
    #: Where the key stood among the stored rows, or -1.
    position: Indices
    alive: Mask

    @property
    def existed(self) -> Mask:
        return self.position >= 0

    def applied_to(self, stored: pa.Table, key: Sequence[str], touched: Mask | None = None) -> pa.Table:
        touched = np.ones(len(self.alive), dtype=bool) if touched is None else touched
        order = np.arange(len(stored))
        replaced = np.flatnonzero(touched & self.existed)
        order[self.position[replaced]] = np.where(self.alive[replaced], replaced + len(stored), -1)
        added = np.flatnonzero(self.alive & ~self.existed) + len(stored)
        if len(added) or not self.alive[replaced].all():
            return sort_by_key(
                pa.concat_tables([stored, self.after]).take(np.append(order[order >= 0], added)), key
            )
        # Updates alone leave every row in its place, and most columns as they are.
        for name in stored.schema.names:
            if differing(self.before, self.after, [name])[replaced].any():
                stored = with_column(
                    stored,
                    name,
                    pa.chunked_array([*stored[name].chunks, *self.after[name].chunks]).take(order),
                )
        return stored


def records_in(storage: Storage, keys: KeyRange, ordered: Sequence[bool], layout: Layout) -> pa.Table | None:
    """The records of all passes, sorted by key and then by the order in which they apply."""
    schema = layout.schema.append(pa.field(own.MODE, pa.string()))
    passes = [
        conform(_by_recency(rows, layout.key) if is_ordered else one_per_key(rows, layout), schema)
        for index, is_ordered in enumerate(ordered)
        if (rows := keys.records(storage, layout.key, index)) is not None
    ]
    return sort_by_key(pa.concat_tables(passes), layout.key) if len(passes) > 1 else next(iter(passes), None)


def _by_recency(records: pa.Table, key: Sequence[str]) -> pa.Table:
    """A database gives its rows in any order, so those of one key are put in that of their watermarks."""
    if own.RECENCY not in records.schema.names:
        return records
    return records.take(sort_order(records, [*key, own.RECENCY]))


def one_per_key(records: pa.Table, layout: Layout) -> pa.Table:
    """Where a source without an order repeats a key, the row with the latest watermark wins."""
    starts = starts_of_keys(records, layout.key)
    if starts.all():
        return records
    rivals = ~starts
    if own.RECENCY in records.schema.names:
        records = _by_recency(records, layout.key)
        ends = np.append(starts[1:], True)
        winners = records.take(np.flatnonzero(ends)[np.cumsum(starts) - 1])
        compared = [c.name for c in layout.live if not c.is_stamp and c.name in records.schema.names]
        rivals = ~differing(records, winners, [own.RECENCY]) & differing(
            records, winners, [*compared, own.MODE]
        )
        if not rivals.any():
            return records.filter(ends)
    raise DataError(
        f"The key is repeated ({describe_key(records, layout.key, int(rivals.argmax()))}), "
        "and nothing says which of the rows is the latest.",
        "Add the columns that tell them apart to `key`, or use `mode: append` or `mode: snapshot`.",
    )


def fold(
    stored: pa.Table,
    records: pa.Table,
    layout: Layout,
    absent: Collection[str] = (),
    *,
    aggregate: bool = True,
) -> Folded:
    starts = starts_of_keys(records, layout.key)
    kinds = records[own.MODE].combine_chunks().dictionary_encode()
    firsts, group, index = np.flatnonzero(starts), np.cumsum(starts) - 1, np.arange(len(records))
    position = np.full(len(firsts), -1)
    if len(stored):
        found = positions_in(stored, records.select(list(layout.key)).filter(starts), layout.key)
        position[found[found >= 0]] = np.flatnonzero(found >= 0)
    before = _take(stored, position)

    def having(*modes: str) -> Mask:
        return as_mask(pc.is_in(kinds.dictionary, pa.array(modes)).take(kinds.indices))

    def last(mask: Mask) -> Indices:
        chosen = np.where(mask, index, -1)
        return chosen if len(firsts) == len(records) else np.maximum.reduceat(chosen, firsts)

    deleted_at = last(having(own.DELETE, own.REVERSE))
    counts = index > deleted_at[group]
    images, differences = counts & ~having(own.BEFORE), counts & having(own.ADD)
    latest = last(images)
    survives = (position >= 0) & (deleted_at < 0)
    after = _take(records.select(stored.schema.names), latest)
    # A before image on its own leaves the row, bar its sums, as it is.
    kept = stored.schema.names if (survives & (latest < 0)).any() else absent
    for name in set(kept) & set(stored.schema.names):
        values = before[name] if name in absent else pc.if_else(latest < 0, before[name], after[name])
        after = with_column(after, name, values)
    for column in layout.live if aggregate else ():
        name, how = column.name, column.aggregation
        if how is None or name in absent or (how == "overwrite" and not differences.any()):
            continue
        taken, with_stored = counts if how == "sum" else images, survives
        if how == "overwrite":
            overwritten_at = last(images & ~differences)
            taken, with_stored = images & (index >= overwritten_at[group]), survives & (overwritten_at < 0)
        values = pa.chunked_array(
            [*records[name].filter(taken).chunks, *before[name].filter(with_stored).chunks], after[name].type
        )
        groups = np.concatenate([group[taken], np.flatnonzero(with_stored)])
        after = with_column(
            after, name, _aggregated(values, groups, len(firsts), "sum" if how == "overwrite" else how, name)
        )
    return Folded(before, after, position, survives | (latest >= 0))


def condensed(layout: Layout, records: pa.Table) -> pa.Table:
    """Fold early where that cannot change the result, so that a few keys with many records fit in memory."""
    modes = set(records[own.MODE].unique().to_pylist())
    if modes != {own.ADD} and not modes <= {own.AFTER, own.NEW}:
        return records
    records = _by_recency(records, layout.key)
    present = pa.schema([field for field in layout.schema if field.name in records.schema.names])
    absent = set(layout.schema.names) - set(present.names)
    after = fold(present.empty_table(), records, layout, absent).after
    rows = records.filter(np.append(starts_of_keys(records, layout.key)[1:], True))
    for name in present.names:
        rows = with_column(rows, name, after[name])
    return rows


def _take(rows: pa.Table, indices: Indices) -> pa.Table:
    if len(rows) == len(indices) and np.array_equal(indices, np.arange(len(rows))):
        return rows
    return rows.take(pa.array(indices, mask=indices < 0))


def _aggregated(values: pa.ChunkedArray, groups: Indices, count: int, how: str, name: str) -> pa.ChunkedArray:
    kind = values.type
    if how == "sum" and not pa.types.is_floating(kind):
        # Arrow's sums wrap round without a word, so add in a type that cannot overflow.
        values = values.cast(pa.decimal256(2 * MAX_DIGITS, kind.scale if pa.types.is_decimal(kind) else 0))
    totals = (
        pa.table({"group": groups, "value": values})
        .group_by("group", use_threads=False)
        .aggregate([("value", how)])
    )
    order = np.full(count, -1)
    order[totals["group"].to_numpy()] = np.arange(len(totals))
    try:
        return _take(totals, order)[f"value_{how}"].cast(kind)
    except pa.ArrowInvalid:
        raise DataError(
            f"A sum of `{name}` is too large for {type_name(kind)}.", "Widen it with `types`."
        ) from None
