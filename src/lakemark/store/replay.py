"""Turns change-log images back into records: forwards to rebuild a table, backwards to undo requests."""

from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns import own
from lakemark.columns.types import with_column
from lakemark.lake.entry import Layout
from lakemark.lake.images import flip_signs
from lakemark.store.activation import Changes, activate
from lakemark.store.draft import Draft
from lakemark.store.restaging import restage


def _image_schema(layout: Layout) -> pa.Schema:
    return pa.schema([*own.LOG_FIELDS, *layout.schema])


def replay(draft: Draft, through: int, request: int | None) -> None:
    """Make the active files what the log says they were after request `through`."""
    entry = draft.entry
    files = [file for file in entry.log if file.requests[0] <= through]
    staged = restage(
        draft, "replaying", files, _image_schema(entry.layout), partial(_forwards, entry.baseline, through)
    )
    draft.update(files=())
    activate(draft, [staged], request, aggregate=False)


def _forwards(baseline: int, through: int, images: pa.Table) -> pa.Table:
    """Images before the baseline are of an earlier key, and add up to nothing."""
    requests = images[own.REQUEST]
    return images.filter(pc.and_(pc.greater_equal(requests, baseline), pc.less_equal(requests, through)))


def undo(draft: Draft, first: int, request: int) -> Changes:
    """Give every key the state that it had before request `first`, and log that under `request`."""
    layout = draft.entry.layout
    files = [file for file in reversed(draft.entry.log) if file.requests[1] >= first]
    staged = restage(
        draft, "undoing", files, _image_schema(layout), partial(_backwards, first, layout.negated)
    )
    return activate(draft, [staged], request, aggregate=False)


def _backwards(first: int, negated: list[str], images: pa.Table) -> pa.Table:
    """In reverse order the earliest image of a key comes last, and wins."""
    wanted = pc.and_(pc.greater_equal(images[own.REQUEST], first), pc.not_equal(images[own.MODE], own.AFTER))
    images = flip_signs(images.take(pc.indices_nonzero(wanted)[::-1]), negated)
    return with_column(
        images, own.MODE, pc.if_else(pc.equal(images[own.MODE], own.NEW), own.DELETE, own.AFTER)
    )


def delete_all(draft: Draft) -> None:
    """Empty a keyed table as a logged request, before its key or its mode changes."""
    entry = draft.entry
    keys = pa.schema([entry.layout.schema.field(name) for name in entry.layout.key])
    changes = activate(
        draft, [restage(draft, "deleting", entry.files, keys, _as_deletes)], entry.last_request + 1
    )
    if changes.rows:
        draft.open_request("activation", "done", changes.rows, deleted=changes.deleted)
    draft.update(baseline=draft.entry.last_request + 1, layout=replace(entry.layout, key=()))


def _as_deletes(keys: pa.Table) -> pa.Table:
    return keys.append_column(own.MODE, pa.repeat(own.DELETE, len(keys)))
