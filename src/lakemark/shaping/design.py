"""Works out a sync's shape, key and table columns from its definition and the source's description."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

import pyarrow as pa

from lakemark.columns import own
from lakemark.columns.sql import holds, mentioned
from lakemark.columns.types import is_number, parse_type, storable_type, type_name
from lakemark.config.sync import Mode, SyncConfig
from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.lake.entry import Layout, SourceColumn, SyncState, TableColumn
from lakemark.names import find_name, match_name
from lakemark.selection.relations import Description
from lakemark.shaping.measures import images_for, measures_of, room_for_sums
from lakemark.shaping.names import stored_names
from lakemark.shaping.protection import Protector
from lakemark.shaping.shape import Carried, Lookup, Shape
from lakemark.sources.protocol import NO_VALUE_YET


@frozen
class Setting:
    """What a design depends on besides the sync's own definition."""

    stored: Layout
    state: SyncState
    protector: Protector
    lookups: Mapping[str, Lookup]
    owner: str | None
    #: Without a key, rows are added and not replaced.
    accumulates: bool
    reads_files: bool
    sends_plain_images: bool
    #: Source columns with values finer than their declared type can hold.
    as_text: frozenset[str] = frozenset()


@frozen
class Design:
    mode: Mode
    shape: Shape
    #: The key in stored names, without `_sync`. Only merge mode enforces it.
    key: tuple[str, ...]
    columns: tuple[TableColumn, ...]
    #: Columns whose type the table has to follow, even to a narrower one.
    retyped: frozenset[str]
    #: Stored columns that the user has since dropped.
    unwanted: frozenset[str]
    #: The source itself guarantees that the key is unique.
    key_is_declared: bool
    #: The source's columns, for the next run to compare with.
    remembered: tuple[SourceColumn, ...]
    takes_differences: bool

    @cached_property
    def layout(self) -> Layout:
        key = ((own.SYNC,) if self.shape.owner else ()) + self.key
        return Layout(self.columns, key if self.mode == "merge" else (), self.takes_differences)

    @property
    def adds_up(self) -> bool:
        """A row that is loaded twice would count twice."""
        return self.mode == "append" or self.layout.aggregates("sum")

    def carried(self, name: str) -> Carried | None:
        """The source column that a stored column is a plain copy of."""
        found = next((c for c in self.shape.carried if c.name == name and c.is_stored), None)
        return None if found is None or found.protection or name in self.shape.formulas else found


