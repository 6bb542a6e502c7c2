"""Storage in a folder of this machine."""

import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from lakemark.lake.storage import Storage, Stored


@dataclass(frozen=True)
class LocalStorage(Storage):
    root: Path
    has_locks = True
    is_local = True

    def uri(self, path: str = "") -> str:
        return str(self.root / path)

    def read(self, path: str, start: int = 0, length: int | None = None) -> pa.Buffer:
        with self.open(path) as file:
            file.seek(start)
            return file.read_buffer(length)

    def open(self, path: str) -> pa.NativeFile:
        return pa.OSFile(self.uri(path))

    def filesystem(self) -> "pa.fs.FileSystem":
        from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

        return SubTreeFileSystem(str(self.root), LocalFileSystem())

    def write(self, path: str, data: bytes | pa.Buffer, *, durable: bool = True) -> None:
        target = self._in_new_folder(path)
        draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
                elif path.endswith(".parquet") and hasattr(os, "posix_fadvise"):
                    # This starts the disk's work without waiting for it, so that `link` finds it done.
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def link(self, path: str, new_path: str) -> None:
        with (self.root / path).open("r+b") as file:
            os.fsync(file.fileno())
        self._in_new_folder(new_path).hardlink_to(self.root / path)

    def stat(self, path: str) -> Stored | None:
        try:
            found = (self.root / path).stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        # The change time also moves when a copy keeps the old modification time.
        tag = f"{found.st_mtime_ns}-{found.st_ctime_ns}"
        return Stored(path, found.st_size, datetime.fromtimestamp(found.st_mtime, UTC), tag)

    def list(self, prefix: str = "") -> list[Stored]:
        found = []
        for folder, _, names in os.walk(self.root / prefix):
            start = Path(folder).relative_to(self.root).as_posix()
            found += [self.stat(name if start == "." else f"{start}/{name}") for name in names]
        return [stored for stored in found if stored]

    def folders(self, prefix: str) -> Sequence[str]:
        return [path.name for path in (self.root / prefix).glob("*/")]

    def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            (self.root / path).unlink(missing_ok=True)

    def delete_folder(self, prefix: str) -> None:
        shutil.rmtree(self.root / prefix, ignore_errors=True)

    @contextmanager
    def hold(self, path: str) -> Iterator[None]:
        # SQLite's lock works on every platform and between threads, and ends with its process.
        try:
            lock = sqlite3.connect(self._in_new_folder(path), timeout=0)
        except sqlite3.Error as error:
            raise OSError(str(error)) from None
        with closing(lock):
            try:
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN IMMEDIATE")
            except sqlite3.Error as error:
                is_held = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
                raise (BlockingIOError if is_held else OSError)(str(error)) from None
            yield

    def _in_new_folder(self, path: str) -> Path:
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        return target
