"""Lets a long load that was killed or cut off keep the slices that it finished."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from msgspec import DecodeError
from msgspec.json import decode, encode
from pydantic import TypeAdapter

from lakemark.errors import PassingFault, TableHeld
from lakemark.frozen import frozen
from lakemark.lake.entry import Begun
from lakemark.lake.ledger import Ledger
from lakemark.lake.storage import Storage
from lakemark.runs.reading import ReadSlice, SliceResult
from lakemark.store.staging import Piece
from lakemark.store.tasks import Tick


@frozen
class Attempt:
    fingerprint: str
    begun: Begun
    columns: tuple[str, ...]
    points: tuple[tuple[str, ...], ...]
    #: Holds the slices. Racing writers may cut the source differently, so each has its own.
    folder: str
    number: int = 0


@dataclass
class Resumption:
    storage: Storage
    folder: str
    fingerprint: str
    earlier: Attempt | None
    #: Something lies in the folder, usable or not.
    in_use: bool
    current: Attempt | None = None

    @classmethod
    def find(cls, ledger: Ledger, sync: str, fingerprint: str) -> "Resumption":
        folder = ledger.path(f"resume/{sync}")
        try:
            attempt = decode(ledger.storage.read(f"{folder}/attempt.json"), type=Attempt)
        except (FileNotFoundError, DecodeError):
            return cls(ledger.storage, folder, fingerprint, None, in_use=False)
        return cls(
            ledger.storage, folder, fingerprint, attempt if attempt.fingerprint == fingerprint else None, True
        )

    @property
    def begun(self) -> Begun | None:
        return self.earlier.begun if self.earlier else None

    def begin(self, begun: Begun, columns: tuple[str, ...], points: tuple[tuple[str, ...], ...]) -> Attempt:
        """The attempt to make. It keeps the cut points of an earlier one, so that the slices are the same."""
        if self.earlier and self.earlier.columns == columns:
            attempt = replace(self.earlier, number=self.earlier.number + 1)
        else:
            self.discard()
            attempt = Attempt(
                self.fingerprint, begun, columns, points, f"{self.folder}/{os.urandom(8).hex()}"
            )
        self.in_use, self.current = True, attempt
        self.storage.write(f"{self.folder}/attempt.json", encode(attempt))
        return attempt

    @contextmanager
    def kept_after_interruption(self) -> Iterator[None]:
        """After any other failure the slices may hold its cause, and after success they are spent."""
        try:
            yield
        except (PassingFault, TableHeld, KeyboardInterrupt, SystemExit):
            self.in_use = False
            raise
        finally:
            if self.in_use:
                with suppress(OSError):
                    self.discard()

    def discard(self) -> None:
        # Without a lock, the other slices may be those of a live run. Upkeep removes them.
        own = self.current or self.earlier
        if folder := self.folder if self.storage.has_locks else own and own.folder:
            self.storage.delete([f"{self.folder}/attempt.json"])
            self.storage.delete_folder(folder)


@frozen
class ResumableSlice:
    task: ReadSlice
    attempt: int

    def __call__(self, tick: Tick) -> SliceResult:
        stage = self.task.stage
        path = f"{stage.folder}/slice-{self.task.number}.json"
        if self.attempt and (done := _finished(stage.storage, path)):
            tick(done.rows)
            return done
        result = replace(self.task(tick), attempt=self.attempt)
        stage.storage.write(path, encode(result), durable=False)
        return result


def _finished(storage: Storage, path: str) -> SliceResult | None:
    try:
        # Unlike msgspec, pydantic tells a piece from a file by its fields.
        result = TypeAdapter(SliceResult).validate_json(storage.read(path).to_pybytes())
    except (FileNotFoundError, ValueError):
        return None
    for item in (*result.staged.items, *result.hashes, *result.postings, *result.diverted):
        stored = storage.stat(item.path)
        if stored is None or stored.size != (item.offsets[-1] if isinstance(item, Piece) else item.size):
            return None
    return result
