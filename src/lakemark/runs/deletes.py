"""Finds the rows that have vanished from the source, and on the way those that a watermark has missed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.columns.sql import holds, mentioned
from lakemark.columns.texts import parse_texts
from lakemark.errors import Refused
from lakemark.frozen import frozen
from lakemark.runs.harvest import Harvest
from lakemark.runs.planning import Plan
from lakemark.runs.read_rules import rules_for
from lakemark.runs.slicing import read_in_full
from lakemark.selection.arrow import rows_where
from lakemark.selection.tree import IsNull, Not, Read, all_of, any_of, columns_in
from lakemark.shaping.shape import Shape
from lakemark.sources.fetching import among, fetch
from lakemark.sources.strays import fixed_filter, terms_of
from lakemark.store.comparison import Answer, Question, compare, every_row
from lakemark.store.draft import Draft
from lakemark.store.error_stack import read_stack
from lakemark.store.staging import Staged

_SMALL_TABLE = 100
#: Beyond this many missed rows, reading everything is quicker than asking for each.
_MOST_FETCHED = 200_000


@frozen
class Settlement:
    """Passes to apply before and after the run's own records."""

    before: tuple[Staged, ...] = ()
    after: tuple[Staged, ...] = ()
    #: All keys have been compared.
    is_thorough: bool = False
    #: Rows that a watermark had missed.
    missed: int = 0
    fetched: Harvest | None = None


def settle(plan: Plan, draft: Draft, harvest: Harvest) -> Settlement:
    """Call this before repeats are taken out of the harvest: they are rows that still exist."""
    passes, restarts = harvest.passes(), plan.replaces and draft.entry.layout.aggregates("sum", "min", "max")
    if not (draft.entry.files or draft.entry.waiting or len(harvest.parts) > 1):
        return Settlement(is_thorough=plan.is_complete and not harvest.more and not harvest.is_resumed)
    infers = plan.replaces or plan.delete_interval is not None
    is_full_file = bool(harvest.parts) and harvest.parts[-1].is_file and plan.delete_interval is not None
    if not (infers and (not harvest.more or restarts or is_full_file)):
        return Settlement()
    question = question_for(plan, draft)
    before: tuple[Staged, ...] = ()
    if restarts:
        keeps_others = plan.survey.sync.deletes == "never" and not plan.restart
        answer = compare(
            draft,
            passes,
            replace(question, restart=True, spared=every_row if keeps_others else question.spared),
        )
        before = _guarded(plan, answer, trusted=harvest.more or not harvest.records)
    if is_full_file:
        last = harvest.results[-1]
        if not last.records and not may_clear(plan, draft):
            return Settlement(before)
        answer = compare(draft, [last.staged], question, passes)
        return Settlement(before, _guarded(plan, answer, trusted=not last.records))
    if restarts:
        return Settlement(before, is_thorough=True)
    if plan.is_complete and (plan.delta or plan.whole == plan.widest):
        return Settlement(
            after=_guarded(plan, compare(draft, passes, question), trusted=not harvest.records),
            is_thorough=True,
        )
    if plan.compares_keys or (plan.is_complete and not plan.delta) or (plan.state.partial and not plan.delta):
        return _compare_keys(plan, draft, question, passes)
    if scopes := _stored_scopes(plan, draft):
        answer = compare(draft, passes, replace(question, scopes=scopes))
        return Settlement(after=_guarded(plan, replace(answer, stored=max(answer.stored, draft.entry.rows))))
    return Settlement()


def question_for(plan: Plan, draft: Draft) -> Question:
    survey = plan.survey
    shape, condition = survey.design.shape, survey.sync.keep_when
    stack = read_stack(draft.storage, draft.entry.syncs.get(survey.name, plan.state).error_stack)
    question = Question(owner=shape.owner, diverted=rules_for(plan, draft).keys_in(stack))
    if not condition:
        return question
    names = {*mentioned(draft.entry.layout.schema.names, condition)}
    names |= {carried.name for carried in shape.carried if mentioned([carried.source.name], condition)}
    return replace(question, spared=partial(_is_kept, shape, condition), spared_columns=tuple(names))


def _is_kept(shape: Shape, condition: str, rows: pa.Table) -> pa.ChunkedArray:
    return holds(shape.under_both_names(rows), condition, "`keep_when`")


def may_clear(plan: Plan, draft: Draft) -> bool:
    """A full read has found nothing while the table has rows."""
    survey = plan.survey
    if survey.sync.on_empty == "keep":
        draft.warnings.append("The source gave no rows. The table keeps its own, as `on_empty: keep` says.")
        return False
    if survey.sync.on_empty == "clear" or plan.options.allow_deletes:
        return True
    raise Refused(
        f"{survey.description.relation} gave no rows to load, while the table has some. "
        "It may be in the middle of a refill.",
        "If it is really empty, run with `--allow-deletes`, or set `on_empty` to `clear` or `keep`.",
    )


def read_keys(plan: Plan, draft: Draft, read: Read, also: Sequence[str] = ()) -> Harvest:
    rules = rules_for(plan, draft)
    shape = rules.shape.narrowed([*draft.entry.layout.key, *also])
    gauge = rules.gauge if rules.keeps_recency else None
    columns = tuple(dict.fromkeys((*shape.columns, *(gauge.columns if gauge else ()))))
    # A bad value has had its say when its row was loaded.
    rules = replace(rules, shape=shape, columns=columns, bad_values="nullify", gauge=gauge)
    return read_in_full(plan, draft, rules, replace(read, columns=columns))


