"""`twin`: rows have changed when their twin row in another table has, such as items and their header."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.keys import positions_in
from lakemark.increments.fields import Fields
from lakemark.increments.following import follow
from lakemark.increments.window import Situation, Window
from lakemark.selection.filters import parse_filter
from lakemark.selection.mapping import parse_mapping
from lakemark.selection.relations import Relation
from lakemark.selection.tree import EVERYTHING, Predicate, Read, Within, all_of
from lakemark.sources.fetching import among, distinct, fetch
from lakemark.sources.strays import fixed_part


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
    narrowed = parse_filter(
        incremental.filter or "", twin, situation.clock.now.astimezone(situation.clock.zone)
    )
    fixed = fixed_part(incremental.filter, twin)

    def having_twin(where: Predicate) -> Predicate:
        return EVERYTHING if where == EVERYTHING else Within(own, Read(twin.relation, theirs, where))

    def as_own(keys: pa.Table) -> pa.Table:
        trimmed = (
            pc.utf8_rtrim(values, " ") if column.is_blank_padded else values
            for column, values in zip(theirs, keys.columns, strict=True)
        )
        return distinct(pa.table(list(trimmed), [column.name for column in own]))

    # Without the filter, since a twin that has changed so as to leave it takes its rows along.
    followed = follow(situation, window, Read(twin.relation, theirs))
    whole = having_twin(all_of(narrowed, window.from_start))
    answer = Window(
        lambda _: followed.advance,
        (whole,),
        from_start=whole,
        required=having_twin(fixed),
        grouped_by=own,
        start=window.start,
        bounds=window.bounds,
    )
    if followed.changed is None:
        return answer
    changed = as_own(followed.changed)

    def passing(where: Predicate) -> pa.Table:
        if where == EVERYTHING:
            return changed
        return as_own(
            fetch(situation.session, Read(twin.relation, theirs, all_of(where, among(theirs, changed))))
        )

    wanted, scope = passing(narrowed), changed
    if narrowed != fixed:
        # The rows of a twin that a date function has left behind are neither read nor deleted.
        left = changed.filter(positions_in(changed, passing(fixed), changed.schema.names) < 0)
        scope = distinct(pa.concat_tables([wanted, left]))
    # The very keys that were seen, and not the window again: a source may have moved on in between.
    return replace(answer, selections=(among(own, wanted),), complete=False, scopes=(scope,))
