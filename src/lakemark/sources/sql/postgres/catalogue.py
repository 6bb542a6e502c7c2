"""Questions to PostgreSQL's catalogue, and its types as Arrow's."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from lakemark.selection.relations import Column
from lakemark.sources.sql.catalogue import Entry, Link, Shape, decimal_or_text
from lakemark.sources.sql.postgres.connections import Connections

_TYPES = {
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "oid": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "timestamp without time zone": pa.timestamp("us"),
    "timestamp with time zone": pa.timestamp("us", "UTC"),
}
_MONEY_DIGITS = 19

_ENTRIES = """
SELECT nspname, relname, pg_table_is_visible(c.oid),
       CASE WHEN relkind IN ('v', 'm') THEN 'view' ELSE 'table' END,
       coalesce(obj_description(c.oid, 'pg_class'), '')
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND {which}"""
_OF_USERS = "nspname !~ '^pg_' AND nspname <> 'information_schema' AND NOT relispartition"
# A domain stands for its base type, which may be a domain again.
_COLUMNS = """
WITH RECURSIVE typed AS (
    SELECT attnum, atttypid AS type, atttypmod AS modifier FROM pg_attribute
    WHERE attrelid = {table} AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, typbasetype, typtypmod FROM typed JOIN pg_type ON oid = type AND typtype = 'd')
SELECT attname, format_type(type, modifier), NOT attnotnull, coalesce(col_description(attrelid, attnum), ''),
       (SELECT array_position(conkey, attnum) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p'),
       EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indkey[0] = attnum AND indisvalid),
       (SELECT reltuples::bigint FROM pg_class WHERE oid = attrelid)
FROM typed JOIN pg_attribute USING (attnum)
WHERE attrelid = {table} AND (SELECT typtype FROM pg_type WHERE oid = type) <> 'd' ORDER BY attnum"""
_LINKS = """
WITH named AS (
    SELECT c.oid, CASE WHEN pg_table_is_visible(c.oid) THEN '' ELSE nspname || '.' END || relname AS name
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace)
SELECT child.name, ours.attname, parent.name, theirs.attname, conname, position
FROM pg_constraint CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY pair(our, their, position)
JOIN named child ON child.oid = conrelid
JOIN named parent ON parent.oid = confrelid
JOIN pg_attribute ours ON (ours.attrelid, ours.attnum) = (conrelid, our)
JOIN pg_attribute theirs ON (theirs.attrelid, theirs.attnum) = (confrelid, their)
WHERE contype = 'f' AND conparentid = 0 ORDER BY 1, 5, 6"""


def entries(connections: Connections, quoted_names: Sequence[str]) -> list[Entry]:
    names = ", ".join(f"lower({name}::name)" for name in quoted_names)
    which = f"lower(relname) IN ({names})" if names else _OF_USERS
    return [Entry(*row) for row in connections.query(_ENTRIES.format(which=which))]


def table_shape(connections: Connections, regclass: str) -> Shape:
    columns, key, indexed, estimate = [], {}, [], -1
    for row in connections.query(_COLUMNS.format(table=regclass)):
        name, native_type, nullable, label, key_position, leads_index, estimate = row
        columns.append(replace(_column(connections, name, native_type), nullable=nullable, label=label))
        if key_position:
            key[key_position] = name
        if leads_index:
            indexed.append(name)
    in_order = tuple(key[position] for position in sorted(key))
    return Shape(tuple(columns), in_order, tuple(indexed), estimate if estimate >= 0 else None)


def result_columns(connections: Connections, select: str) -> tuple[Column, ...]:
    """The driver hides type modifiers, and gives the sizes that it worked out from them."""
    fields, _ = connections.answer(f"{select} LIMIT 0")
    [names] = connections.query(
        f"SELECT ARRAY[{', '.join(f'format_type({f.type_code}, NULL)' for f in fields)}]"
    )
    columns = []
    for field, name in zip(fields, names[0], strict=True):
        if name == "numeric" and field.precision is not None and field.precision <= 1000:
            # The scale is a signed number of 11 bits.
            name += f"({field.precision},{(field.scale ^ 1024) - 1024})"
        elif name in ("character", "character varying") and field.internal_size > 0:
            name += f"({field.internal_size})"
        columns.append(_column(connections, field.name, name))
    return tuple(columns)


def links(connections: Connections) -> list[Link]:
    return [Link(*row) for row in connections.query(_LINKS)]


def _column(connections: Connections, name: str, native_type: str) -> Column:
    if digits := re.fullmatch(r"numeric\((\d+),(-?\d+)\)", native_type):
        return Column(name, decimal_or_text(int(digits[1]), int(digits[2])), native_type)
    if length := re.fullmatch(r"character(?: varying)?\((\d+)\)", native_type):
        return Column(name, pa.string(), native_type, length=int(length[1]))
    if native_type == "money":
        [(scale,)] = connections.query("SELECT scale(0::money::numeric)")
        return Column(name, pa.decimal128(_MONEY_DIGITS, scale), native_type)
    return Column(name, _TYPES.get(re.sub(r"\(\d\)", "", native_type), pa.string()), native_type)
