"""Takes the rows that an earlier run has loaded out of a harvest."""

from dataclasses import replace

from lakemark.runs.harvest import Harvest
from lakemark.runs.planning import Plan
from lakemark.store.draft import Draft
from lakemark.store.seen import (
    EVEN_HASH,
    HASH,
    STORED_HASH,
    Repeats,
    find_repeats,
    hashes_of_table,
    without_repeats,
)
from lakemark.store.staging import Staged


def repeats_in(plan: Plan, draft: Draft, harvest: Harvest) -> Repeats | None:
    if plan.repeats_known_by == "hashes":
        return find_repeats(draft.storage, plan.state.seen, harvest.hashes, HASH)
    return repeats_in_table(plan, draft, harvest) if plan.repeats_known_by == "table" else None


def repeats_in_table(plan: Plan, draft: Draft, harvest: Harvest) -> Repeats:
    """First by all that can be compared. Rows from before a column came are then matched without it."""
    assert harvest.hashing is not None
    hashing, first_even, found = harvest.hashing, plan.survey.state.uneven.through + 1, Repeats({}, 0)
    for name, requests in (
        (STORED_HASH, range(first_even, draft.entry.last_request + 1)),
        (EVEN_HASH, range(first_even)),
    ):
        if stored := hashes_of_table(
            draft, plan.survey.portion, requests, hashing.as_stored[name], hashing.secret
        ):
            found = find_repeats(draft.storage, stored, harvest.hashes, name, found)
    return found


def drop_repeats(
    draft: Draft, harvest: Harvest, repeats: Repeats | None, *, keeps_rivals: bool = False
) -> None:
    if repeats is None or not (repeats.count or harvest.stage.condense):
        return
    staged = [result.staged for result in harvest.results]
    if repeats.count == harvest.records:
        staged = [Staged() for _ in staged]
    else:
        staged = without_repeats(draft, harvest.stage, staged, repeats, keeps_rivals=keeps_rivals)
    harvest.results = [
        replace(result, staged=rest) for result, rest in zip(harvest.results, staged, strict=True)
    ]
