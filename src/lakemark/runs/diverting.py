"""What a run does to its sync's error stack."""

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns import own
from lakemark.columns.hashes import hash_rows
from lakemark.lake.entry import DataFile
from lakemark.lake.parquet import write_file
from lakemark.runs.harvest import Harvest
from lakemark.runs.planning import Plan
from lakemark.runs.read_rules import surviving_stack
from lakemark.store.draft import Draft
from lakemark.store.seen import (
    Repeats,
    is_repeat,
)


def next_stack(plan: Plan, draft: Draft, harvest: Harvest, repeats: Repeats | None) -> tuple[DataFile, ...]:
    old, new = surviving_stack(plan, draft), harvest.diverted(draft.storage)
    if new and repeats:
        new = new.filter(~is_repeat(repeats, new[own.RECORD]))
    if new and old and plan.repeats_known_by != "hashes" and not plan.delta:
        # Without hashes, only the stack itself knows the records that never reached the table.
        unchanged = {column.name for column in set(plan.survey.entry.layout.live) & set(plan.layout.live)}
        values = [own.REASON, *unchanged.intersection(old.schema.names, new.schema.names)]
        new = new.filter(pc.invert(pc.is_in(hash_rows(new, values), hash_rows(old, values))))
    stack = plan.state.error_stack
    if len(old or ()) != sum(file.rows for file in stack):
        stack = draft.keep([write_file(draft.storage, draft.folder, old)] if old else [])
    return (*stack, *stacked(draft, new))


def stacked(draft: Draft, diverted: pa.Table | None) -> tuple[DataFile, ...]:
    if not diverted:
        return ()
    where = f"See `lakemark errors {draft.ledger.table}`."
    draft.warnings.append(f"{len(diverted):,} record(s) went to the error stack. {where}")
    return draft.keep([write_file(draft.storage, draft.folder, diverted.drop_columns(own.RECORD))])
