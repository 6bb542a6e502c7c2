"""Which files a pattern names, and which of them differ from their last load."""

import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from fnmatch import translate
from pathlib import PureWindowsPath

import pyarrow as pa
from xxhash import xxh3_64_hexdigest, xxh3_128

from lakemark.errors import ConfigError, DataError, PassingFault, SourceError
from lakemark.lake.storage import Storage, Stored
from lakemark.sources.files.formats.blocks import Unreadable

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
    return xxh3_64_hexdigest(f"{stored.size} {stored.tag}".encode())


def digest(storage: Storage, stored: Stored) -> str:
    content = xxh3_128()
    with opened(storage, stored) as file:
        for start in range(0, stored.size, _PIECE_BYTES):
            content.update(file.read_buffer(min(_PIECE_BYTES, stored.size - start)))
    return content.hexdigest()


@contextmanager
def opened(storage: Storage, stored: Stored) -> Iterator[pa.NativeFile]:
    """The file as it was listed. Faults in reading it are given its name."""
    try:
        with storage.open(stored.path) as file:
            yield file
    except (Unreadable, OSError, EOFError, zlib.error, pa.ArrowException, UnicodeError) as error:
        check_unchanged(storage, stored)
        if isinstance(error, Unreadable):
            raise DataError(f"The file {stored.path} {error.problem}", error.advice) from None
        advice = "Export it again if it is cut off or damaged."
        if re.search("[\udc80-\udcff]", stored.path):
            advice = "Its name is not UTF-8. Rename it."
        elif isinstance(error, UnicodeError):
            advice = "Check `format.encoding`."
        elif isinstance(error, PermissionError):
            advice = "Let this user read it."
        raise SourceError(
            f"The file {stored.path} cannot be read: {str(error).rstrip('.')}.", advice
        ) from None
    check_unchanged(storage, stored)


def check_unchanged(storage: Storage, stored: Stored) -> None:
    now = storage.stat(stored.path)
    if now is None or (now.size, now.tag) != (stored.size, stored.tag):
        raise PassingFault(
            f"The file {stored.path} changed while it was read.",
            "If it takes long to arrive, wait for it with `format: {min_age: 1m}`.",
        ) from None
