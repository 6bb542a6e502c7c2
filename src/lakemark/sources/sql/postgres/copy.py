"""Reading with `COPY`: no Python code runs for a row."""

import io
import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import Any

import pyarrow as pa

from lakemark.config.sync import Retry
from lakemark.frozen import frozen
from lakemark.names import TRACE
from lakemark.selection.relations import Column
from lakemark.sources.sql.batches import BATCH_BYTES, pages
from lakemark.sources.sql.postgres.blocks import parse_block
from lakemark.sources.sql.postgres.connections import Connection, Connections

log = logging.getLogger(__name__)

#: Each column of a batch has a fixed cost, so a wide table comes in larger ones.
_BYTES_PER_COLUMN = 20_000


@frozen
class CopyReader:
    connections: Connections
    select: str
    columns: Sequence[Column]
    page_size: int | None = None
    #: How to wait for a server that is short of connections; None does not look.
    patience: Retry | None = None

    def __call__(self) -> Iterator[pa.RecordBatch]:
        if self.patience:
            self.connections.wait_for_room(self.patience)
        log.debug("%s", self.select)
        size = max(BATCH_BYTES, _BYTES_PER_COLUMN * len(self.columns))
        with (
            self.connections.borrow() as connection,
            closing(_Blocks(connection, self.select, size)) as blocks,
        ):
            while block := blocks.take():
                batch = parse_block(block, self.columns)
                log.log(TRACE, "%d rows in %d bytes", len(batch), len(block))
                yield from pages(batch, self.page_size)
            self.connections.check_snapshot(connection)


class _Blocks:
    """Runs COPY on a thread of its own, since the driver pushes rows and a reader is pulled.

    The driver writes row by row to a buffered file, which passes on what it has when the next row does not
    fit. So each block is whole rows.
    """

    def __init__(self, connection: Connection, select: str, size: int) -> None:
        self._connection = connection
        self._arrived: SimpleQueue[bytes | BaseException] = SimpleQueue()
        self._room = Semaphore(1)
        self._wanted = True
        self._ended = False
        self._thread = Thread(target=self._copy, args=(select, size), daemon=True)
        self._thread.start()

    def take(self) -> bytes:
        """The next block, or nothing at the true end."""
        block = self._arrived.get()
        self._room.release()
        if isinstance(block, BaseException):
            raise block
        return block

    def close(self) -> None:
        self._wanted = False
        self._room.release()
        if not self._ended:
            with suppress(self._connection.Error):
                self._connection.cancel()
        self._thread.join()

    def give(self, block: bytes) -> None:
        if not self._wanted:
            raise BrokenPipeError
        self._room.acquire()
        self._arrived.put(block)

    def _copy(self, select: str, size: int) -> None:
        sink = _Sink(self)
        file = io.BufferedWriter(sink, size)
        end: bytes | BaseException = b""
        try:
            self._connection.cursor().copy_expert(f"COPY ({select}) TO STDOUT", file)
            file.flush()
        except BaseException as error:
            end = error
        sink.close()
        self._ended = True
        self._arrived.put(end)


class _Sink(io.RawIOBase):
    def __init__(self, blocks: _Blocks) -> None:
        self._blocks = blocks

    def writable(self) -> bool:
        return True

    def write(self, rows: Any) -> int:
        self._blocks.give(bytes(rows))
        return len(rows)
