"""Loads that come from the caller and not from a source: a data frame, or corrected records."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns import own
from lakemark.columns.keys import differing
from lakemark.columns.sql import mentioned
from lakemark.columns.types import conform, parse_type, storable_type
from lakemark.config.project import LAKE_SOURCE
from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError, DataError
from lakemark.lake.entry import Entry, SyncState
from lakemark.lake.parquet import write_file
from lakemark.names import find_name, match_name
from lakemark.results import RequestInfo
from lakemark.runs.environment import Environment
from lakemark.runs.gathering import Feed
from lakemark.runs.reading import ReadSlice, Rules
from lakemark.runs.survey import lookups_of
from lakemark.selection.relations import Column, Description, Relation
from lakemark.shaping.design import Design, Setting, design_sync
from lakemark.sources.protocol import LINE
from lakemark.store.draft import Draft, drafting
from lakemark.store.error_stack import read_stack
from lakemark.store.inbound import Load, load_and_activate, put_in_inbound
from lakemark.store.recovery import require_intact
from lakemark.store.reshaping import evolved, reshape
from lakemark.store.unkeyed import Portion, append

#: Written as a record's `_reason`, this takes it off the error stack without loading it.
DISCARD = "discard"
_BATCH_ROWS = 65_536


def load_rows(
    environment: Environment, table: str, data: Any, name: str | None, key: Sequence[str] | None
) -> RequestInfo | None:
    """The rows are taken as the source's, so the sync's types, protection and formulas apply to them."""
    name, sync = _feeder(environment, table, name, key)
    if not hasattr(data, "__arrow_c_stream__"):
        raise ConfigError(
            f"A {type(data).__name__} cannot be loaded.", "Pass an Arrow table or a data frame."
        )
    reader = pa.RecordBatchReader.from_stream(data)
    with drafting(environment.ledger(table), environment.workshop(table)) as draft:
        require_intact(draft)
        state = draft.entry.syncs.get(name, SyncState())
        known = _remembered_columns(state)
        spellings = {c.stored_as: c.name for c in state.columns if c.type and c.stored_as} | {
            name: name for name in known
        }
        given = [spellings.get(find_name(name, spellings) or "", name) for name in reader.schema.names]
        new = [
            Column(name, storable_type(kind), hidden=name == own.MODE)
            for name, kind in zip(given, reader.schema.types, strict=True)
            if name not in (*known, own.REQUEST, own.RECORD)
        ]
        design = _design(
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
                for batch in pa.table(whole).rename_columns(given).to_batches(_BATCH_ROWS):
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
        request = _load(
            draft, name, rules, [Feed(batches, "the data")], lacking, replaces=design.mode == "snapshot"
        )
        draft.commit()
        return request


def error_stack(environment: Environment, table: str, entry: Entry) -> pa.Table:
    stacks = [
        stack.add_column(0, own.SYNC, pa.repeat(name, len(stack)))
        for name, state in entry.syncs.items()
        if (stack := read_stack(environment.storage, state.error_stack)) is not None
    ]
    empty = pa.schema(dict.fromkeys((own.SYNC, own.POSITION, own.REASON), pa.string())).empty_table()
    return pa.concat_tables([empty, *stacks], promote_options="default")


def load_corrections(environment: Environment, table: str, corrections: pa.Table) -> RequestInfo | None:
    """Put the corrections into the stack, and load in order whatever no longer has to wait."""
    with drafting(environment.ledger(table), environment.workshop(table)) as draft:
        require_intact(draft)
        stack, request = (
            _corrected(error_stack(environment, table, draft.entry), corrections, draft.entry),
            None,
        )
        for name, state in draft.entry.syncs.items():
            if not state.error_stack:
                continue
            _, sync = _feeder(environment, table, name, None)
            design = _design(
                environment, name, sync, draft.entry, list(_remembered_columns(state).values()), None
            )
            # The stack holds protected values already.
            carried = tuple(replace(c, type=c.stored_type, protection=None) for c in design.shape.carried)
            rules = Rules(
                (*design.shape.columns, LINE), replace(design.shape, carried=carried), design.key, "divert"
            )
            rows = stack.filter(pc.equal(stack[own.SYNC], name))
            draft.set_state(name, replace(state, error_stack=()))
            feeds = list(
                _feeds_by_origin(
                    rows, [c.name for c in carried], {c.name for c in carried if c.type == pa.binary()}
                )
            )
            request = _load(draft, name, rules, feeds, (), activates=sync.activate.when == "auto") or request
        draft.commit()
        return request


def _corrected(stack: pa.Table, corrections: pa.Table, entry: Entry) -> pa.Table:
    """Records that the corrections leave out stay as they are, so an old export loses nothing."""
    if lacking := [name for name in stack.schema.names if name not in corrections.schema.names]:
        raise ConfigError(
            f"The corrections lack the column `{lacking[0]}`.", "Keep every column of the export."
        )
    corrections = conform(corrections, stack.schema)
    order = {record: index for index, record in enumerate(_identities(stack))}
    chosen = list(range(len(stack)))
    for index, record in enumerate(_identities(corrections)):
        if record not in order:
            raise DataError(
                f"The record from {record[1]} is not in the error stack; it may have been loaded already.",
                "Export the stack again. Nothing was loaded.",
            )
        chosen[order[record]] = len(stack) + index
    rows = pa.concat_tables([stack, corrections]).take(pa.array(chosen, pa.int64()))
    comma_marked = {c.stored_as for state in entry.syncs.values() for c in state.columns if "," in c.hint}
    for name in (name for name in stack.schema.names if name in comma_marked):
        typed = rows[name].filter(differing(rows, stack, [name]))
        if doubtful := typed.filter(pc.match_substring_regex(typed, r"^-?[1-9]\d{0,2}\.\d{3}$")):
            raise DataError(
                f"`{doubtful[0]}` in `{name}` may have a decimal point, or a thousands mark as in its file.",
                "Write it like 1500 or 1.5. Nothing was loaded.",
            )
    return rows.filter(pc.not_equal(pc.utf8_lower(rows[own.REASON].fill_null("")), DISCARD))


def _identities(rows: pa.Table) -> Iterator[tuple[str, str, int]]:
    """A file that was loaded twice may have put the same position on the stack twice."""
    counts: Counter[tuple[str, str]] = Counter()
    for pair in zip(rows[own.SYNC].to_pylist(), rows[own.POSITION].to_pylist(), strict=True):
        counts[pair] += 1
        yield (*pair, counts[pair])


def _feeds_by_origin(rows: pa.Table, names: list[str], binary: Collection[str]) -> Iterator[Feed]:
    positions = [position.rpartition(":") for position in rows[own.POSITION].to_pylist()]
    texts = conform(rows, pa.schema(dict.fromkeys(names, pa.string())))
    columns = [
        pa.array([text and bytes.fromhex(text) for text in values.to_pylist()], pa.binary())
        if name in binary
        else values
        for name, values in zip(names, texts.columns, strict=True)
    ]
    records, start = (
        pa.table([*columns, pa.array([int(line) for *_, line in positions], pa.int64())], [*names, "line"]),
        0,
    )
    for origin, group in groupby(positions, lambda position: position[0]):
        part = records.slice(start, len(list(group)))
        yield Feed(partial(iter, part.to_batches()), origin, is_file=True)
        start += len(part)


def _load(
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
    if (diverted := read_stack(draft.storage, result.diverted)) is not None:
        file = write_file(draft.storage, draft.folder, diverted.drop_columns(own.RECORD))
        draft.set_state(name, replace(state, error_stack=(*state.error_stack, *draft.keep([file]))))
    if not result.staged.rows:
        return None
    if not layout.key:
        return append(draft, name, result.staged.files, Portion(rules.shape.owner) if replaces else None)
    absent = tuple(
        column for column in layout.schema.names if column in lacking or column not in provided.names
    )
    load = Load(name, (result.staged,), absent)
    return (
        next(iter(load_and_activate(draft, load, each=False)), None)
        if activates
        else put_in_inbound(draft, load).info
    )


def _feeder(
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


def _remembered_columns(state: SyncState) -> dict[str, Column]:
    return {
        c.name: Column(c.name, parse_type(c.type), hint=c.hint, hidden=c.hidden)
        for c in state.columns
        if c.type
    }


def _design(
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
