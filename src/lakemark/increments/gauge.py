"""Measures rows against their watermark fields while they stream by."""

from dataclasses import dataclass, field
from decimal import Decimal
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.keys import Mask, as_mask
from lakemark.frozen import frozen
from lakemark.increments.marks import Track
from lakemark.increments.scales import HOUR, CounterScale, TimeScale
from lakemark.selection.relations import Column


@dataclass
class Readings:
    """What a task has seen so far, by field."""

    highs: dict[str, tuple[int, str | None]] = field(default_factory=dict)
    future: dict[str, int] = field(default_factory=dict)
    blank: int = 0

    def add(self, other: "Readings") -> None:
        for name, high in other.highs.items():
            self.highs[name] = max(
                high, self.highs.get(name, high), key=lambda pair: (pair[0], pair[1] or "")
            )
        for name, count in other.future.items():
            self.future[name] = self.future.get(name, 0) + count
        self.blank += other.blank


@frozen
class Measured:
    #: Rows of this run's window. A source may send more than that.
    wanted: Mask
    #: For each field.
    points: list[pa.Array]

    @property
    def recency(self) -> pa.Array:
        alike = [values for values in self.points if values.type == self.points[0].type]
        return pc.max_element_wise(*alike) if len(alike) > 1 else alike[0]


@frozen
class Gauge:
    tracks: tuple[Track, ...]

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(column for track in self.tracks for column in track.scale.columns)

    def measure(self, rows: pa.RecordBatch, readings: Readings) -> Measured:
        points = [track.scale.points(rows) for track in self.tracks]
        readings.blank += int(_blank(points).sum())
        for track, values in zip(self.tracks, points, strict=True):
            readings.add(_read(track, track.scale.reached(rows, values), rows))
        return Measured(_selected(points, [track.mark.floor for track in self.tracks]), points)

    def may_return(self, points: list[pa.Array], readings: Readings) -> Mask:
        """Rows that the next run may read again. The marks can only rise, so this errs towards too many."""
        highs = (readings.highs.get(track.scale.name, (track.mark.high, None))[0] for track in self.tracks)
        return _selected(
            points, [track.after(high).floor for track, high in zip(self.tracks, highs, strict=True)]
        )


def _blank(points: list[pa.Array]) -> Mask:
    return as_mask(reduce(pc.and_, map(pc.is_null, points)))


def _selected(points: list[pa.Array], floors: list[int | None]) -> Mask:
    return reduce(np.logical_or, map(_at_least, points, floors), _blank(points))


def _read(track: Track, points: pa.Array, rows: pa.RecordBatch) -> Readings:
    readings, scale = Readings(), track.scale
    highest = pc.max(points)
    if highest.is_valid and track.bound is not None and highest.as_py() > track.bound:
        if isinstance(scale, TimeScale):
            # A zoneless time may just be from a zone further east.
            grace = HOUR // 4 if scale.is_zoned else 26 * HOUR
            readings.future[scale.name] = int(_at_least(points, track.bound + grace).sum())
        elif isinstance(scale, CounterScale) and scale.per_second:
            readings.future[scale.name] = int(_at_least(points, track.bound + 900 * scale.per_second).sum())
        highest = pc.max(points.filter(~_at_least(points, track.bound + 1)))
    if highest.is_valid:
        exact = None
        if scale.form in ("iso", "digit_time") or (
            scale.form == "wall" and rows[scale.name].type == pa.string()
        ):
            exact = pc.max(rows[scale.name].filter(pc.equal(points, highest)).cast(pa.string())).as_py()
        readings.highs[scale.name] = (int(highest.as_py()), exact)
    return readings


def _at_least(points: pa.Array, floor: int | None) -> Mask:
    if floor is None:
        return np.asarray(pc.is_valid(points))
    if pa.types.is_decimal(points.type):
        return as_mask(pc.greater_equal(points, pa.scalar(Decimal(floor), points.type)))
    return as_mask(pc.greater_equal(points, min(max(floor, -(2**63)), 2**63 - 1)))
