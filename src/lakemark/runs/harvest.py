"""What the read tasks of one run brought, summed up."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import pyarrow as pa

from lakemark.increments.gauge import Readings
from lakemark.lake.entry import DataFile
from lakemark.lake.storage import Storage
from lakemark.runs.hashing import Hashing
from lakemark.runs.reading import SliceResult
from lakemark.sources.protocol import Part
from lakemark.store.error_stack import read_stack
from lakemark.store.staging import Stage, Staged


@dataclass
class Harvest:
    results: list[SliceResult]
    stage: Stage
    ordered: bool
    #: The window is not finished.
    more: bool = False
    last_key: tuple[str, ...] = ()
    #: The parts of a delta that were read.
    parts: Sequence[Part] = ()
    #: Slices from different attempts may hold the same row.
    may_overlap: bool = False
    is_resumed: bool = False
    hashing: Hashing | None = None
    readings: Readings = field(init=False, default_factory=Readings)

    def __post_init__(self) -> None:
        for result in self.results:
            self.readings.add(result.readings)

    @property
    def records(self) -> int:
        return sum(result.records for result in self.results)

    @property
    def hashes(self) -> list[DataFile]:
        return [file for result in self.results for file in result.hashes]

    @property
    def files(self) -> list[DataFile]:
        return [file for result in self.results for file in result.staged.files]

    def diverted(self, storage: Storage) -> pa.Table | None:
        return read_stack(storage, [file for result in self.results for file in result.diverted])

    def passes(self) -> list[Staged]:
        attempt: Callable[[SliceResult], int] = (
            (lambda result: result.attempt) if self.may_overlap else lambda _: 0
        )
        groups = groupby(sorted(self.results, key=attempt), attempt)
        return [
            Staged(tuple(item for result in group for item in result.staged.items), self.ordered)
            for _, group in groups
        ]

    def position(self) -> dict[str, Any]:
        patches = [*(part.position for part in self.parts), *(result.position for result in self.results)]
        return {name: value for patch in patches for name, value in patch.items()}

    def warnings(self) -> list[str]:
        nullified = sum((result.nullified for result in self.results), Counter[str]())
        notices = dict.fromkeys(notice for result in self.results for notice in result.notices)
        return [
            *notices,
            *(
                f"{count:,} bad value(s) in `{name}` were stored as NULL."
                for name, count in nullified.items()
            ),
        ]
