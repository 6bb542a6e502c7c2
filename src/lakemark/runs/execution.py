"""Carries out a plan on a draft: read, drop repeats, settle deletes, load, and move the watermark."""

import logging
from dataclasses import replace

from lakemark.errors import Refused
from lakemark.lake.entry import SyncState
from lakemark.results import RequestInfo, RunResult
from lakemark.runs.appending import append_harvest
from lakemark.runs.definition import definition_of, key_has_changed, renamed_columns
from lakemark.runs.deletes import Settlement, may_clear, settle
from lakemark.runs.diverting import next_stack, stacked
from lakemark.runs.harvest import Harvest
from lakemark.runs.next_state import next_state
from lakemark.runs.plan_report import plan_warnings
from lakemark.runs.planning import Plan, check_sums_are_safe
from lakemark.runs.postings import note_differences, sum_once
from lakemark.runs.repeats import drop_repeats, repeats_in
from lakemark.runs.slicing import read_window
from lakemark.sources.fetching import fetch
from lakemark.store.draft import Draft
from lakemark.store.inbound import Load, deliver
from lakemark.store.recovery import discard_foreign_changes
from lakemark.store.replay import delete_all
from lakemark.store.reshaping import reshape
from lakemark.store.seen import Repeats

log = logging.getLogger(__name__)


def execute(plan: Plan, draft: Draft) -> RunResult:
    check_sums_are_safe(plan)
    draft.warnings += plan_warnings(plan)
    if plan.restart:
        log.info("Reloading, because %s.", plan.restart.reason)
    before = draft.entry
    _prepare_table(plan, draft)
    if prepared := draft.entry.syncs.get(plan.survey.name):
        plan = replace(plan, state=replace(plan.state, error_stack=prepared.error_stack))
    harvest = read_window(plan, draft)
    draft.warnings += harvest.warnings()
    if _was_emptied_between_pages(plan, harvest):
        plan = replace(plan, state=replace(plan.state, partial=None))
    if _is_unexpectedly_empty(plan, draft, harvest) and not may_clear(plan, draft):
        draft.entry = before
        return _result(plan, draft, 0, [])
    return _load(plan, draft, harvest)


def _prepare_table(plan: Plan, draft: Draft) -> None:
    """Give the table the plan's columns and key, as part of the run's one commit."""
    survey = plan.survey
    if plan.restart and plan.restart.replaces:
        discard_foreign_changes(draft)
    if key_has_changed(survey):
        if draft.entry.layout.key:
            delete_all(draft)
        key = {"key": definition_of(survey)["key"]}
        others = {
            name: replace(state, override="reset", definition=state.definition | key)
            for name, state in draft.entry.syncs.items()
        }
        draft.update(
            files=(),
            log=tuple(replace(file, low=(), high=()) for file in draft.entry.log if plan.layout.key),
            syncs=others,
            baseline=draft.entry.last_request + 1,
        )
    if not plan.layout.is_shared:
        draft.update(syncs={name: state for name, state in draft.entry.syncs.items() if name == survey.name})
    if plan.leaves_no_row:
        draft.update(layout=plan.layout)
    else:
        # No reload fills a renamed column in the rows that the source has archived.
        renamed = renamed_columns(survey) if survey.sync.keep_when and not plan.layout.is_shared else {}
        reshape(draft, plan.layout, survey.design.shape.protector, renamed)


def _was_emptied_between_pages(plan: Plan, harvest: Harvest) -> bool:
    """Otherwise the pages read so far would be published as the whole of a snapshot."""
    survey = plan.survey
    is_last_page = plan.state.partial and survey.design.mode == "snapshot" and not harvest.records
    return bool(is_last_page) and not len(fetch(survey.session, replace(plan.whole, limit=1)))


def _is_unexpectedly_empty(plan: Plan, draft: Draft, harvest: Harvest) -> bool:
    survey = plan.survey
    if survey.design.mode == "snapshot" and plan.delta and not plan.delta.complete:
        raise Refused(
            "Some of the source's files are not ready, so the snapshot would be partial.", "Run again later."
        )
    has_rows = any(draft.entry.layout.key or survey.portion.touches(file) for file in draft.entry.files)
    is_known = (
        survey.name in survey.entry.syncs or not survey.design.shape.owner or survey.sync.replace == "table"
    )
    matters = plan.replaces or (survey.design.mode == "merge" and not plan.delta)
    has_found = harvest.files if survey.design.mode == "snapshot" else harvest.records
    is_derived = survey.session.sends_plain_images and survey.design.mode != "snapshot"
    return (
        plan.is_complete
        and not (has_found or harvest.more or is_derived)
        and has_rows
        and is_known
        and matters
    )


def _load(plan: Plan, draft: Draft, harvest: Harvest) -> RunResult:
    name, first_request = plan.survey.name, draft.entry.last_request
    repeats = repeats_in(plan, draft, harvest)
    draft.set_state(name, replace(plan.state, error_stack=next_stack(plan, draft, harvest, repeats)))
    if draft.entry.layout.key:
        settlement = settle(plan, draft, harvest)
        requests = _merge(plan, draft, harvest, repeats, settlement)
    else:
        settlement, requests = Settlement(), append_harvest(plan, draft, harvest, repeats)
    state = next_state(plan, draft, harvest, repeats, settlement)
    draft.set_state(name, state)
    has_moved = draft.entry.last_request > first_request or state.watermark != plan.survey.state.watermark
    if has_moved and state.watermark is not None:
        draft.note_watermark(name, "load", plan.window.start, draft.entry.last_request or None)
    read = harvest.records - (repeats.count if repeats else 0) + settlement.missed
    return replace(_result(plan, draft, read, requests), more=harvest.more)


def _merge(
    plan: Plan, draft: Draft, harvest: Harvest, repeats: Repeats | None, settlement: Settlement
) -> list[RequestInfo]:
    survey, design = plan.survey, plan.survey.design
    if fetched := settlement.fetched:
        # Rows that a key comparison fetches meet `bad_values` like any others.
        draft.warnings += fetched.warnings()
        state, diverted = draft.entry.syncs[survey.name], stacked(draft, fetched.diverted(draft.storage))
        draft.set_state(survey.name, replace(state, error_stack=(*state.error_stack, *diverted)))
    if settlement.missed:
        missed = f"{settlement.missed:,} row(s) that the watermark had missed"
        draft.warnings.append(f"Comparing keys found {missed}, and loaded them.")
    if survey.sync.record_mode:
        note_differences(draft, [*harvest.results, *(fetched.results if fetched else ())])
    sum_once(plan, draft, harvest, repeats)
    drop_repeats(draft, harvest, repeats, keeps_rivals=not (design.key_is_declared or design.adds_up))
    passes = (*settlement.before, *harvest.passes(), *settlement.after)
    load = Load(
        survey.name, tuple(staged for staged in passes if staged.rows), plan.absent, plan.is_repeatable
    )
    return deliver(draft, load, survey.sync.activate)


def _result(plan: Plan, draft: Draft, read: int, requests: list[RequestInfo]) -> RunResult:
    return RunResult(
        plan.survey.name,
        "ok",
        request=draft.entry.last_request or None,
        read=read,
        inserted=sum(request.inserted for request in requests),
        updated=sum(request.updated for request in requests),
        deleted=sum(request.deleted for request in requests),
        watermark=draft.entry.syncs.get(plan.survey.name, SyncState()).watermark,
        warnings=draft.warnings,
    )
