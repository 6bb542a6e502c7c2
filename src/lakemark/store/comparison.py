"""Compares staged source rows with a keyed table, range by range."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns import own
from lakemark.columns.keys import Mask, as_mask, differing, key_at, positions_in, sort_by_key
from lakemark.frozen import frozen
from lakemark.lake.entry import Layout
from lakemark.results import Difference
from lakemark.store.activation import as_pieces
from lakemark.store.draft import Draft
from lakemark.store.folding import fold, records_in
from lakemark.store.inbound import staged_inbound
from lakemark.store.ranges import KeyRange, key_ranges
from lakemark.store.restaging import Item
from lakemark.store.staging import Stage, Staged
from lakemark.store.tasks import Tick

EXAMPLES = 100


@frozen
class Question:
    #: The columns to compare besides the key.
    columns: tuple[str, ...] = ()
    #: Only this sync's rows count, in a table that several feed.
    owner: str | None = None
    #: The source rows cover only the stored rows with these values. None means all.
    scopes: tuple[pa.Table, ...] | None = None
    #: Picks the stored rows that are not to be deleted, and needs `spared_columns` for it.
    spared: Callable[[pa.Table], pa.ChunkedArray] | None = None
    spared_columns: tuple[str, ...] = ()
    #: Keys that wait in the error stack, and count as present on both sides.
    diverted: pa.Table | None = None
    #: Stage a delete for the rows that are still there too, so that their sums start again.
    restart: bool = False
    #: Stage the source's rows that the table lacks or holds differently.
    collect: bool = False
    #: The source's last pass is a full file, so the keys that it lacks are gone.
    last_is_full: bool = False


@dataclass
class Answer:
    stored: int = 0
    missing: int = 0
    extra: int = 0
    changed: int = 0
    columns: Counter[str] = field(default_factory=Counter)
    examples: list[Difference] = field(default_factory=list)
    deletes: tuple[Item, ...] = ()
    corrections: tuple[Item, ...] = ()

    def __add__(self, other: "Answer") -> "Answer":
        total = Answer(**{name: value + getattr(other, name) for name, value in vars(self).items()})
        return replace(total, examples=total.examples[:EXAMPLES])


@frozen
class CompareRange:
    keys: KeyRange
    stage: Stage
    layout: Layout
    question: Question
    #: The passes are the source's rows, and after those the records that the table is yet to take.
    ordered: tuple[bool, ...]
    source_passes: int

    def __call__(self, tick: Tick) -> Answer:
        question, key = self.question, self.layout.key
        source = self._after(self.layout.schema.empty_table(), slice(self.source_passes))
        if question.last_is_full:
            last = self._after(source[:0], slice(self.source_passes - 1, self.source_passes))
            source = source.filter(positions_in(source, last, key) >= 0)
        stored = self._after(
            self.keys.stored(self.stage.storage, self.layout.schema, key), slice(self.source_passes, None)
        )
        if question.owner is not None:
            stored = stored.filter(pc.equal(stored[own.SYNC], question.owner))
        tick(len(source))
        same_keys = len(stored) == len(source) and not differing(stored, source, key).any()
        found = np.arange(len(stored)) if same_keys else positions_in(stored, source, key)
        present = found >= 0
        extra = ~present & self._may_go(stored)
        matched, theirs = (
            (stored, source) if same_keys else (stored.filter(present), source.take(found[present]))
        )
        by_column = {name: differing(matched, theirs, [name]) for name in question.columns}
        changed = np.logical_or.reduce(
            [np.zeros(len(matched), dtype=bool), *by_column.values()]
        ) & ~self._diverted(matched)
        missing = ~self._diverted(source)
        missing[found[present]] = False
        answer = Answer(len(stored), int(missing.sum()), int(extra.sum()), int(changed.sum()))
        answer.columns = +Counter({name: int((mask & changed).sum()) for name, mask in by_column.items()})
        for kind, rows, mask in (
            ("missing", source, missing),
            ("extra", stored, extra),
            ("changed", matched, changed),
        ):
            for index in np.flatnonzero(mask)[:EXAMPLES].tolist():
                names = [name for name, unequal in by_column.items() if kind == "changed" and unequal[index]]
                answer.examples.append(
                    Difference({name: rows[name][index].as_py() for name in key}, kind, names)
                )
        going = extra | present | self._diverted(stored) if question.restart else extra
        answer.deletes = self._staged(stored.select(list(key)).filter(going), own.DELETE)
        if question.collect:
            missing[found[present][changed]] = True
            answer.corrections = self._staged(source.filter(missing), own.AFTER)
        return answer

    def _after(self, rows: pa.Table, passes: slice) -> pa.Table:
        keys = replace(self.keys, extents=self.keys.extents[passes])
        records = records_in(self.stage.storage, keys, self.ordered[passes], self.layout)
        if records is None:
            return rows
        folded = fold(rows, records, self.layout)
        return (
            folded.applied_to(rows, self.layout.key) if len(rows) or not folded.alive.all() else folded.after
        )

    def _may_go(self, stored: pa.Table) -> Mask:
        question = self.question
        may_go: Mask = np.full(len(stored), question.scopes is None)
        for scope in question.scopes or ():
            may_go |= positions_in(stored, scope, scope.schema.names) >= 0
        if question.spared and len(stored):
            may_go &= ~as_mask(question.spared(stored))
        may_go &= ~self._diverted(stored)
        return may_go

    def _diverted(self, rows: pa.Table) -> Mask:
        if (diverted := self.question.diverted) is None:
            return np.zeros(len(rows), dtype=bool)
        return positions_in(rows, diverted, diverted.schema.names) >= 0

    def _staged(self, rows: pa.Table, mode: str) -> tuple[Item, ...]:
        return self.stage.write_all([rows.append_column(own.MODE, pa.repeat(mode, len(rows)))])


def every_row(rows: pa.Table) -> pa.Array:
    return pa.repeat(True, len(rows))


def compare(
    draft: Draft, source: Sequence[Staged], question: Question, pending: Sequence[Staged] = ()
) -> Answer:
    """The table counts as it will be once its waiting requests and the `pending` passes are activated."""
    entry = draft.entry
    passes = [
        as_pieces(draft, staged) for staged in (*source, staged_inbound(draft, entry.waiting), *pending)
    ]
    needed = {*entry.layout.key, *question.columns, *question.spared_columns}
    needed.update(name for scope in question.scopes or () for name in scope.schema.names)
    layout = replace(
        entry.layout, columns=tuple(column for column in entry.layout.live if column.name in needed)
    )
    ordered = tuple(staged.ordered for staged in passes)
    tasks = [
        CompareRange(keys, draft.stage, layout, _within(question, keys, layout), ordered, len(source))
        for keys in key_ranges(entry.files, passes, draft.workshop.sizing)
    ]
    tasks = [task for task in tasks if task.question.scopes != ()]
    return sum(draft.run("comparing", tasks, sum(staged.rows for staged in source)), Answer())


def _within(question: Question, keys: KeyRange, layout: Layout) -> Question:
    """Leave out the scopes that cannot reach into this range, which is known where they lead the key."""
    if question.scopes is None:
        return question
    prefix = (question.owner,) if question.owner else ()
    leading = layout.key[len(prefix)]
    scopes = []
    for scope in question.scopes:
        if leading in scope.schema.names:
            scope = _reaching(sort_by_key(scope, [leading]), leading, prefix, keys)
        if len(scope):
            scopes.append(scope)
    return replace(question, scopes=tuple(scopes))


def _reaching(scope: pa.Table, leading: str, prefix: tuple[str, ...], keys: KeyRange) -> pa.Table:
    def start(index: int) -> tuple[object, ...]:
        return (*prefix, *key_at(scope, [leading], index))

    indices, width = range(len(scope)), len(prefix) + 1
    first = 0 if keys.low is None else bisect_left(indices, keys.low[:width], key=start)
    return scope[
        first : len(scope) if keys.high is None else bisect_right(indices, keys.high[:width], key=start)
    ]