def design_sync(sync: SyncConfig, description: Description, setting: Setting) -> Design:
    carried, formulas = _carried_columns(sync, description, setting)
    names = {c.source.name: c.name for c in carried} | {c.name: c.name for c in carried}
    names |= {name: name for name in formulas}

    def stored(name: str) -> str:
        if name not in names and find_name(name, sync.drop_columns):
            raise ConfigError(
                f"`{name}` is in `drop_columns`, but the sync needs it.", "Take it out of that list."
            )
        return names[match_name(name, names, f"column in {description.relation}")]

    key = tuple(map(stored, description.key if sync.key is None else sync.key))
    mode = sync.mode or ("merge" if key else "append" if setting.accumulates else "snapshot")
    if mode == "merge" and not key:
        raise ConfigError(
            f"Merge mode needs a key, and {description.relation} has none.", "Name one with `key`."
        )
    measures = measures_of(sync, carried, key, {name: stored(name) for name in sync.measures or ()}, mode)
    types = {stored(name): parse_type(text) for name, text in sync.types.items()}
    protections = {stored(name): method for name, method in sync.protect.items()}
    record_mode = stored(name) if (name := sync.record_mode or description.record_mode) else None
    source_key = {names.get(name) for name in description.key}
    is_coarser = not source_key <= set(key) - set(formulas)
    images = (
        images_for(mode, measures, bool(source_key), is_coarser) if setting.sends_plain_images else "as_sent"
    )
    if sync.deleted_when and is_coarser and "sum" in measures.values() and not setting.sends_plain_images:
        raise ConfigError(
            "Under this `key`, one row that `deleted_when` marks would delete the sum of its whole group.",
            "Leave such rows out with `filter`.",
        )
    kept = (
        {*key, *measures}
        if images == "add"
        else set(names.values()) - ({record_mode} if mode == "merge" else set())
    )
    shape = Shape(
        carried=tuple(
            replace(
                c,
                type=c.type if c.name in formulas else types.get(c.name, c.type),
                protection=protections.get(c.name),
                is_stored=c.is_stored and c.name in kept,
            )
            for c in carried
        ),
        protector=setting.protector,
        formulas={name: sql for name, sql in formulas.items() if name in kept},
        lookups=setting.lookups,
        record_mode=record_mode,
        deleted_when=sync.deleted_when,
        images=images,
        summed=tuple(name for name, how in measures.items() if how == "sum"),
        extremes=tuple(name for name, how in measures.items() if how in ("min", "max")),
        stamps=((own.SYNCED_AT, own.ROW_NUMBER) if sync.stamp is True else sync.stamp) or None,
        stamped_at=datetime.now(UTC),
        owner=setting.owner,
    )
    _check_protections(sync, shape, protections, key, measures)
    columns = _table_columns(shape, types, measures, mode, setting)
    if sync.keep_when:
        every = {c.name: c for c in (*setting.stored.live, *columns)}
        holds(
            shape.under_both_names(Layout(tuple(every.values())).schema.empty_table()),
            sync.keep_when,
            "`keep_when`",
        )
    untyped = {column.stored_as for column in setting.state.columns if column.hint == NO_VALUE_YET}
    before = {column.name: column.stored_as for column in setting.state.columns if column.stored_as}
    given = {column.name for column in columns}
    # A column that the source no longer has is not unwanted: it keeps its values.
    still_there = {column.name for column in description.columns} | set(sync.drop_columns)
    unwanted = {
        name for source, name in before.items() if find_name(source, still_there) or source.startswith("=")
    }
    unwanted |= {
        column.name for column in setting.stored.columns if find_name(column.name, sync.drop_columns)
    }
    unwanted |= {column.name for column in setting.stored.columns if column.is_stamp}
    if setting.sends_plain_images:
        # A lake table loses a column only on purpose.
        unwanted |= set(before.values())
    return Design(
        mode=mode,
        shape=replace(shape, schema=Layout(columns).schema),
        key=key,
        columns=columns,
        retyped=frozenset(given & {*types, *untyped}),
        unwanted=frozenset(unwanted - given),
        key_is_declared=bool(source_key) and not is_coarser and not set(key) & set(formulas),
        remembered=_remembered(sync, description, shape, setting),
        takes_differences=setting.stored.takes_differences and bool(sync.record_mode),
    )


def _remembered(
    sync: SyncConfig, description: Description, shape: Shape, setting: Setting
) -> tuple[SourceColumn, ...]:
    names = {carried.source.name: carried.name for carried in shape.carried if carried.is_stored}
    protected = {carried.source.name for carried in shape.carried if carried.protection}
    renames, _ = _renames(sync.columns, list(names))
    found = [
        SourceColumn(
            c.name,
            type_name(c.type),
            names.get(c.name),
            c.hint,
            c.name in renames,
            c.name in setting.as_text,
            c.hidden,
            c.name == description.record_mode,
            c.name in description.key,
            c.name in protected,
        )
        for c in description.columns
    ]
    return (*found, *(SourceColumn(f"={name}", "", name) for name in shape.formulas))


