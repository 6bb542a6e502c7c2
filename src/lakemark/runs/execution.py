"""Carries out a plan on a draft: read, drop repeats, settle deletes, load, and move the watermark."""

import logging
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns import own
from lakemark.columns.hashes import hash_rows
from lakemark.errors import Refused
from lakemark.lake.entry import DataFile, SyncState
from lakemark.lake.parquet import write_file
from lakemark.results import RequestInfo, RunResult
from lakemark.runs.definition import definition_of, key_has_changed
from lakemark.runs.deletes import Settlement, may_clear, settle
from lakemark.runs.harvest import Harvest
from lakemark.runs.next_state import next_state
from lakemark.runs.plan_report import plan_warnings
from lakemark.runs.planning import Plan
from lakemark.runs.read_rules import even_columns, surviving_stack
from lakemark.runs.slicing import read_window
from lakemark.sources.fetching import fetch
from lakemark.store.draft import Draft
from lakemark.store.inbound import Load, load_and_activate, put_in_inbound
from lakemark.store.recovery import discard_foreign_changes
from lakemark.store.replay import delete_all
from lakemark.store.reshaping import reshape
from lakemark.store.seen import (
    HASH,
    STORED_HASH,
    Repeats,
    find_repeats,
    hashes_of_table,
    is_repeat,
    without_repeats,
)
from lakemark.store.staging import Staged
from lakemark.store.unkeyed import Portion, append

log = logging.getLogger(__name__)


def execute(plan: Plan, draft: Draft) -> RunResult:
    draft.warnings += plan_warnings(plan)
    if plan.restart:
        log.info("Reloading, because %s.", plan.restart.reason)
    before = draft.entry
    prepare_table(plan, draft)
    if prepared := draft.entry.syncs.get(plan.survey.name):
        plan = replace(plan, state=replace(plan.state, error_stack=prepared.error_stack))
    harvest = read_window(plan, draft)
    draft.warnings += harvest.warnings()
    if _was_emptied_between_pages(plan, harvest):
        plan = replace(plan, state=replace(plan.state, partial=None))
    if _is_unexpectedly_empty(plan, draft, harvest) and not may_clear(plan, draft):
        draft.entry = before
        return _result(plan, draft, 0, [])
    return _Execution(plan, draft, harvest).finish()


def prepare_table(plan: Plan, draft: Draft) -> None:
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
        reshape(draft, plan.layout, survey.design.shape.protector)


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


