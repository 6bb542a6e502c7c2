"""The read task: one slice of a source, measured, shaped and staged."""

import re
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns import own
from lakemark.columns.keys import Mask, as_mask, describe_key, shorten
from lakemark.columns.types import type_name, with_column
from lakemark.errors import DataError
from lakemark.frozen import frozen
from lakemark.increments.gauge import Gauge, Readings
from lakemark.lake.entry import DataFile
from lakemark.lake.parquet import write_file
from lakemark.runs.gathering import Arrival, Feed, Places, gathered
from lakemark.runs.hashing import Candidates, Hasher, Hashing
from lakemark.selection.relations import Column
from lakemark.shaping.shape import Shape
from lakemark.sources.protocol import LINE, Notice, Outgrown, Reached
from lakemark.store.error_stack import MOST_DIVERTED, Diverter, as_text
from lakemark.store.records import check_keys
from lakemark.store.staging import Stage, Staged
from lakemark.store.tasks import Tick


@frozen
class Rules:
    """How every slice of one read is treated."""

    columns: tuple[Column, ...]
    shape: Shape
    #: Names a row in messages. It is enforced where the stage has a key.
    key: tuple[str, ...] = ()
    bad_values: Literal["fail", "nullify", "divert"] = "fail"
    #: Keys that wait in the error stack.
    blocked: pa.Table | None = None
    gauge: Gauge | None = None
    drops_older: bool = False
    keeps_recency: bool = False
    hashing: Hashing | None = None
    postings: Hashing | None = None

    def keys_in(self, stack: pa.Table | None) -> pa.Table | None:
        return self.shape.keys(stack, self.key).drop_null() if stack and self.key else None


@dataclass
class SliceResult:
    staged: Staged = field(default_factory=Staged)
    #: Rows as the source sent them.
    rows: int = 0
    #: Rows of the window, staged or diverted.
    records: int = 0
    readings: Readings = field(default_factory=Readings)
    nullified: Counter[str] = field(default_factory=Counter)
    notices: list[str] = field(default_factory=list)
    position: dict[str, Any] = field(default_factory=dict)
    watermark: str | None = None
    more: bool = False
    has_differences: bool = False
    hashes: list[DataFile] = field(default_factory=list)
    postings: list[DataFile] = field(default_factory=list)
    diverted: list[DataFile] = field(default_factory=list)
    attempt: int = 0


@frozen
class ReadSlice:
    feeds: tuple[Feed, ...]
    rules: Rules
    stage: Stage
    number: int

    def __call__(self, tick: Tick) -> SliceResult:
        return _Reading(self, tick).run()


