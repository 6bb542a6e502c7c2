"""Storage on S3, Azure or Google Cloud. There are no locks: of two writers, the first to commit wins."""

import errno
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import obstore.store
import pyarrow as pa
from obstore import exceptions

from lakemark.errors import LakeError
from lakemark.lake.cloud_access import Access, access_to
from lakemark.lake.object_files import RangedFile, scanner_filesystem
from lakemark.lake.storage import Storage, Stored
from lakemark.redaction import redact

if TYPE_CHECKING:
    from obstore import ObjectMeta

#: A file up to this size is fetched with one request, and a larger one in the parts that are asked for.
_WHOLE_BYTES = 32 * 2**20
#: A query seldom wants every column.
_WHOLE_BYTES_IN_QUERIES = 2**20
#: Larger files go up in parts. Those of a killed upload stay in the bucket unseen, so data files stay below it.
_PART_BYTES = 64 * 2**20
_REQUEST_TIMEOUT = timedelta(minutes=5)


class ObjectStorage(Storage):
    def __init__(self, location: str, access: Access | None = None) -> None:
        self._access = access or access_to(location)
        self._root = location.rstrip("/")
        self._is_known_safe = False

    def __reduce__(self) -> tuple[Any, ...]:
        return ObjectStorage, (self._root, self._access)

    @cached_property
    def _store(self) -> obstore.store.ObjectStore:
        return self._access.connect(self.uri(), _REQUEST_TIMEOUT)

    def uri(self, path: str = "") -> str:
        return f"{self._root}/{quote(path, safe='/*')}".rstrip("/")

    def delta_options(self) -> dict[str, str]:
        return self._access.delta_options()

    def read(self, path: str, start: int = 0, length: int | None = None) -> pa.Buffer:
        with self._faults(path):
            if length is not None:
                return _buffer(self._store.get_range(path, start=start, length=length) if length else b"")
            return _buffer(
                self._store.get(path, options={"range": {"offset": start}} if start else {}).bytes()
            )

    def open(self, path: str, whole_bytes: int = _WHOLE_BYTES) -> pa.NativeFile:
        with self._faults(path):
            reply = self._store.get(path)
            if (size := reply.meta["size"]) <= whole_bytes:
                return pa.BufferReader(_buffer(reply.bytes()))
        return pa.PythonFile(RangedFile(partial(self.read, path), size), "r")

    def filesystem(self) -> "pa.fs.FileSystem":
        return scanner_filesystem(partial(self.open, whole_bytes=_WHOLE_BYTES_IN_QUERIES))

    def write(self, path: str, data: bytes | pa.Buffer, *, durable: bool = True) -> None:
        with self._faults(path):
            self._store.put(path, memoryview(data).cast("B"), chunk_size=_PART_BYTES)

    def link(self, path: str, new_path: str) -> None:
        with self._faults(path):
            self._store.copy(path, new_path)

    def flush(self, paths: Iterable[str]) -> None:
        """What the store has acknowledged is durable."""

    def stat(self, path: str) -> Stored | None:
        with suppress(FileNotFoundError), self._faults(path):
            return _stored(path, self._store.head(path))
        return None

    def list(self, prefix: str = "") -> list[Stored]:
        with self._faults(prefix):
            found = [_stored(meta["path"], meta) for meta in self._store.list(prefix or None).collect()]
        # The empty object `name/`, which consoles make for a folder, is listed as `name`.
        return [stored for stored in found if stored.size or (stored.path and self.stat(stored.path))]

    def folders(self, prefix: str) -> Sequence[str]:
        with self._faults(prefix):
            listed = self._store.list_with_delimiter(prefix or None)
        return [path.rpartition("/")[2] for path in listed["common_prefixes"]]

    def delete(self, paths: Iterable[str]) -> None:
        if not (paths := [*paths]):
            return
        try:
            with self._faults(paths[0]):
                self._store.delete(paths)
        except FileNotFoundError:
            # Azure and Google stop at a file that is already gone.
            for path in paths:
                with suppress(FileNotFoundError), self._faults(path):
                    self._store.delete(path)

    @contextmanager
    def hold(self, path: str) -> Iterator[None]:
        """Keeps nobody out. It makes sure that the store will refuse the second of two commits."""
        if not self._is_known_safe and self._creates(path) and self._creates(path):
            raise LakeError(
                f"The store at {self._root} ignores conditional writes, so two runs could undo each other.",
                "Use a store, or a version of it, that honours `If-None-Match`.",
            )
        self._is_known_safe = True
        yield

    def _creates(self, path: str) -> bool:
        with self._faults(path), suppress(exceptions.AlreadyExistsError):
            self._store.put(path, b"\n", mode="create")
            return True
        return False

    @contextmanager
    def _faults(self, path: str) -> Iterator[None]:
        try:
            yield
        except (exceptions.BaseError, OSError, ValueError) as error:
            raise _explained(error, f"{self._root}/{path}") from None


def _buffer(data: Any) -> pa.Buffer:
    """A copy in Arrow's memory, which is aligned, and which Arrow's threads can free without Python."""
    buffer = pa.allocate_buffer(len(data))
    pa.FixedSizeBufferWriter(buffer).write(data)
    return buffer


def _stored(path: str, meta: "ObjectMeta") -> Stored:
    # Azure quotes the tag of a single file, but not those in a listing.
    tag = (meta["e_tag"] or f"{meta['last_modified']:%FT%T}").strip('"')
    return Stored(path, meta["size"], meta["last_modified"], tag)


def _explained(error: Exception, uri: str) -> OSError:
    """The cause alone: the whole message can repeat the signed request, with its token."""
    whole = str(error)
    text = re.sub(r"\?[\w-]+=\S*", "", whole.partition("\n\nDebug source")[0])
    reply = [
        found[1].strip() for tag in ("Code", "Message") if (found := re.search(f"<{tag}>([^<\n]+)", text))
    ]
    cause = ": ".join(reply).rstrip(".") or text.partition("\n")[0][:300]
    if re.search("/latest/api/token|/metadata/identity|/computeMetadata", text):
        return PermissionError(errno.EACCES, "no credentials are set, and this machine has no cloud identity")
    if re.search("NoSuchBucket|ContainerNotFound", text):
        return OSError(errno.EIO, "its bucket or container does not exist")
    if isinstance(error, FileNotFoundError | exceptions.NotFoundError):
        return FileNotFoundError(uri)
    if re.search(r"\b40[13] (Unauthorized|Forbidden)", text):
        return PermissionError(errno.EACCES, redact(f"the store refused these credentials ({cause})"))
    if "without LOCATION" in text:
        cause = "the bucket is in another region; name it in AWS_REGION"
    elif "BadScheme" in whole:
        cause = "its endpoint is not encrypted; allow that with AWS_ALLOW_HTTP=true, or its like for AZURE or GOOGLE"
    elif not reply and (host := re.search(r"https?://[^/\s]+", text)) and "HTTP error" in text:
        reason = re.findall(r'(?:message|error): "([^"]+)"|(TimedOut|InvalidCertificate)', whole)
        cause = f"{host[0]} cannot be reached" + (f" ({''.join(reason[-1])})" if reason else "")
    return OSError(errno.EIO, redact(cause))
