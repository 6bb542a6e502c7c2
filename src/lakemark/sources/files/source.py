"""Files in a folder, local or in an object store. Each is loaded when it is new or has changed."""

import logging
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property, partial

import pyarrow as pa

from lakemark.columns.types import parse_type, type_name
from lakemark.config.sources import FilesConfig
from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError, Refused, SourceError
from lakemark.lake.storage import Storage, Stored, open_storage
from lakemark.names import suggestion
from lakemark.selection.relations import Column, Description, Relation
from lakemark.selection.tree import Read
from lakemark.sources.files.bundles import bundled, readers_by_file
from lakemark.sources.files.columns import TEXT, choose_columns, mentioned_names, merges, stated_types
from lakemark.sources.files.folder import find_files, matching
from lakemark.sources.files.formats.blocks import Layout, loose
from lakemark.sources.files.postings import summed_once
from lakemark.sources.files.reading import FileReader
from lakemark.sources.files.survey import Survey, pair_names, survey_file
from lakemark.sources.files.tracking import Loaded, Tracker
from lakemark.sources.protocol import (
    LINE,
    NO_VALUE_YET,
    Delta,
    Memory,
    Notice,
    Part,
    Position,
    Reached,
    Reader,
    Session,
    Source,
    SourceObject,
)

log = logging.getLogger(__name__)

#: So many bytes of small files stay parsed between the survey and the read.
_KEPT_BYTES = 32 * 2**20
#: The position's key for columns that the latest files lacked. No file has such a name.
_RESTING = "/resting"


class FilesSource(Source):
    config: FilesConfig

    @cached_property
    def storage(self) -> Storage:
        return open_storage(self.config.path, self.folder)

    def open(self, sync: SyncConfig, memory: Memory) -> Session:
        return FilesSession(self.storage, sync, memory)

    def identity(self, sync: SyncConfig) -> str:
        # Files are known by name and content, so another pattern or a moved folder changes nothing.
        return "files"

    def lost_files(
        self, sync: SyncConfig, restored: Position, loads: Iterable[tuple[Position, Position]], now: Position
    ) -> list[str]:
        tracker = Tracker(self.storage, sync, find_files(self.storage, sync.object or ""), restored)
        return sorted(set(tracker.cannot_give(loads, now)))

    def objects(self, pattern: str | None, kind: str | None, context: str | None) -> list[SourceObject]:
        wanted = (pattern or "").lower() + ("" if "*" in (pattern or "") else "*")
        return [
            SourceObject(stored.path, "file", f"{stored.size:,} bytes, {stored.modified:%Y-%m-%d %H:%M}")
            for stored in sorted(find_files(self.storage, "**"), key=lambda stored: stored.path)
            if fnmatchcase(stored.path.lower(), wanted)
        ]


