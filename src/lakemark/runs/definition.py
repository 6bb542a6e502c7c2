"""Notices that a sync's definition has changed, and decides whether a reload would lose nothing."""

from datetime import timedelta
from hashlib import sha256

from lakemark.columns.sql import mentioned
from lakemark.config.project import LAKE_SOURCE
from lakemark.errors import Refused
from lakemark.frozen import frozen
from lakemark.increments.scales import is_wall_form
from lakemark.increments.start_point import VARIABLE
from lakemark.lake.entry import LOST_WATERMARK
from lakemark.runs.survey import Survey
from lakemark.selection.relations import Relation
from lakemark.sources.strays import fixed_filter

_TODAY_IN_SQL = ("current_date", "current_timestamp", "localtimestamp", "now", "today")
_ZONE = "time zone"
_OFFSET = "time zone of the watermark"
#: The overlap of a zoneless time covers a clock that steps back this many minutes.
_AUTUMN_STEP = 60


@frozen
class Restart:
    """A run that sets the saved watermark aside."""

    reason: str
    #: The sync's rows give way to what is read. Otherwise what is read is merged with them.
    replaces: bool


def digest(*values: object) -> str:
    return sha256(repr(values).encode()).hexdigest()[:16]


def definition_of(survey: Survey) -> dict[str, str]:
    """Digests, since a query or a filter may hold a secret. What has no bearing on the rows is left out."""
    sync, shape = survey.sync, survey.design.shape
    variables = [pair for pair in survey.description.relation.variables if pair[0] != VARIABLE]
    joins = [(join.table, join.mapping) for join in sync.join]
    increment = None if survey.uses_delta else sync.incremental
    protections = sorted(
        (carried.name, carried.protection) for carried in shape.carried if carried.protection
    )
    folds = {c.name: c.aggregation for c in survey.design.columns if c.aggregation not in (None, "overwrite")}
    deciding = _deciding_sql(survey)
    needed = shape.narrowed(shape.schema.names) if shape.images == "add" else shape
    return {
        "source": digest(
            survey.source.identity(sync), sync.kind, sync.context, joins, sync.inputs, sync.output
        ),
        "filter": digest(sync.filter, sorted(variables)),
        "increment": digest(
            increment and increment.model_dump_json(exclude={"overlap", "snapshots"}, exclude_defaults=True)
        ),
        "transformation": digest(
            sorted(shape.formulas.items()),
            (shape.record_mode, shape.deleted_when, sorted(folds.items())),
            protections and (protections, shape.protector.derived("definition")),
        ),
        "looked-up table": digest(
            [shape.lookups[name].request for name in mentioned(shape.lookups, deciding)]
        ),
        "date": digest(survey.today if _follows_the_date(survey, deciding) else None),
        _ZONE: digest(survey.description.session_zone if _depends_on_zone(survey) else None),
        _OFFSET: str((survey.now.utcoffset() or timedelta()) // timedelta(minutes=1)),
        LOST_WATERMARK: "",
        "key": digest(_key_form(survey)),
        "set of columns": digest(sorted((c.name, str(c.type)) for c in needed.carried)),
    }


def _depends_on_zone(survey: Survey) -> bool:
    """The source works out the rows, or their watermark values, in its session's zone."""
    description, incremental = survey.description, survey.sync.incremental
    if description.session_zone is None or incremental is None:
        return description.follows_zone
    twin = incremental.table and survey.session.describe(Relation(incremental.table))
    return bool(description.follows_zone or incremental.sql or (twin and twin.follows_zone))


def _has_moved_west(survey: Survey, before: str, now: str) -> bool:
    """New rows may then be stamped below a zoneless watermark."""
    state = survey.state
    if survey.uses_delta or not survey.sync.incremental or int(before) - int(now) <= _AUTUMN_STEP:
        return False
    marks = (mark for mark in state.position.values() if isinstance(mark, dict))
    return bool(state.partial) or any(is_wall_form(mark["form"]) for mark in marks if "form" in mark)


def _deciding_sql(survey: Survey) -> str:
    """What has to come out for a before image as it did for its row, or the image would hit another."""
    shape, design = survey.design.shape, survey.design
    if not survey.session.sends_plain_images or design.mode != "merge":
        return ""
    formulas = [sql for name, sql in shape.formulas.items() if shape.images == "add" or name in design.key]
    return "\n".join([*formulas, shape.deleted_when or ""])


def _follows_the_date(survey: Survey, deciding: str) -> bool:
    filters_images = survey.session.sends_plain_images and survey.design.mode == "merge"
    return bool(mentioned(_TODAY_IN_SQL, deciding)) or (
        filters_images and survey.filter(survey.sync.filter) != fixed_filter(survey.sync, survey.description)
    )


def _key_form(survey: Survey) -> list[object]:
    """Empty where the key is stored just as the source gives it."""
    shape, key = survey.design.shape, survey.design.layout.key
    secret = shape.protector.derived("definition")
    changed = [c for c in shape.carried if c.name in key and (c.protection or c.type != c.source.type)]
    return [
        *((c.name, str(c.type), c.protection and secret) for c in changed),
        *(
            c.source.hint
            for c in shape.carried
            if c.name in key and c.source.hint and survey.session.sends_plain_images
        ),
        *(shape.formulas[name] for name in key if name in shape.formulas),
    ]


def _is_derived(survey: Survey) -> bool:
    """It can be built again from the lake table that it reads. Gathered images of a change log cannot."""
    return survey.sync.source == LAKE_SOURCE and not (
        survey.design.mode == "append" and survey.description.key
    )


def mirrors_source(survey: Survey) -> bool:
    """The table holds what the source holds and nothing else, so a reload cannot lose anything."""
    sync = survey.sync
    if survey.design.mode == "snapshot" or _is_derived(survey):
        return True
    deletes = sync.deletes != "never" and (survey.session.shows_deletes or sync.deletes is not None)
    return (
        survey.design.mode == "merge"
        and deletes
        and not sync.keep_when
        and not survey.design.layout.aggregates("sum", "min", "max")
    )


def _deletes_what_is_gone(survey: Survey) -> bool:
    is_window = survey.sync.incremental and survey.sync.incremental.type == "window"
    return mirrors_source(survey) and not (is_window and survey.sync.deletes is None)


def changed_parts(survey: Survey) -> list[str]:
    saved = survey.state.definition
    changed = {
        part: value for part, value in definition_of(survey).items() if saved.get(part, value) != value
    }
    if _OFFSET in changed and (
        _ZONE in changed or not _has_moved_west(survey, saved[_OFFSET], changed[_OFFSET])
    ):
        del changed[_OFFSET]
    return list(changed)


def key_has_changed(survey: Survey) -> bool:
    """Its columns, or the form in which their values are stored."""
    stored, wanted = ({*layout.key} - {"_sync"} for layout in (survey.entry.layout, survey.design.layout))
    return bool(survey.entry.layout.columns) and (
        stored != wanted or (bool(wanted) and "key" in changed_parts(survey))
    )


def renamed_columns(survey: Survey) -> dict[str, str]:
    """Each new stored name, by the former one."""
    names = {c.name: c.stored_as for c in survey.design.remembered if c.type and c.stored_as}
    return {
        column.stored_as: names[column.name]
        for column in survey.state.columns
        if column.stored_as and names.get(column.name, column.stored_as) != column.stored_as
    }


def restart_for_change(survey: Survey) -> Restart | None:
    state, design = survey.state, survey.design
    if key_has_changed(survey):
        # Leaving merge mode gives up the change log, and entering it the rows that a key would not tell apart.
        stays_keyed = survey.entry.layout.key and design.layout.key
        if survey.entry.files and not (
            mirrors_source(survey) and stays_keyed and len(survey.entry.syncs) < 2
        ):
            raise _refusal(survey, "key or mode")
        return Restart("the key or mode has changed", replaces=True)
    changed = [part for part in changed_parts(survey) if part != "key"]
    if (
        renamed_columns(survey)
        and (survey.entry.files or survey.entry.waiting)
        and not mirrors_source(survey)
    ):
        raise _refusal(survey, "name of a column")
    if not (state.definition or design.shape.owner) and set(survey.entry.syncs) - {survey.name}:
        # The rows are those of a sync that has been renamed or replaced.
        changed = ["source"]
    if survey.uses_delta and not _is_derived(survey) and (survey.session.numbers_lines or design.adds_up):
        # Records that are past cannot gain a column, and those to come need no reload for it.
        changed = [part for part in changed if part != "set of columns"]
    always_replaces = design.mode == "snapshot" or (
        design.layout.aggregates("sum") and not (survey.uses_delta or survey.sync.incremental)
    )
    has_accumulated = state.mode == "append" or (survey.entry.layout.aggregates("sum") and state.position)
    if always_replaces and has_accumulated and survey.entry.files and survey.sync.source != LAKE_SOURCE:
        raise _refusal(survey, "increment or mode")
    if not changed or (always_replaces and not state.partial):
        return None
    reason = f"the {' and the '.join(changed)} changed"
    if always_replaces or _is_derived(survey) or not (survey.entry.files or survey.entry.waiting):
        return Restart(reason, replaces=True)
    if survey.session.has_lost_rows() and LOST_WATERMARK not in changed:
        # A reload of what is left would put old values over newer ones.
        return None
    is_other_system = "source" in changed and not mirrors_source(survey) and not survey.session.numbers_lines
    # Rows that come again with other values cannot be told from new ones, so the old ones have to be deleted.
    if _ZONE in changed and survey.description.follows_zone and not _deletes_what_is_gone(survey):
        raise _refusal(survey, changed[0])
    # Appended rows can be told from the table itself, or by their file. Sums and queued events cannot.
    would_double = any(
        layout.aggregates("sum", "min", "max") for layout in (design.layout, survey.entry.layout)
    ) or (design.adds_up and survey.uses_delta and not survey.session.numbers_lines)
    if is_other_system or would_double:
        raise _refusal(survey, changed[0])
    return Restart(reason, replaces=False)


def refuse_renamed_feeder(survey: Survey) -> None:
    """In a table that several syncs feed, rows belong to a sync by its name."""
    if survey.state.definition or not survey.design.shape.owner or survey.sync.replace == "table":
        return
    feeders, source = survey.environment.config.syncs, definition_of(survey)["source"]
    for name, state in survey.entry.syncs.items():
        if name not in feeders and state.definition.get("source") == source:
            raise Refused(
                f"The table already holds these rows as those of the sync `{name}`, "
                f"and `{survey.name}` would add them again.",
                f"Call the sync `{name}` again, or load a new table.",
            )


def _refusal(survey: Survey, part: str) -> Refused:
    return Refused(
        f"The {part} of `{survey.name}` has changed, and a reload could lose or double rows that the table holds.",
        f"Undo the change, or replace the rows with `lakemark run {survey.name} --full`.",
    )