@dataclass
class _Execution:
    plan: Plan
    draft: Draft
    harvest: Harvest

    def finish(self) -> RunResult:
        plan, draft, harvest = self.plan, self.draft, self.harvest
        name, first_request = plan.survey.name, draft.entry.last_request
        repeats = self._repeats()
        draft.set_state(name, replace(plan.state, error_stack=self._error_stack(repeats)))
        fresh = harvest.records - (repeats.count if repeats else 0)
        if draft.entry.layout.key:
            settlement = settle(plan, draft, harvest)
            self._keep_bad_values(settlement.fetched)
            requests = self._merge(repeats, settlement)
        else:
            settlement, requests = Settlement(), self._append(repeats)
        state = next_state(plan, draft, harvest, repeats, settlement)
        draft.set_state(name, state)
        has_moved = draft.entry.last_request > first_request or state.watermark != plan.survey.state.watermark
        if has_moved and state.watermark is not None:
            draft.note_watermark(name, "load", plan.window.start, draft.entry.last_request or None)
        return replace(_result(plan, draft, fresh + settlement.missed, requests), more=harvest.more)

    def _keep_bad_values(self, fetched: Harvest | None) -> None:
        """Rows that a key comparison fetches meet `bad_values` like any others."""
        draft, name = self.draft, self.plan.survey.name
        draft.warnings += fetched.warnings() if fetched else []
        if diverted := fetched and fetched.diverted(draft.storage):
            state = draft.entry.syncs[name]
            draft.set_state(name, replace(state, error_stack=(*state.error_stack, *self._stacked(diverted))))

    def _stacked(self, diverted: pa.Table) -> tuple[DataFile, ...]:
        draft = self.draft
        where = f"See `lakemark errors {draft.ledger.table}`."
        draft.warnings.append(f"{len(diverted):,} record(s) went to the error stack. {where}")
        return draft.keep([write_file(draft.storage, draft.folder, diverted.drop_columns(own.RECORD))])

    def _repeats(self) -> Repeats | None:
        plan, draft = self.plan, self.draft
        if plan.repeats_known_by == "hashes":
            return find_repeats(draft.storage, plan.state.seen, self.harvest.hashes, HASH)
        if plan.repeats_known_by == "table" and (hashing := self.harvest.hashing):
            stored = hashes_of_table(draft, plan.survey.portion, hashing.stored_columns, hashing.secret)
            return find_repeats(draft.storage, stored, self.harvest.hashes, STORED_HASH)
        return None

    def _drop(self, repeats: Repeats | None, *, keeps_rivals: bool = False) -> None:
        harvest, staged = self.harvest, [result.staged for result in self.harvest.results]
        if repeats is None or not (repeats.count or harvest.stage.condense):
            return
        if repeats.count == harvest.records:
            staged = [Staged() for _ in staged]
        else:
            staged = without_repeats(self.draft, harvest.stage, staged, repeats, keeps_rivals=keeps_rivals)
        harvest.results = [
            replace(result, staged=rest) for result, rest in zip(harvest.results, staged, strict=True)
        ]

    def _merge(self, repeats: Repeats | None, settlement: Settlement) -> list[RequestInfo]:
        plan, draft, harvest = self.plan, self.draft, self.harvest
        survey = plan.survey
        self._drop(repeats, keeps_rivals=not (survey.design.key_is_declared or survey.design.adds_up))
        if settlement.missed:
            missed = f"{settlement.missed:,} row(s) that the watermark had missed"
            draft.warnings.append(f"Comparing keys found {missed}, and loaded them.")
        passes = (*settlement.before, *harvest.passes(), *settlement.after)
        load = Load(
            survey.name,
            tuple(staged for staged in passes if staged.rows),
            plan.absent,
            not plan.delta or plan.delta.repeatable,
        )
        if survey.sync.activate.when == "auto":
            return load_and_activate(draft, load, each=survey.sync.activate.each)
        if load.rows:
            put_in_inbound(draft, load)
        return []

    def _append(self, repeats: Repeats | None) -> list[RequestInfo]:
        plan, draft, harvest = self.plan, self.draft, self.harvest
        survey = plan.survey
        replacing = None
        if plan.replaces:
            replacing = (
                Portion()
                if survey.sync.replace == "table" and survey.design.mode == "snapshot"
                else survey.portion
            )
        elif (
            plan.restart
            and repeats
            and not (repeats.unmatched or plan.absent or harvest.more or harvest.diverted(draft.storage))
        ):
            # Every stored row has come again, so the new ones can take their place and fill in new columns.
            replacing, repeats = survey.portion, None
        elif (
            plan.restart and repeats and set(plan.layout.schema.names) - set(survey.entry.layout.schema.names)
        ):
            draft.warnings.append(
                "The table holds rows or columns that the source no longer has, so its old rows stay, without "
                "the new columns. `lakemark run --full` replaces them with the source's present rows."
            )
        elif labels := frozenset(part.label for part in harvest.parts if part.is_file):
            replacing = replace(survey.portion, labels=labels)
        self._drop(repeats)
        self._note_uneven_columns(keeps_rows=replacing is None and not plan.delta)
        held_back = plan.state.partial.files if plan.state.partial else ()
        if survey.design.mode == "snapshot" and harvest.more:
            return []
        request = append(
            draft,
            survey.name,
            [*held_back, *harvest.files],
            replacing,
            repeatable=not plan.delta or plan.delta.repeatable,
        )
        if held_back:
            # They carry a request number that others may have taken since, and consumers passed.
            draft.update(baseline=draft.entry.last_request)
        return [request] if request else []

    def _note_uneven_columns(self, *, keeps_rows: bool) -> None:
        survey, draft, uneven = self.plan.survey, self.draft, set[str]()
        if keeps_rows and any(map(survey.portion.touches, survey.entry.files)):
            uneven = set(draft.entry.layout.schema.names) - set(even_columns(self.plan, draft))
            uneven = uneven.intersection(c.name for c in survey.design.shape.carried) | set(
                survey.state.uneven
            )
        draft.set_state(survey.name, replace(draft.entry.syncs[survey.name], uneven=tuple(sorted(uneven))))

    def _error_stack(self, repeats: Repeats | None) -> tuple[DataFile, ...]:
        plan, draft = self.plan, self.draft
        old = surviving_stack(plan, draft)
        new = self.harvest.diverted(draft.storage)
        if new and repeats:
            new = new.filter(~is_repeat(repeats, new[own.RECORD].cast(pa.int64()).to_numpy()))
        if new and old and plan.repeats_known_by == "table":
            # The table cannot vouch for records that never reached it.
            values = [name for name in old.schema.names[2:] if name in new.schema.names]
            new = new.filter(pc.invert(pc.is_in(hash_rows(new, values), hash_rows(old, values))))
        stack = plan.state.error_stack
        if len(old or ()) != sum(file.rows for file in stack):
            stack = draft.keep([write_file(draft.storage, draft.folder, old)] if old else [])
        return (*stack, *(self._stacked(new) if new else ()))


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