def _compare_keys(plan: Plan, draft: Draft, question: Question, passes: Sequence[Staged]) -> Settlement:
    survey, gauge = plan.survey, plan.window.gauge
    marks = tuple(name for column in (gauge.columns if gauge else ()) if (name := survey.stored_name(column)))

    def ask(read: Read, question: Question) -> tuple[Answer, int]:
        keys = read_keys(plan, draft, read, question.columns)
        return compare(draft, keys.passes(), question, passes), keys.records

    with_marks = replace(question, columns=marks, collect=True)
    vanished, found = ask(plan.widest, with_marks if plan.whole == plan.widest else question)
    if not found and vanished.extra and not may_clear(plan, draft):
        return Settlement()
    deletes = _guarded(plan, vanished, trusted=not found)
    missed = vanished if plan.whole == plan.widest or plan.is_complete else ask(plan.whole, with_marks)[0]
    count = Staged(missed.corrections).rows if not survey.design.layout.aggregates("sum") else 0
    fetched = _fetch(plan, draft, Staged(missed.corrections)) if count else None
    loaded = fetched.passes() if fetched else []
    count = min(count, sum(staged.rows for staged in loaded))
    return Settlement((), (*deletes, *loaded), True, count, fetched)


def _fetch(plan: Plan, draft: Draft, keys: Staged) -> Harvest:
    design, read = plan.survey.design, plan.whole
    carried = [
        each for name in design.key if (each := design.carried(name)) and each.type == each.source.type
    ]
    if len(carried) == len(design.key) and keys.rows <= _MOST_FETCHED:
        rows = pa.concat_tables(
            piece.extent().read(draft.storage).select(list(design.key)) for piece in keys.pieces
        )
        read = replace(read, where=all_of(read.where, among([each.source for each in carried], rows)))
    rules = rules_for(plan, draft)
    return read_in_full(plan, draft, replace(rules, gauge=rules.gauge if rules.keeps_recency else None), read)


def _stored_scopes(plan: Plan, draft: Draft) -> tuple[pa.Table, ...]:
    """The window's scopes in the table's terms. One that the table cannot express is left to the key comparison."""
    survey, scopes = plan.survey, []
    is_moving = plan.read.where != fixed_filter(survey.sync, survey.description)
    # A stored row that stands for several of the source's shows the values of just one.
    has_groups = not survey.design.key_is_declared and (
        survey.description.key or draft.entry.layout.aggregates("sum", "min", "max")
    )
    for scope in (*(() if is_moving else plan.window.scopes), *_left_the_filter(plan)):
        columns = [survey.description.column(name) for name in scope.schema.names]
        names = [name for column in columns if (name := survey.stored_name(column))]
        is_sound = not has_groups or set(names) <= set(survey.design.key)
        if len(names) == len(columns) and len(scope) and is_sound:
            padded = (
                pc.utf8_rpad(values, c.length) if c.is_blank_padded else values
                for c, values in zip(columns, scope.columns, strict=True)
            )
            types = (draft.entry.layout.schema.field(name).type for name in names)
            scopes.append(pa.table(list(map(parse_texts, padded, types)), names).drop_null())
    return tuple(scopes)


def _left_the_filter(plan: Plan) -> list[pa.Table]:
    """The keys of rows that have changed and no longer pass the filter, such as an order that has been closed."""
    survey, window, wanted = plan.survey, plan.window, plan.widest.where
    key = tuple(map(survey.description.column, survey.description.key))
    is_plain = window.gauge and not window.trusts_source and survey.design.key_is_declared
    if not is_plain or set(columns_in(wanted)) <= set(key) or len(key) != len(survey.design.key):
        return []
    # In SQL, a NULL passes neither a condition nor its opposite.
    nulls = pa.table({column.name: pa.nulls(1, column.type) for column in columns_in(wanted)})
    refused = (c for term in terms_of(wanted) if not len(rows_where(nulls, term)) for c in columns_in(term))
    where = all_of(*window.selections, any_of(Not(wanted), *(IsNull(c) for c in refused if c.nullable)))
    return [fetch(survey.session, Read(plan.read.relation, key, where, limit=_MOST_FETCHED))]


def _guarded(plan: Plan, answer: Answer, *, trusted: bool = False) -> tuple[Staged, ...]:
    survey = plan.survey
    if not (trusted or survey.session.sends_plain_images):
        check_share(answer, survey.sync.max_deleted, confirmed=plan.options.allow_deletes)
    return (Staged(answer.deletes),) if answer.deletes else ()


def check_share(answer: Answer, limit: float, *, confirmed: bool) -> None:
    too_many = (
        answer.extra == answer.stored
        if answer.stored < _SMALL_TABLE
        else answer.extra > limit * answer.stored
    )
    if answer.extra and too_many and limit < 1 and not confirmed:
        raise Refused(
            f"{answer.extra:,} of the table's {answer.stored:,} rows are no longer in the source, "
            f"which is more than `max_deleted` ({limit:.0%}) lets one run delete.",
            "Check the source and the filter. If the rows are really gone, run with `--allow-deletes`.",
        )
