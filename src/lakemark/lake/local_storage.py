"""Storage in a folder of this machine."""

# A run touches hundreds of paths, and making a `Path` costs more than the system call.
# ruff: noqa: PTH103, PTH105, PTH108, PTH112, PTH116, PTH118, PTH120, PTH123

import errno
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from lakemark.frozen import frozen
from lakemark.lake.storage import Storage, Stored


@frozen
class LocalStorage(Storage):
    root: Path
    has_locks = True
    is_local = True

    def uri(self, path: str = "") -> str:
        return os.path.join(self.root, path) if path else str(self.root)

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
        folder, name = os.path.split(target := self._in_new_folder(path, durable=durable))
        draft = os.path.join(folder, f".{name}.{os.urandom(4).hex()}.tmp")
        try:
            with open(draft, "wb") as file:
                file.write(data)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
                elif path.endswith(".parquet") and hasattr(os, "posix_fadvise"):
                    # This starts the disk's work without waiting for it, so that `link` finds it done.
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            os.replace(draft, target)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft)
            raise
        if durable:
            _sync(folder)

    def link(self, path: str, new_path: str) -> None:
        _sync(self.uri(path))
        os.link(self.uri(path), self._in_new_folder(new_path))

    def flush(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                _sync(self.uri(path))

    def stat(self, path: str) -> Stored | None:
        try:
            found = os.stat(self.uri(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        # The change time also moves when a copy keeps the old modification time.
        tag = f"{found.st_mtime_ns}-{found.st_ctime_ns}"
        return Stored(path, found.st_size, datetime.fromtimestamp(found.st_mtime, UTC), tag)

    def list(self, prefix: str = "") -> list[Stored]:
        found = []
        for folder, _, names in os.walk(self.uri(prefix), onerror=_raise_unless_gone):
            start = Path(folder).relative_to(self.root).as_posix()
            found += [self.stat(name if start == "." else f"{start}/{name}") for name in names]
        return [stored for stored in found if stored]

    def folders(self, prefix: str) -> Sequence[str]:
        return next(os.walk(self.uri(prefix)), ("", (), ()))[1]

    def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                os.unlink(self.uri(path))

    def delete_folder(self, prefix: str) -> None:
        shutil.rmtree(self.uri(prefix), ignore_errors=True)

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

    def _in_new_folder(self, path: str, *, durable: bool = True) -> str:
        _make_folder(os.path.dirname(target := self.uri(path)), durable=durable)
        return target


def _make_folder(folder: str, *, durable: bool) -> None:
    if not os.path.isdir(folder):
        if (parent := os.path.dirname(folder)) != folder:
            _make_folder(parent, durable=durable)
        os.makedirs(folder, exist_ok=True)
        if durable:
            _sync(parent)


def _sync(path: str) -> None:
    try:
        # Only Windows needs the right to write, which another user's commit may not give.
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows and some network file systems cannot flush a folder.
        if not (error.errno in (errno.EACCES, errno.EINVAL) and os.path.isdir(path)):
            raise


def _raise_unless_gone(error: OSError) -> None:
    """A folder that cannot be read must not pass for an empty one."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error
