"""`window`: a query that selects its own rows, from `%loadstartpoint%` on."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

from lakemark.config.values import Scalar
from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.increments.compared import clock_form, leaves_start_out
from lakemark.increments.gauge import Gauge, Readings
from lakemark.increments.marks import Mark, Track
from lakemark.increments.scales import (
    DAY,
    CounterScale,
    Scale,
    TimeScale,
    find_form,
    is_number_as_text,
    is_time_as_text,
    scale_of,
)
from lakemark.increments.window import Advance, Situation, Window
from lakemark.names import match_name
from lakemark.selection.relations import Column

VARIABLE = "loadstartpoint"
EARLIEST_TIME = datetime(1900, 1, 1)
_CLOCK = Column("window", pa.timestamp("us"))


@frozen
class StartPoint:
    situation: Situation

    @property
    def _scale(self) -> Scale:
        incremental = self.situation.incremental
        if not incremental.fields:
            if is_count(incremental.start):
                raise ConfigError(
                    "A window of variation numbers needs to know their column.", "Name it in `fields`."
                )
            return TimeScale((_CLOCK,), clock_form(self.situation))
        column = self.situation.description.column(incremental.fields[0])
        if pa.types.is_temporal(column.type):
            return scale_of((column,), find_form((column,), [[]]) or "wall")
        start = incremental.start
        if not pa.types.is_string(column.type) or is_number_as_text(column):
            return CounterScale((column,), "counter")
        if isinstance(start, str) and (form := find_form((column,), [[start]])):
            return scale_of((column,), form)
        if start is None and self.situation.session.can_join and not is_time_as_text(column):
            raise ConfigError(
                f"`{column.name}` is text, so the window cannot know how to spell `%loadstartpoint%`.",
                'Give a `start` in the column\'s own spelling, such as "20240101" or "000001".',
            )
        # A query service may declare no types at all.
        is_counter = is_count(start) or "variation" in column.name.lower()
        return CounterScale((column,), "counter") if is_counter else TimeScale((column,), "iso")

    def window(self) -> Window:
        situation, scale = self.situation, self._scale
        saved = situation.saved(scale.name)
        usable = saved and (situation.incremental.snapshots or saved.get("set"))
        mark = Mark.restored(saved, scale) if saved and usable else self._fallback(scale)
        clock, overlap = situation.clock, situation.incremental.overlap
        bound = None
        if isinstance(scale, TimeScale):
            # Zoneless times may be meant in either zone, and the earlier one loses nothing.
            bound = min(scale.bound(clock), scale.bound(replace(clock, zone=UTC)))
        first = self._first(scale)
        floor = first if mark.floor is None else mark.floor
        if situation.bounds:
            # The pages so far have raised the table's highest value, and the clock has moved on.
            bound, floor = situation.bounds["end"], situation.bounds["start"] or 0
            mark = mark if usable else Mark(floor=floor, free_floor=floor)
        # `>` would leave out the rows that come later on the same day.
        steps_back = isinstance(scale, TimeScale) and scale.step == DAY and leaves_start_out(situation)
        track = Track(scale, mark, clock, overlap, bound)
        gauge = Gauge((track,)) if situation.incremental.fields else None

        def advance(readings: Readings) -> Advance:
            moved = (
                track.after(*readings.highs.get(scale.name, (None, None))) if gauge else track.after(bound)
            )
            # The clock is a new mark on every run, so there is no point in waiting for one to settle.
            moved = moved if gauge else replace(moved, trail=())
            return Advance({scale.name: moved.saved(scale)}, moved.shown(scale))

        return Window(
            advance,
            complete=floor == first and not saved,
            gauge=gauge,
            trusts_source=True,
            start=scale.show(floor),
            bounds={"start": floor, "end": bound},
            start_points=(
                _value(scale, floor - DAY if steps_back and floor > first else floor),
                _value(scale, first),
                _value(scale, scale.read("0" if isinstance(scale, CounterScale) else str(EARLIEST_TIME))),
            ),
        )

    def overridden(self, value: str | Mapping[str, str]) -> Advance:
        scale = self._scale
        if not isinstance(value, str):
            value = {match_name(name, [scale.name], "watermark field"): text for name, text in value.items()}[
                scale.name
            ]
        point = scale.read(value)
        self.situation.refuse_future(scale, point)
        return Advance(
            {scale.name: Mark(point, point, point).saved(scale) | {"set": True}}, scale.show(point)
        )

    def _fallback(self, scale: Scale) -> Mark:
        stored = (
            self.situation.highest_stored(scale.columns[0]) if self.situation.incremental.fields else None
        )
        if stored is None:
            return Mark(floor=self._first(scale), free_floor=self._first(scale))
        point = scale.read(stored)
        return Mark(point, point, point)

    def _first(self, scale: Scale) -> int:
        is_counter = isinstance(scale, CounterScale)
        start, default = self.situation.incremental.start, self.situation.default_start
        if start is None and is_count(default) == is_counter:
            start = default
        return scale.read(str((0 if is_counter else EARLIEST_TIME) if start is None else start))


def is_count(value: Scalar | None) -> bool:
    return isinstance(value, int | Decimal) or (
        isinstance(value, str) and value.isdigit() and len(value) != 8
    )


def _value(scale: Scale, point: int) -> Scalar:
    if isinstance(scale, TimeScale) and scale.spelling == "iso":
        scale = replace(scale, form="wall")
    assert isinstance(scale, TimeScale | CounterScale)
    value = scale.show(point) if scale.form.startswith("counter:") else scale.literal(point)
    assert isinstance(value, int | Decimal | date | str)
    return value
