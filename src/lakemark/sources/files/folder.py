"""Which files a pattern names, and which of them differ from their last load."""

import hashlib
import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fnmatch import translate
from pathlib import PureWindowsPath

import pyarrow as pa

from lakemark.errors import ConfigError, DataError, PassingFault, SourceError
from lakemark.lake.storage import Storage, Stored
from lakemark.sources.files.formats.blocks import Unreadable

#: Stored digests depend on this.
_PIECE_BYTES = 2**20
#: Locks, hidden files, unfinished transfers, and the marks and scratch folders of Spark.
_SCRATCH = re.compile(
    r"(?i)(^|/)(\.|~\$|_temporary/|_SUCCESS$|thumbs\.db$|desktop\.ini$)"
    r"|(~|\.(tmp|temp|part|partial|filepart|crdownload|lock|swp))$"
)


def find_files(storage: Storage, pattern: str) -> list[Stored]:
    """Oldest first, then by name."""
    path = PureWindowsPath(pattern)
    if path.root or ".." in path.parts:
        raise ConfigError(
            f"`{pattern}` leads out of the source's folder.",
            "Write `object` relative to the source's `path`, or add a source for the other folder.",
        )
    folder = _folder_of(pattern.removeprefix("./"))
    try:
        listed = {stored.path: stored for stored in storage.list(folder)}
    except OSError as error:
        raise SourceError(f"The folder {storage.uri(folder)} cannot be listed: {error}.") from None
    found = (listed[path] for path in matching(listed, pattern))
    return sorted(found, key=lambda stored: (stored.modified, stored.path))


def matching(paths: Collection[str], pattern: str) -> list[str]:
    """`*` and `?` stay within a folder, and `**/` is any number of folders."""
    pattern = pattern.removeprefix("./")
    if pattern in paths:
        return [pattern]
    steps = [None if step == "**" else re.compile(translate(step), re.I) for step in pattern.split("/")]
    start = len(_folder_of(pattern))
    return [path for path in paths if _fits(path.split("/"), steps) and not _SCRATCH.search(path[start:])]


def _folder_of(pattern: str) -> str:
    return re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]


def _fits(names: list[str], steps: list[re.Pattern[str] | None]) -> bool:
    if not steps or not names:
        return not steps and not names
    if steps[0] is None:
        return len(steps) == 1 or any(_fits(names[depth:], steps[1:]) for depth in range(len(names)))
    return bool(steps[0].match(names[0])) and _fits(names[1:], steps[1:])


def stamp(stored: Stored) -> str:
    """Changes whenever the file is written. While it holds, the content need not be looked at."""
    return hashlib.sha256(f"{stored.size} {stored.tag}".encode()).hexdigest()[:16]


def digest(storage: Storage, stored: Stored, size: int | None = None) -> str:
    """Of the file, or its first `size` bytes. Pieces are hashed apart, so that several cores can share them."""
    end = stored.size if size is None else size
    with opened(storage, stored) as file, ThreadPoolExecutor(4) as pool:

        def hash_piece(start: int) -> bytes:
            return hashlib.sha256(file.read_at(min(_PIECE_BYTES, end - start), start)).digest()

        starts = range(0, end, _PIECE_BYTES)
        pieces = pool.map(hash_piece, starts) if len(starts) > 1 else map(hash_piece, starts)
        return hashlib.sha256(b"".join(pieces)).hexdigest()[:32]


@contextmanager
def opened(storage: Storage, stored: Stored) -> Iterator[pa.NativeFile]:
    """The file as it was listed. Faults in reading it are given its name."""
    try:
        with storage.open(stored.path) as file:
            yield file
    except (Unreadable, OSError, pa.ArrowException, UnicodeError, RecursionError) as error:
        _check_unchanged(storage, stored)
        if isinstance(error, Unreadable):
            raise DataError(f"The file {stored.path} {error.problem}", error.advice) from None
        advice = "Export it again if it is cut off or damaged."
        if isinstance(error, UnicodeError):
            advice = "Check `format.encoding`."
        elif isinstance(error, PermissionError):
            advice = "Let this user read it."
        raise SourceError(
            f"The file {stored.path} cannot be read: {str(error).rstrip('.')}.", advice
        ) from None
    _check_unchanged(storage, stored)


def _check_unchanged(storage: Storage, stored: Stored) -> None:
    now = storage.stat(stored.path)
    if now is None or stamp(now) != stamp(stored):
        raise PassingFault(
            f"The file {stored.path} changed while it was read.",
            "If it takes long to arrive, wait for it with `format: {min_age: 1m}`.",
        ) from None
