"""`twin`: rows have changed when their twin row in another table has, such as items and their header."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.increments.fields import Fields
from lakemark.increments.following import follow
from lakemark.increments.window import Situation, Window
from lakemark.selection.filters import parse_filter
from lakemark.selection.mapping import parse_mapping
from lakemark.selection.relations import Relation
from lakemark.selection.tree import EVERYTHING, Predicate, Read, Within, all_of
from lakemark.sources.fetching import among, distinct


def twin_fields(situation: Situation) -> Fields:
    twin = situation.session.describe(Relation(situation.incremental.table))
    return Fields.of(replace(situation, description=twin))


def twin_window(situation: Situation) -> Window:
    incremental = situation.incremental
    fields = twin_fields(situation)
    twin, window = fields.situation.description, fields.window()
    pairs = parse_mapping(incremental.mapping or "", incremental.table or "")
    own = tuple(situation.description.column(name) for name, _ in pairs)
    theirs = tuple(twin.column(name) for _, name in pairs)
    today = situation.clock.now.astimezone(situation.clock.zone).date()
    narrowed = parse_filter(incremental.filter, twin, today) if incremental.filter else EVERYTHING

    def having_twin(where: Predicate) -> Predicate:
        return EVERYTHING if where == EVERYTHING else Within(own, Read(twin.relation, theirs, where))

    followed = follow(situation, window, Read(twin.relation, theirs, narrowed))
    whole = having_twin(all_of(narrowed, window.from_start))
    answer = Window(
        lambda _: followed.advance,
        (whole,),
        from_start=whole,
        grouped_by=own,
        start=window.start,
        bounds=window.bounds,
    )
    if followed.changed is None:
        return answer
    trimmed = (
        pc.utf8_rtrim(values, " ") if column.is_blank_padded else values
        for column, values in zip(theirs, followed.changed.columns, strict=True)
    )
    changed = distinct(pa.table(list(trimmed), [column.name for column in own]))
    # The very keys that were seen, and not the window again: a source may have moved on in between.
    return replace(answer, selections=(among(own, changed),), complete=False, scopes=(changed,))
