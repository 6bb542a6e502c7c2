"""A sync's source, opened and described, and the table that it would make."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.types import parse_type
from lakemark.config.project import LAKE_SOURCE
from lakemark.config.sync import SyncConfig
from lakemark.config.values import Scalar
from lakemark.errors import ConfigError, PassingFault, SourceError
from lakemark.frozen import frozen
from lakemark.increments.start_point import EARLIEST_TIME, VARIABLE, is_count
from lakemark.increments.window import Situation
from lakemark.lake.entry import Begun, Entry, SyncState
from lakemark.lake.parquet import stream_files
from lakemark.names import find_name
from lakemark.runs.environment import Environment
from lakemark.selection.filters import parse_filter
from lakemark.selection.mapping import parse_mapping
from lakemark.selection.relations import Column, Description, Joined, Relation
from lakemark.selection.tree import EVERYTHING, Predicate
from lakemark.selection.variables import names_in
from lakemark.shaping.design import Design, Setting, design_sync
from lakemark.shaping.shape import Lookup
from lakemark.sources.protocol import Clock, Memory, Session, Source
from lakemark.store.unkeyed import Portion


@frozen
class Survey:
    environment: Environment
    name: str
    sync: SyncConfig
    entry: Entry
    source: Source
    session: Session
    clock: Clock
    description: Description
    design: Design

    @property
    def state(self) -> SyncState:
        return self.entry.syncs.get(self.name, SyncState())

    @property
    def uses_delta(self) -> bool:
        return _uses_delta(self.sync, self.session)

    @property
    def portion(self) -> Portion:
        """This sync's rows."""
        return Portion(self.design.shape.owner)

    @property
    def today(self) -> date:
        return self.now.date()

    @property
    def now(self) -> datetime:
        return self.clock.now.astimezone(self.clock.zone)

    def filter(self, text: str | None) -> Predicate:
        return parse_filter(text, self.description, self.now) if text else EVERYTHING

    def relation_at(self, start_point: Scalar) -> Relation:
        relation = self.description.relation
        variables = dict(relation.variables) | {VARIABLE: start_point}
        return replace(relation, variables=tuple(variables.items()))

    def situation(
        self, position: Mapping[str, object], begun: Begun | None = None, *, afresh: bool = False
    ) -> Situation:
        assert self.sync.incremental is not None
        clock = self.clock
        if begun:
            clock = Clock(begun.now, clock.zone, begun.open_transactions, begun.untraced_transaction)
        key = tuple(found.source.name for name in self.design.key if (found := self.design.carried(name)))
        situation = Situation(
            self.sync.incremental,
            self.session,
            self.description,
            clock,
            position,
            key,
            begun.bounds if begun else None,
            self.environment.config.default_start,
            bool(self.entry.files),
        )
        return situation if afresh else replace(situation, highest_stored=self._highest_stored)

    def stored_name(self, column: Column) -> str | None:
        """The table's plain copy of a source column."""
        return next(
            (c.name for c in self.design.shape.carried if c.source == column and self.design.carried(c.name)),
            None,
        )

    def _highest_stored(self, column: Column) -> str | None:
        layout, name = self.entry.layout, self.stored_name(column)
        if name not in layout.schema.names or (self.design.shape.owner and not layout.is_shared):
            return None
        schema = pa.schema([field for field in layout.schema if field.name in (name, "_sync")])
        tables = stream_files(self.environment.storage, self.entry.files, schema)
        kind, highs = schema.field(name).type, []
        now = min(self.clock.now.astimezone(zone).replace(tzinfo=None) for zone in (self.clock.zone, UTC))
        for rows in tables:
            values = rows[name].filter(self.portion.mask(rows))
            # A mistyped future value must not become the starting point.
            passed = (
                pc.less_equal(values.cast(pa.timestamp("us")), now) if pa.types.is_temporal(kind) else None
            )
            highs.append(pc.max(values if passed is None else values.filter(passed)))
        highest = pc.max(pa.array(highs, kind)).as_py()
        return None if highest is None else str(highest)


