"""Stages again what is already in files: to sort it, thin it out or turn it into other records."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from lakemark.frozen import frozen
from lakemark.lake.entry import DataFile
from lakemark.lake.parquet import read_file
from lakemark.store.draft import Draft
from lakemark.store.staging import Piece, Sizing, Stage, Staged
from lakemark.store.tasks import Tick

Item = Piece | DataFile


@frozen
class Restage:
    items: tuple[Item, ...]
    stage: Stage
    #: The columns to read from Parquet files. None reads them as they are.
    schema: pa.Schema | None = None
    change: Callable[[pa.Table], pa.Table] | None = None

    def __call__(self, tick: Tick) -> tuple[Item, ...]:
        return self.stage.write_all(self._tables(tick))

    def _tables(self, tick: Tick) -> Iterator[pa.Table]:
        storage = self.stage.storage
        for item in self.items:
            rows = (
                item.extent().read(storage)
                if isinstance(item, Piece)
                else read_file(storage, item.path, self.schema)
            )
            yield self.change(rows) if self.change else rows
            tick(item.rows)


def restage(
    draft: Draft,
    step: str,
    files: Sequence[DataFile],
    schema: pa.Schema | None = None,
    change: Callable[[pa.Table], pa.Table] | None = None,
    stage: Stage | None = None,
) -> Staged:
    stage = stage or draft.stage
    tasks = [Restage(group, stage, schema, change) for group in fitting_together(files, stage.sizing)]
    results = draft.run(step, tasks, sum(file.rows for file in files))
    return Staged(tuple(item for items in results for item in items))


def fitting_together(files: Sequence[DataFile], sizing: Sizing) -> list[tuple[DataFile, ...]]:
    """Neighbouring files in groups that make at most one file."""
    groups: list[list[DataFile]] = []
    rows = weight = 0
    for file in files:
        rows, weight = rows + file.rows, weight + file.weight
        if not groups or sizing.fill(rows, weight) > 1:
            groups.append([])
            rows, weight = file.rows, file.weight
        groups[-1].append(file)
    return [tuple(group) for group in groups]
