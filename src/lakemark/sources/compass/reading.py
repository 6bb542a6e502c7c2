"""A job's result as the batches that a read asked for."""

from collections.abc import Iterator
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.own import AFTER, DELETE
from lakemark.errors import PassingFault
from lakemark.frozen import frozen
from lakemark.selection.arrow import rows_where
from lakemark.selection.tree import EVERYTHING, Predicate
from lakemark.sources.compass.catalog import DeleteFlag
from lakemark.sources.compass.deletes import STRAY
from lakemark.sources.compass.jobs import Job

RECORD_MODE = "_change"


@frozen
class ResultReader:
    job: Job
    #: Names for the job's columns, in their order.
    selected: tuple[str, ...]
    wanted: tuple[str, ...]
    page_size: int
    delete_flag: DeleteFlag | None = None
    #: What is left to do where the statement is the user's own.
    rest: Predicate = EVERYTHING
    limit: int | None = None

    def __call__(self) -> Iterator[pa.RecordBatch]:
        nothing = pa.record_batch({name: pa.array([], pa.string()) for name in self.wanted})
        # Empty batches give the run a chance to stop while Compass works.
        with closing(self.job.polls()) as polls:
            yield from (nothing for _ in polls)
        names = [column["name"].casefold() for column in self.job.columns]
        if len(names) != len(self.selected) or not all(map(_stands_for, names, self.selected)):
            raise PassingFault("The columns in Compass changed during the run.", "Run again.")
        room = self.limit
        for page in self.job.pages(self.page_size):
            rows = rows_where(page.rename_columns(self.selected), self.rest)
            if flag := self.delete_flag:
                deleted = pc.is_in(pc.utf8_lower(rows[flag.column]), pa.array(flag.values))
                if STRAY in self.selected:
                    deleted = pc.or_(deleted, pc.equal(rows[STRAY], "1"))
                rows = rows.append_column(RECORD_MODE, pc.if_else(deleted, DELETE, AFTER))
            yield rows.select(self.wanted).slice(0, room)
            if room is not None and (room := room - len(rows)) <= 0:
                return


def _stands_for(received: str, selected: str) -> bool:
    """The dialect numbers the columns that are expressions."""
    return received == selected.casefold() or received.startswith("lakemark_")