@contextmanager
def surveyed(
    environment: Environment,
    name: str,
    sync: SyncConfig,
    entry: Entry,
    parameters: Mapping[str, Scalar],
    *,
    afresh: bool = False,
    outgrown: tuple[Column, ...] = (),
) -> Iterator[Survey]:
    """`afresh` lets the source forget the last run. `outgrown` are columns as an attempt just found them."""
    state = entry.syncs.get(name, SyncState())
    known = tuple(
        Column(c.name, parse_type(c.type), hint=c.hint)
        for c in state.columns
        if c.type and state.definition and not afresh
    )
    if afresh and entry.files and (sync.incremental is None or sync.incremental.type in ("delta", "request")):
        # A delta cannot be compared by key later, so only one whole read shows which rows have gone.
        sync = sync.model_copy(update={"max_rows_per_run": None})
    source = environment.source(sync.source)
    position, set_aside = ({}, state.position) if afresh else (state.position, {})
    memory = Memory(position, outgrown or known, entry.layout.takes_differences, set_aside)
    with source.open(sync, memory) as session:
        clock = session.clock()
        clock = replace(clock, zone=source.zone or clock.zone)
        description = _describe(session, sync, {**environment.config.parameters, **parameters}, known)
        as_text = {column.name for column in state.columns if column.kept_as_text}
        as_text |= {column.name for column in outgrown if column.type == pa.string()} & {
            column.name for column in description.columns if pa.types.is_timestamp(column.type)
        }
        table = sync.table or name
        is_shared = len(environment.feeders.get(table, ())) > 1 or entry.layout.is_shared
        setting = Setting(
            stored=entry.layout,
            state=state,
            protector=environment.protector,
            lookups=lookups_of(environment, sync),
            owner=name if is_shared else None,
            accumulates=sync.incremental is not None or _uses_delta(sync, session),
            reads_files=session.numbers_lines,
            sends_plain_images=session.sends_plain_images,
            as_text=frozenset(as_text),
        )
        _check_protected_alike(environment, sync, table, description)
        yield Survey(
            environment,
            name,
            sync,
            entry,
            source,
            session,
            clock,
            description,
            design_sync(sync, description, setting),
        )


def _check_protected_alike(
    environment: Environment, sync: SyncConfig, table: str, description: Description
) -> None:
    own = {column.casefold(): method for column, method in sync.protect.items()}
    carried = [column.name for column in description.columns if not find_name(column.name, sync.drop_columns)]
    feeders = environment.feeders.get(table, [])
    for other in feeders if len(feeders) > 1 else ():
        for column, method in environment.config.syncs[other].protect.items():
            if find_name(column, carried) and own.get(column.casefold()) != method:
                raise ConfigError(
                    f"`{other}` feeds `{table}` too, and protects `{column}` by `{method}`.",
                    "Give both syncs the same `protect`.",
                )


def _uses_delta(sync: SyncConfig, session: Session) -> bool:
    if sync.incremental is None:
        return session.delta_only or sync.source == LAKE_SOURCE
    if session.delta_only and sync.incremental.type not in ("delta", "request"):
        raise ConfigError(
            f"`{sync.object}` keeps track of changes by itself, and takes no watermark field.",
            "Remove `incremental`.",
        )
    return sync.incremental.type in ("delta", "request")


def _describe(
    session: Session, sync: SyncConfig, parameters: Mapping[str, Scalar], known: tuple[Column, ...]
) -> Description:
    joins = tuple(Joined(join.table, parse_mapping(join.mapping, join.table)) for join in sync.join)
    used = names_in(sync.query) if sync.query else set()
    variables = {name.lower(): value for name, value in parameters.items() if name.lower() in used}

    def describe(**start_point: Scalar) -> Description:
        return session.describe(
            Relation(sync.object, sync.query, joins, tuple((variables | start_point).items()))
        )

    incremental = sync.incremental
    if incremental is None or incremental.type != "window":
        return describe()
    # The variable's type follows from a column's, which is known only once the query has been described.
    fields = [
        column
        for column in known
        if incremental.fields and column.name.lower() == incremental.fields[0].lower()
    ]
    counts = is_count(incremental.start) or any(
        pa.types.is_integer(c.type) or pa.types.is_decimal(c.type) for c in fields
    )
    guesses: list[int | date] = [0, EARLIEST_TIME] if counts else [EARLIEST_TIME, 0]
    errors = []
    for guess in (*guesses, str(EARLIEST_TIME)):
        try:
            return describe(**{VARIABLE: guess})
        except PassingFault:
            raise
        except (SourceError, ConfigError) as error:
            errors.append(error)
    raise errors[0]


def lookups_of(environment: Environment, sync: SyncConfig) -> dict[str, Lookup]:
    return {table: _lookup(environment, table) for table in environment.looked_up(sync)}


def _lookup(environment: Environment, table: str) -> Lookup:
    entry = environment.ledger(table).head().entry
    if not entry.layout.columns:
        raise SourceError(
            f"A formula looks up `{table}`, which the lake does not have yet.", "Run its sync first."
        )
    return Lookup(environment.storage, entry.files, entry.layout.schema, entry.last_request)
