"""The error stack as people see it, and their corrections on the way back into the table."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns import own
from lakemark.columns.keys import differing
from lakemark.columns.types import conform
from lakemark.errors import ConfigError, DataError
from lakemark.lake.entry import Entry
from lakemark.results import RequestInfo
from lakemark.runs.environment import Environment
from lakemark.runs.feeding import feeder_of, load_feeds, remembered_columns, remembered_design
from lakemark.runs.gathering import Feed
from lakemark.runs.reading import Rules
from lakemark.sources.protocol import LINE
from lakemark.store.draft import drafting
from lakemark.store.error_stack import from_hex, read_stack
from lakemark.store.recovery import require_intact

#: Written as a record's `_reason`, this takes it off the error stack without loading it.
DISCARD = "discard"


def error_stack(environment: Environment, entry: Entry) -> pa.Table:
    stacks = [
        stack.add_column(0, own.SYNC, pa.repeat(name, len(stack)))
        for name, state in entry.syncs.items()
        if (stack := read_stack(environment.storage, state.error_stack)) is not None
    ]
    empty = pa.schema(dict.fromkeys((own.SYNC, own.POSITION, own.REASON), pa.string())).empty_table()
    return pa.concat_tables([empty, *stacks], promote_options="default")


def load_corrections(environment: Environment, table: str, corrections: pa.Table) -> RequestInfo | None:
    """Put the corrections into the stack, and load in order whatever no longer has to wait."""
    with drafting(environment.ledger(table), environment.workshop(table)) as draft:
        require_intact(draft)
        stack, request = (
            _corrected(error_stack(environment, draft.entry), corrections, draft.entry),
            None,
        )
        for name, state in draft.entry.syncs.items():
            if not state.error_stack:
                continue
            _, sync = feeder_of(environment, table, name, None)
            design = remembered_design(
                environment, name, sync, draft.entry, list(remembered_columns(state).values()), None
            )
            # The stack holds protected values already.
            carried = tuple(replace(c, type=c.stored_type, protection=None) for c in design.shape.carried)
            rules = Rules(
                (*design.shape.columns, LINE), replace(design.shape, carried=carried), design.key, "divert"
            )
            rows = stack.filter(pc.equal(stack[own.SYNC], name))
            draft.set_state(name, replace(state, error_stack=()))
            feeds = list(
                _feeds_by_origin(
                    rows, [c.name for c in carried], {c.name for c in carried if c.type == pa.binary()}
                )
            )
            request = (
                load_feeds(draft, name, rules, feeds, (), activates=sync.activate.when == "auto") or request
            )
        draft.commit()
        return request


def _corrected(stack: pa.Table, corrections: pa.Table, entry: Entry) -> pa.Table:
    """Records that the corrections leave out stay as they are, so an old export loses nothing."""
    if lacking := [name for name in stack.schema.names if name not in corrections.schema.names]:
        raise ConfigError(
            f"The corrections lack the column `{lacking[0]}`.", "Keep every column of the export."
        )
    corrections = conform(corrections, stack.schema)
    order = {record: index for index, record in enumerate(_identities(stack))}
    chosen = list(range(len(stack)))
    for index, record in enumerate(_identities(corrections)):
        if record not in order:
            raise DataError(
                f"The record from {record[1]} is not in the error stack; it may have been loaded already.",
                "Export the stack again. Nothing was loaded.",
            )
        chosen[order[record]] = len(stack) + index
    rows = pa.concat_tables([stack, corrections]).take(pa.array(chosen, pa.int64()))
    comma_marked = {c.stored_as for state in entry.syncs.values() for c in state.columns if "," in c.hint}
    for name in (name for name in stack.schema.names if name in comma_marked):
        typed = rows[name].filter(differing(rows, stack, [name]))
        if doubtful := typed.filter(pc.match_substring_regex(typed, r"^-?[1-9]\d{0,2}\.\d{3}$")):
            raise DataError(
                f"`{doubtful[0]}` in `{name}` may have a decimal point, or a thousands mark as in its file.",
                "Write it like 1500 or 1.5. Nothing was loaded.",
            )
    return rows.filter(pc.not_equal(pc.utf8_lower(rows[own.REASON].fill_null("")), DISCARD))


def _identities(rows: pa.Table) -> Iterator[tuple[str, str, int]]:
    """A file that was loaded twice may have put the same position on the stack twice."""
    counts: Counter[tuple[str, str]] = Counter()
    for pair in zip(rows[own.SYNC].to_pylist(), rows[own.POSITION].to_pylist(), strict=True):
        counts[pair] += 1
        yield (*pair, counts[pair])


def _feeds_by_origin(rows: pa.Table, names: list[str], binary: Collection[str]) -> Iterator[Feed]:
    positions = [position.rpartition(":") for position in rows[own.POSITION].to_pylist()]
    texts = conform(rows, pa.schema(dict.fromkeys(names, pa.string())))
    columns = [
        from_hex(values) if name in binary else values
        for name, values in zip(names, texts.columns, strict=True)
    ]
    records, start = (
        pa.table([*columns, pa.array([int(line) for *_, line in positions], pa.int64())], [*names, "line"]),
        0,
    )
    for origin, group in groupby(positions, lambda position: position[0]):
        part = records.slice(start, len(list(group)))
        yield Feed(partial(iter, part.to_batches()), origin, is_file=True)
        start += len(part)
