"""Hashes the rows of one read task that a run may see a second time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa

from lakemark.columns.hashes import hash_rows
from lakemark.columns.own import RECORD
from lakemark.frozen import frozen
from lakemark.increments.gauge import Gauge, Readings
from lakemark.lake.entry import DataFile
from lakemark.lake.parquet import write_file
from lakemark.shaping.shape import Shape
from lakemark.store.seen import GROUP_HASH, HASH
from lakemark.store.staging import Stage

_HELD_WEIGHT = 16_000_000
_HASHES_PER_FILE = 500_000


@frozen
class Hashing:
    #: Every row, or those that the next run may read again.
    rows: Literal["all", "window"]
    columns: tuple[str, ...]
    secret: bytes = field(default=b"", repr=False)
    #: Further hashes with their columns, for a comparison with stored rows.
    as_stored: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: Rows are read in whole groups with the same values of these columns, and any group may come again.
    grouped_by: tuple[str, ...] = ()


@frozen
class Candidates:
    rows: pa.Table
    records: pa.Array
    points: list[pa.Array]


@dataclass
class Hasher:
    """Holds rows back for a while: as the mark rises, most turn out to need no hash."""

    hashing: Hashing
    stage: Stage
    shape: Shape
    gauge: Gauge | None
    readings: Readings
    _held: list[Candidates] = field(default_factory=list)
    _weight: int = 0
    _hashes: list[pa.Table] = field(default_factory=list)
    _files: list[DataFile] = field(default_factory=list)

    def add(self, candidates: Candidates) -> None:
        self._held.append(candidates)
        self._weight += candidates.rows.get_total_buffer_size()
        if self._weight >= _HELD_WEIGHT:
            self._hash_held()
        if sum(map(len, self._hashes)) >= _HASHES_PER_FILE:
            self.files()

    def files(self) -> list[DataFile]:
        self._hash_held()
        if self._hashes:
            self._files.append(
                write_file(self.stage.storage, self.stage.folder, pa.concat_tables(self._hashes))
            )
            self._hashes.clear()
        return self._files

    def _narrowed(self, held: Candidates) -> Candidates | None:
        if self.hashing.rows == "all" or self.gauge is None:
            return held if len(held.rows) else None
        chosen = np.flatnonzero(self.gauge.may_return(held.points, self.readings))
        if len(chosen) in (0, len(held.rows)):
            return held if len(chosen) else None
        return Candidates(
            held.rows.take(chosen), held.records.take(chosen), [each.take(chosen) for each in held.points]
        )

    def _hash_held(self) -> None:
        held = [kept for candidates in self._held if (kept := self._narrowed(candidates))]
        self._held, self._weight = [], 0
        if not held:
            return
        rows, secret = pa.concat_tables(each.rows for each in held), self.hashing.secret
        hashes = {
            # A mask needs no secret, so a hash of the value under it would let that be guessed.
            HASH: hash_rows(self.shape.protect(rows, only="mask"), self.hashing.columns, secret),
            RECORD: pa.chunked_array([each.records for each in held]),
        }
        if as_stored := self.hashing.as_stored:
            protected = self.shape.protect(rows)
            digests = {columns: hash_rows(protected, columns, secret) for columns in set(as_stored.values())}
            hashes |= {name: digests[columns] for name, columns in as_stored.items()}
        if self.hashing.grouped_by:
            hashes[GROUP_HASH] = hash_rows(rows, self.hashing.grouped_by, secret)
        self._hashes.append(pa.table(hashes))
