"""Records on their way into a table, held in bounded pieces under the ledger's staging folder."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import field, replace
from itertools import accumulate
from math import ceil
from threading import BoundedSemaphore

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.keys import Key, is_rising, key_at, key_range, sort_by_key
from lakemark.columns.own import AFTER, MODE, NEW, REQUEST
from lakemark.columns.types import parse_type, type_name, with_column
from lakemark.frozen import frozen
from lakemark.lake.entry import DataFile
from lakemark.lake.parquet import new_path, write_file
from lakemark.lake.storage import Storage
from lakemark.store.tasks import cores

_BLOCK_ROWS = 1024
_BLOCK_WEIGHT = 256_000
_BLOCK_WEIGHT_PER_COLUMN = 3_000
_WORTH_CONDENSING = 2000
#: More readers than cores may wait for a source. Sorting and encoding at once would only cost them memory.
_WRITERS = BoundedSemaphore(cores())


@frozen
class Sizing:
    """How much goes into one file. It also bounds what a task holds in memory."""

    rows: int = 250_000
    weight: int = 36_000_000
    #: How far a file may outgrow that before it is split.
    slack: float = 1.25

    def fill(self, rows: int, weight: int) -> float:
        return max(rows / self.rows, weight / self.weight)

    def divided(self, rows: pa.Table) -> list[pa.Table]:
        if not len(rows):
            return []
        fill = self.fill(len(rows), rows.nbytes)
        each = len(rows) if fill <= self.slack else ceil(len(rows) / ceil(fill))
        return [rows[start : start + each] for start in range(0, len(rows), each)]


@frozen
class Piece:
    """Records sorted by key, as Arrow messages of a block each, so that any key range is one read."""

    path: str
    rows: int
    columns: tuple[tuple[str, str], ...]
    #: The first key of each block, and then the last key of all.
    fences: tuple[Key, ...]
    offsets: tuple[int, ...]

    @property
    def blocks(self) -> int:
        return len(self.offsets) - 1

    def extent(self, first: int = 0, end: int | None = None) -> "Extent":
        start = self.offsets[first]
        return Extent(
            self.path, self.columns, start, self.offsets[self.blocks if end is None else end] - start
        )


@frozen
class Extent:
    path: str
    columns: tuple[tuple[str, str], ...]
    start: int
    length: int

    def read(
        self, storage: Storage, key: Sequence[str] = (), low: Key | None = None, high: Key | None = None
    ) -> pa.Table:
        schema = pa.schema([(name, parse_type(kind)) for name, kind in self.columns])
        messages = pa.ipc.MessageReader.open_stream(storage.read(self.path, self.start, self.length))
        rows = pa.Table.from_batches(
            [pa.ipc.read_record_batch(message, schema) for message in messages], schema
        )
        wanted = key_range(rows, key, low, high)
        # A slice would keep the whole buffer alive.
        return wanted if len(wanted) > 0.8 * len(rows) else wanted.take(pa.arange(0, len(wanted)))


@frozen
class Staged:
    """The records of one pass over a source, in the order in which they came."""

    items: tuple[Piece | DataFile, ...] = ()
    #: The last record of a key wins. Otherwise a repeated key needs `_recency` to decide, or is a fault.
    ordered: bool = True

    @property
    def rows(self) -> int:
        return sum(item.rows for item in self.items)

    @property
    def pieces(self) -> list[Piece]:
        return [item for item in self.items if isinstance(item, Piece)]

    @property
    def files(self) -> list[DataFile]:
        return [item for item in self.items if isinstance(item, DataFile)]


@frozen
class Stage:
    """Where and how records are staged. Without a key they are written as finished files."""

    storage: Storage
    folder: str
    key: tuple[str, ...]
    sizing: Sizing = field(default_factory=Sizing)
    #: The `_request` of finished files. With a key, it is set when the table is empty: records that come
    #: in key order are then encoded once, as files that the table and its change log can share.
    request: int | None = None
    #: Shrinks a large piece of sorted records without changing what they add up to.
    condense: Callable[[pa.Table], pa.Table] | None = None

    def write_all(self, tables: Iterable[pa.Table]) -> tuple[Piece | DataFile, ...]:
        items: list[Piece | DataFile] = []
        held: list[pa.Table] = []
        rows = weight = 0
        for table in tables:
            held.append(table)
            rows, weight = rows + len(table), weight + table.nbytes
            if self.sizing.fill(rows, weight) >= self.sizing.slack:
                items += self._in_turn(held)
                rows = weight = 0
        return (*items, *(self._in_turn(held) if rows else ()))

    def _in_turn(self, held: list[pa.Table]) -> list[Piece | DataFile]:
        with _WRITERS:
            return self._write(held)

    def _write(self, held: list[pa.Table]) -> list[Piece | DataFile]:
        rows = pa.concat_tables(held)
        held.clear()
        if (
            self.key
            and self.request is not None
            and _all_new(rows)
            and is_rising(rows, self.key, strictly=True)
        ):
            rows = with_column(rows, MODE, pa.repeat(NEW, len(rows)))
        elif self.key:
            rows = sort_by_key(rows, self.key)
            return [
                self._piece(self.condense(rows) if self.condense and len(rows) > _WORTH_CONDENSING else rows)
            ]
        if self.request is not None:
            rows = with_column(rows, REQUEST, pa.repeat(pa.scalar(self.request, pa.int64()), len(rows)))
        sizing = replace(self.sizing, slack=1.5) if self.sizing.slack > 1 else self.sizing
        return [write_file(self.storage, self.folder, part, self.key) for part in sizing.divided(rows)]

    def _piece(self, rows: pa.Table) -> Piece:
        weight = max(_BLOCK_WEIGHT, _BLOCK_WEIGHT_PER_COLUMN * rows.num_columns)
        each = max(1, min(_BLOCK_ROWS, weight * len(rows) // max(rows.nbytes, 1)))
        blocks = rows.to_batches(each)
        offsets = tuple(accumulate(map(pa.ipc.get_record_batch_size, blocks), initial=0))
        head = rows.schema.serialize().size
        data = pa.allocate_buffer(head + offsets[-1])
        # Unlike `serialize`, a stream copies each block only once. Its schema is left out of the file.
        stream = pa.ipc.new_stream(pa.FixedSizeBufferWriter(data), rows.schema)
        for block in blocks:
            stream.write_batch(block)
        path = new_path(self.folder, "arrow")
        self.storage.write(path, data[head:], durable=False)
        fences = (*(key_at(block, self.key, 0) for block in blocks), key_at(rows, self.key, len(rows) - 1))
        columns = tuple((field.name, type_name(field.type)) for field in rows.schema)
        return Piece(path, len(rows), columns, fences, offsets)


def _all_new(rows: pa.Table) -> bool:
    return bool(pc.all(pc.is_in(rows[MODE], pa.array([AFTER, NEW]))).as_py())