class FilesSession(Session):
    """The position holds a `Loaded` by the name of each file ever loaded, and `_RESTING`."""

    delta_only = True
    numbers_lines = True

    def __init__(self, storage: Storage, sync: SyncConfig, memory: Memory) -> None:
        if not sync.object or sync.join:
            raise ConfigError(
                "A sync of files takes no `query` or `join`.", "Name a file or pattern with `object`."
            )
        self.storage, self.sync, self.memory, self.pattern = storage, sync, memory, sync.object
        described = {column.name: column for column in memory.columns if column != LINE}
        for name, kind, hint in memory.position.get(_RESTING, ()):
            described.setdefault(name, Column(name, parse_type(kind), hint=hint))
        self.known = tuple(described.values())
        self.layout = _layout(sync, self.known)
        self._bundled: dict[tuple[str, ...], list[Survey]] = {}
        self._single: dict[str, Survey] = {}
        self._room = _KEPT_BYTES

    def describe(self, relation: Relation) -> Description:
        return Description(relation, tuple(column for column in self._columns if column not in self._resting))

    def reader(self, read: Read) -> Reader:
        return partial(_one_after_another, [part.reader for part in self.delta(read, {}).parts])

    def delta(self, read: Read, position: Position) -> Delta:
        tracker = self._tracker
        due = tracker.due(anew=not position)
        surveys = self._surveys(due)
        # A preview stores nothing, and should not have to hash every file.
        entries = {} if read.limit else tracker.entries(anew=not position)
        parts = [
            self._part(stored, reader, rows, entries.get(stored.path), resumed=bool(position))
            for survey, gaps in zip(surveys, self._gaps(surveys, read, bool(position)), strict=True)
            for stored, reader, rows in readers_by_file(
                FileReader(
                    self.storage, survey, self.layout, self.sync, read, self._columns, self.known, gaps
                )
            )
        ]
        # A file that was touched or moved gets its new stamp, so that it is not compared again.
        # One that is due keeps its place in the order, even if this run stops short of it.
        names = {stored.path for stored in due}
        patch = (tracker.left_behind() if position else {}) | {
            path: list(entry._replace(stamp="") if path in names else entry)
            for path, entry in entries.items()
            if path in tracker.known
        }
        if self._resting or _RESTING in position:
            patch[_RESTING] = [[c.name, type_name(c.type), c.hint] for c in self._resting] or None
        return Delta(
            tuple(parts),
            position=patch,
            complete=not position and len(tracker.ripe) == len(tracker.files),
            watermark=(due or tracker.ripe)[-1].path if tracker.ripe else None,
            moves=tracker.moves,
        )

    def has_lost_rows(self) -> bool:
        return bool(self.memory.position and self._tracker.lost)

    def explain(self, read: Read) -> str:
        return f"read the new and changed files {self.storage.uri(self.pattern)}"

    @cached_property
    def _tracker(self) -> Tracker:
        files = find_files(self.storage, self.pattern)
        # Once files have come, an empty folder only means that they were cleared away.
        if not files and not matching(self.memory.position, self.pattern):
            names = [stored.path for stored in find_files(self.storage, "**")]
            raise SourceError(
                f"No file in {self.storage.uri()} matches `{self.pattern}`.",
                suggestion(self.pattern, names)
                or "The folder is empty or missing. Check the source's `path`.",
            )
        return Tracker(self.storage, self.sync, files, self.memory.position or self.memory.set_aside)

    @cached_property
    def _fresh(self) -> list[Stored]:
        return self._tracker.due(anew=not self.memory.position)

    @cached_property
    def _columns(self) -> tuple[Column, ...]:
        due = self._fresh or ([] if self.memory.columns else self._tracker.ripe or self._tracker.files[:1])
        return choose_columns(self.known, self._surveys(due), self.sync)

    @cached_property
    def _resting(self) -> list[Column]:
        """Columns that no file of this run has. Left out of the description, they keep their stored values."""
        surveys = self._surveys(self._fresh)
        if not merges(self.sync) or any(survey.sparse for survey in surveys):
            return []
        if not surveys:
            return list(self._columns[len(self.memory.columns) :]) if self.memory.columns else []
        # A column that goes while another comes may have been renamed, and its values would go stale.
        if len(self._columns) > len(self.known):
            return []
        names = [column.name for column in self._columns]
        present = {name for survey in surveys for name in pair_names(survey.evidence, names)}
        needed = set(map(loose, mentioned_names(self.sync)))
        return [c for c in self._columns if c.name not in present and loose(c.name) not in needed]

    def _part(
        self, stored: Stored, reader: Reader, rows: int, entry: Loaded | None, *, resumed: bool
    ) -> Part:
        if entry is None:
            return Part(reader, stored.path, {}, rows, is_file=True)
        sync, tracker = self.sync, self._tracker
        has_sums = "sum" in (sync.measures or {}).values()
        adds_up = has_sums or self.memory.has_differences or not merges(sync)
        if resumed and rows and (origin := tracker.possible_origin(stored, adds_up=adds_up)):
            raise Refused(
                f"The file {stored.path} equals {origin}, which was loaded and is gone, but has another name "
                "and time. It may be that file, whose records would then be loaded twice.",
                f"If it is, name it {origin} again, or move it out of the folder. "
                f"If its records are new, put a copy back as {origin} for one run.",
            )
        if merges(sync) and (has_sums or (sync.measures and sync.record_mode)):
            # A file without records leaves the sample as it was.
            last = tracker.last.get(stored.path, Loaded()).sample if resumed else ""
            is_replayed = stored.path in tracker.known
            entry = entry._replace(sample=last)
            checked = last if adds_up and not is_replayed else ""
            reader = partial(summed_once, reader, sync, stored.path, entry, checked)
        return Part(reader, stored.path, {stored.path: list(entry)}, rows, is_file=True)

    def _surveys(self, files: list[Stored]) -> list[Survey]:
        if (names := tuple(stored.path for stored in files)) not in self._bundled:
            surveys = []
            for survey in bundled(self.storage, files, self.layout, self._survey):
                if self._room < 0:
                    survey.blocks = ()
                self._room -= sum(block.size + 1000 * len(block.columns) for block in survey.blocks)
                surveys.append(survey)
            self._bundled[names] = surveys
        return self._bundled[names]

    def _survey(self, stored: Stored) -> Survey:
        if stored.path not in self._single:
            log.debug("Surveying %s", stored.path)
            self._single[stored.path] = survey_file(self.storage, stored, self.layout, whole=False)
        return self._single[stored.path]

    def _gaps(self, surveys: list[Survey], read: Read, resumed: bool) -> Iterator[tuple[str, ...]]:
        """For each file, the columns that files before it had and that it lacks."""
        names = [column.name for column in self._columns]
        seen = {column.name for column in self.known if resumed and column.hint != NO_VALUE_YET}
        for survey in surveys:
            present = pair_names(survey.evidence, names).keys()
            # On a reload old files may lack a column that was added since. The newest may not.
            if survey is surveys[-1]:
                seen |= {column.name for column in self.known if column.hint != NO_VALUE_YET}
            yield tuple(c.name for c in read.columns if c.name in seen and c.name not in present)
            seen |= present


def _layout(sync: SyncConfig, known: tuple[Column, ...]) -> Layout:
    stated = stated_types(sync)
    verbatim = frozenset(name for name, kind in stated.items() if kind == TEXT)
    texts = {loose(column.name) for column in known}
    texts -= {loose(column.name) for column in known if column.type != TEXT or column.hint == NO_VALUE_YET}
    expected = frozenset(map(loose, [*mentioned_names(sync), *(column.name for column in known)]))
    return Layout(sync.format, expected, verbatim, verbatim.union(texts - stated.keys()))


def _one_after_another(readers: list[Reader]) -> Iterator[pa.RecordBatch | Notice | Reached]:
    for reader in readers:
        yield from reader()
