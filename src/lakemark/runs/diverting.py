"""What a run does to its sync's error stack."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns import own
from lakemark.columns.hashes import DIGEST, hash_rows
from lakemark.columns.texts import parse_texts
from lakemark.columns.types import conform
from lakemark.lake.entry import DataFile
from lakemark.lake.parquet import stream_files, write_file
from lakemark.runs.harvest import Harvest
from lakemark.runs.planning import Plan
from lakemark.runs.read_rules import surviving_stack
from lakemark.store.draft import Draft
from lakemark.store.error_stack import from_hex
from lakemark.store.seen import EVEN_HASH, Repeats, is_repeat


def next_stack(plan: Plan, draft: Draft, harvest: Harvest, repeats: Repeats | None) -> tuple[DataFile, ...]:
    old, new = surviving_stack(plan, draft), harvest.diverted(draft.storage)
    if new and repeats:
        new = new.filter(~is_repeat(repeats, new[own.RECORD]))
    if old and repeats and plan.repeats_known_by == "table":
        old = _not_read_again(old, draft, harvest, repeats)
    elif new and old and not (plan.repeats_known_by or plan.delta):
        # Without hashes, only the stack itself knows the records that never reached the table.
        unchanged = {column.name for column in set(plan.survey.entry.layout.live) & set(plan.layout.live)}
        values = [own.REASON, *unchanged.intersection(old.schema.names, new.schema.names)]
        new = new.filter(pc.invert(pc.is_in(hash_rows(new, values), hash_rows(old, values))))
    stack = plan.state.error_stack
    if len(old or ()) != sum(file.rows for file in stack):
        stack = draft.keep([write_file(draft.storage, draft.folder, old)] if old else [])
    return (*stack, *stacked(draft, new))


def _not_read_again(stack: pa.Table, draft: Draft, harvest: Harvest, repeats: Repeats) -> pa.Table:
    """A record that comes again takes the place of its copy, also where a new type now lets it load."""
    assert harvest.hashing is not None
    names, schema = harvest.hashing.as_stored[EVEN_HASH], draft.entry.layout.schema
    texts = conform(stack, pa.schema(dict.fromkeys(names, pa.string())))
    typed = {
        field.name: from_hex(values) if field.type == pa.binary() else parse_texts(values, field.type)
        for field, values in zip(map(schema.field, names), texts.columns, strict=True)
    }
    hashes = hash_rows(pa.table(typed), names, harvest.hashing.secret)
    came: Counter[bytes] = Counter()
    for read in stream_files(
        draft.storage, harvest.hashes, pa.schema({EVEN_HASH: DIGEST, own.RECORD: pa.int64()})
    ):
        fresh = read[EVEN_HASH].filter(~is_repeat(repeats, read[own.RECORD]))
        came.update(fresh.filter(pc.is_in(fresh, hashes)).to_pylist())
    stays = []
    for digest in hashes.to_pylist():
        came[digest] -= 1
        stays.append(came[digest] < 0)
    return stack.filter(stays)


def stacked(draft: Draft, diverted: pa.Table | None) -> tuple[DataFile, ...]:
    if not diverted:
        return ()
    where = f"See `lakemark errors {draft.ledger.table}`."
    draft.warnings.append(f"{len(diverted):,} record(s) went to the error stack. {where}")
    return draft.keep([write_file(draft.storage, draft.folder, diverted.drop_columns(own.RECORD))])
