"""For `verify`: which of a source's bad records are differences, and which have been dealt with."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.keys import Mask, as_mask, differing, positions_in
from lakemark.columns.texts import parse_texts
from lakemark.lake.parquet import stream_files
from lakemark.runs.planning import Plan
from lakemark.runs.read_rules import rules_for
from lakemark.store.comparison import Question, every_row
from lakemark.store.draft import Draft
from lakemark.store.error_stack import read_stack, without_origins


def never_diverted(plan: Plan, draft: Draft, bad: pa.Table, waiting: pa.Table | None) -> pa.Table:
    """The source's bad records that neither wait on the error stack nor have been dealt with there."""
    survey, rules = plan.survey, rules_for(plan, draft)
    keys = rules.shape.keys(bad, rules.key)
    is_open = _is_whole(keys)
    if waiting:
        is_open &= positions_in(keys, waiting, rules.key) < 0
    if plan.delta and survey.session.numbers_lines:
        # A file that has been loaded has put all its bad records there.
        position = draft.entry.syncs[survey.name].position
        due = {part.label for part in survey.session.delta(plan.read, position).parts}
        return without_origins(bad.filter(is_open), {part.label for part in plan.delta.parts} - due)
    bad, keys = bad.filter(is_open), keys.filter(is_open)
    return bad.filter(~_is_corrected(plan, draft, bad, keys)) if bad else bad


def _is_corrected(plan: Plan, draft: Draft, bad: pa.Table, keys: pa.Table) -> Mask:
    """The table holds the record's key, with all of its values that can be read."""
    survey, layout, good = plan.survey, draft.entry.layout, _readable(plan, draft, bad)
    is_held = np.zeros(len(bad), dtype=bool)
    for rows in stream_files(draft.storage, (*draft.entry.files, *draft.entry.inbound), layout.schema):
        rows = rows.filter(survey.portion.mask(rows))
        found = positions_in(keys, rows, keys.schema.names)
        theirs, is_alike = rows.take(pa.array(found, mask=found < 0)), found >= 0
        for name in good.schema.names:
            is_alike &= ~differing(good, theirs, [name]) | as_mask(pc.is_null(good[name]))
        is_held |= is_alike
    return is_held


def sparing_corrected_keys(plan: Plan, draft: Draft, bad: pa.Table, question: Question) -> Question:
    """A record that got its key on the error stack is no extra row. Only its other values tell which it is."""
    rules = rules_for(plan, draft)
    keyless = bad.filter(~_is_whole(rules.shape.keys(bad, rules.key)))
    stack = read_stack(draft.storage, draft.entry.syncs[plan.survey.name].error_stack)
    if len(keyless) <= len(stack or ()) - len(rules.keys_in(stack) or ()):
        return question
    good = _readable(plan, draft, keyless)
    good = good.select([name for name in good.schema.names if not good[name].null_count])
    columns = (*question.spared_columns, *good.schema.names)
    return replace(question, spared=partial(_is_like, good, question), spared_columns=columns)


def _is_like(records: pa.Table, question: Question, rows: pa.Table) -> pa.Array:
    names = records.schema.names
    is_like = pa.array(positions_in(rows, records, names) >= 0) if names else every_row(rows)
    return pc.or_kleene(is_like, question.spared(rows)) if question.spared else is_like


def _readable(plan: Plan, draft: Draft, bad: pa.Table) -> pa.Table:
    """The values of diverted records as the table would hold them, and NULL for the bad ones."""
    design = plan.survey.design
    names = (name for name in bad.schema.names if design.carried(name) and name not in design.key)
    fields = (field for field in map(draft.entry.layout.schema.field, names) if field.type != pa.binary())
    return pa.table({field.name: parse_texts(bad[field.name], field.type) for field in fields})


def _is_whole(keys: pa.Table) -> Mask:
    is_whole: Mask = np.logical_and.reduce([as_mask(pc.is_valid(values)) for values in keys.columns])
    return is_whole
