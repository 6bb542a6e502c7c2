"""The plan of one run, as a value: `lakemark plan` prints what `lakemark run` carries out."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Literal

from lakemark.errors import ConfigError, Refused
from lakemark.frozen import frozen
from lakemark.increments.kinds import next_window
from lakemark.increments.window import Window
from lakemark.lake.entry import Begun, Layout, SyncState
from lakemark.lake.ledger import Condition
from lakemark.runs.definition import (
    Restart,
    definition_of,
    digest,
    key_has_changed,
    refuse_renamed_feeder,
    restart_for_change,
)
from lakemark.runs.environment import Options
from lakemark.runs.resuming import Resumption
from lakemark.runs.survey import Survey
from lakemark.selection.tree import EVERYTHING, Read, all_of
from lakemark.sources.protocol import LINE, Delta
from lakemark.sources.strays import fixed_filter
from lakemark.store.recovery import not_ours
from lakemark.store.reshaping import evolved

_COMPARE_KEYS_EVERY = timedelta(hours=24)


@frozen
class Plan:
    survey: Survey
    options: Options
    restart: Restart | None
    #: The sync's state as this run takes it: without a position after a restart.
    state: SyncState
    #: The columns, with the filter but not the window.
    read: Read
    window: Window
    delta: Delta | None
    begun: Begun
    resumption: Resumption

    @cached_property
    def layout(self) -> Layout:
        survey, design = self.survey, self.survey.design
        stored = survey.entry.layout
        if self.leaves_no_row:
            return design.layout
        theirs = {
            c.stored_as
            for name, state in survey.entry.syncs.items()
            if name != survey.name
            for c in state.columns
        }
        return evolved(stored, design.layout, design.retyped, design.unwanted - theirs)

    @property
    def leaves_no_row(self) -> bool:
        """Nothing that is stored stays, so the columns can just follow the source's."""
        survey = self.survey
        return self.replaces and not (survey.entry.layout.key or survey.design.shape.owner or self.is_capped)

    @property
    def absent(self) -> tuple[str, ...]:
        provided = set(self.survey.design.shape.schema.names)
        return tuple(name for name in self.layout.schema.names if name not in provided)

    @property
    def is_complete(self) -> bool:
        """The read covers all of the source's rows."""
        return self.delta.complete if self.delta else self.window.complete and not self.state.partial

    @property
    def is_repeatable(self) -> bool:
        """The source can give the same rows again."""
        return not self.delta or self.delta.repeatable

    @property
    def is_capped(self) -> bool:
        """A run that replaces published rows reads to the end, or readers would see only a part of them."""
        survey = self.survey
        publishes_parts = self.replaces and survey.design.mode != "snapshot" and bool(survey.entry.files)
        return survey.sync.max_rows_per_run is not None and not (publishes_parts or survey.sync.reload)

    @property
    def replaces(self) -> bool:
        survey = self.survey
        if survey.design.mode == "snapshot" or (self.restart and self.restart.replaces):
            return True
        if self.delta:
            # A source that starts over unasked has lost track of what we have.
            return self.delta.complete and bool(self.state.position)
        return self.is_complete and survey.design.layout.aggregates("sum") and self.window.gauge is None

    @property
    def delete_interval(self) -> timedelta | None:
        survey, deletes = self.survey, self.survey.sync.deletes
        if survey.design.mode != "merge" or deletes == "never":
            return None
        if deletes is None:
            is_table = survey.session.shows_deletes and not self.window.trusts_source
            # A window's query says nothing of a row that has left the filter.
            hides_rows = self.window.trusts_source and self.read.where != EVERYTHING
            compares = (
                (is_table or hides_rows) and not self.delta and not survey.design.layout.aggregates("sum")
            )
            return _COMPARE_KEYS_EVERY if compares else None
        return timedelta(0) if deletes == "always" else deletes

    @property
    def compares_keys(self) -> bool:
        if self.delete_interval is None or self.delta or self.is_complete:
            return False
        last = self.state.keys_compared
        return last is None or datetime.now(UTC) - last >= self.delete_interval

    @cached_property
    def whole(self) -> Read:
        """Every row that the table should hold."""
        points = self.window.start_points
        relation = self.survey.relation_at(points[1]) if points else self.read.relation
        return replace(self.read, relation=relation, where=all_of(self.read.where, self.window.from_start))

    @cached_property
    def widest(self) -> Read:
        """Every row that the table may hold: also those before `start`, and those that a moving filter has passed."""
        survey, points = self.survey, self.window.start_points
        where = all_of(fixed_filter(survey.sync, survey.description), self.window.required)
        return replace(
            self.read, relation=survey.relation_at(points[2]) if points else self.read.relation, where=where
        )

    @property
    def hashed_names(self) -> tuple[str, ...]:
        return tuple(carried.name for carried in self.survey.design.shape.carried)

    @property
    def hashed_columns(self) -> str:
        hashed = self.survey.design.shape.carried
        return digest(sorted((c.name, str(c.type), c.protection == "mask") for c in hashed), self.hash_secret)

    @property
    def hash_secret(self) -> bytes:
        """A plain hash would let someone guess a protected value."""
        shape = self.survey.design.shape
        return (
            shape.protector.derived("seen") if any(carried.protection for carried in shape.carried) else b""
        )

    @property
    def repeats_known_by(self) -> Literal["hashes", "table"] | None:
        """How rows that come a second time are recognised."""
        survey = self.survey
        stacks_snapshots = survey.sync.incremental is None and survey.sync.stamp
        if (
            self.delta
            or self.replaces
            or stacks_snapshots
            or not (survey.design.adds_up or not self.is_complete)
        ):
            return None
        if self.state.seen_columns == self.hashed_columns:
            return "hashes"
        has_rows = survey.entry.files and (survey.name in survey.entry.syncs or not survey.design.shape.owner)
        return "table" if survey.design.mode == "append" and has_rows else None


