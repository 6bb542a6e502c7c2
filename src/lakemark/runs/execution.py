"""Carries out a plan on a draft: read, drop repeats, settle deletes, load, and move the watermark."""

import logging
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pyarrow as pa

from lakemark.columns import own
from lakemark.columns.hashes import DIGEST
from lakemark.errors import Refused
from lakemark.increments.gauge import Readings
from lakemark.lake.entry import DataFile, Partial, SyncState
from lakemark.lake.parquet import read_files, write_file
from lakemark.results import RequestInfo, RunResult
from lakemark.runs.definition import definition_of, key_has_changed
from lakemark.runs.deletes import Settlement, may_clear, settle
from lakemark.runs.planning import Plan
from lakemark.runs.slicing import Harvest, read_window, surviving_stack
from lakemark.store.draft import Draft
from lakemark.store.error_stack import read_stack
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
from lakemark.store.unkeyed import Portion, append

log = logging.getLogger(__name__)

#: An idle run commits only to shed more stale hashes than this.
_STALE_HASHES = 100_000


def execute(plan: Plan, draft: Draft) -> RunResult:
    draft.warnings += plan.warnings
    if plan.restart:
        log.info("Reloading, because %s.", plan.restart.reason)
    before = draft.entry
    prepare_table(plan, draft)
    harvest = read_window(plan, draft)
    draft.warnings += harvest.warnings()
    if _is_unexpectedly_empty(plan, draft, harvest) and not may_clear(plan, draft):
        draft.entry = before
        return _result(plan, draft, 0, [])
    return _Execution(plan, draft, harvest).finish()


