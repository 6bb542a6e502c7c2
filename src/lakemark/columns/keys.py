"""Ordering, matching and comparing rows by key. Text sorts by its bytes, whatever the source's collation."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lakemark.columns.buffers import text_buffers

#: A key as JSON values that compare in the same order as the key itself.
Key = tuple[Any, ...]
Mask = NDArray[np.bool_]
_WORTH_HEADS = 1000
_PREFIX_STEPS = 8
_LEADING_BYTES = np.array([2**64 - 256 ** (8 - count) for count in range(9)], np.uint64)


def key_at(rows: pa.Table, key: Sequence[str], index: int) -> Key:
    return tuple(_ordinal(rows[name][index]) for name in key)


def _ordinal(scalar: pa.Scalar) -> Any:
    if pa.types.is_temporal(scalar.type):
        return scalar.value
    value = scalar.as_py()
    if pa.types.is_decimal(scalar.type):
        return int(format(value, "f").replace(".", ""))
    if isinstance(value, float):
        # JSON has no infinity. The bits of a float rise with its size.
        return int(np.float64(abs(value)).view(np.int64)) * (-1 if value < 0 else 1)
    return value.hex() if isinstance(value, bytes) else value


def describe_key(rows: pa.Table, key: Sequence[str], index: int) -> str:
    return ", ".join(f"{name}={shorten(rows[name][index])}" for name in key)


def shorten(scalar: pa.Scalar) -> str:
    text = str(scalar) if scalar.is_valid else "NULL"
    return text if len(text) <= 60 else f"{text[:57]}..."


def as_mask(flags: pa.Array) -> Mask:
    mask: Mask = (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)
    return mask


def is_rising(rows: pa.Table, key: Sequence[str], *, strictly: bool = False) -> bool:
    if len(rows) < 2:
        return True
    if len(rows) > _WORTH_HEADS and not is_rising(rows[:_WORTH_HEADS], key, strictly=strictly):
        return False
    rises = None
    for name in reversed(key):
        earlier, later = rows[name][:-1], rows[name][1:]
        if rises is None:
            rises = (pc.less if strictly else pc.less_equal)(earlier, later)
        else:
            rises = pc.or_(pc.less(earlier, later), pc.and_(pc.equal(earlier, later), rises))
    return bool(pc.all(rises).as_py())


def sort_by_key(rows: pa.Table, key: Sequence[str]) -> pa.Table:
    """A stable sort, so that the records of one key keep their order."""
    if is_rising(rows, key):
        return rows
    heads = _heads(rows[key[0]])
    if heads is None:
        return rows.take(sort_order(rows, key))
    # NumPy sorts numbers several times as fast as Arrow sorts anything. Arrow then settles just the ties.
    order = np.argsort(heads)
    same = np.diff(heads[order]) == 0
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    if len(tied):
        as_they_came = np.sort(order[tied])
        order[tied] = as_they_came[sort_order(rows.select(list(key)).take(as_they_came), key).to_numpy()]
    return rows.take(order)


def _heads(values: pa.ChunkedArray) -> NDArray[np.integer] | None:
    """Numbers that rise with the values and seldom tie, where there are such."""
    if (
        len(values) < _WORTH_HEADS
        or values.null_count
        or len(values[:_WORTH_HEADS].unique()) < _WORTH_HEADS / 2
    ):
        return None
    if pa.types.is_integer(values.type):
        return np.asarray(values)
    if not pa.types.is_string(values.type):
        return None
    bounds, data = text_buffers(values.combine_chunks())
    data = np.append(data, np.zeros(8, np.uint8))
    words = np.ndarray(len(data) - 7, ">u8", data, strides=1)
    starts, ends = bounds[:-1], bounds[1:]
    for _ in range(_PREFIX_STEPS):
        heads: NDArray[np.uint64] = words[starts] & _LEADING_BYTES[np.minimum(ends - starts, 8)]
        # What all values begin with tells none apart.
        if not (shared := (64 - int(heads.min() ^ heads.max()).bit_length()) // 8):
            break
        starts = np.minimum(starts + shared, ends)
    return heads


def sort_order(rows: pa.Table, columns: Sequence[str]) -> pa.Array:
    # Arrow reads a dot in a name as a path, so go by position.
    names = [str(position) for position in range(len(columns))]
    batch = pa.record_batch([rows[name].combine_chunks() for name in columns], names=names)
    return pc.sort_indices(batch, sort_keys=[(name, "ascending", "at_start") for name in names])


def key_range(rows: pa.Table, key: Sequence[str], low: Key | None, high: Key | None) -> pa.Table:
    """The sorted rows from `low` up to, and not including, `high`."""

    def position(bound: Key) -> int:
        return bisect_left(range(len(rows)), bound, key=lambda index: key_at(rows, key, index))

    return rows[0 if low is None else position(low) : len(rows) if high is None else position(high)]


def starts_of_keys(rows: pa.Table, key: Sequence[str]) -> Mask:
    """For sorted rows: true on the first row of each key."""
    starts = np.ones(len(rows), dtype=bool)
    starts[1:] = differing(rows[:-1], rows[1:], key)
    return starts


def positions_in(rows: pa.Table, wanted: pa.Table, key: Sequence[str]) -> NDArray[np.int64]:
    """For each of `rows`, the index of the first row of `wanted` with the same key, or -1."""
    own, theirs = rows[key[0]], wanted[key[0]]
    for name in key[1:]:
        # Two positions make one number, so that no key has to be spelled out as text.
        own, theirs = (
            pc.add(
                pc.multiply(pc.index_in(so_far, theirs).cast(pa.int64()), len(wanted)),
                pc.index_in(side[name], wanted[name]),
            )
            for so_far, side in ((own, rows), (theirs, wanted))
        )
    positions: NDArray[np.int64] = pc.index_in(own, theirs).fill_null(-1).to_numpy().astype(np.int64)
    return positions


def differing(one: pa.Table, other: pa.Table, columns: Sequence[str]) -> Mask:
    """Row by row, whether any of the columns differs. NULL equals NULL, and NaN equals NaN."""
    differs = np.zeros(len(one), dtype=bool)
    for name in columns:
        left, right = one[name], other[name]
        unequal = pc.not_equal(left, right)
        if pa.types.is_floating(left.type):
            unequal = pc.and_not(unequal, pc.and_(pc.is_nan(left), pc.is_nan(right)))
        if unequal.null_count:
            unequal = pc.coalesce(unequal, pc.xor(pc.is_null(left), pc.is_null(right)))
        differs |= as_mask(unequal)
    return differs
