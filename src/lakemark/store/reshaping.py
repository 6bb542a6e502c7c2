"""Changes a table's columns. Where stored values are affected the files are rewritten, as readers require."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from lakemark.columns import own
from lakemark.columns.types import common_type, conform, parse_type, type_name, with_column
from lakemark.frozen import frozen
from lakemark.lake.entry import DataFile, Layout, TableColumn
from lakemark.lake.images import flip_signs
from lakemark.lake.parquet import read_file, write_file
from lakemark.shaping.protection import Protector
from lakemark.store.activation import activate
from lakemark.store.draft import Draft
from lakemark.store.restaging import restage
from lakemark.store.staging import Stage
from lakemark.store.tasks import Tick
from lakemark.store.unkeyed import file_schema


def evolved(
    stored: Layout, wanted: Layout, retyped: Collection[str] = (), unwanted: Collection[str] = ()
) -> Layout:
    """The layout that holds both the stored values and what a sync wants to bring. Columns keep their order."""
    by_name = {column.name: column for column in wanted.columns}
    shared = stored.is_shared or wanted.is_shared
    columns = []
    for old in stored.columns:
        if new := by_name.pop(old.name, None):
            kind = common_type(parse_type(old.type), parse_type(new.type))
            new = replace(new, type=new.type if kind is None or old.name in retyped else type_name(kind))
            # A sync that says nothing about a shared column does not undo what another one says.
            columns.append(replace(new, aggregation=new.aggregation or old.aggregation) if shared else new)
        elif old.name not in unwanted:
            columns.append(old)
        elif wanted.key:
            columns.append(replace(old, retired=True, aggregation=None))
    takes_differences = wanted.takes_differences or (shared and stored.takes_differences)
    return replace(wanted, columns=(*columns, *by_name.values()), takes_differences=takes_differences)


@frozen
class Reshaping:
    old: Layout
    new: Layout
    protector: Protector
    #: The sync that the rows so far belong to, when `_sync` is added.
    first_owner: str | None
    #: The added columns that take over the values of a former one, by that one's name.
    heirs: Mapping[str, str]

    def _pairs(self) -> list[tuple[TableColumn, TableColumn]]:
        new = {column.name: column for column in self.new.columns}
        return [(old, new.get(old.name, replace(old, retired=True))) for old in self.old.columns]

    @property
    def protected(self) -> dict[str, str]:
        return {
            new.name: new.protection for old, new in self._pairs() if new.protection and not old.protection
        }

    @property
    def converted(self) -> set[str]:
        added = {own.SYNC} if self.new.is_shared and not self.old.is_shared else set()
        retyped = {old.name for old, new in self._pairs() if old.type != new.type}
        return {*retyped, *self.protected, *added, *self.heirs.values()}

    @property
    def flipped(self) -> list[str]:
        return [
            old.name
            for old, new in self._pairs()
            if old.is_negated != new.is_negated and not (old.retired or new.retired)
        ]

    @property
    def returned(self) -> list[str]:
        """The table has lost their values, so the log must too, or it would no longer replay."""
        return [old.name for old, new in self._pairs() if old.retired and not new.retired]

    @property
    def dropped(self) -> set[str]:
        return {old.name for old, new in self._pairs() if new.retired and not old.retired}

    def values(self, rows: pa.Table) -> pa.Table:
        for former in set(self.heirs) & set(rows.schema.names):
            rows = with_column(rows, self.heirs[former], rows[former])
        for name, method in self.protected.items():
            if name in rows.schema.names:
                rows = with_column(rows, name, self.protector.protect(rows[name], method))
        if own.SYNC in self.converted:
            rows = with_column(rows, own.SYNC, pa.repeat(pa.scalar(self.first_owner, pa.string()), len(rows)))
        return rows

    def as_records(self, rows: pa.Table) -> pa.Table:
        return conform(self.values(rows), self.new.schema).append_column(
            own.MODE, pa.repeat(own.AFTER, len(rows))
        )


@frozen
class Rewrite:
    file: DataFile
    stage: Stage
    reshaping: Reshaping
    old: pa.Schema | None
    new: pa.Schema | None
    is_log: bool = False

    def __call__(self, tick: Tick) -> DataFile:
        rows = read_file(self.stage.storage, self.file.path, self.old)
        if self.is_log:
            rows = flip_signs(
                rows, [name for name in self.reshaping.flipped if name in self.reshaping.old.negated]
            )
        rows = self.reshaping.values(rows.drop_columns(self.reshaping.returned if self.is_log else []))
        if self.new is None:
            rows = rows.drop_columns(list(self.reshaping.dropped.intersection(rows.schema.names)))
        else:
            rows = conform(rows, self.new)
        if self.is_log:
            rows = flip_signs(
                rows, [name for name in self.reshaping.flipped if name in self.reshaping.new.negated]
            )
        tick(len(rows))
        is_sorted = self.file.low and not self.is_log
        return write_file(self.stage.storage, self.stage.folder, rows, self.stage.key if is_sorted else ())


def reshape(
    draft: Draft, layout: Layout, protector: Protector, renamed: Mapping[str, str] | None = None
) -> None:
    entry = draft.entry
    old = entry.layout
    draft.update(layout=layout)
    if old == layout or not old.columns:
        return
    heirs = {
        column.name: name
        for column in old.live
        if renamed and (name := renamed.get(column.name)) and name not in old.log_schema.names
        if replace(column, name=name) in layout.columns
    }
    reshaping = Reshaping(old, layout, protector, next(iter(entry.syncs), None), heirs)

    def rewritten(
        files: Sequence[DataFile], schemas: tuple[pa.Schema | None, pa.Schema | None], *, is_log: bool = False
    ) -> tuple[DataFile, ...]:
        tasks = [Rewrite(file, draft.stage, reshaping, *schemas, is_log=is_log) for file in files]
        return tuple(draft.run("rewriting", tasks, sum(file.rows for file in files)))

    if reshaping.converted & set(old.key):
        # The keys sort differently now, so the files need new ranges.
        draft.update(files=())
        activate(
            draft,
            [restage(draft, "rewriting", entry.files, old.schema, reshaping.as_records)],
            None,
            aggregate=False,
        )
    elif reshaping.converted or reshaping.dropped:
        schemas = (old.schema, layout.schema) if layout.key else (file_schema(old), file_schema(layout))
        draft.update(files=rewritten(entry.files, schemas))
    if reshaping.converted or reshaping.flipped or reshaping.returned:
        schemas = (old.log_schema, layout.log_schema)
        draft.update(
            log=rewritten(entry.log, schemas, is_log=True),
            waiting=tuple(replace(load, files=rewritten(load.files, schemas)) for load in entry.waiting),
        )
    if reshaping.protected or reshaping.returned:
        draft.update(rewrites=entry.rewrites + 1)
    added = tuple(sorted(set(layout.schema.names) - set(old.schema.names) - {own.SYNC, *heirs.values()}))
    draft.update(waiting=tuple(replace(load, absent=load.absent + added) for load in draft.entry.waiting))
    for sync, state in entry.syncs.items() if reshaping.protected or reshaping.dropped else ():
        draft.set_state(
            sync, replace(state, error_stack=draft.keep(rewritten(state.error_stack, (None, None))))
        )
