"""A table's ledger and its one commit point.

An entry is written first and never changed. It becomes true when a Delta commit on the table names it.
The change log and the inbound table are then made to match it, which any later writer can finish.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import field, replace
from datetime import UTC, datetime
from typing import Literal, TypeVar

import pyarrow as pa
from msgspec import DecodeError
from msgspec.json import decode, encode

from lakemark.columns.own import RECORD, REQUEST
from lakemark.columns.sql import database
from lakemark.columns.types import conform
from lakemark.errors import LakeError, Refused, TableHeld
from lakemark.frozen import frozen
from lakemark.lake.delta import Commit, DeltaFolder
from lakemark.lake.entry import FORMAT_VERSION, Archive, DataFile, Entry, History, Request
from lakemark.lake.parquet import new_path
from lakemark.lake.storage import Storage
from lakemark.results import WatermarkEntry

LEDGER_FOLDER = "_lakemark"
_FORMAT_FILE = f"{LEDGER_FOLDER}/format.json"
#: An entry's number is a sequence with this many random bits below it, so racing writers use different names.
RANDOM_BITS = 24
_RECENT_EVENTS = 100
_LARGEST_ARCHIVE = 10_000
#: In an object store, a link is a copy that takes a round trip.
_COPIES_AT_ONCE = 16

#: A `mendable` table holds the right rows, but others have compacted it or removed its log or inbound table.
Condition = Literal["intact", "mendable", "changed", "deleted", "foreign"]
Document = TypeVar("Document")


@frozen
class _Format:
    format: int = FORMAT_VERSION


@frozen
class _Published:
    entry: int = 0
    #: For each Delta table, the commit at which it matched the entry.
    commits: dict[str, Commit] = field(default_factory=dict)


@frozen
class Head:
    """A table's latest entry, and whether the Delta table is still what that entry describes."""

    entry: Entry
    delta: DeltaFolder
    condition: Condition
    #: The change log and the inbound table are known to match the entry.
    published: bool


