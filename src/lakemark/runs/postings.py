"""Records that add up. Those of a keyed source are remembered, so that one stamped anew is not added again."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.own import RECORD
from lakemark.columns.types import with_column
from lakemark.errors import Refused
from lakemark.lake.entry import DataFile
from lakemark.lake.parquet import read_file
from lakemark.runs.harvest import Harvest
from lakemark.runs.hashing import Hashing
from lakemark.runs.planning import Plan
from lakemark.runs.reading import SliceResult
from lakemark.store.draft import Draft
from lakemark.store.restaging import Restage, restage
from lakemark.store.seen import GROUP_HASH, KEPT_HASHES, Repeats, find_repeats, is_repeat
from lakemark.store.staging import Staged

_NUMBERED_HASHES = KEPT_HASHES.append(pa.field(RECORD, pa.int64()))


def note_differences(draft: Draft, results: Sequence[SliceResult]) -> None:
    if any(result.has_differences for result in results):
        draft.update(layout=replace(draft.entry.layout, takes_differences=True))


def hashing_of_postings(plan: Plan) -> Hashing | None:
    """A hash of each row's key in the source, and one of that key with all that decides its part in the sums."""
    survey, design = plan.survey, plan.survey.design
    key = [c for c in design.shape.carried if c.source.name in survey.description.key]
    may_add = ("sum", "overwrite") if design.shape.record_mode and not design.key_is_declared else ("sum",)
    has_sums = any(column.aggregation in may_add for column in design.columns)
    if (
        not (has_sums and key and len(key) == len(survey.description.key) and survey.sync.incremental)
        or plan.delta
    ):
        return None
    # Under its own key, a row that is stamped anew is a new record.
    stamps = plan.window.gauge.columns if plan.window.gauge and design.key_is_declared else ()
    summed = design.shape.narrowed([*design.key, *design.shape.summed]).carried
    names = tuple(c.name for c in design.shape.carried if c in (*key, *summed) or c.source in stamps)
    return Hashing("all", names, plan.hash_secret, grouped_by=tuple(c.name for c in key))


def sum_once(plan: Plan, draft: Draft, harvest: Harvest, repeats: Repeats | None) -> None:
    """A row that has been summed before brings only its other columns. One whose amounts changed is refused."""
    name, shape = plan.survey.name, plan.survey.design.shape
    earlier = () if plan.replaces else plan.state.summed
    fresh = [file for result in harvest.results for file in result.postings]
    fresh = _kept(draft, fresh, partial(_without, repeats)) if repeats else fresh
    if earlier and fresh and draft.entry.layout.aggregates("sum"):
        again = find_repeats(draft.storage, _of_same_rows(draft, earlier, fresh), fresh)
        if not plan.survey.design.key_is_declared:
            _refuse_changed(plan, draft, harvest, again)
        if again.count:
            _blank_sums(draft, harvest, again, shape.summed)
            fresh = _kept(draft, fresh, partial(_without, again))
    draft.set_state(name, replace(draft.entry.syncs[name], summed=_extended(draft, earlier, fresh)))


def _refuse_changed(plan: Plan, draft: Draft, harvest: Harvest, again: Repeats) -> None:
    changed = again.unmatched
    if plan.survey.design.shape.has_modes or plan.delete_interval:
        # After a delete, the sums may no longer hold what they once took.
        changed += again.count
    elif again.count and (diverted := harvest.diverted(draft.storage)):
        changed += int(is_repeat(again, diverted[RECORD]).sum())
    if changed:
        raise Refused(
            f"{changed:,} row(s) that were loaded for the sums before have changed in the source, "
            "and would be added a second time.",
            f"`lakemark run {plan.survey.name} --full` sums afresh. Where rows change, sync them under their "
            "own key, and sum that table with `source: lake`.",
        )


def _kept(
    draft: Draft, hashes: Sequence[DataFile], choose: Callable[[pa.Table], pa.Table] | None = None
) -> list[DataFile]:
    return restage(draft, "comparing", hashes, _NUMBERED_HASHES, choose, replace(draft.stage, key=())).files


def _without(repeats: Repeats, hashes: pa.Table) -> pa.Table:
    return hashes.filter(~is_repeat(repeats, hashes[RECORD]))


def _of_same_rows(draft: Draft, earlier: Sequence[DataFile], fresh: Sequence[DataFile]) -> list[DataFile]:
    keys = (read_file(draft.storage, file.path)[GROUP_HASH].combine_chunks() for file in fresh)
    return [file for some in keys for file in _kept(draft, earlier, partial(_among, some))]


def _among(keys: pa.Array, hashes: pa.Table) -> pa.Table:
    return hashes.filter(pc.is_in(hashes[GROUP_HASH], keys))


def _blank_sums(draft: Draft, harvest: Harvest, again: Repeats, sums: Sequence[str]) -> None:
    stage, change = replace(harvest.stage, condense=None), partial(_blanked, again, sums)
    tasks = [Restage(result.staged.items, stage, None, change) for result in harvest.results]
    for result, items in zip(harvest.results, draft.run("comparing", tasks), strict=True):
        result.staged = Staged(items)


def _blanked(again: Repeats, sums: Sequence[str], records: pa.Table) -> pa.Table:
    is_summed = is_repeat(again, records[RECORD])
    for name in sums:
        records = with_column(records, name, pc.if_else(is_summed, None, records[name]))
    return records


def _extended(draft: Draft, earlier: Sequence[DataFile], fresh: Sequence[DataFile]) -> tuple[DataFile, ...]:
    """Files of like size are joined, so that they stay few and each hash is rewritten seldom."""
    kept, joined, full = list(earlier), list(fresh), draft.workshop.sizing.rows // 2
    while kept and kept[-1].rows <= min(2 * sum(file.rows for file in joined), full):
        joined.append(kept.pop())
    return (*kept, *draft.keep(_kept(draft, joined) if len(kept) < len(earlier) else joined))
