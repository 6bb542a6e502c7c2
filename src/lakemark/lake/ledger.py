"""A table's ledger and its one commit point.

An entry is written first and never changed. It becomes true when a Delta commit on the table names it.
The change log and the inbound table are then made to match it, which any later writer can finish.
"""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from lakemark.errors import LakeError, Refused, TableHeld
from lakemark.lake.delta import DeltaFolder
from lakemark.lake.entry import FORMAT_VERSION, DataFile, Entry, History
from lakemark.lake.parquet import new_path
from lakemark.lake.storage import Storage

LEDGER_FOLDER = "_lakemark"
_FORMAT_FILE = f"{LEDGER_FOLDER}/format.json"
#: An entry's number is a sequence with this many random bits below it, so racing writers use different names.
RANDOM_BITS = 24
_RECENT_EVENTS = 100
#: In an object store, a link is a copy that takes a round trip.
_COPIES_AT_ONCE = 16

#: A `mendable` table holds the right rows, but others have compacted it or removed its log or inbound table.
Condition = Literal["intact", "mendable", "changed", "deleted", "foreign"]
Stored = TypeVar("Stored")


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def to_json(value: Any) -> bytes:
    return _adapter(type(value)).dump_json(value)


def from_json(kind: type[Stored], data: bytes | str) -> Stored:
    value: Stored = _adapter(kind).validate_json(data)
    return value


@dataclass(frozen=True)
class Head:
    """A table's latest entry, and whether the Delta table is still what that entry describes."""

    entry: Entry
    delta: DeltaFolder
    condition: Condition
    #: The change log and the inbound table are known to match the entry.
    published: bool


