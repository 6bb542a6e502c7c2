"""Loads that come from the caller and not from a source: a data frame, or corrected records."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from lakemark.columns import own
from lakemark.columns.sql import mentioned
from lakemark.columns.types import parse_type, storable_type
from lakemark.config.project import LAKE_SOURCE
from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError, DataError
from lakemark.lake.entry import Entry, SyncState
from lakemark.names import find_name, match_name
from lakemark.results import RequestInfo
from lakemark.runs.diverting import stacked
from lakemark.runs.environment import Environment
from lakemark.runs.gathering import Feed
from lakemark.runs.postings import note_differences
from lakemark.runs.reading import ReadSlice, Rules
from lakemark.runs.survey import lookups_of
from lakemark.selection.relations import Column, Description, Relation
from lakemark.shaping.design import Design, Setting, design_sync
from lakemark.store.draft import Draft, drafting
from lakemark.store.error_stack import read_stack
from lakemark.store.inbound import Load, load_and_activate, put_in_inbound
from lakemark.store.recovery import require_intact
from lakemark.store.reshaping import evolved, reshape
from lakemark.store.unkeyed import Portion, append

_BATCH_ROWS = 65_536


def load_rows(
    environment: Environment, table: str, data: Any, name: str | None, key: Sequence[str] | None
) -> RequestInfo | None:
    """The rows are taken as the source's, so the sync's types, protection and formulas apply to them."""
    name, sync = feeder_of(environment, table, name, key)
    if not hasattr(data, "__arrow_c_stream__"):
        raise ConfigError(
            f"A {type(data).__name__} cannot be loaded.", "Pass an Arrow table or a data frame."
        )
    try:
        reader = pa.RecordBatchReader.from_stream(data)
    except pa.ArrowException as error:
        raise DataError(
            f"The data cannot be loaded: {error}.", "Give each column values of one type."
        ) from None
    # pandas adds a column for an unnamed index that is out of order.
    names = [name for name in reader.schema.names if not name.startswith("__index_level_")]
    with drafting(environment.ledger(table), environment.workshop(table)) as draft:
        require_intact(draft)
        state = draft.entry.syncs.get(name, SyncState())
        known = remembered_columns(state)
        spellings = {c.stored_as: c.name for c in state.columns if c.type and c.stored_as} | {
            name: name for name in known
        }
        given = [spellings.get(find_name(name, spellings) or "", name) for name in names]
        new = [
            Column(name, storable_type(field.type), hidden=name == own.MODE)
            for name, field in zip(given, map(reader.schema.field, names), strict=True)
            if name not in (*known, own.REQUEST, own.RECORD)
        ]
        design = remembered_design(
            environment,
            name,
            sync,
            draft.entry,
            [*known.values(), *new],
            own.MODE if own.MODE in given else None,
        )
        if state.definition and (unknown := [column.name for column in new if not column.hidden]):
            match_name(unknown[0], spellings, f"column in {table}")
        reshape(draft, evolved(draft.entry.layout, design.layout), design.shape.protector)
        columns = design.shape.columns

        def batches() -> Iterator[pa.RecordBatch]:
            for whole in reader:
                for batch in pa.table(whole).select(names).rename_columns(given).to_batches(_BATCH_ROWS):
                    arrays = [
                        _plain(batch[c.name]) if c.name in given else pa.nulls(len(batch), c.type)
                        for c in columns
                    ]
                    yield pa.record_batch(arrays, [column.name for column in columns])

        lacking = [
            name
            for c in design.shape.carried
            if c.source.name not in given
            for name in (c.name, c.source.name)
        ]
        lacking += [name for name, sql in design.shape.formulas.items() if mentioned(lacking, sql)]
        state = replace(state, columns=state.columns if state.definition else design.remembered)
        if not design.adds_up:
            # The source's unchanged rows now differ from the table's.
            state = replace(state, seen=(), seen_columns=None)
        draft.set_state(name, state)
        rules = Rules(columns, design.shape, design.key, sync.bad_values)
        request = load_feeds(
            draft, name, rules, [Feed(batches, "the data")], lacking, replaces=design.mode == "snapshot"
        )
        draft.commit()
        return request


def load_feeds(
    draft: Draft,
    name: str,
    rules: Rules,
    feeds: list[Feed],
    lacking: Collection[str],
    *,
    replaces: bool = False,
    activates: bool = False,
) -> RequestInfo | None:
    layout, state = draft.entry.layout, draft.entry.syncs[name]
    provided = pa.schema([field for field in layout.schema if field.name in rules.shape.schema.names])
    rules = replace(rules, shape=replace(rules.shape, schema=provided))
    rules = replace(rules, blocked=rules.keys_in(read_stack(draft.storage, state.error_stack)))
    stage = replace(draft.stage, request=None if layout.key else draft.entry.last_request + 1)
    result = ReadSlice(tuple(feeds), rules, stage, 0)(lambda rows: None)
    diverted = stacked(draft, read_stack(draft.storage, result.diverted))
    draft.set_state(name, replace(state, error_stack=(*state.error_stack, *diverted)))
    if not result.staged.rows:
        return None
    if not layout.key:
        return append(draft, name, result.staged.files, Portion(rules.shape.owner) if replaces else None)
    note_differences(draft, [result])
    absent = tuple(
        column for column in layout.schema.names if column in lacking or column not in provided.names
    )
    load = Load(name, (result.staged,), absent)
    return (
        next(iter(load_and_activate(draft, load, each=False)), None)
        if activates
        else put_in_inbound(draft, load).info
    )


def feeder_of(
    environment: Environment, table: str, name: str | None, key: Sequence[str] | None
) -> tuple[str, SyncConfig]:
    feeders = environment.feeders.get(table, [])
    if not feeders:
        return table, SyncConfig(source=LAKE_SOURCE, object=table, key=key)  # type: ignore[arg-type]
    if name is None and len(feeders) > 1:
        raise ConfigError(
            f"Several syncs feed `{table}`.", f"Say whose rows these are: {', '.join(feeders)}."
        )
    name = match_name(name or feeders[0], feeders, f"sync of {table}")
    return name, environment.config.syncs[name]


def remembered_columns(state: SyncState) -> dict[str, Column]:
    return {
        c.name: Column(c.name, parse_type(c.type), hint=c.hint, hidden=c.hidden)
        for c in state.columns
        if c.type
    }


def remembered_design(
    environment: Environment,
    name: str,
    sync: SyncConfig,
    entry: Entry,
    columns: list[Column],
    record_mode: str | None,
) -> Design:
    """The sync's design, from what the ledger remembers of the source."""
    state, layout = entry.syncs.get(name, SyncState()), entry.layout
    key = tuple(
        c.name
        for c in state.columns
        if c.in_key or (c.type and sync.key is None and c.stored_as in layout.key)
    )
    measures = {c.name for c in state.columns if c.stored_as in layout.negated}
    description = Description(
        Relation("the data"),
        tuple(replace(column, is_measure=column.name in measures) for column in columns),
        key,
        record_mode or next((column.name for column in state.columns if column.is_record_mode), None),
    )
    is_shared = layout.is_shared or len(environment.feeders.get(sync.table or name, ())) > 1
    setting = Setting(
        stored=layout,
        state=state,
        protector=environment.protector,
        lookups=lookups_of(environment, sync),
        owner=name if is_shared else None,
        accumulates=True,
        reads_files=own.FILE in layout.schema.names,
        sends_plain_images=sync.source == LAKE_SOURCE and bool(state.definition),
        as_text=frozenset(column.name for column in state.columns if column.kept_as_text),
    )
    design = design_sync(sync, description, setting)
    if layout.columns and set(design.layout.key) - {own.SYNC} != set(layout.key) - {own.SYNC}:
        raise ConfigError(
            "The key differs from the table's.", "Run the sync first, or leave the key as it was."
        )
    return design


def _plain(values: pa.Array) -> pa.Array:
    kind = storable_type(values.type)
    try:
        # A time is left for parsing, which notices one that is finer than a microsecond.
        return values.cast(pa.string() if pa.types.is_timestamp(kind) and values.type != kind else kind)
    except pa.ArrowException:
        raise DataError(
            f"A table cannot hold values of type {values.type}.", "Turn them into text first."
        ) from None
