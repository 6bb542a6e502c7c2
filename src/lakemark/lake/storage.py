"""Named bytes under one root, on a local disk or in an object store."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from lakemark.frozen import frozen


@frozen
class Stored:
    path: str
    size: int
    modified: datetime
    #: Differs whenever the file has been written again.
    tag: str


class Storage(ABC):
    """Paths are relative and use `/`. A missing file raises FileNotFoundError, other faults OSError."""

    #: `hold` keeps other writers out, so files that no commit names can be removed at once.
    has_locks = False
    #: `uri` gives paths of this machine.
    is_local = False

    @abstractmethod
    def uri(self, path: str = "") -> str: ...

    @abstractmethod
    def read(self, path: str, start: int = 0, length: int | None = None) -> pa.Buffer: ...

    @abstractmethod
    def open(self, path: str) -> pa.NativeFile:
        """A seekable file, for readers that want only parts of it."""

    @abstractmethod
    def filesystem(self) -> "pa.fs.FileSystem":
        """The same files for Arrow's dataset scanner."""

    @abstractmethod
    def write(self, path: str, data: bytes | pa.Buffer, *, durable: bool = True) -> None:
        """All or nothing. Scratch files need not be `durable`, which is to survive a power cut."""

    @abstractmethod
    def link(self, path: str, new_path: str) -> None:
        """Make the bytes durable and give them a second name, without passing them through this process."""

    @abstractmethod
    def flush(self, paths: Iterable[str]) -> None:
        """Make these files, and the names in these folders, durable. Missing ones are no fault."""

    @abstractmethod
    def stat(self, path: str) -> Stored | None: ...

    @abstractmethod
    def list(self, prefix: str = "") -> list[Stored]:
        """Every file in a folder and below it."""

    @abstractmethod
    def folders(self, prefix: str) -> Sequence[str]:
        """The names of the folders directly in a folder."""

    @abstractmethod
    def delete(self, paths: Iterable[str]) -> None:
        """Missing files are no fault."""

    def delete_folder(self, prefix: str) -> None:
        self.delete(stored.path for stored in self.list(prefix))

    @abstractmethod
    def hold(self, path: str) -> AbstractContextManager[object]:
        """Raises BlockingIOError if a live process holds `path`. A dead one holds nothing."""

    def delta_options(self) -> dict[str, str] | None:
        """What `deltalake` needs to reach the same place."""
        return None


def open_storage(location: str, folder: Path) -> Storage:
    if "://" in location:
        from lakemark.lake.object_storage import ObjectStorage

        return ObjectStorage(location)
    from lakemark.lake.local_storage import LocalStorage

    return LocalStorage((folder / Path(location).expanduser()).resolve())
