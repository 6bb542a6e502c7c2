"""The steps that a batch takes from the source's columns to the table's: parse, protect, compute."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from datetime import datetime
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns import own
from lakemark.columns.keys import Mask, as_mask
from lakemark.columns.sql import evaluate, holds, mentioned
from lakemark.columns.texts import parse_texts
from lakemark.columns.types import convert, is_number, with_column
from lakemark.errors import DataError
from lakemark.frozen import frozen
from lakemark.lake.entry import DataFile
from lakemark.lake.images import flip_signs
from lakemark.lake.parquet import as_dataset
from lakemark.lake.storage import Storage
from lakemark.selection.relations import Column
from lakemark.shaping.protection import Protector

#: What to make of a change log's images, which come with their true signs.
Images = Literal["as_sent", "signed", "add", "replace"]
_SPELLED_AS_NULL = r"^\s*(?:0000-?00-?00(?:[ T]00:00:00(?:\.0+)?)?)?\s*$"


@frozen
class Carried:
    """A source column on its way to the table."""

    source: Column
    name: str
    type: pa.DataType
    protection: str | None = None
    is_stored: bool = True

    @property
    def stored_type(self) -> pa.DataType:
        return pa.string() if self.protection else self.type


@frozen
class Lookup:
    storage: Storage
    files: tuple[DataFile, ...]
    schema: pa.Schema
    request: int


@frozen
class Shape:
    carried: tuple[Carried, ...]
    protector: Protector = field(default_factory=Protector)
    formulas: Mapping[str, str] = field(default_factory=dict)
    lookups: Mapping[str, Lookup] = field(default_factory=dict)
    #: The carried column that holds record modes.
    record_mode: str | None = None
    deleted_when: str | None = None
    images: Images = "as_sent"
    summed: tuple[str, ...] = ()
    extremes: tuple[str, ...] = ()
    stamps: tuple[str, str] | None = None
    stamped_at: datetime | None = None
    #: The value of `_sync`, where several syncs feed the table.
    owner: str | None = None
    #: The table's columns that this sync provides.
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(carried.source for carried in self.carried)

    @property
    def has_modes(self) -> bool:
        return bool(self.record_mode or self.deleted_when)

    def narrowed(self, names: list[str]) -> "Shape":
        """A shape that gives only `names`, and reads no more than it needs for them."""
        formulas = {name: sql for name, sql in self.formulas.items() if name in names}
        sql = "\n".join([*formulas.values(), self.deleted_when or ""])
        carried = tuple(
            carried
            for carried in self.carried
            if carried.name in (*names, self.record_mode)
            or mentioned((carried.name, carried.source.name), sql)
        )
        schema = pa.schema([field for field in self.schema if field.name in names])
        return replace(self, carried=carried, formulas=formulas, stamps=None, schema=schema)

    def parse(self, batch: pa.RecordBatch) -> tuple[pa.Table, dict[str, Mask]]:
        """Typed columns under their stored names, and for each column the rows whose value fits no such type."""
        columns, bad = {}, {}
        for carried, raw in zip(self.carried, batch.columns, strict=False):
            if pa.types.is_temporal(carried.source.type) and raw.type == carried.type == pa.string():
                # A time is spelled the same whether or not its batch holds one that fits no type.
                raw = pc.coalesce(parse_texts(raw, carried.source.type).cast(pa.string()), raw)
            columns[carried.name] = parsed = parse_texts(raw, carried.type)
            if parsed.null_count > raw.null_count:
                lost = as_mask(pc.and_(pc.is_null(parsed), pc.is_valid(raw)))
                if pa.types.is_string(raw.type):
                    lost = lost & ~as_mask(pc.match_substring_regex(raw, _SPELLED_AS_NULL))
                if lost.any():
                    bad[carried.name] = lost
        return pa.table(columns), bad

    def protect(self, rows: pa.Table, only: str | None = None) -> pa.Table:
        for carried in self.carried:
            if (
                carried.protection
                and only in (None, carried.protection)
                and carried.name in rows.schema.names
            ):
                rows = with_column(
                    rows, carried.name, self.protector.protect(rows[carried.name], carried.protection)
                )
        return rows

    def finish(self, rows: pa.Table, records: pa.Array, files: pa.Array | None = None) -> pa.Table:
        """The table's columns, then `_mode` and `_record`, from protected rows."""
        modes = self._modes(rows)
        computed = self.computed(rows)
        columns = dict(zip(rows.schema.names, rows.columns, strict=True))
        columns |= {
            field.name: _rounded(computed[field.name], field.type)
            for field in self.schema
            if field.name in self.formulas
        }
        if self.stamps:
            columns |= {self.stamps[0]: pa.repeat(self.stamped_at, len(rows)), self.stamps[1]: records}
        if own.SYNC in self.schema.names:
            columns[own.SYNC] = pa.repeat(pa.scalar(self.owner, pa.string()), len(rows))
        if own.FILE in self.schema.names:
            columns[own.FILE] = (pa.nulls(len(rows)) if files is None else files).cast(pa.string())
        shaped = pa.table(
            {
                field.name: convert(columns[field.name], field.type, field.name)
                for field in self.schema
                if field.name != own.MODE
            }
        )
        shaped = shaped.append_column(own.MODE, modes).append_column(own.RECORD, records)
        return shaped if self.images == "as_sent" else self._from_images(shaped)

    def keys(self, rows: pa.Table, key: Sequence[str]) -> pa.Table:
        """The key of protected rows, which may be text, as the table will hold it. NULL where that cannot be known."""
        shape, present = self.narrowed(list(key)), rows.schema.names
        rows = pa.table(
            {
                c.name: parse_texts(rows[c.name], c.stored_type)
                if c.name in present
                else pa.nulls(len(rows), c.stored_type)
                for c in shape.carried
            }
            or rows
        )
        computed = shape.computed(rows)
        return pa.table(
            {
                name: parse_texts(
                    (computed if name in shape.formulas else rows)[name], self.schema.field(name).type
                )
                for name in key
            }
        )

    def computed(self, rows: pa.Table) -> pa.Table:
        if not self.formulas:
            return pa.table({})
        tables: dict[str, Any] = {
            name: as_dataset(lookup.storage, lookup.files, lookup.schema)
            for name, lookup in self.lookups.items()
        }
        return evaluate(self.under_both_names(rows), self.formulas, "A formula in `columns`", tables)

    def under_both_names(self, rows: pa.Table) -> pa.Table:
        """SQL may call a renamed column by its name in the source."""
        taken = {name.casefold() for name in rows.schema.names}
        for carried in self.carried:
            if carried.source.name.casefold() not in taken and carried.name in rows.schema.names:
                rows = rows.append_column(carried.source.name, rows[carried.name])
                taken.add(carried.source.name.casefold())
        return rows

    def _modes(self, rows: pa.Table) -> pa.Array:
        modes = pa.repeat(own.AFTER, len(rows))
        if self.record_mode:
            modes = record_modes(rows[self.record_mode], self.record_mode)
        if self.deleted_when:
            modes = pc.if_else(
                holds(self.under_both_names(rows), self.deleted_when, "`deleted_when`"), own.DELETE, modes
            )
        return modes

    def _from_images(self, rows: pa.Table) -> pa.Table:
        if self.images == "signed":
            return flip_signs(
                rows, [c.name for c in self.carried if c.source.is_measure and is_number(c.stored_type)]
            )
        withdrawn = pc.is_in(rows[own.MODE], pa.array([own.BEFORE, own.REVERSE, own.DELETE]))
        if self.images == "replace":
            # The after image may fail the filter or move to another key, so its before image has to delete.
            return with_column(rows, own.MODE, pc.if_else(withdrawn, own.DELETE, rows[own.MODE]))
        rows = flip_signs(rows.filter(pc.not_equal(rows[own.MODE], own.DELETE)), self.summed)
        withdrawn = pc.is_in(rows[own.MODE], pa.array([own.BEFORE, own.REVERSE]))
        for name in set(self.extremes) & set(rows.schema.names):
            rows = with_column(rows, name, pc.if_else(withdrawn, None, rows[name]))
        return with_column(rows, own.MODE, pa.repeat(own.ADD, len(rows)))


def _rounded(results: pa.ChunkedArray, wanted: pa.DataType) -> pa.ChunkedArray:
    """A quotient has more digits than any amount that is to hold it."""
    if pa.types.is_floating(results.type) and pa.types.is_decimal(wanted):
        return pc.round(results, wanted.scale, round_mode="half_towards_infinity")
    return results


def record_modes(values: pa.ChunkedArray, column: str) -> pa.ChunkedArray:
    modes = pc.utf8_upper(pc.utf8_trim_whitespace(values.cast(pa.string()))).fill_null(own.AFTER)
    if unknown := set(modes.unique().to_pylist()) - set(own.RECORD_MODES):
        raise DataError(
            f"Column `{column}` holds the record mode `{min(unknown)}`.",
            "Record modes are N, X, D, R, A and blank.",
        )
    return modes