@dataclass(frozen=True)
class Ledger:
    storage: Storage
    table: str

    @property
    def log_folder(self) -> str:
        return f"{self.table}__changelog"

    @property
    def inbound_folder(self) -> str:
        return f"{self.table}__inbound"

    def path(self, name: str) -> str:
        return f"{LEDGER_FOLDER}/tables/{self.table}/{name}"

    def entry_path(self, number: int) -> str:
        return self.path(f"entries/{number:019d}.json")

    @contextmanager
    def held(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(self.storage.hold(self.path("lock")))
            except BlockingIOError:
                raise TableHeld(
                    f"Another run holds the table `{self.table}`.", "Run again when it has ended."
                ) from None
            yield

    def head(self) -> Head:
        check_format(self.storage)
        # In this order, a commit that lands in between cannot make the table look restored.
        published = _small_json(self.storage, self.path("published.json")).get("entry", 0)
        delta = DeltaFolder(self.storage, self.table)
        number = delta.entry_number
        if number and number >= published and (entry := self.find_entry(number)):
            return Head(
                entry, delta, self._condition(entry, delta), number == published and self._has_inbound(entry)
            )
        latest = max(published, DeltaFolder(self.storage, self.log_folder).entry_number)
        if latest > number and DeltaFolder(self.storage, self.table).entry_number != number:
            # A first load has landed since the table was opened.
            return self.head()
        if latest and (entry := self.find_entry(latest)):
            return Head(entry, delta, "changed" if delta.exists else "deleted", published=True)
        # Numbers go on from where they were, since a side table ignores an entry older than its own.
        return Head(Entry(number=max(number, latest)), delta, "foreign" if delta.exists else "intact", True)

    def _condition(self, entry: Entry, delta: DeltaFolder) -> Condition:
        same_files = delta.named_last == entry.number or delta.live_paths == {
            file.path for file in entry.files
        }
        if not (entry.table_id in (None, delta.id) and same_files and delta.has_schema(entry.layout.schema)):
            return "mendable" if delta.was_only_tidied() else "changed"
        # One file of each stands for its folder.
        return (
            "intact"
            if all(self.storage.stat(file.path) for file in (*entry.log[-1:], *entry.inbound[-1:]))
            else "mendable"
        )

    def _has_inbound(self, entry: Entry) -> bool:
        """Checked only where it costs nothing. Elsewhere a deleted, empty inbound table returns with its next load."""
        return not (entry.layout.key and self.storage.is_local) or bool(
            self.storage.stat(self.inbound_folder)
        )

    def find_entry(self, number: int) -> Entry | None:
        try:
            data = self.storage.read(self.entry_path(number)).to_pybytes()
        except FileNotFoundError:
            return None
        try:
            entry = from_json(Entry, data)
        except ValidationError:
            check_format(self.storage, self.entry_path(number))
            raise _damaged(self.storage, self.entry_path(number)) from None
        _refuse_newer(entry.format)
        return entry

    def history(self, entry: Entry) -> History:
        older = (
            from_json(History, self.storage.read(entry.archive).to_pybytes()) if entry.archive else History()
        )
        requests = {request.info.request: request for request in (*older.requests, *entry.recent.requests)}
        return History(tuple(requests.values()), older.watermarks + entry.recent.watermarks)

    def commit(self, head: Head, entry: Entry, *, data_change: bool = True) -> Entry:
        """Make `entry` the successor of `head`, or raise and leave the table as it was."""
        sequence = (max(head.entry.number, head.delta.entry_number) >> RANDOM_BITS) + 1
        number = sequence << RANDOM_BITS | int.from_bytes(os.urandom(RANDOM_BITS // 8))
        entry = replace(
            self._archived(self._placed(head, entry)),
            number=number,
            table_id=head.delta.id,
            origin=entry.origin or os.urandom(8).hex(),
            commits_since_upkeep=entry.commits_since_upkeep + 1,
        )
        if not head.entry.number:
            entry = replace(entry, maintained=datetime.now(UTC))
            self.storage.write(_FORMAT_FILE, json.dumps({"format": FORMAT_VERSION}).encode())
        self.storage.write(self.entry_path(number), to_json(entry))
        head.delta.commit(
            entry.files, entry.layout.schema, number, key=entry.layout.key, data_change=data_change
        )
        return entry

    def publish(self, entry: Entry, previous: Entry | None = None, *, data_change: bool = True) -> None:
        """Bring the change log and the inbound table up to `entry`. Doing it twice does no harm."""
        same_layout = previous is not None and previous.layout == entry.layout
        if entry.layout.key or previous is None or previous.layout.key:
            if not (same_layout and previous and previous.log == entry.log):
                self._mirror(self.log_folder, entry.log, entry, data_change)
            if not (same_layout and previous and previous.waiting == entry.waiting):
                self._mirror(self.inbound_folder, entry.inbound, entry, data_change)
        self.storage.write(self.path("published.json"), json.dumps({"entry": entry.number}).encode())

    def _mirror(self, folder: str, files: Sequence[DataFile], entry: Entry, data_change: bool) -> None:
        delta = DeltaFolder(self.storage, folder)
        if (entry.layout.key or delta.exists) and delta.entry_number < entry.number:
            delta.commit(files, entry.layout.log_schema, entry.number, data_change=data_change)

    def _placed(self, head: Head, entry: Entry) -> Entry:
        """Link staged files into the folders of their tables.

        Delta takes a new schema only with an overwrite, which cannot keep a file under its name. A file that
        was once removed gets a new name as well, or a vacuum would take it.
        """
        same_log = head.entry.layout.log_schema == entry.layout.log_schema
        settled = set(head.delta.live_paths) if head.delta.has_schema(entry.layout.schema) else set()
        settled |= {file.path for file in (*head.entry.log, *head.entry.inbound) if same_log}

        def placed(files: Sequence[DataFile], folder: str) -> tuple[DataFile, ...]:
            new = [
                file for file in files if not (file.path in settled and file.path.startswith(f"{folder}/"))
            ]
            with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
                each = map if self.storage.is_local else pool.map
                linked = dict(zip(new, each(lambda file: self.linked(file, folder), new), strict=True))
            return tuple(linked.get(file, file) for file in files)

        waiting = tuple(
            replace(load, files=placed(load.files, self.inbound_folder)) for load in entry.waiting
        )
        return replace(
            entry,
            files=placed(entry.files, self.table),
            log=placed(entry.log, self.log_folder),
            waiting=waiting,
        )

    def linked(self, file: DataFile, folder: str) -> DataFile:
        path = new_path(folder)
        self.storage.link(file.path, path)
        return replace(file, path=path)

    def _archived(self, entry: Entry) -> Entry:
        """Keep entries small however old the table grows."""
        if len(entry.recent.requests) + len(entry.recent.watermarks) < _RECENT_EVENTS:
            return entry
        path = new_path(self.path("side"), "json")
        self.storage.write(path, to_json(self.history(entry)))
        return replace(entry, archive=path, recent=History())


def check_format(storage: Storage, path: str = _FORMAT_FILE) -> None:
    _refuse_newer(_small_json(storage, path).get("format", FORMAT_VERSION))


def _refuse_newer(version: int) -> None:
    if version > FORMAT_VERSION:
        raise Refused(
            f"The lake has format {version}, which is newer than this Lakemark's format {FORMAT_VERSION}.",
            "Upgrade Lakemark.",
        )


def _small_json(storage: Storage, path: str) -> dict[str, Any]:
    try:
        return dict(json.loads(storage.read(path).to_pybytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError):
        raise _damaged(storage, path) from None


def _damaged(storage: Storage, path: str) -> LakeError:
    return LakeError(
        f"The ledger file {storage.uri(path)} is damaged.",
        "Restore it from a backup, or remove it and use `lakemark run --full`.",
    )
