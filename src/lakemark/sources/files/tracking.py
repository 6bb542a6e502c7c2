"""Telling the files that were loaded, under this name or another, from those that are due."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cached_property
from posixpath import basename
from typing import Any, NamedTuple

from lakemark.config.sync import SyncConfig
from lakemark.errors import SourceError
from lakemark.lake.storage import Storage, Stored
from lakemark.sources.files.columns import merges
from lakemark.sources.files.folder import digest, stamp
from lakemark.sources.protocol import Position


class Loaded(NamedTuple):
    """What the position holds under a file's name."""

    #: Empty while a reload has yet to reach the file.
    stamp: str = ""
    #: Empty once the file has moved to another name.
    digest: str = ""
    #: Rises in the order of loading, and tells this load of the file from any other.
    number: int = 0
    modified: str = ""
    #: Of its records, where they add up.
    sample: str = ""


def loads_in(position: Position) -> dict[str, Loaded]:
    """A key that starts with `/` is no file's name."""
    return {path: Loaded(*entry) for path, entry in position.items() if not path.startswith("/")}


class Tracker:
    """The listed files, set against those that a position has loaded."""

    def __init__(self, storage: Storage, sync: SyncConfig, files: list[Stored], position: Position) -> None:
        self.storage, self.sync, self.files, self.last = storage, sync, files, loads_in(position)
        self._now = datetime.now(UTC)
        self._digests: dict[str, str] = {}

    def digest(self, stored: Stored) -> str:
        if stored.path not in self._digests:
            last = self.last.get(stored.path)
            is_untouched = last and last.stamp == stamp(stored)
            self._digests[stored.path] = (
                last.digest if last and is_untouched else digest(self.storage, stored)
            )
        return self._digests[stored.path]

    @cached_property
    def moves(self) -> dict[str, str]:
        """Each moved file's name now, by its former one."""
        moves: dict[str, str] = {}
        for stored in self._others:
            for path in self._vanished_like(stored):
                if path not in moves and self._is_same_file(path, stored):
                    moves[path] = stored.path
                    break
        return moves

    @cached_property
    def known(self) -> dict[str, Loaded]:
        """The loads whose content is still there, by their files' names now."""
        return self._in_place | {new: self.last[old] for old, new in self.moves.items()}

    @cached_property
    def ripe(self) -> list[Stored]:
        """Loaded files in the order of their loads, whatever their times say now, and then the others."""
        loaded = (stored for stored in self.files if stored.path in self.known)
        others = (stored for stored in self._others if stored.path not in self.known)
        return [
            *sorted(loaded, key=lambda stored: self.known[stored.path].number),
            *(stored for stored in others if not self._is_young(stored)),
        ]

    @cached_property
    def lost(self) -> set[str]:
        loaded = {path for path, last in self.last.items() if last.digest}
        return loaded - {stored.path for stored in self.files} - self.moves.keys()

    def due(self, *, anew: bool) -> list[Stored]:
        return [stored for stored in self.ripe if anew or not self.known.get(stored.path, Loaded()).stamp]

    def entries(self, *, anew: bool) -> dict[str, Loaded]:
        """What the position will hold of each file that is due, or has been touched or moved."""
        highest = max((last.number for last in self.last.values()), default=0)
        entries = {}
        for stored in self.ripe:
            if not anew and self._in_place.get(stored.path, Loaded()).stamp == stamp(stored):
                continue
            last = self.known.get(stored.path) or Loaded(number=(highest := highest + 1))
            entries[stored.path] = last._replace(
                stamp=stamp(stored), digest=self.digest(stored), modified=_time_of(stored)
            )
        return entries

    def left_behind(self) -> dict[str, Any]:
        """A former name keeps its sample, since a longer copy may yet be sent under it."""
        samples = {path: self.last[path].sample for path in self.moves}
        return {path: list(Loaded(sample=sample)) if sample else None for path, sample in samples.items()}

    def possible_origin(self, stored: Stored, *, adds_up: bool) -> str | None:
        """A vanished file that this new one may or may not be, where that makes a difference."""
        if stored.path in self.known or stored.path in self.last:
            return None
        for path in self._vanished_like(stored):
            if path in self.moves or _are_of_a_series(path, stored.path):
                continue
            # An object store renames by copying, so a new time there does not prove a new file.
            may_undo_later_ones = not self.storage.is_local and any(
                last.number > self.last[path].number for last in self.last.values()
            )
            if adds_up or may_undo_later_ones:
                return path
        return None

    def cannot_give(self, loads: Iterable[tuple[Position, Position]], now: Position) -> Iterator[str]:
        """Of the files that each load brought, those whose records are neither there nor superseded.

        The tracker's own position is the one that a rollback would restore.
        """
        standing = {last.number for last in loads_in(now).values()}
        is_full_file = (
            merges(self.sync) and self.sync.deletes not in (None, "never") and not self.sync.measures
        )
        supersedes = is_full_file or not merges(self.sync)
        if is_full_file:
            standing = {max(standing, default=0)}
        names = {stored.path for stored in self.files}
        contents = {self.digest(stored) for stored in self._others}
        for before, after in loads:
            earlier = {(last.number, last.digest) for last in loads_in(before).values()}
            for path, last in loads_in(after).items():
                if not last.digest or (last.number, last.digest) in earlier or last.digest in contents:
                    continue
                if supersedes and (last.number not in standing or path in names):
                    continue
                # The sync may have been pointed at another file since.
                stored = self.storage.stat(path)
                if stored is None or self.digest(stored) != last.digest:
                    yield path

    @cached_property
    def _in_place(self) -> dict[str, Loaded]:
        listed = ((stored, self.last.get(stored.path)) for stored in self.files)
        return {s.path: last for s, last in listed if last and last.digest == self._settled_digest(s)}

    @cached_property
    def _others(self) -> list[Stored]:
        return [stored for stored in self.files if stored.path not in self._in_place]

    @cached_property
    def _vanished(self) -> dict[str, list[str]]:
        """By digest, the names that no longer hold what was loaded from them."""
        names = defaultdict(list)
        for path, last in self.last.items():
            if last.digest and path not in self._in_place:
                names[last.digest].append(path)
        return dict(names)

    def _vanished_like(self, stored: Stored) -> list[str]:
        return self._vanished.get(self._settled_digest(stored), []) if self._vanished else []

    def _is_same_file(self, path: str, stored: Stored) -> bool:
        """Equal content does not settle it: Wednesday's file may say again what Monday's did."""
        if self.last[path].modified == _time_of(stored):
            return True
        deeper = stored.path.count("/") - path.count("/")
        is_filed_away = deeper > 0 if self.storage.is_local else deeper >= 0
        return (
            is_filed_away
            and basename(path) == basename(stored.path)
            and not _are_of_a_series(path, stored.path)
        )

    def _settled_digest(self, stored: Stored) -> str:
        """It equals no other for a file that is still being written."""
        try:
            return self.digest(stored)
        except SourceError:
            if not self._is_young(stored):
                raise
            return "unsettled"

    def _is_young(self, stored: Stored) -> bool:
        age = self.sync.format.min_age
        return bool(age and stored.modified > self._now - age)


def _time_of(stored: Stored) -> str:
    return f"{stored.modified.timestamp():.6f}"


def _are_of_a_series(one: str, other: str) -> bool:
    """The names differ only in a date or a running number."""
    return re.sub(r"\d+", "0", one) == re.sub(r"\d+", "0", other)
