"""Increments that compare values in the rows themselves: `field`, `any`, `concat` and `expression`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from lakemark.columns.texts import parse_texts
from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.increments.gauge import Gauge, Readings
from lakemark.increments.marks import Mark, Track
from lakemark.increments.scales import (
    CounterScale,
    Scale,
    TimeScale,
    find_form,
    is_number_as_text,
    is_time_as_text,
    needs_sample,
    scale_of,
)
from lakemark.increments.window import Advance, Situation, Window
from lakemark.names import match_name
from lakemark.selection.relations import Column
from lakemark.selection.tree import EVERYTHING, Compare, IsNull, Not, Predicate, Read, all_of, any_of
from lakemark.sources.fetching import fetch

_SAMPLE_ROWS = 200
_MANY_BLANKS = 10_000
EXPRESSION = "_watermark"


@frozen
class Fields:
    """Groups of columns, each with its own watermark. A row has changed if any group says so."""

    situation: Situation
    groups: tuple[tuple[Column, ...], ...]

    @classmethod
    def of(cls, situation: Situation) -> "Fields":
        incremental, description = situation.incremental, situation.description
        if incremental.sql:
            column = situation.session.describe_expression(description.relation, incremental.sql)
            return cls(situation, ((replace(column, name=EXPRESSION, expression=incremental.sql),),))
        columns = tuple(map(description.column, incremental.fields))
        together = "concat" in (incremental.type, incremental.combine)
        return cls(situation, (columns,) if together else tuple((column,) for column in columns))

    def window(self) -> Window:
        scales = [self.scale_for(group) for group in self.groups]
        tracks = tuple(self._track(scale) for scale in scales if isinstance(scale, Scale))
        if unordered := [name for name in scales if isinstance(name, str)]:
            warning = (
                f"`{self.situation.incremental.sql or unordered[0]}` is not a safe watermark: its values are "
                "neither times nor numbers of a fixed width. Every run reads all rows. "
                "Choose another field, or make it a number with an `expression`."
            )
            return Window(lambda readings: Advance(warnings=(warning,)))
        # A field that has never had a value selects every row that has one now.
        unused = [group for group, scale in zip(self.groups, scales, strict=True) if scale is None]
        if not tracks:
            return Window()
        floors = [track.mark.floor for track in tracks]
        is_first = not self.situation.position
        from_start = self._from(
            [track.scale for track in tracks], [self._start(track.scale) for track in tracks], unused
        )
        where = from_start if is_first else self._from([track.scale for track in tracks], floors, unused)
        return Window(
            advance=lambda readings: self._advance(tracks, readings),
            selections=(where,),
            complete=is_first or where == EVERYTHING,
            from_start=from_start,
            gauge=Gauge(tracks),
            start=_shown(
                {
                    track.scale.name: None if track.mark.floor is None else track.scale.show(track.mark.floor)
                    for track in tracks
                }
            ),
            bounds={track.scale.name: track.bound for track in tracks},
        )

    def overridden(self, value: str | Mapping[str, str]) -> Advance:
        """The position from which a run reads exactly the rows at or above `value`."""
        names = ["+".join(column.name for column in group) for group in self.groups]
        if isinstance(value, str):
            values = dict.fromkeys(names, value)
        elif len(self.groups[0]) > 1:
            given = {
                match_name(name, names[0].split("+"), "watermark field"): text for name, text in value.items()
            }
            values = {names[0]: " ".join(given.get(column.name, "000000") for column in self.groups[0])}
        else:
            values = {match_name(name, names, "watermark field"): text for name, text in value.items()}
        position, shown = dict(self.situation.position), {}
        for name, group in zip(names, self.groups, strict=True):
            scale = self.scale_for(group, values.get(name))
            if not isinstance(scale, Scale):
                raise ConfigError(
                    f"`{name}` has no values that a watermark could count by.", "Choose another field."
                )
            if name in values:
                point = scale.read(
                    values[name].replace(" ", "") if scale.form.startswith("counter") else values[name]
                )
                self.situation.refuse_future(scale, point)
                start = self._start(scale) if position.get(name) or self.situation.has_rows else point
                position[name] = Mark(point, point, point, start=start and min(start, point)).saved(scale)
            shown[name] = position.get(name, {}).get("high")
        return Advance(position, _shown(shown))

    def scale_for(self, group: tuple[Column, ...], given: str | None = None) -> Scale | str | None:
        """None if the field has no value yet, and its name if its values have no safe order."""
        name = "+".join(column.name for column in group)
        saved = self.situation.saved(name).get("form")
        if saved and needs_sample(group):
            return scale_of(group, saved)
        sample = self._sample(group) if needs_sample(group) else [[]]
        if not sample[0] and given:
            sample[0] = [given]
        form = find_form(group, sample)
        if form is None and not any(value.strip("0.-: ") for value in sample[0]):
            return None
        return scale_of(group, form) if form else name

    def _sample(self, group: tuple[Column, ...]) -> list[list[str]]:
        first = group[0]
        where: Predicate = Not(IsNull(first))
        if pa.types.is_string(first.type) and not (is_number_as_text(first) or is_time_as_text(first)):
            where = all_of(where, Compare(first, "!=", "00000000"), Compare(first, ">", " "))
        elif pa.types.is_integer(first.type) or pa.types.is_decimal(first.type):
            where = Compare(first, "!=", 0)
        read = Read(self.situation.description.relation, group, where, limit=_SAMPLE_ROWS)
        rows = fetch(self.situation.session, read)
        texts = (parse_texts(column, pa.string()).drop_null().to_pylist() for column in rows.columns)
        return [[text.strip() for text in values if text.strip()] for values in texts]

    def _start(self, scale: Scale) -> int | None:
        start = self.situation.saved(scale.name).get("start") or self.situation.incremental.start
        return None if start is None else scale.read(str(start))

    def _track(self, scale: Scale) -> Track:
        situation = self.situation
        saved = situation.saved(scale.name)
        start = self._start(scale)
        mark = Mark.restored(saved, scale) if saved else Mark(floor=start, free_floor=start)
        if situation.bounds is not None and scale.name in situation.bounds:
            bound = situation.bounds[scale.name]
        elif isinstance(scale, CounterScale) and scale.per_second:
            bound = int(situation.clock.now.timestamp() * scale.per_second)
        else:
            bound = (
                scale.bound(situation.clock) if isinstance(scale, TimeScale) else self._highest(scale, mark)
            )
        return Track(scale, mark, situation.clock, situation.incremental.overlap, bound)

    def _highest(self, scale: Scale, mark: Mark) -> int | None:
        if not self.situation.session.can_sort or len(scale.columns) > 1:
            return None
        where = Not(IsNull(scale.columns[0])) if mark.floor is None else scale.at_least(mark.floor)
        read = Read(
            self.situation.description.relation, scale.columns, where, scale.columns, descending=True, limit=1
        )
        points = [
            point
            for batch in fetch(self.situation.session, read).to_batches()
            for point in scale.points(batch).to_pylist()
        ]
        return int(points[0]) if points and points[0] is not None else None

    def _from(
        self, scales: list[Scale], floors: list[int | None], unused: list[tuple[Column, ...]]
    ) -> Predicate:
        if all(floor is None for floor in floors):
            return EVERYTHING
        changed = [
            Not(scale.blank()) if floor is None else scale.at_least(floor)
            for scale, floor in zip(scales, floors, strict=True)
        ]
        return any_of(*changed, *map(_has_value, unused), all_of(*(scale.blank() for scale in scales)))

    def _advance(self, tracks: tuple[Track, ...], readings: Readings) -> Advance:
        position: dict[str, Any] = {}
        for track in tracks:
            position[track.scale.name] = track.after(
                *readings.highs.get(track.scale.name, (None, None))
            ).saved(track.scale)
        warnings = [
            f"{count:,} row(s) have a `{name}` in the future. They were loaded, and did not move the watermark."
            for name, count in readings.future.items()
            if count
        ]
        if readings.blank >= _MANY_BLANKS:
            warnings.append(
                f"{readings.blank:,} rows have no `{'` or `'.join(position)}` and are read on every run. "
                "If another field says when they were created, name both in `incremental: {type: any}`."
            )
        return Advance(
            position, _shown({name: saved["high"] for name, saved in position.items()}), tuple(warnings)
        )


def _has_value(group: tuple[Column, ...]) -> Predicate:
    column = group[0]
    if pa.types.is_temporal(column.type) or is_time_as_text(column):
        return Not(IsNull(column))
    is_text = pa.types.is_string(column.type) and not is_number_as_text(column)
    return Compare(column, ">", "00000000") if is_text else Compare(column, "!=", 0)


def _shown(values: Mapping[str, str | None]) -> str | None:
    if len(values) == 1:
        return next(iter(values.values()))
    return ", ".join(f"{name}={value}" for name, value in values.items() if value is not None) or None