def is_afresh(survey_state: SyncState, options: Options, condition: Condition) -> Restart | None:
    """The reason, known before the source is opened, for which a run replaces the sync's rows."""
    if options.full:
        return Restart("--full was given", replaces=True)
    if survey_state.override == "reset":
        return Restart("the watermark was reset", replaces=True)
    return Restart("the table was deleted", replaces=True) if condition == "deleted" else None


def plan_run(survey: Survey, options: Options, condition: Condition) -> Plan:
    sync, state, design = survey.sync, survey.state, survey.design
    restart = is_afresh(state, options, condition)
    if restart is None and condition in ("changed", "foreign"):
        raise not_ours(sync.table or survey.name, condition)
    refuse_renamed_feeder(survey)
    restart = restart or restart_for_change(survey)
    if key_has_changed(survey) and survey.entry.waiting:
        raise ConfigError(
            "The key cannot change while requests wait.", "Activate them or roll them back first."
        )
    if restart or (design.mode == "snapshot" and not state.partial):
        state = replace(state, position={}, partial=None, seen=(), seen_columns=None, summed=())
    fingerprint = digest(survey.entry.number, definition_of(survey), design.layout, restart)
    resumption = Resumption.find(survey.environment.ledger_of(survey.name), survey.name, fingerprint)
    begun = state.partial.begun if state.partial else resumption.begun
    read = Read(survey.description.relation, design.shape.columns, survey.filter(sync.filter))
    window, delta = Window(), None
    if survey.uses_delta:
        read = replace(read, columns=(*read.columns, LINE)) if survey.session.numbers_lines else read
        delta = survey.session.delta(read, state.position)
    elif sync.incremental:
        window = next_window(
            survey.situation(state.position, begun, afresh=restart is not None or design.mode == "snapshot")
        )
        _check_watermark_fields(survey, window)
        extra = [
            column for column in (window.gauge.columns if window.gauge else ()) if column not in read.columns
        ]
        relation = survey.relation_at(window.start_points[0]) if window.start_points else read.relation
        read = replace(read, relation=relation, columns=(*read.columns, *extra))
    clock = survey.clock
    begun = begun or Begun(
        clock.now, clock.open_transactions, clock.untraced_transaction, dict(window.bounds)
    )
    return Plan(survey, options, restart, state, read, window, delta, begun, resumption)


def check_sums_are_safe(plan: Plan) -> None:
    """The last line of defence: a sum cannot tell which rows it holds."""
    survey, state = plan.survey, plan.state
    is_adopted = state.override and state.seen_columns is None
    goes_on = state.position and not (is_adopted or plan.delta or plan.replaces)
    has_rows = survey.entry.files or survey.entry.waiting
    if goes_on and has_rows and survey.design.layout.aggregates("sum") and not plan.repeats_known_by:
        raise Refused(
            f"`{survey.name}` no longer knows which rows of its overlap are in the sums.",
            f"Reload with `lakemark run {survey.name} --full`.",
        )


def _check_watermark_fields(survey: Survey, window: Window) -> None:
    carried = {each.source: each for each in survey.design.shape.carried}
    if survey.design.adds_up and (lacking := [c.name for c in window.grouped_by if c not in carried]):
        raise ConfigError(
            f"`{lacking[0]}` is needed to recognise rows that come again.", "Take it out of `drop_columns`."
        )
    for column in window.gauge.columns if window.gauge else ():
        is_dropped = column not in carried and not column.hidden and not column.expression
        if is_dropped or (column in carried and carried[column].protection):
            raise ConfigError(
                f"The watermark field `{column.name}` is dropped or protected, but its values are needed and saved.",
                "Choose another field, or leave this one as it is.",
            )
