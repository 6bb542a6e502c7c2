"""Objects as files that Arrow can read in parts."""

import atexit
import io
import os
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import pyarrow as pa

Value = TypeVar("Value")

_QUIET_SECONDS = 0.05


class RangedFile(io.RawIOBase):
    def __init__(self, fetch: Callable[[int, int], pa.Buffer], size: int) -> None:
        self._fetch, self._size, self._position = fetch, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, target: Any) -> int:
        length = max(0, min(len(target), self._size - self._position))
        data = _GATE.passing(self._fetch, self._position, length)
        target[: len(data)] = memoryview(data).cast("B")
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position))


def scanner_filesystem(open_file: Callable[[str], pa.NativeFile]) -> "pa.fs.FileSystem":
    from pyarrow.fs import FileSystemHandler, PyFileSystem

    # Given the paths and a schema, the scanner only opens files.
    methods = dict.fromkeys(FileSystemHandler.__abstractmethods__) | {
        "get_type_name": lambda _: "lakemark",
        "normalize_path": lambda _, path: path,
        "open_input_file": lambda _, path: _GATE.passing(open_file, path),
    }
    return PyFileSystem(type("Handler", (FileSystemHandler,), methods)())


class _Gate:
    """Arrow's threads read ahead even after a query has ended. One that is in Python at exit hangs the process."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside = 0
        self._is_used = self._is_closed = False

    def passing(self, call: Callable[..., Value], *arguments: Any) -> Value:
        self._count(1)
        try:
            if self._is_closed:
                raise OSError("Python is shutting down")
            return call(*arguments)
        finally:
            self._count(-1)

    def close(self) -> None:
        """Fail further reads, and wait until they have stopped coming."""
        with self._changed:
            self._is_closed = True
            while self._is_used and (self._changed.wait(_QUIET_SECONDS) or self._inside):
                pass

    def _count(self, change: int) -> None:
        with self._changed:
            self._inside += change
            self._is_used = True
            self._changed.notify_all()


_GATE = _Gate()
atexit.register(_GATE.close)