def prepare_table(plan: Plan, draft: Draft) -> None:
    """Give the table the plan's columns and key, as part of the run's one commit."""
    survey = plan.survey
    if draft.head.condition not in ("intact", "mendable"):
        discard_foreign_changes(draft)
    if key_has_changed(survey):
        if draft.entry.layout.key:
            delete_all(draft)
        others = {name: replace(state, override="reset") for name, state in draft.entry.syncs.items()}
        draft.update(
            files=(),
            log=tuple(replace(file, low=(), high=()) for file in draft.entry.log if plan.layout.key),
            syncs=others,
            baseline=draft.entry.last_request + 1,
        )
    if not plan.layout.is_shared:
        draft.update(syncs={name: state for name, state in draft.entry.syncs.items() if name == survey.name})
    stored = draft.entry.layout
    if plan.layout == survey.design.layout and plan.replaces and not stored.key and not plan.layout.is_shared:
        draft.update(layout=plan.layout)
    else:
        reshape(draft, plan.layout, survey.design.shape.protector)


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
    is_derived = survey.session.sends_plain_images and survey.design.mode != "snapshot"
    return (
        plan.is_complete
        and not (harvest.records or harvest.more or is_derived)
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
            requests = self._merge(repeats, settlement)
        else:
            settlement, requests = Settlement(), self._append(repeats)
        state = self._next_state(repeats, settlement)
        draft.set_state(name, state)
        has_moved = draft.entry.last_request > first_request or state.watermark != plan.survey.state.watermark
        if has_moved and state.watermark is not None:
            draft.note_watermark(name, "load", plan.window.start, draft.entry.last_request or None)
        return replace(_result(plan, draft, fresh + settlement.missed, requests), more=harvest.more)

    def _repeats(self) -> Repeats | None:
        plan, draft = self.plan, self.draft
        if plan.repeats_known_by == "hashes":
            return find_repeats(draft.storage, plan.state.seen, self.harvest.hashes, HASH)
        if plan.repeats_known_by == "table" and (hashing := self.harvest.hashing):
            stored = hashes_of_table(draft, plan.survey.portion, hashing.stored_columns, hashing.secret)
            return find_repeats(draft.storage, stored, self.harvest.hashes, STORED_HASH)
        return None

    def _drop(self, repeats: Repeats | None) -> None:
        harvest = self.harvest
        if repeats is None or not repeats.count:
            return
        if repeats.count == harvest.records:
            harvest.results = [
                replace(result, staged=replace(result.staged, items=())) for result in harvest.results
            ]
            return
        thinned = without_repeats(
            self.draft, harvest.stage, [result.staged for result in harvest.results], repeats
        )
        harvest.results = [
            replace(result, staged=staged) for result, staged in zip(harvest.results, thinned, strict=True)
        ]

    def _merge(self, repeats: Repeats | None, settlement: Settlement) -> list[RequestInfo]:
        plan, draft, harvest = self.plan, self.draft, self.harvest
        survey = plan.survey
        # Where a key may repeat, a new row has to meet the rows that it competes with.
        is_contested = not (survey.design.key_is_declared or harvest.ordered)
        if not is_contested or (repeats and repeats.count == harvest.records):
            self._drop(repeats)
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
        elif plan.restart and repeats and not (repeats.unmatched or plan.absent or harvest.more):
            # Every stored row has come again, so the new ones can take their place and fill in new columns.
            replacing, repeats = survey.portion, None
        elif (
            plan.restart and repeats and set(plan.layout.schema.names) - set(survey.entry.layout.schema.names)
        ):
            draft.warnings.append(
                "The table holds rows that the source no longer has, so its old rows stay as they are, without "
                "the new columns. `lakemark run --full` replaces them with the source's present rows."
            )
        elif labels := frozenset(part.label for part in harvest.parts if part.is_file):
            replacing = replace(survey.portion, labels=labels)
        self._drop(repeats)
        files = [*(plan.state.partial.files if plan.state.partial else ()), *self._files()]
        if survey.design.mode == "snapshot" and harvest.more:
            return []
        request = append(
            draft, survey.name, files, replacing, repeatable=not plan.delta or plan.delta.repeatable
        )
        return [request] if request else []

    def _files(self) -> list[DataFile]:
        return [file for staged in self.harvest.passes() for file in staged.files]

    def _error_stack(self, repeats: Repeats | None) -> tuple[DataFile, ...]:
        plan, draft = self.plan, self.draft
        old = surviving_stack(plan, draft)
        new = read_stack(draft.storage, [file for result in self.harvest.results for file in result.diverted])
        if new and repeats:
            new = new.filter(~is_repeat(repeats, new[own.RECORD].cast(pa.int64()).to_numpy()))
        if new:
            where = f"See `lakemark errors {draft.ledger.table}`."
            draft.warnings.append(f"{len(new):,} record(s) went to the error stack. {where}")
        elif len(old or ()) == sum(file.rows for file in plan.state.error_stack):
            return plan.state.error_stack
        parts = [rows for rows in (old, new and new.drop_columns(own.RECORD)) if rows]
        return draft.keep([write_file(draft.storage, draft.folder, rows) for rows in parts])

    def _next_state(self, repeats: Repeats | None, settlement: Settlement) -> SyncState:
        plan, draft, harvest = self.plan, self.draft, self.harvest
        survey, earlier = plan.survey, plan.state.partial
        state = replace(
            draft.entry.syncs[survey.name],
            definition=definition_of(survey),
            mode=survey.design.mode,
            columns=survey.design.remembered,
            override=None,
            partial=None,
        )
        if plan.delta:
            position = {**state.position, **plan.delta.position, **harvest.position()}
            reached = [result.watermark for result in harvest.results if result.watermark]
            watermark = (
                reached[-1]
                if reached
                else harvest.parts[-1].label
                if harvest.more and harvest.parts
                else plan.delta.watermark
            )
            state = replace(
                state, position={name: value for name, value in position.items() if value is not None}
            )
            if survey.design.mode == "snapshot" and harvest.more:
                raise Refused(
                    "A snapshot cannot be read in parts from this source.", "Remove `max_rows_per_run`."
                )
            return replace(state, watermark=watermark or state.watermark)
        hashes = (*(earlier.seen if earlier else ()), *harvest.hashes)
        harvest.readings.add(Readings(earlier.highs if earlier else {}))
        if harvest.more:
            files = (
                (*(earlier.files if earlier else ()), *self._files())
                if survey.design.mode == "snapshot"
                else ()
            )
            partial = Partial(
                plan.begun,
                harvest.last_key,
                harvest.readings.highs,
                draft.keep(hashes),
                draft.keep(files),
            )
            return replace(state, partial=partial)
        advance = plan.window.advance(harvest.readings)
        draft.warnings += advance.warnings
        state = replace(state, position=advance.position, watermark=advance.watermark)
        if settlement.is_thorough and survey.sync.incremental and plan.delete_interval:
            state = replace(state, keys_compared=datetime.now(UTC))
        if settlement.missed:
            draft.warnings.append(
                f"Comparing keys found {settlement.missed:,} row(s) that the watermark had missed, and loaded them."
            )
        if (
            settlement.after and not plan.is_complete and not survey.design.adds_up and settlement.is_thorough
        ) or not harvest.hashing:
            # The table has changed behind the hashes' back.
            return replace(state, seen=(), seen_columns=None)
        is_idle = (
            plan.repeats_known_by == "hashes" and repeats and repeats.count == harvest.records and not earlier
        )
        if is_idle and repeats and repeats.unmatched < _STALE_HASHES:
            return state
        return replace(state, seen=draft.keep(_joined(draft, hashes)), seen_columns=plan.hashed_columns)


def _joined(draft: Draft, hashes: tuple[DataFile, ...]) -> list[DataFile]:
    """Each slice leaves a few hashes. One file of them is quicker to read on every run."""
    if len(hashes) < 2 or sum(file.rows for file in hashes) > draft.workshop.sizing.rows:
        return list(hashes)
    return [
        write_file(draft.storage, draft.folder, read_files(draft.storage, hashes, pa.schema({HASH: DIGEST})))
    ]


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