class _Reading:
    def __init__(self, task: ReadSlice, tick: Tick) -> None:
        self.task, self.rules, self.stage, self.tick = task, task.rules, task.stage, tick
        self.result = SliceResult()
        self.diverter = Diverter(task.rules.blocked)
        self.hasher, self.posting_hasher = (
            Hasher(hashing, task.stage, task.rules.shape, task.rules.gauge, self.result.readings)
            if hashing
            else None
            for hashing in (task.rules.hashing, task.rules.postings)
        )

    def run(self) -> SliceResult:
        with closing(self._arrivals()) as arrivals:
            self.result.staged = Staged(self.stage.write_all(starmap(self._shaped, gathered(arrivals))))
        self.result.hashes = self.hasher.files() if self.hasher else []
        self.result.postings = self.posting_hasher.files() if self.posting_hasher else []
        if diverted := self.diverter.diverted:
            self.result.diverted.append(
                write_file(self.stage.storage, self.stage.folder, pa.concat_tables(diverted))
            )
        return self.result

    def _arrivals(self) -> Generator[Arrival, None, None]:
        result, sends_lines = self.result, self.rules.columns[-1] == LINE
        for feed in self.task.feeds:
            line = 1
            for item in feed.reader():
                if isinstance(item, Notice):
                    result.notices += [] if item.text in result.notices else [item.text]
                elif isinstance(item, Reached):
                    result.position |= item.position
                    result.more, result.watermark = item.more, item.watermark
                else:
                    self.tick(len(item))
                    if len(item):
                        yield Arrival(
                            feed, item, item.columns[-1] if sends_lines else pa.arange(line, line + len(item))
                        )
                    line += len(item)

    def _shaped(self, batch: pa.RecordBatch, places: Places) -> pa.Table:
        rules, shape, result = self.rules, self.rules.shape, self.result
        result.rows += len(batch)
        measured = rules.gauge.measure(batch, result.readings) if rules.gauge else None
        if measured and rules.drops_older and not (wanted := measured.wanted).all():
            batch, places = batch.filter(wanted), places.filter(wanted)
            measured = replace(measured, points=[points.filter(wanted) for points in measured.points])
        recency = measured.recency if measured and rules.keeps_recency else None
        records = own.record_numbers(self.task.number, result.records, len(batch))
        result.records += len(batch)
        rows, bad = shape.parse(batch)
        texts = {
            c.name: values for c, values in zip(shape.carried, batch.columns, strict=False) if c.name in bad
        }
        for hasher in filter(None, (self.hasher, self.posting_hasher)):
            hasher.add(Candidates(rows, records, measured.points if measured else []))
        rows = shape.protect(rows)
        if bad:
            self._meet_bad_values(rows, texts, bad, places)
        if rules.bad_values == "divert" or rules.blocked:
            kept = ~self._divert(rows, texts, bad if rules.bad_values == "divert" else {}, places, records)
            rows, records, places = rows.filter(kept), records.filter(kept), places.filter(kept)
            recency = recency and recency.filter(kept)
        rows = shape.finish(rows, records, places.origins if places.in_files else None)
        if shape.record_mode and not result.has_differences:
            result.has_differences = bool(pc.any(pc.equal(rows[own.MODE], own.ADD)).as_py())
        if recency is not None:
            rows = rows.append_column(own.RECENCY, recency)
        return _for_stage(rows, shape, self.stage, places)

    def _meet_bad_values(
        self, rows: pa.Table, texts: dict[str, pa.Array], bad: dict[str, Mask], places: Places
    ) -> None:
        for carried in (carried for carried in self.rules.shape.carried if carried.name in bad):
            index, source = int(bad[carried.name].argmax()), carried.source
            value = "a value" if carried.protection else f"`{shorten(texts[carried.name][index])}`"
            if (
                source.type == carried.type
                and pa.types.is_timestamp(source.type)
                and re.search(r":\d\d\.\d{7,9}", value)
            ):
                wider = tuple(replace(c, type=pa.string()) if c == source else c for c in self.rules.columns)
                raise Outgrown(f"Column `{source.name}` holds {value}, finer than a microsecond.", "", wider)
            if self.rules.bad_values == "fail":
                key = [name for name in self.rules.key if name in rows.schema.names and name not in bad]
                shown = key or [name for name in rows.schema.names if name not in bad][:3]
                row = places.describe(index, f"the row with {describe_key(rows, shown, index)}")
                raise DataError(
                    f"Column `{source.name}` holds {value} in {row}, which is no {type_name(carried.type)}.",
                    f"Correct it, keep it with `types: {{{source.name}: string}}`, "
                    "or set `bad_values` to `nullify` or `divert`.",
                )
            if self.rules.bad_values == "nullify":
                self.result.nullified[source.name] += int(bad[carried.name].sum())

    def _divert(
        self,
        rows: pa.Table,
        texts: dict[str, pa.Array],
        bad: dict[str, Mask],
        places: Places,
        records: pa.Array,
    ) -> Mask:
        shape, keys = self.rules.shape, self.rules.shape.keys(rows, self.rules.key)
        reasons = {
            f"the key `{name}` is empty": as_mask(pc.is_null(keys[name]))
            for name in keys.schema.names
            if self.stage.key
        }
        for carried in (carried for carried in shape.carried if carried.name in bad):
            name = carried.name
            reasons[f"`{name}` is no {type_name(carried.type)}{_spelled_like(carried.type)}"] = bad[name]
            if not carried.protection:
                rows = with_column(
                    rows, name, pc.if_else(bad[name], as_text(texts[name]), as_text(rows[name]))
                )
        diverted = self.diverter.divert(
            rows.append_column(own.RECORD, records), keys, reasons, places.positions()
        )
        if sum(map(len, self.diverter.diverted)) > MOST_DIVERTED:
            raise DataError(
                f"More than {MOST_DIVERTED:,} records of {places.origins[0]} would go to the error stack.",
                "Check `types` and `format`: a whole column seems to be misread.",
            )
        return diverted


def _spelled_like(kind: pa.DataType) -> str:
    if pa.types.is_temporal(kind):
        return " such as 2024-12-31" if pa.types.is_date(kind) else " such as 2024-12-31 23:59:00"
    return " such as -1234.56" if pa.types.is_decimal(kind) else ""


def _for_stage(rows: pa.Table, shape: Shape, stage: Stage, places: Places) -> pa.Table:
    """A keyed table takes record modes. One without a key keeps them as a column, or holds live rows only."""
    if stage.key:
        check_keys(rows, stage.key, places.describe)
        return rows
    if own.MODE in shape.schema.names:
        return rows
    if shape.has_modes:
        rows = rows.filter(
            pc.invert(pc.is_in(rows[own.MODE], pa.array([own.DELETE, own.REVERSE, own.BEFORE])))
        )
    return rows.drop_columns(own.MODE)
