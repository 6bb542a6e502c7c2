"""What a sync remembers of a run: its watermark or position, and the rows that it may see again."""

from dataclasses import replace
from datetime import UTC, datetime

from lakemark.errors import Refused
from lakemark.increments.gauge import Readings
from lakemark.lake.entry import DataFile, Partial, SyncState
from lakemark.runs.definition import definition_of
from lakemark.runs.deletes import Settlement
from lakemark.runs.harvest import Harvest
from lakemark.runs.planning import Plan
from lakemark.sources.protocol import Delta
from lakemark.store.draft import Draft
from lakemark.store.restaging import restage
from lakemark.store.seen import KEPT_HASHES, Repeats, of_other_groups

#: An idle run commits only to shed more stale hashes than this.
_STALE_HASHES = 100_000


def next_state(
    plan: Plan, draft: Draft, harvest: Harvest, repeats: Repeats | None, settlement: Settlement
) -> SyncState:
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
        return _after_delta(state, plan.delta, harvest)
    hashes = (*(earlier.seen if earlier else ()), *harvest.hashes)
    harvest.readings.add(Readings(earlier.highs if earlier else {}))
    if harvest.more:
        held_back = (*(earlier.files if earlier else ()), *harvest.files) if state.mode == "snapshot" else ()
        partial = Partial(
            plan.begun, harvest.last_key, harvest.readings.highs, draft.keep(hashes), draft.keep(held_back)
        )
        return replace(state, partial=partial)
    advance = plan.window.advance(harvest.readings)
    draft.warnings += advance.warnings
    state = replace(state, position=advance.position, watermark=advance.watermark)
    if settlement.is_thorough and survey.sync.incremental and plan.delete_interval:
        state = replace(state, keys_compared=datetime.now(UTC))
    if not harvest.hashing or (
        settlement.is_thorough and settlement.after and not (plan.is_complete or survey.design.adds_up)
    ):
        # Comparing keys has changed the table behind the hashes' back.
        return replace(state, seen=(), seen_columns=None)
    if survey.sync.incremental is None and repeats and repeats.unmatched:
        # Rows that were missing from this read may return. Only the table itself knows them then.
        return replace(state, seen=(), seen_columns=None)
    if harvest.hashing.grouped_by and plan.repeats_known_by == "table" and not plan.is_complete:
        # Only the table knows the rows of the groups that were not read.
        return replace(state, seen=(), seen_columns=None)
    is_idle = plan.repeats_known_by == "hashes" and not (earlier or settlement.after)
    if is_idle and repeats and repeats.count == harvest.records and repeats.unmatched < _STALE_HASHES:
        return state
    if harvest.hashing.grouped_by and plan.repeats_known_by == "hashes":
        hashes = (*of_other_groups(draft, state.seen, hashes), *hashes)
    return replace(state, seen=draft.keep(_joined(draft, hashes)), seen_columns=plan.hashed_columns)


def _after_delta(state: SyncState, delta: Delta, harvest: Harvest) -> SyncState:
    if state.mode == "snapshot" and harvest.more:
        raise Refused("A snapshot cannot be read in parts from this source.", "Remove `max_rows_per_run`.")
    position = {**state.position, **delta.position, **harvest.position()}
    planned = harvest.parts[-1].label if len(harvest.parts) < len(delta.parts) else delta.watermark
    watermark = next((result.watermark for result in reversed(harvest.results) if result.watermark), planned)
    kept = {name: value for name, value in position.items() if value is not None}
    return replace(state, position=kept, watermark=watermark or state.watermark)


def _joined(draft: Draft, hashes: tuple[DataFile, ...]) -> list[DataFile]:
    """Each slice leaves a few hashes. One file of them is quicker to read on every run."""
    if len(hashes) < 2:
        return list(hashes)
    return restage(draft, "saving", hashes, KEPT_HASHES, stage=replace(draft.stage, key=())).files
