"""How a plan wants its rows treated while they are read: shaped, held back and hashed."""

from dataclasses import replace

import pyarrow as pa

from lakemark.errors import Refused
from lakemark.runs.definition import changed_parts
from lakemark.runs.hashing import Hashing
from lakemark.runs.planning import Plan
from lakemark.runs.reading import Rules
from lakemark.selection.tree import Read
from lakemark.shaping.shape import Carried
from lakemark.store.draft import Draft
from lakemark.store.error_stack import read_stack, without_origins
from lakemark.store.seen import EVEN_HASH, STORED_HASH


def rules_for(plan: Plan, draft: Draft, read: Read | None = None) -> Rules:
    """The plain rules: every row of the read is shaped and staged."""
    survey, window = plan.survey, plan.window
    provided = survey.design.shape.schema.names
    shape = replace(
        survey.design.shape, schema=pa.schema([f for f in draft.entry.layout.schema if f.name in provided])
    )
    needs_recency = survey.design.mode == "merge" and not survey.design.key_is_declared
    rules = Rules((read or plan.read).columns, shape, survey.design.key, survey.sync.bad_values)
    rules = replace(rules, blocked=rules.keys_in(surviving_stack(plan, draft)))
    return replace(rules, gauge=window.gauge, keeps_recency=needs_recency)


def surviving_stack(plan: Plan, draft: Draft) -> pa.Table | None:
    """What is read again in full, be it the source or one file, takes the place of its records on the stack."""
    files = [part.label for part in plan.delta.parts if part.is_file] if plan.delta else []
    if (plan.is_complete and not plan.repeats_known_by) or (files and plan.delete_interval is not None):
        return None
    stack = read_stack(draft.storage, plan.state.error_stack)
    return without_origins(stack, files) if stack else None


def is_ordered(plan: Plan) -> bool:
    design = plan.survey.design
    return (
        plan.delta is not None
        or design.shape.record_mode is not None
        or design.layout.aggregates("sum", "min", "max")
    )


def hashing_for(plan: Plan, draft: Draft) -> Hashing | None:
    survey, known_by, window = plan.survey, plan.repeats_known_by, plan.window
    sync, adds_up = survey.sync, survey.design.adds_up
    if plan.delta or (sync.incremental is None and (survey.design.mode != "append" or sync.stamp)):
        return None
    if not known_by and window.gauge and not window.trusts_source:
        return Hashing("window", plan.hashed_names, plan.hash_secret)
    if not (known_by or adds_up or plan.is_capped) and plan.is_complete:
        return None
    groups = [c.name for c in survey.design.shape.carried if c.source in window.grouped_by and adds_up]
    hashing = (
        hashing_against_table(plan, draft)
        if known_by == "table"
        else Hashing("all", plan.hashed_names, plan.hash_secret)
    )
    return replace(hashing, grouped_by=tuple(groups))


def hashing_against_table(plan: Plan, draft: Draft) -> Hashing:
    comparable, uneven = comparable_columns(plan, draft), plan.survey.state.uneven.columns
    if not (even := tuple(name for name in comparable if name not in uneven)):
        raise Refused(
            "No column can tell the table's rows from new ones.", "Reload with `lakemark run --full`."
        )
    return Hashing("all", plan.hashed_names, plan.hash_secret, {STORED_HASH: comparable, EVEN_HASH: even})


def comparable_columns(plan: Plan, draft: Draft) -> tuple[str, ...]:
    """The columns that reach the table in the same way as they did in the last run."""
    survey, schema, shape = plan.survey, draft.entry.layout.schema, plan.survey.design.shape
    before, known = {column.name: column for column in survey.entry.layout.live}, survey.state.columns
    copied = {column.stored_as for column in known if column.type} if known else set(before)
    copied -= {*shape.formulas, *(column.stored_as for column in known if not column.type)}
    protected = {column.stored_as for column in known if column.is_protected}
    protects_alike = "transformation" not in changed_parts(survey)

    def is_alike(carried: Carried) -> bool:
        if carried.protection or carried.name in protected:
            return protects_alike
        # A number that has become text is spelled otherwise than the source's text.
        return (before[carried.name].type == "string") == (str(carried.type) == "string")

    return tuple(
        c.name
        for c in shape.carried
        if c.is_stored and c.name in copied and c.name in before
        if c.stored_type == schema.field(c.name).type and is_alike(c)
    )
