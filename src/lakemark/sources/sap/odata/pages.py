"""One reply's entities as Arrow columns."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from lakemark.frozen import frozen
from lakemark.sources.replies import Reply, text_column
from lakemark.sources.sap.odata.gateway import not_odata, resolved
from lakemark.sources.sap.odata.metadata import Property
from lakemark.sources.sap.odata.values import decode

Entry = dict[str, Any]

#: The types that are not JSON strings. With `IEEE754Compatible`, V4 too quotes decimals and 64-bit integers.
_UNQUOTED = {"Boolean", "Byte", "SByte", "Int16", "Int32"}
_V4_UNQUOTED = _UNQUOTED | {"Single", "Double"}
_LIST_OPENING = re.compile(rb'"(?:results|value)"\s*:\s*\[\s*(?P<entity>\{)\s*(?P<name>"[@\w][@\w.]*")')
_V2_LINKS = ("__next", "__delta")
_V4_LINKS = ("@odata.nextLink", "@odata.deltaLink", "@nextLink", "@deltaLink")


@frozen
class Page:
    rows: pa.RecordBatch
    next: str | None = None
    delta: str | None = None


def read_page(reply: Reply, properties: Sequence[Property], v4: bool) -> Page:
    if (parts := _lines_and_envelope(reply, v4)) is not None:
        # Arrow stops at a number where it expects a string, and so never reads a decimal through a float.
        with suppress(pa.ArrowInvalid):
            return Page(_parsed(parts[0], properties, v4), *_links(reply, parts[1], v4))
    entries, links = read_entries(reply, v4)
    return Page(as_rows(entries, properties), *links)


def _lines_and_envelope(reply: Reply, v4: bool) -> tuple[bytes, Entry] | None:
    """Arrow reads one object a line, so cut the list out of the reply and break it between entities.

    They are found by the name that the first one starts with. Its quotes cannot occur inside a string,
    and any other wrong cut leaves JSON that does not parse.
    """
    body = reply.body
    if not (opening := _LIST_OPENING.search(body, 0, 2**16)):
        return None
    start, end = opening.start("entity"), body.rfind(b"]")
    match replace(reply, body=body[:start] + body[end:]).json():
        case {"value": []} as envelope if v4:
            pass
        case {"d": {"results": []} as envelope} if not v4:
            pass
        case _:
            return None
    lines = body[start:end].replace(b"\n", b" ").replace(b"\r", b" ")
    if between := re.search(rb"\}\s*,\s*(\{\s*" + re.escape(opening["name"]) + b")", lines):
        lines = lines.replace(between[0], b"}\n" + between[1])
    return lines, envelope


def _parsed(lines: bytes, properties: Sequence[Property], v4: bool) -> pa.RecordBatch:
    members: dict[str, Any] = {}
    for each in properties:
        *outer, last = each.path
        level = members
        for name in outer:
            level = level.setdefault(name, {})
        level[last] = each.column.type if each.edm in (_V4_UNQUOTED if v4 else _UNQUOTED) else pa.string()
    table = pyarrow.json.read_json(
        pa.BufferReader(lines),
        pyarrow.json.ReadOptions(use_threads=False),
        pyarrow.json.ParseOptions(pa.schema(_struct(members)), unexpected_field_behavior="ignore"),
    )
    # Arrow's parser passes on bytes that are not UTF-8.
    table.validate(full=True)
    entities = table.to_struct_array().combine_chunks()
    return pa.record_batch({p.name: decode(pc.struct_field(entities, p.path), p) for p in properties})


def _struct(members: dict[str, Any]) -> pa.DataType:
    return pa.struct(
        {name: _struct(kind) if isinstance(kind, dict) else kind for name, kind in members.items()}
    )


def read_entries(reply: Reply, v4: bool) -> tuple[list[Entry], tuple[str | None, str | None]]:
    """The entities as parsed JSON, and the next and delta links."""
    match reply.json():
        case {"value": list(entries)} as envelope if v4:
            pass
        case {"d": {"results": list(entries)} as envelope} if not v4:
            # Deletes listed apart have no place in the order. Entities show the present, so they go last.
            entries = [*({**each, "@removed": {}} for each in envelope.get("__deleted", [])), *entries]
        case _:
            raise not_odata(reply)
    if not all(isinstance(entry, dict) for entry in entries):
        raise not_odata(reply)
    return entries, _links(reply, envelope, v4)


def is_tombstone(entry: Entry) -> bool:
    return (
        "@removed" in entry
        or "@odata.removed" in entry
        or entry.get("__metadata", {}).get("deleted") is True
        or entry.get("@odata.context", "").endswith("$deletedEntity")
    )


def as_rows(entries: Sequence[Entry], properties: Sequence[Property]) -> pa.RecordBatch:
    columns = {}
    for each in properties:
        values: Sequence[Any] = entries
        for name in each.path:
            values = [value.get(name) if isinstance(value, dict) else None for value in values]
        columns[each.name] = decode(text_column(values, each.name), each)
    return pa.record_batch(columns)


def _links(reply: Reply, envelope: Entry, v4: bool) -> tuple[str | None, str | None]:
    links = [envelope.get(name) for name in (_V4_LINKS if v4 else _V2_LINKS)]
    following, delta = (next(filter(None, links[start::2]), None) for start in (0, 1))
    return resolved(reply, following), resolved(reply, delta)
