"""What to do when the Delta table is not what the ledger says: others have changed, restored or deleted it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace

import pyarrow as pa

from lakemark.columns import own
from lakemark.columns.types import conform, storable_type, type_name
from lakemark.errors import Refused
from lakemark.lake.entry import DataFile, Layout, TableColumn
from lakemark.store.activation import activate
from lakemark.store.comparison import Question, compare
from lakemark.store.draft import Draft
from lakemark.store.records import check_keys
from lakemark.store.replay import replay
from lakemark.store.staging import Staged

Protect = Callable[[pa.Table], pa.Table]


def require_intact(draft: Draft) -> None:
    """Go on if the table's rows are still ours. Otherwise a person has to say which rows count."""
    if draft.head.condition == "mendable":
        adopt_rows(draft)
    elif draft.head.condition != "intact":
        raise not_ours(draft.ledger.table, draft.head.condition)


def not_ours(table: str, condition: str) -> Refused:
    what = {
        "foreign": "is a Delta table that Lakemark did not write",
        "deleted": "has been deleted",
    }.get(
        condition, "has been changed or restored by another program, so its watermark no longer fits its rows"
    )
    return Refused(
        f"`{table}` {what}.",
        "Use `lakemark run --full` to load it anew, or `lakemark watermark set` to keep its rows and go on from there.",
    )


def discard_foreign_changes(draft: Draft) -> None:
    """Go back to the rows that the ledger knows, ahead of a reload."""
    if not _restore_rows(draft):
        _reset_syncs(draft)


def _restore_rows(draft: Draft) -> bool:
    """False if the rows are lost, and the table has to begin again empty."""
    entry = draft.entry

    def there(files: Sequence[DataFile]) -> bool:
        return all(draft.storage.stat(file.path) for file in files)

    if not there(entry.log) and (images := draft.ledger.compacted_log(entry)):
        draft.update(log=tuple(Staged(replace(draft.stage, key=()).write_all(images)).files))
        entry = draft.entry
    if not there(entry.inbound):
        draft.update(waiting=())
        _reset_syncs(draft)
    if there(entry.log) and there(entry.files):
        return True
    if entry.layout.key and there(entry.log):
        replay(draft, entry.last_request, None)
        return True
    draft.update(files=(), log=(), baseline=entry.last_request + 1)
    return False


def _reset_syncs(draft: Draft) -> None:
    draft.update(syncs={sync: replace(state, override="reset") for sync, state in draft.entry.syncs.items()})


def foreign_layout(schema: pa.Schema) -> Layout:
    return Layout(tuple(TableColumn(field.name, type_name(storable_type(field.type))) for field in schema))


def adopt_rows(draft: Draft, owner: str | None = None, protect: Protect | None = None) -> None:
    """Take the table's rows as they are. In merge mode the difference is logged, so that the log still replays."""
    _restore_rows(draft)
    for sync, state in draft.entry.syncs.items() if draft.head.condition != "mendable" else ():
        draft.set_state(sync, replace(state, seen=(), seen_columns=None))
    entry = draft.entry
    request = entry.last_request + 1
    if not entry.layout.key:
        files = Staged(replace(draft.stage, request=request).write_all(_records(draft, owner, protect))).files
        draft.update(files=tuple(files), baseline=request)
        for sync, state in draft.entry.syncs.items():
            # Every row has a new number now, and may be one of those that lack a column.
            draft.set_state(sync, replace(state, uneven=state.uneven.widened(state.uneven.columns, request)))
        draft.open_request("load", "done", draft.entry.rows)
        return
    staged = Staged(draft.stage.write_all(_records(draft, owner, protect)), ordered=False)
    draft.update(waiting=())
    deletes = Staged(compare(draft, [staged], Question()).deletes)
    draft.update(waiting=entry.waiting)
    if (changes := activate(draft, [deletes, staged], request, aggregate=False)).rows:
        draft.open_request("activation", "done", changes.rows, **asdict(changes))


def _records(draft: Draft, owner: str | None, protect: Protect | None) -> Iterator[pa.Table]:
    layout, done = draft.entry.layout, 0
    for batch in draft.head.delta.batches():
        rows = pa.table(batch).cast(
            pa.schema([(field.name, storable_type(field.type)) for field in batch.schema])
        )
        if owner and own.SYNC not in rows.schema.names:
            rows = rows.append_column(own.SYNC, pa.repeat(owner, len(rows)))
        rows = conform(protect(rows) if protect else rows, layout.schema)
        check_keys(rows, layout.key, lambda _: f"a row of the table `{draft.ledger.table}`")
        if layout.key:
            rows = rows.append_column(own.MODE, pa.repeat(own.AFTER, len(rows)))
        yield rows.append_column(own.RECORD, own.record_numbers(0, done, len(rows)))
        done += len(rows)
