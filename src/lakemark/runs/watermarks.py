"""Overriding a watermark. Every override is a commit, and is recorded."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime

from lakemark.errors import ConfigError, Refused
from lakemark.increments.kinds import next_window, overridden
from lakemark.lake.entry import SyncState
from lakemark.results import WatermarkEntry
from lakemark.runs.definition import changed_parts, definition_of, key_has_changed, restart_for_change
from lakemark.runs.environment import Environment
from lakemark.runs.survey import Survey, surveyed
from lakemark.store.draft import Draft, drafting
from lakemark.store.recovery import adopt_rows, discard_foreign_changes, foreign_layout, require_intact
from lakemark.store.reshaping import evolved, reshape


def set_watermark(environment: Environment, name: str, value: str | Mapping[str, str]) -> WatermarkEntry:
    sync, ledger = environment.config.syncs[name], environment.ledger_of(name)
    with drafting(ledger, environment.workshop(ledger.table)) as draft:
        entry = draft.entry
        if draft.head.condition == "foreign":
            entry = replace(entry, layout=foreign_layout(draft.head.delta.schema))
        with surveyed(environment, name, sync, entry, {}) as survey:
            if sync.incremental is None or survey.uses_delta or survey.design.mode == "snapshot":
                raise ConfigError(
                    f"`{name}` has no watermark that could be set to a value.",
                    "Use `lakemark watermark reset` to read everything again, or `lakemark rollback`.",
                )
            state, definition = survey.state, definition_of(survey)
            same_increment = "increment" not in changed_parts(survey)
            situation = survey.situation(state.position if same_increment else {})
            has_rows = situation.has_rows or draft.head.condition == "foreign"
            advance = overridden(replace(situation, has_rows=has_rows), value)
            if survey.design.layout.aggregates("sum") and draft.head.condition in ("changed", "deleted"):
                raise Refused(
                    f"Nothing says which rows the changed sums of `{ledger.table}` hold.",
                    "Reload with `lakemark run --full`.",
                )
            _refuse_counting_twice(survey, advance.position)
            _take_table(survey, draft)
        added = set(survey.design.shape.schema.names) - set(entry.layout.schema.names) if has_rows else ()
        keeps_hashes = survey.design.layout.aggregates("sum")
        state = replace(
            state,
            # A change to anything else still calls for its reload.
            definition={**definition, **state.definition, "increment": definition["increment"]},
            columns=state.columns or survey.design.remembered,
            position=advance.position,
            watermark=advance.watermark,
            override="set",
            partial=None,
            uneven=state.uneven.widened(added, draft.entry.last_request),
            seen=state.seen if keeps_hashes else (),
            seen_columns=state.seen_columns if keeps_hashes else None,
            keys_compared=datetime.now(UTC),
        )
        return _commit(draft, name, state, "set")


def _take_table(survey: Survey, draft: Draft) -> None:
    design, condition = survey.design, draft.head.condition
    if condition != "foreign" and key_has_changed(survey):
        restart_for_change(survey)
        raise Refused(
            f"The key of `{survey.name}` has changed.", "Run the sync before setting its watermark."
        )
    if not draft.entry.layout.columns:
        draft.update(layout=evolved(survey.entry.layout, design.layout, design.retyped))
    elif design.shape.owner and not draft.entry.layout.is_shared:
        reshape(draft, evolved(draft.entry.layout, design.layout, design.retyped), design.shape.protector)
    if condition != "intact":
        adopt_rows(draft, design.shape.owner, design.shape.protect if condition == "foreign" else None)


def _refuse_counting_twice(survey: Survey, position: Mapping[str, object]) -> None:
    entry, state = survey.entry, survey.state
    if not (survey.design.layout.aggregates("sum") and state.definition and (entry.files or entry.waiting)):
        return

    def floors(position: Mapping[str, object]) -> list[int | None]:
        gauge = next_window(survey.situation(position)).gauge
        return [track.mark.floor for track in gauge.tracks] if gauge else [None]

    is_comparable = state.position and not state.partial and "increment" not in changed_parts(survey)
    pairs = zip(floors(state.position), floors(position), strict=False) if is_comparable else [(None, None)]
    if any(old is None or new is None or new < old for old, new in pairs):
        table = survey.sync.table or survey.name
        raise Refused(
            f"Reading again from an earlier watermark would add rows to the sums of `{table}` a second time.",
            f"Use `lakemark rollback {table} REQUEST`, which takes them out and rewinds the watermark.",
        )


def reset_watermark(environment: Environment, name: str) -> WatermarkEntry:
    ledger = environment.ledger_of(name)
    with drafting(ledger, environment.workshop(ledger.table)) as draft:
        if not draft.entry.layout.columns:
            if draft.head.condition == "foreign":
                require_intact(draft)
            return draft.note_watermark(name, "reset")
        if draft.head.condition != "intact":
            discard_foreign_changes(draft)
        state = draft.entry.syncs.get(name, SyncState())
        source = environment.config.sources.get(environment.config.syncs[name].source)
        # The next run sets the position aside, but reads files in the order that it records.
        position = state.position if source and source.type == "files" else {}
        state = replace(state, position=position, watermark=None, override="reset", partial=None)
        return _commit(draft, name, state, "reset")


def _commit(draft: Draft, name: str, state: SyncState, cause: str) -> WatermarkEntry:
    draft.set_state(name, state)
    noted = draft.note_watermark(name, cause)
    draft.commit()
    return noted
