"""`change_documents`: SAP's CDHDR and CDPOS name the rows that changed, and those rows are read again."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.keys import positions_in
from lakemark.columns.texts import parse_texts
from lakemark.errors import ConfigError, SourceError
from lakemark.increments.fields import Fields
from lakemark.increments.following import follow
from lakemark.increments.window import Situation, Window
from lakemark.names import find_name
from lakemark.selection.relations import Column, Description, Relation
from lakemark.selection.tree import EVERYTHING, Compare, Predicate, Read, all_of
from lakemark.sources.fetching import among, distinct, fetch

_TABKEY_WIDTH = 70
#: Application servers buffer change numbers, so these rise only roughly.
_CHANGE_NUMBER_OVERLAP = 500_000
_CLIENT_NAMES = ("MANDT", "MANDANT", "CLIENT", "RCLNT")


def document_fields(situation: Situation) -> Fields:
    incremental = situation.incremental
    changes: dict[str, object]
    if incremental.via == "cdpos":
        overlap = _CHANGE_NUMBER_OVERLAP if incremental.overlap is None else incremental.overlap
        table, changes = "CDPOS", {"type": "field", "fields": ("CHANGENR",), "overlap": overlap}
    else:
        table, changes = "CDHDR", {"type": "concat", "fields": ("UDATE", "UTIME")}
    described = _beside(situation, table)
    return Fields.of(
        replace(situation, description=described, incremental=incremental.model_copy(update=changes))
    )


def documents_window(situation: Situation) -> Window:
    fields = document_fields(situation)
    followed_table, window = fields.situation.description, fields.window()
    items = followed_table if situation.incremental.via == "cdpos" else _beside(situation, "CDPOS")
    table_name = _bare_name(situation.description)
    own_items = all_of(_of_class(situation, items), Compare(items.column("TABNAME"), "=", table_name))
    key = [situation.description.column(name) for name in situation.description.key or situation.key]
    _check_widths(key, table_name)
    if followed_table is items:
        read = Read(items.relation, (items.column("TABKEY"),), own_items)
    else:
        identity = tuple(map(followed_table.column, ("OBJECTID", "CHANGENR")))
        read = Read(followed_table.relation, identity, _of_class(situation, followed_table))
    followed = follow(situation, window, read)
    everything = Window(
        lambda _: followed.advance, grouped_by=tuple(key), start=window.start, bounds=window.bounds
    )
    if followed.changed is None:
        return everything
    if followed_table is items:
        scopes = _decoded(situation, key, followed.changed.column(0))
    else:
        scopes = _from_headers(
            situation, key, distinct(followed.changed), Read(items.relation, (), own_items), items
        )
    if scopes is None:
        return everything
    scopes = _without_overlap(scopes)
    selections = tuple(
        among([situation.description.column(name) for name in scope.schema.names], scope) for scope in scopes
    )
    return replace(everything, selections=selections, complete=False, scopes=tuple(scopes))


def _from_headers(
    situation: Situation, key: list[Column], headers: pa.Table, own_items: Read, items: Description
) -> list[pa.Table] | None:
    document = tuple(map(items.column, ("OBJECTID", "CHANGENR")))
    where = all_of(own_items.where, among(document, headers))
    found = fetch(
        situation.session, replace(own_items, columns=(*document, items.column("TABKEY")), where=where)
    )
    scopes = _decoded(situation, key, found.column(2))
    # A creation or deletion may have a header and no item. Its object is then usually the first key field.
    names = headers.schema.names
    silent = headers.filter(
        positions_in(headers, found.select([0, 1]).rename_columns(names).cast(headers.schema), names) < 0
    )
    leading = next((column for column in key if not _is_client(column)), None)
    if scopes is None or leading is None or not situation.incremental.object_class:
        return scopes
    objects = pc.utf8_rtrim(silent.column(0).cast(pa.string()), " ")
    objects = objects.filter(pc.less_equal(pc.utf8_length(objects), leading.length or 90))
    return [distinct(pa.table({leading.name: parse_texts(objects, leading.type)})), *scopes]


def _decoded(situation: Situation, key: list[Column], table_keys: pa.ChunkedArray) -> list[pa.Table] | None:
    """TABKEY holds the key fields side by side at their full widths. None if some key cannot be known."""
    table_keys = pc.utf8_rtrim(table_keys.unique().drop_null(), " ")
    if sum(column.length or 0 for column in key) <= _TABKEY_WIDTH:
        return [_cut(table_keys, key)]
    is_guid = pc.match_substring_regex(table_keys, "^[0-9A-F]{32}$")
    guids = table_keys.filter(is_guid)
    long_keys = _long_keys(situation, guids) if len(guids) else guids
    if long_keys is None:
        return None
    # A key that was just cut off still gives its leading fields.
    ends = [sum(column.length or 0 for column in key[: index + 1]) for index in range(len(key))]
    leading = [column for column, end in zip(key, ends, strict=True) if end <= _TABKEY_WIDTH]
    cut_off = table_keys.filter(pc.invert(is_guid))
    if len(cut_off) and all(map(_is_client, leading)):
        return None
    return [*([_cut(cut_off, leading)] if len(cut_off) else []), _cut(long_keys, key)]


def _long_keys(situation: Situation, guids: pa.Array) -> pa.Array | None:
    try:
        lookup = _beside(situation, "CDPOS_UID")
    except (ConfigError, SourceError):
        return None
    columns = (lookup.column("KEYGUID"), lookup.column("TABKEY"))
    found = fetch(
        situation.session,
        Read(lookup.relation, columns, among(columns[:1], pa.table([guids], names=["guid"]))),
    )
    return found.column(1).combine_chunks() if len(found.column(0).unique()) == len(guids) else None


def _cut(table_keys: pa.Array, key: list[Column]) -> pa.Table:
    values, start = {}, 0
    for column in key:
        end = start + (column.length or _TABKEY_WIDTH)
        values[column.name] = parse_texts(
            pc.utf8_rtrim(pc.utf8_slice_codeunits(table_keys, start, end), " "), column.type
        )
        start = end
    return distinct(pa.table(values))


def _without_overlap(scopes: list[pa.Table]) -> list[pa.Table]:
    """Each scope names the columns of those before it and more. No row may be read through two of them."""
    kept: list[pa.Table] = []
    for scope in scopes:
        for wider in kept:
            scope = scope.filter(positions_in(scope, wider, wider.schema.names) < 0)
        if len(scope):
            kept.append(scope)
    return kept


def _check_widths(key: list[Column], table: str) -> None:
    if not key:
        raise ConfigError(f"Change documents name rows by key, and {table} has none.", "Name it with `key`.")
    if unknown := [column.name for column in key[:-1] if not column.length]:
        raise ConfigError(
            f"CDPOS-TABKEY cannot be cut into fields, because `{unknown[0]}` has no declared width.",
            "Sync a table or view that declares its key columns like varchar(10).",
        )


def _is_client(column: Column) -> bool:
    return column.native_type == "CLNT" or bool(find_name(column.name, _CLIENT_NAMES))


def _of_class(situation: Situation, table: Description) -> Predicate:
    object_class = situation.incremental.object_class
    return Compare(table.column("OBJECTCLAS"), "=", object_class) if object_class else EVERYTHING


def _bare_name(description: Description) -> str:
    return (description.relation.object or "").rpartition(".")[2].strip('"').upper()


def _beside(situation: Situation, name: str) -> Description:
    schema, dot, _ = (situation.description.relation.object or "").rpartition(".")
    return situation.session.describe(Relation(f"{schema}{dot}{name}"))
