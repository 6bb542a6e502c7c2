"""Another table of the same lake as a source: its rows first, and from then on its change log."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.own import MODE, NEW, REQUEST
from lakemark.columns.types import with_column
from lakemark.config.project import LAKE_SOURCE
from lakemark.config.sources import SourceConfig
from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError, Refused, SourceError
from lakemark.lake.entry import DataFile, Entry
from lakemark.lake.images import flip_signs
from lakemark.lake.ledger import Ledger
from lakemark.lake.parquet import read_file
from lakemark.lake.storage import Storage
from lakemark.selection.arrow import rows_where
from lakemark.selection.relations import Column, Description, Relation
from lakemark.selection.tree import Read, columns_in
from lakemark.sources.protocol import Delta, Memory, Part, Position, Reader, Session, Source


class LakeSource(Source):
    def __init__(self, storage: Storage) -> None:
        super().__init__(SourceConfig(type=LAKE_SOURCE), Path())
        self._storage = storage

    def open(self, sync: SyncConfig, memory: Memory) -> Session:
        if sync.object is None or sync.join:
            raise ConfigError(
                "A lake source reads one table.", "Name it in `object`, and look others up in `columns`."
            )
        ledger = Ledger(self._storage, sync.object)
        entry = ledger.head().entry
        if not entry.layout.columns:
            raise SourceError(f"The lake has no table `{sync.object}`.", "Run the sync that feeds it first.")
        return LakeSession(
            self._storage, entry, keeps_images=sync.mode == "append" and bool(entry.layout.key)
        )


class LakeSession(Session):
    sends_plain_images = True

    def __init__(self, storage: Storage, entry: Entry, *, keeps_images: bool) -> None:
        self._storage, self._entry, self._keeps_images = storage, entry, keeps_images

    def describe(self, relation: Relation) -> Description:
        layout = self._entry.layout
        columns = [
            Column(
                column.name,
                field.type,
                column.type,
                is_measure=column.is_negated,
                hint=column.protection or "",
            )
            for column, field in zip(layout.live, layout.schema, strict=True)
        ]
        if not layout.key:
            return Description(relation, tuple(columns), estimated_rows=self._entry.rows)
        columns.append(Column(MODE, pa.string(), hidden=True))
        return Description(relation, tuple(columns), layout.key, MODE, estimated_rows=self._entry.rows)

    def reader(self, read: Read) -> Reader:
        return self._reader(read, self._entry.files)

    def delta(self, read: Read, position: Position) -> Delta:
        entry, after = self._entry, position.get("request", -1)
        complete = position.get("origin") != entry.origin or not entry.baseline <= after <= entry.last_request
        if position and complete and self._keeps_images:
            raise Refused(
                f"The change log of `{read.relation}` has begun anew, and would replace the images gathered so far.",
                "If that is wanted, use `lakemark run --full`.",
            )
        complete |= position.get("rewrites", 0) != entry.rewrites and not self._keeps_images
        files = list(entry.files)
        if not complete:
            files = [file for file in (entry.log if entry.layout.key else files) if file.requests[1] > after]
            files.sort(key=lambda file: file.requests)
        label, since = str(read.relation), None if complete else after
        parts = [Part(self._reader(read, [file], since), label, {}, file.rows) for file in files]
        for index, (file, following) in enumerate(() if complete else pairwise(files)):
            if file.requests[1] < following.requests[0]:
                parts[index] = replace(parts[index], position={"request": file.requests[1]})
        reached = {"request": entry.last_request, "origin": entry.origin, "rewrites": entry.rewrites}
        if parts:
            parts[-1] = replace(parts[-1], position=reached)
        return Delta(
            tuple(parts), {} if parts else reached, complete, watermark=f"request {entry.last_request}"
        )

    def explain(self, read: Read) -> str:
        return f"read the lake table {read.relation}"

    def _reader(self, read: Read, files: Sequence[DataFile], after: int | None = None) -> Reader:
        layout = self._entry.layout
        return partial(_rows, self._storage, files, read, after, layout.negated, bool(layout.key))


def _rows(
    storage: Storage,
    files: Sequence[DataFile],
    read: Read,
    after: int | None,
    negated: list[str],
    has_log: bool,
) -> Iterator[pa.RecordBatch]:
    needed = {column.name: column.type for column in (*read.columns, *columns_in(read.where))}
    schema = pa.schema({MODE: pa.string(), REQUEST: pa.int64()} | needed)
    for file in files:
        rows = read_file(storage, file.path, schema)
        if after is not None:
            rows = rows.filter(pc.greater(rows[REQUEST], after))
        if has_log:
            rows = (
                with_column(rows, MODE, pa.repeat(NEW, len(rows)))
                if after is None
                else flip_signs(rows, negated)
            )
        yield from (
            rows_where(rows, read.where).select([column.name for column in read.columns]).to_batches(65_536)
        )
