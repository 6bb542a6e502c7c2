"""Deltas of ordinary services, which list changed entities and tombstones and not a queue's records."""

import re
from base64 import b64encode
from urllib.parse import unquote

import pyarrow as pa

from lakemark.errors import SourceError
from lakemark.sources.replies import Reply
from lakemark.sources.sap.odata.feed import Feed
from lakemark.sources.sap.odata.gateway import not_odata
from lakemark.sources.sap.odata.pages import Entry, Page, as_rows, is_tombstone, read_entries
from lakemark.sources.sap.odata.record_modes import RECORD_MODE
from lakemark.sources.sap.odata.values import literal

_KEY_PART = re.compile(r"(?:(\w+)=)?(?:(\w*)'((?:[^']|'')*)'|([^,')]+))[,)]")


def changed_entities(feed: Feed, reply: Reply) -> Page:
    entries, links = read_entries(reply, feed.entity_set.v4)
    live: set[str] = set()
    modes = []
    for index, entry in enumerate(entries):
        gone = is_tombstone(entry)
        entry = _key_from_address(feed, entry, reply) | entry
        entries[index], key = entry, str([entry[name] for name in feed.entity_set.key])
        # Some services list a key's tombstone after the entity that has since taken that key.
        # And V4 may send only the properties that changed. In both cases the entity itself knows.
        if key in live if gone else any(each.path[0] not in entry for each in feed.properties):
            present = _present(feed, entry)
            entries[index], gone = present or entry, present is None
        if not gone:
            live.add(key)
        modes.append("D" if gone else "")
    rows = as_rows(entries, feed.properties)
    return Page(rows.append_column(RECORD_MODE, pa.array(modes, pa.string())), *links)


def _key_from_address(feed: Feed, entry: Entry, reply: Reply) -> Entry:
    """The key in `Set('4711')` or `Set(Order='4711',Item=10)`, spelt as in an entity."""
    key = feed.entity_set.key
    if all(name in entry for name in key):
        return {}
    address = entry.get("@id") or entry.get("@odata.id") or entry.get("__metadata", {}).get("uri")
    inside = unquote(address or entry.get("id") or "").partition(f"{feed.entity_set.name}(")[2]
    values = {}
    for name, prefix, quoted, bare in _KEY_PART.findall(inside):
        name = name or key[0]
        if prefix in ("binary", "X") and not feed.entity_set.v4:
            quoted = b64encode(bytes.fromhex(quoted)).decode()
        values[name] = re.sub(r"^([-\d.]+)[LlMmDdFf]$", r"\1", bare) or quoted.replace("''", "'")
    if set(values) != set(key):
        raise not_odata(reply)
    return values


def _present(feed: Feed, entry: Entry) -> Entry | None:
    """The entity as it is now, unless it is gone or outside the filter."""
    declared = feed.entity_set
    key = [declared.properties[name] for name in declared.key]
    values = as_rows([entry], key).to_pylist()[0]
    same = " and ".join(f"{part.name} eq {literal(values[part.name], part, declared.v4)}" for part in key)
    reply = feed.get(feed.link(also=same))
    found, _ = read_entries(reply, declared.v4)
    if len(found) > 1:
        raise SourceError(
            f"{declared.name} sent part of a changed entity, and ignores the filter that asks for the rest.",
            "Read it without `incremental: {type: delta}`.",
        )
    return found[0] if found else None
