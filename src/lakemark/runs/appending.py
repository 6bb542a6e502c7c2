"""Puts a harvest into a table without a key: beside the stored rows, or in the place of some."""

from dataclasses import replace

from lakemark.columns.own import RECORD
from lakemark.lake.entry import Uneven
from lakemark.results import RequestInfo
from lakemark.runs.harvest import Harvest
from lakemark.runs.planning import Plan
from lakemark.runs.read_rules import comparable_columns
from lakemark.runs.repeats import drop_repeats
from lakemark.store.draft import Draft
from lakemark.store.seen import Repeats, is_repeat
from lakemark.store.unkeyed import Portion, append


def append_harvest(plan: Plan, draft: Draft, harvest: Harvest, repeats: Repeats | None) -> list[RequestInfo]:
    survey, replacing = plan.survey, None
    if plan.replaces:
        is_whole_table = survey.sync.replace == "table" and survey.design.mode == "snapshot"
        replacing = Portion() if is_whole_table else survey.portion
    elif plan.restart and repeats:
        diverted = harvest.diverted(draft.storage)
        would_lose_rows = repeats.unmatched or (diverted and is_repeat(repeats, diverted[RECORD]).any())
        if not (would_lose_rows or plan.absent or harvest.more):
            # Every stored row has come again, so the new ones can take their place and fill in new columns.
            replacing, repeats = survey.portion, None
        elif set(plan.layout.schema.names) - set(survey.entry.layout.schema.names):
            draft.warnings.append(
                "The table holds rows or columns that the source no longer has, so its old rows stay, without "
                "the new columns. `lakemark run --full` replaces them with the source's present rows."
            )
    elif labels := frozenset(part.label for part in harvest.parts if part.is_file):
        replacing = replace(survey.portion, labels=labels)
    drop_repeats(draft, harvest, repeats)
    uneven = Uneven() if replacing or plan.delta else _uneven(plan, draft)
    draft.set_state(survey.name, replace(draft.entry.syncs[survey.name], uneven=uneven))
    if survey.design.mode == "snapshot" and harvest.more:
        return []
    held_back = plan.state.partial.files if plan.state.partial else ()
    request = append(
        draft, survey.name, [*held_back, *harvest.files], replacing, repeatable=plan.is_repeatable
    )
    if held_back:
        # They carry a request number that others may have taken since, and consumers passed.
        draft.update(baseline=draft.entry.last_request)
    return [request] if request else []


def _uneven(plan: Plan, draft: Draft) -> Uneven:
    survey, uneven = plan.survey, plan.survey.state.uneven
    if not any(map(survey.portion.touches, draft.entry.files)):
        return Uneven()
    brought = {carried.name for carried in survey.design.shape.carried if carried.is_stored}
    changed = brought.difference(comparable_columns(plan, draft), () if plan.restart else uneven.columns)
    return uneven.widened(changed, draft.entry.last_request)