def _carried_columns(
    sync: SyncConfig, description: Description, setting: Setting
) -> tuple[list[Carried], dict[str, str]]:
    every = [column.name for column in description.columns]
    remembered = [*(c.name for c in setting.state.columns), *(c.name for c in setting.stored.columns)]
    # Naming a column that the source has since dropped is no fault; a mistyped name would leak the column.
    dropped = {
        description.column(name).name
        for name in sync.drop_columns
        if find_name(name, every) or not find_name(name, remembered)
    }
    wanted = [
        c
        for c in description.columns
        if c.name not in dropped and (not c.hidden or c.name == description.record_mode)
    ]
    if not wanted:
        raise ConfigError(f"`drop_columns` leaves no column of {description.relation}.", "Keep at least one.")
    renames, formulas = _renames(sync.columns, [column.name for column in wanted])
    known = {
        column.name: column.stored_as
        for column in setting.state.columns
        if column.stored_as and not column.renamed
    }
    in_table = [column.name for column in setting.stored.columns]
    names = stored_names((renames.get(column.name, column.name) for column in wanted), known, in_table)
    carried = []
    for column in wanted:
        name = names[renames.get(column.name, column.name)]
        carried.append(
            Carried(
                column,
                name,
                pa.string() if column.name in setting.as_text else column.type,
                is_stored=not column.hidden,
            )
        )
    spelled = stored_names(formulas, {}, [*in_table, *names.values()])
    return carried, {spelled[name]: sql for name, sql in formulas.items()}


def _renames(columns: Mapping[str, str], available: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """An expression that is just a column's name renames that column."""
    renames: dict[str, str] = {}
    formulas = {}
    for name, sql in columns.items():
        original = find_name(sql.strip().strip('"'), available)
        if original and original not in renames and find_name(name, available) in (None, original):
            renames[original] = name
        else:
            formulas[name] = sql
    return renames, formulas


def _check_protections(
    sync: SyncConfig,
    shape: Shape,
    protections: Mapping[str, str],
    key: tuple[str, ...],
    measures: Mapping[str, str],
) -> None:
    sources = {carried.name for carried in shape.carried}
    for name, method in protections.items():
        if name in key and method != "hash":
            raise ConfigError(f"The key column `{name}` cannot be protected by `{method}`.", "Use `hash`.")
        if name in measures or name not in sources or name in shape.formulas:
            raise ConfigError(
                f"`{name}` is a measure or a formula, and cannot be protected.",
                "Protect plain source columns.",
            )
        spellings = [name, *(c.source.name for c in shape.carried if c.name == name)]
        for setting, condition in (("deleted_when", sync.deleted_when), ("keep_when", sync.keep_when)):
            if condition and mentioned(spellings, condition):
                raise ConfigError(
                    f"`{setting}` cannot see the protected column `{name}`.", "Use another column."
                )


def _table_columns(
    shape: Shape, types: Mapping[str, pa.DataType], measures: Mapping[str, str], mode: Mode, setting: Setting
) -> tuple[TableColumn, ...]:
    found = {c.name: c.stored_type for c in shape.carried if c.is_stored}
    sample = pa.schema([(c.name, c.stored_type) for c in shape.carried]).empty_table()
    found |= {
        field.name: types.get(field.name, storable_type(field.type))
        for field in shape.computed(sample).schema
    }
    for name, how in measures.items():
        if how in ("overwrite", "sum") and not is_number(found[name]):
            raise ConfigError(
                f"The measure `{name}` is of type {type_name(found[name])}, not a number.",
                f'Give it one, such as `types: {{{name}: "decimal(17,2)"}}`.',
            )
        if how == "sum" and name not in types:
            found[name] = room_for_sums(found[name])
    protections = {c.name: c.protection for c in shape.carried if c.protection}
    if setting.sends_plain_images and not shape.owner:
        # What a lake table has come to protect is then protected in the log of its copy too.
        copied = (c for c in shape.carried if c.source.hint and c.name not in shape.formulas)
        protections = {c.name: c.source.hint for c in copied} | protections
    columns = [
        TableColumn(name, type_name(kind), measures.get(name), protections.get(name))
        for name, kind in found.items()
    ]
    if shape.stamps:
        columns += [
            TableColumn(name, kind, is_stamp=True)
            for name, kind in zip(shape.stamps, ("timestamptz", "bigint"), strict=True)
        ]
    own_columns = {
        own.SYNC: shape.owner,
        own.FILE: mode == "append" and setting.reads_files,
        own.MODE: mode == "append" and shape.has_modes,
    }
    return (*columns, *(TableColumn(name, "string") for name, wanted in own_columns.items() if wanted))
