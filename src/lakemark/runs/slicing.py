"""Turns a plan into read tasks, and runs them."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import pyarrow as pa

from lakemark.errors import ConfigError
from lakemark.runs.gathering import Feed
from lakemark.runs.harvest import Harvest
from lakemark.runs.planning import Plan
from lakemark.runs.postings import hashing_of_postings
from lakemark.runs.read_rules import hashing_for, is_ordered, rules_for
from lakemark.runs.reading import ReadSlice, Rules
from lakemark.runs.resuming import ResumableSlice
from lakemark.selection.relations import Column
from lakemark.selection.tree import IsNull, Not, Predicate, Read, all_of, any_of, beyond
from lakemark.sources.fetching import alternatives, batches
from lakemark.sources.protocol import Cuts, Part
from lakemark.store.draft import Draft
from lakemark.store.folding import condensed
from lakemark.store.inbound import request_of_activation
from lakemark.store.staging import Sizing, Stage
from lakemark.store.tasks import cores

_SHORT_LISTS_PER_TASK = 200_000


def read_window(plan: Plan, draft: Draft) -> Harvest:
    rules = replace(
        rules_for(plan, draft),
        drops_older=not plan.window.trusts_source,
        hashing=hashing_for(plan, draft),
        postings=hashing_of_postings(plan),
    )
    layout, stage = draft.entry.layout, replace(draft.stage, request=draft.entry.last_request + 1)
    if layout.key:
        # A delete in another piece may belong between the records of this one.
        is_interleaved = rules.keeps_recency and rules.gauge and rules.shape.has_modes
        stage = replace(
            stage,
            request=request_of_activation(draft) if plan.survey.sync.activate.when == "auto" else None,
            condense=partial(condensed, layout)
            if layout.aggregates("sum", "min", "max") and not is_interleaved
            else None,
        )
    # Repeats are taken out record by record, so records can be condensed only after that.
    harvest = _read_window(
        plan, draft, rules, replace(stage, condense=None) if plan.repeats_known_by else stage
    )
    return replace(harvest, hashing=rules.hashing, stage=replace(harvest.stage, condense=stage.condense))


def _read_window(plan: Plan, draft: Draft, rules: Rules, stage: Stage) -> Harvest:
    survey = plan.survey
    if plan.delta:
        return read_delta(plan, draft, rules, stage)
    selections = [
        option
        for where in plan.window.selections
        for option in alternatives(survey.session, all_of(plan.read.where, where))
    ]
    reads = [replace(plan.read, where=where) for where in selections]
    if plan.is_capped or plan.state.partial:
        return _read_page(plan, draft, rules, stage, reads)
    cuts = _cuts(plan, reads, rules, stage.sizing)
    if cuts is None or not _can_resume(plan, cuts):
        return read_all(plan, draft, rules, stage, reads, cuts)
    points = tuple(tuple(map(str, point)) for point in cuts.points)
    attempt = plan.resumption.begin(plan.begun, tuple(column.name for column in cuts.columns), points)
    cuts = replace(cuts, points=attempt.points) if attempt.number else cuts
    stage = replace(stage, folder=attempt.folder)
    tasks = [ResumableSlice(task, attempt.number) for task in _tasks(plan, rules, stage, reads, cuts)]
    results = draft.run("reading", tasks, _expected_rows(plan), _readers(plan))
    return Harvest(
        results, stage, is_ordered(plan), may_overlap=not cuts.stable, is_resumed=attempt.number > 0
    )


def read_in_full(plan: Plan, draft: Draft, rules: Rules, read: Read, stage: Stage | None = None) -> Harvest:
    """Stage all rows of any read, besides the run's window."""
    reads = [replace(read, where=where) for where in alternatives(plan.survey.session, read.where)]
    stage = stage or draft.stage
    return read_all(plan, draft, rules, stage, reads, _cuts(plan, reads, rules, stage.sizing))


def read_all(
    plan: Plan, draft: Draft, rules: Rules, stage: Stage, reads: list[Read], cuts: Cuts | None
) -> Harvest:
    expected = _expected_rows(plan) if cuts else None
    return Harvest(
        draft.run("reading", _tasks(plan, rules, stage, reads, cuts), expected, _readers(plan)),
        stage,
        is_ordered(plan),
    )


def _cuts(plan: Plan, reads: list[Read], rules: Rules, sizing: Sizing) -> Cuts | None:
    # Records of one key must pass the error stack in one line.
    if len(reads) != 1 or (rules.bad_values == "divert" and not plan.survey.design.key_is_declared):
        return None
    row_weight = sum(
        column.type.bit_width / 8 if pa.types.is_primitive(column.type) else 14 for column in rules.columns
    )
    cuts = plan.survey.session.cuts(
        reads[0], max(1000, min(Sizing().rows, int(Sizing().weight / row_weight)))
    )
    return cuts if cuts and cuts.points else None


