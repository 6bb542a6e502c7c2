"""A plan in words."""

from dataclasses import replace

from lakemark.columns.own import OWN_COLUMNS
from lakemark.results import SyncPlan
from lakemark.runs.definition import changed_parts
from lakemark.runs.planning import Plan
from lakemark.selection.tree import all_of


def describe_plan(plan: Plan) -> SyncPlan:
    survey, sync = plan.survey, plan.survey.sync
    table, mode = sync.table or survey.name, survey.design.mode
    if plan.delta:
        queries = [f"read {part.label}" for part in plan.delta.parts]
    else:
        reads = (replace(plan.read, where=all_of(plan.read.where, where)) for where in plan.window.selections)
        queries = [_clipped(survey.session.explain(read)) for read in reads]
    queries += ["compare all keys, to find deleted and missed rows"] if plan.compares_keys else []
    if mode != "merge":
        writes = [f"{'replace the rows of' if plan.replaces else 'append to'} {table}"]
    elif sync.activate.when == "auto":
        writes = [f"merge into {table}", f"log the changes in {table}__changelog"]
    else:
        writes = [f"load into {table}__inbound, to wait for activation"]
    stored = {column.name: column.type for column in survey.entry.layout.live}
    for column in plan.layout.live if stored else ():
        if stored.get(column.name) != column.type:
            writes.append(
                f"{'change' if column.name in stored else 'add'} column {column.name} ({column.type})"
            )
    if plan.restart:
        action = "reload"
    elif not survey.state.definition:
        action = "first load"
    else:
        action = "full read" if plan.is_complete else "incremental"
    window = plan.window.start and f"from {plan.window.start}"
    reason = plan.restart.reason if plan.restart else None
    return SyncPlan(
        survey.name,
        table,
        mode,
        list(survey.design.key),
        action,
        reason,
        window,
        queries,
        writes,
        plan_warnings(plan),
    )


def plan_warnings(plan: Plan) -> list[str]:
    survey, warnings = plan.survey, []
    now = {column.name for column in survey.description.columns}
    if gone := [
        c.name for c in survey.state.columns if c.type and c.stored_as in plan.absent and c.name not in now
    ]:
        warnings.append(f"The source no longer has `{'`, `'.join(gone)}`. The stored values are kept.")
    is_redefined = bool({"filter", "transformation"} & set(changed_parts(survey)))
    if is_redefined and plan.delta and not plan.restart and not plan.replaces:
        warnings.append(
            "The changed definition applies to new files only, since some that were loaded are gone."
        )
    before = {column.name for column in survey.state.columns}
    # Another lake table's own columns are renamed as a matter of course.
    before |= {*OWN_COLUMNS} if survey.session.sends_plain_images else set()
    renamed = [
        c
        for c in survey.design.remembered
        if c.type and c.stored_as and c.stored_as.casefold() != c.name.casefold() and not c.renamed
    ]
    if renamed := [column for column in renamed if column.name not in before]:
        pairs = ", ".join(f"`{column.name}` as `{column.stored_as}`" for column in renamed)
        warnings.append(f"Some names do not suit Delta readers, so the table has {pairs}.")
    return warnings


def _clipped(query: str) -> str:
    return query if len(query) <= 20_000 else f"{query[:20_000]} ..."
