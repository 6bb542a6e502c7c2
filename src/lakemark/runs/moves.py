"""When a loaded file gets another name, its appended rows and its records on the error stack follow."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from lakemark.columns import own
from lakemark.columns.types import with_column
from lakemark.lake.parquet import write_file
from lakemark.runs.planning import Plan
from lakemark.store.draft import Draft
from lakemark.store.error_stack import read_stack, without_origins
from lakemark.store.unkeyed import relabel


def follow_moves(plan: Plan, draft: Draft) -> None:
    """Comes before the read, which may bring a new file under one of the former names."""
    survey = plan.survey
    if plan.replaces or not (plan.delta and (moves := plan.delta.moves)):
        return
    if own.FILE in draft.entry.layout.schema.names:
        relabel(draft, survey.name, survey.portion, moves)
    state = draft.entry.syncs[survey.name]
    if stack := read_stack(draft.storage, state.error_stack):
        stack = _renamed(without_origins(stack, set(moves.values()) - moves.keys()), moves)
        files = draft.keep([write_file(draft.storage, draft.folder, stack)] if stack else [])
        draft.set_state(survey.name, replace(state, error_stack=files))


def _renamed(stack: pa.Table, moves: Mapping[str, str]) -> pa.Table:
    places = (position.rpartition(":") for position in stack[own.POSITION].to_pylist())
    positions = [f"{moves.get(origin, origin)}:{line}" for origin, _, line in places]
    return with_column(stack, own.POSITION, pa.array(positions, pa.string()))
