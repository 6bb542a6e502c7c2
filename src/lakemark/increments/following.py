"""Following the watermark of another table than the one that is synced."""

from dataclasses import replace

import pyarrow as pa

from lakemark.columns.texts import parse_texts
from lakemark.frozen import frozen
from lakemark.increments.gauge import Gauge, Readings
from lakemark.increments.scales import DAY, TimeScale
from lakemark.increments.window import Advance, Situation, Window
from lakemark.selection.relations import Relation
from lakemark.selection.tree import EVERYTHING, Read, all_of
from lakemark.sources.fetching import batches
from lakemark.sources.protocol import Session

#: Beyond this many changed keys, reading everything is quicker, and memory stays bounded.
_MOST_KEYS = 1_000_000
_DAYS_BACK = (2, 100)


@frozen
class Followed:
    advance: Advance
    #: The wanted columns of the rows that changed. None if everything has to be read.
    changed: pa.Table | None = None


def follow(situation: Situation, window: Window, read: Read) -> Followed:
    """Read the other table's window now, so that its marks are never ahead of the rows that follow them."""
    session, gauge, readings = situation.session, window.gauge, Readings()
    if gauge is None:
        return Followed(window.advance(readings))
    if not situation.position:
        return Followed(window.advance(_highest(session, gauge, read.relation)))
    schema = pa.schema([(column.name, column.type) for column in read.columns])
    changed, count = [schema.empty_table()], 0
    columns = tuple(dict.fromkeys((*read.columns, *gauge.columns)))
    for batch in batches(
        session, replace(read, columns=columns, where=all_of(read.where, *window.selections))
    ):
        gauge.measure(batch, readings)
        if (count := count + len(batch)) <= _MOST_KEYS:
            changed.append(pa.table([parse_texts(batch[field.name], field.type) for field in schema], schema))
    return Followed(window.advance(readings), pa.concat_tables(changed) if count <= _MOST_KEYS else None)


def _highest(session: Session, gauge: Gauge, relation: Relation) -> Readings:
    """A first load needs only the marks, and the other table may hold years of rows. So look at recent ones first."""
    readings = Readings()
    for track in gauge.tracks:
        scale, bound = track.scale, track.bound
        steps = [days * DAY for days in _DAYS_BACK] if isinstance(scale, TimeScale) else [0]
        for where in [*(scale.at_least(bound - step) for step in steps if bound is not None), EVERYTHING]:
            for batch in batches(session, Read(relation, scale.columns, where)):
                Gauge((track,)).measure(batch, readings)
            if scale.name in readings.highs:
                break
    return replace(readings, blank=0)