@frozen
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
        published = self._published()
        if head := self._untouched(published):
            return head
        delta = DeltaFolder(self.storage, self.table)
        number = delta.entry_number
        if number and number >= published.entry and (entry := self.find_entry(number)):
            return Head(entry, delta, self._condition(entry, delta), published=False)
        latest = max(published.entry, DeltaFolder(self.storage, self.log_folder).entry_number)
        if latest > number and DeltaFolder(self.storage, self.table).entry_number != number:
            # A first load has landed since the table was opened.
            return self.head()
        if latest and (entry := self.find_entry(latest)):
            return Head(entry, delta, "changed" if delta.exists else "deleted", published=True)
        # Numbers go on from where they were, since a side table ignores an entry older than its own.
        return Head(Entry(number=max(number, latest)), delta, "foreign" if delta.exists else "intact", True)

    def _published(self) -> _Published:
        try:
            return decode(self.storage.read(self.path("published.json")), type=_Published)
        except (FileNotFoundError, DecodeError):
            return _Published()

    def _untouched(self, published: _Published) -> Head | None:
        """The usual case, in which nobody has committed since. It needs no Delta table opened."""
        deltas = {name: DeltaFolder(self.storage, name, at.version) for name, at in published.commits.items()}
        if (
            self.table in deltas
            and all(deltas[name].ends_with(commit) for name, commit in published.commits.items())
            and (entry := self.find_entry(published.entry))
            # One file of each stands for its folder.
            and all(self.storage.stat(file.path) for file in (*entry.log[-1:], *entry.inbound[-1:]))
        ):
            return Head(entry, deltas[self.table].known_to_hold(entry.files), "intact", published=True)
        return None

    def _condition(self, entry: Entry, delta: DeltaFolder) -> Condition:
        if not _matches(delta, entry):
            return "mendable" if delta.was_only_tidied() else "changed"
        for folder, files in ((self.log_folder, entry.log), (self.inbound_folder, entry.inbound)):
            if files and {file.path for file in files} - {file.path for file in self.storage.list(folder)}:
                return "mendable"
        return "intact"

    def find_entry(self, number: int) -> Entry | None:
        try:
            entry = self._read(self.entry_path(number), Entry)
        except FileNotFoundError:
            return None
        _refuse_newer(entry.format)
        return entry

    def history(self, entry: Entry) -> History:
        parts = [*self._histories(entry)][::-1]
        requests = {request.info.request: request for part in parts for request in part.requests}
        return History(tuple(requests.values()), tuple(mark for part in parts for mark in part.watermarks))

    def requests(self, entry: Entry, numbers: Sequence[int]) -> list[Request]:
        """Reads no further back than it must."""
        found: dict[int, Request] = {}
        for part in self._histories(entry):
            found = {request.info.request: request for request in part.requests} | found
            if all(number in found for number in numbers):
                break
        return [found[number] for number in numbers if number in found]

    def watermarks(self, entry: Entry) -> Iterator[WatermarkEntry]:
        """Newest first."""
        return (mark for part in self._histories(entry) for mark in reversed(part.watermarks))

    def _histories(self, entry: Entry) -> Iterator[History]:
        yield entry.recent
        yield from (self._read(archive.path, History) for archive in reversed(entry.archives))

    def _read(self, path: str, kind: type[Document]) -> Document:
        try:
            return decode(self.storage.read(path), type=kind)
        except DecodeError:
            check_format(self.storage, path)
            raise _damaged(self.storage, path) from None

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
            if not self.storage.stat(_FORMAT_FILE):
                self.storage.write(_FORMAT_FILE, encode(_Format()))
        self.storage.flush([self.path("side")])
        self.storage.write(self.entry_path(number), encode(entry))
        head.delta.commit(
            entry.files, entry.layout.schema, number, key=entry.layout.key, data_change=data_change
        )
        return entry

    def publish(self, entry: Entry, previous: Entry | None = None, *, data_change: bool = True) -> None:
        """Bring the change log and the inbound table up to `entry`. Doing it twice does no harm."""
        published = self._published()
        known = published.commits if previous and published.entry == previous.number else {}
        commits = {self.table: self._commit_of(entry, known.get(self.table))}
        for folder, part in ((self.log_folder, "log"), (self.inbound_folder, "inbound")):
            files, held = getattr(entry, part), getattr(previous, part, ())
            if known and previous and (held, previous.layout) == (files, entry.layout):
                commits[folder] = known.get(folder)
                continue
            delta = DeltaFolder(self.storage, folder)
            if folder in known and delta.version == known[folder].version:
                delta.known_to_hold(held)
            elif delta.entry_number > entry.number:
                # A later entry has been published meanwhile.
                return
            if entry.layout.key or delta.exists:
                commits[folder] = _mirrored(delta, files, entry, data_change).flushed()
        noted = _Published(entry.number, {name: commit for name, commit in commits.items() if commit})
        self.storage.write(self.path("published.json"), encode(noted), durable=False)

    def compacted_log(self, entry: Entry) -> Iterator[pa.Table] | None:
        """The entry's images in order, if another program has only moved them to files of its own."""
        delta, schema = DeltaFolder(self.storage, self.log_folder), entry.layout.log_schema
        if not (delta.was_only_tidied() and delta.rows == sum(file.rows for file in entry.log)):
            return None

        def in_order() -> Iterator[pa.Table]:
            images = pa.RecordBatchReader.from_batches(
                schema, (batch.cast(schema) for batch in delta.batches())
            )
            with database({"images": images}) as connection:
                query = connection.sql(f"FROM images ORDER BY {REQUEST}, {RECORD}")
                yield from (conform(pa.table(batch), schema) for batch in query.to_arrow_reader(65_536))

        return in_order()

    def _commit_of(self, entry: Entry, before: Commit | None) -> Commit | None:
        delta = before and DeltaFolder(self.storage, self.table, before.version + 1)
        if delta and delta.named_last == entry.number:
            return delta.flushed()
        delta = DeltaFolder(self.storage, self.table)
        return delta.flushed() if delta.entry_number == entry.number and _matches(delta, entry) else None

    def _placed(self, head: Head, entry: Entry) -> Entry:
        """Link staged files into the folders of their tables.

        Delta takes a new schema only with an overwrite, which cannot keep a file under its name. A file that
        was once removed gets a new name as well, or a vacuum would take it.
        """
        same_log = head.entry.layout.log_schema == entry.layout.log_schema
        settled = set(head.delta.live) if head.delta.keeps_files_for(entry.layout.schema) else set()
        settled |= {file.path for file in (*head.entry.log, *head.entry.inbound) if same_log}

        def placed(files: Sequence[DataFile], folder: str) -> tuple[DataFile, ...]:
            new = [
                file for file in files if not (file.path in settled and file.path.startswith(f"{folder}/"))
            ]
            with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
                each = map if self.storage.is_local else pool.map
                linked = dict(zip(new, each(lambda file: self.linked(file, folder), new), strict=True))
            self.storage.flush([folder] if new else [])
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
        """Keep entries small. Archives of like size are joined, so that they stay few and are seldom rewritten."""
        if (events := entry.recent.events) < _RECENT_EVENTS:
            return entry
        kept = list(entry.archives)
        while kept and kept[-1].events < min(2 * events, _LARGEST_ARCHIVE - events):
            events += kept.pop().events
        path = new_path(self.path("side"), "json")
        self.storage.write(path, encode(self.history(replace(entry, archives=entry.archives[len(kept) :]))))
        return replace(entry, archives=(*kept, Archive(path, events)), recent=History())


def _mirrored(delta: DeltaFolder, files: Sequence[DataFile], entry: Entry, data_change: bool) -> DeltaFolder:
    schema = entry.layout.log_schema
    if delta.holds(files, schema):
        return delta
    if not delta.keeps_files_for(schema) and any(file.path in delta.live for file in files):
        # Another program has changed the columns or hidden rows, and an overwrite cannot keep a file.
        return delta.commit((), schema, entry.number).commit(files, schema, entry.number)
    # Undoing another program's compaction is no news to those who follow the table.
    only_undoes = delta.entry_number == entry.number and delta.was_only_tidied()
    return delta.commit(files, schema, entry.number, data_change=data_change and not only_undoes)


def _matches(delta: DeltaFolder, entry: Entry) -> bool:
    is_same_table = entry.table_id in (None, delta.id)
    return is_same_table and (
        delta.named_last == entry.number or delta.holds(entry.files, entry.layout.schema)
    )


def check_format(storage: Storage, path: str = _FORMAT_FILE) -> None:
    try:
        with suppress(FileNotFoundError):
            _refuse_newer(decode(storage.read(path), type=_Format).format)
    except DecodeError:
        raise _damaged(storage, path) from None


def _refuse_newer(version: int) -> None:
    if version > FORMAT_VERSION:
        raise Refused(
            f"The lake has format {version}, which is newer than this Lakemark's format {FORMAT_VERSION}.",
            "Upgrade Lakemark.",
        )


def _damaged(storage: Storage, path: str) -> LakeError:
    return LakeError(
        f"The ledger file {storage.uri(path)} is damaged.",
        "Restore it from a backup, or remove it and use `lakemark run --full`.",
    )