def _tasks(plan: Plan, rules: Rules, stage: Stage, reads: list[Read], cuts: Cuts | None) -> list[ReadSlice]:
    session = plan.survey.session
    if cuts:
        [whole] = reads
        key = _source_key(plan) if cuts.sorted_cheaply and stage.key else ()
        order = key if key[:1] == cuts.columns[:1] else ()
        reads = [replace(whole, where=all_of(whole.where, span), order_by=order) for span in _spans(cuts)]
    feeds = [Feed(session.reader(read), str(read.relation)) for read in reads]
    each = (
        1
        if cuts
        else max(1, min(_SHORT_LISTS_PER_TASK // session.max_keys, -(-len(feeds) // _readers(plan))))
    )
    return [
        ReadSlice(tuple(feeds[at : at + each]), rules, stage, at // each) for at in range(0, len(feeds), each)
    ]


def _spans(cuts: Cuts) -> list[Predicate]:
    columns, points = cuts.columns, cuts.points
    first = any_of(beyond(columns, "<", points[0]), *([IsNull(columns[0])] if columns[0].nullable else []))
    middle = (
        all_of(beyond(columns, ">=", low), beyond(columns, "<", high)) for low, high in pairwise(points)
    )
    return [first, *middle, beyond(columns, ">=", points[-1])]


def _source_key(plan: Plan) -> tuple[Column, ...]:
    survey = plan.survey
    # Rows that compete for one key have to be on one page.
    if survey.description.key and (
        survey.design.key_is_declared or survey.design.adds_up or survey.design.mode != "merge"
    ):
        return tuple(map(survey.description.column, survey.description.key))
    carried = [survey.design.carried(name) for name in survey.design.key]
    return tuple(each.source for each in carried if each) if all(carried) else ()


def _can_resume(plan: Plan, cuts: Cuts) -> bool:
    """What changes between attempts must be found by a later run: by its watermark, or by comparing keys."""
    survey = plan.survey
    is_spellable = not any(isinstance(value, bytes) for point in cuts.points for value in point)
    is_secret = any(c.protection and c.source in cuts.columns for c in survey.design.shape.carried)
    reads_all_again = survey.sync.incremental is None and not (survey.design.adds_up or survey.entry.files)
    catches_up = (
        (bool(plan.window.bounds) or reads_all_again)
        and survey.design.mode != "snapshot"
        and plan.is_complete
    )
    mends = (
        plan.delete_interval is not None
        and (plan.window.gauge is not None or reads_all_again)
        and not plan.survey.entry.files
    )
    return is_spellable and not is_secret and catches_up and (cuts.stable or mends)


def _read_page(plan: Plan, draft: Draft, rules: Rules, stage: Stage, reads: list[Read]) -> Harvest:
    """Find the page's last key first, so that the page cannot end among the rows of one key."""
    key, limit, earlier = _source_key(plan), plan.survey.sync.max_rows_per_run, plan.state.partial
    plain = {carried.source for carried in rules.shape.carried if not carried.protection}
    if not key or not plain.issuperset(key) or any(pa.types.is_binary(column.type) for column in key):
        raise ConfigError(
            "`max_rows_per_run` saves the last key read, so it needs a key that is neither binary nor protected.",
            "Name such a `key`, or remove the limit.",
        )
    # A key with a NULL has no place in the order, so such rows come with the first page.
    nulls = [
        IsNull(column) for column in key if column.nullable and column.name not in plan.survey.description.key
    ]
    page = all_of(*map(Not, nulls), *([beyond(key, ">", earlier.after)] if earlier else []))
    count, last = 0, tuple[str, ...]()
    # Several lists of keys have no common order, and are bounded as it is.
    for read in reads if plan.is_capped and len(reads) == 1 else ():
        for batch in batches(
            plan.survey.session, Read(read.relation, key, all_of(read.where, page), key, limit=limit)
        ):
            count += len(batch)
            last = (
                tuple(str(values[-1].cast(pa.string())) for values in batch.columns) if len(batch) else last
            )
    if count == limit:
        page = all_of(page, beyond(key, "<=", last))
    reads = [
        replace(read, where=all_of(read.where, page if earlier else any_of(page, *nulls))) for read in reads
    ]
    harvest = read_all(plan, draft, rules, stage, reads, _cuts(plan, reads, rules, stage.sizing))
    return replace(harvest, more=count == limit, last_key=last)


def read_delta(plan: Plan, draft: Draft, rules: Rules, stage: Stage) -> Harvest:
    assert plan.delta is not None
    sync, parts, rows = plan.survey.sync, [], 0
    for part in plan.delta.parts:
        parts.append(part)
        rows += part.estimated_rows or 0
        if (
            sync.max_rows_per_run
            and rows >= sync.max_rows_per_run
            and part.position
            and plan.survey.design.mode != "snapshot"
        ):
            break
    groups: list[list[Part]] = []
    filled = 0
    for part in parts:
        filled += part.estimated_rows or 0
        is_full_file = part.is_file and part is parts[-1] and plan.delete_interval is not None
        if not groups or is_full_file or (filled > stage.sizing.rows and rules.bad_values != "divert"):
            groups.append([])
            filled = part.estimated_rows or 0
        groups[-1].append(part)
    tasks = [
        ReadSlice(
            tuple(Feed(part.reader, part.label, part.is_file) for part in group),
            rules,
            stage,
            number,
        )
        for number, group in enumerate(groups)
    ]
    results = draft.run("reading", tasks, rows or None, _readers(plan))
    more = len(parts) < len(plan.delta.parts) or any(result.more for result in results)
    return Harvest(results, stage, ordered=True, more=more, parts=parts)


def _expected_rows(plan: Plan) -> int | None:
    return plan.survey.description.estimated_rows if plan.is_complete else None


def _readers(plan: Plan) -> int:
    """Unless the user asks for more: readers beyond the cores add memory, and seldom speed."""
    config = plan.survey.source.config
    return (
        config.connections
        if "connections" in config.model_fields_set
        else min(config.connections, max(2, cores()))
    )
