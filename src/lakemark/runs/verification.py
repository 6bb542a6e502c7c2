"""`verify`: compares a sync's source with its table, keys and values, and can mend the table."""

from dataclasses import replace

import pyarrow as pa

from lakemark.columns import own
from lakemark.errors import Refused
from lakemark.results import Difference, Verification
from lakemark.runs.bad_records import never_diverted, sparing_corrected_keys
from lakemark.runs.definition import changed_parts, definition_of, key_has_changed
from lakemark.runs.deletes import check_share, question_for, read_keys
from lakemark.runs.diverting import stacked
from lakemark.runs.environment import Environment, Options
from lakemark.runs.harvest import Harvest
from lakemark.runs.moves import follow_moves
from lakemark.runs.planning import Plan, plan_run
from lakemark.runs.read_rules import hashing_against_table, rules_for
from lakemark.runs.repeats import drop_repeats, repeats_in_table
from lakemark.runs.slicing import read_delta, read_in_full
from lakemark.runs.survey import Survey, surveyed
from lakemark.store.comparison import EXAMPLES, Answer, compare, every_row
from lakemark.store.draft import Draft, Workshop, drafting
from lakemark.store.inbound import Load, deliver
from lakemark.store.recovery import adopt_rows
from lakemark.store.staging import Staged
from lakemark.store.unkeyed import append
from lakemark.store.unkeyed_comparison import compare_unkeyed


def verify(
    environment: Environment, name: str, options: Options, workshop: Workshop, *, repair: bool
) -> Verification:
    sync, ledger = environment.config.syncs[name], environment.ledger_of(name)
    with drafting(ledger, workshop) as draft:
        if name not in draft.entry.syncs:
            raise Refused(f"`{name}` has not run yet, so there is nothing to verify.", "Run it first.")
        if draft.head.condition != "intact":
            # What counts is what readers see. Only a repair commits this.
            adopt_rows(draft)
        with surveyed(environment, name, sync, draft.entry, options.parameters) as survey:
            plan = _plan(survey, options, repair=repair)
            if not repair:
                follow_moves(plan, draft)
            source = _read_source(plan, draft, repair=repair)
            if repair and survey.design.layout.negated and any(r.has_differences for r in source.results):
                raise _counting_again(name)
            answer = (_verify_keyed if draft.entry.layout.key else _verify_unkeyed)(
                plan, draft, source, repair
            )
            advice, is_mendable = _advice(plan, answer, repair=repair)
        differs = bool(answer.missing or answer.extra or answer.changed)
        if repair:
            if differs:
                # Rows that the next run reads again must be checked against the mended table.
                draft.set_state(name, replace(draft.entry.syncs[name], seen=(), seen_columns=None))
            draft.commit()
    found = (answer.missing, answer.extra, answer.changed, dict(answer.columns), answer.examples)
    if not differs:
        return Verification(name, answer.stored, *found)
    notes = " ".join([*draft.warnings, advice]).strip()
    return Verification(name, answer.stored, *found, repair and is_mendable, notes)


def _advice(plan: Plan, answer: Answer, *, repair: bool) -> tuple[str, bool]:
    """What to do about differences, and whether a repair mends them all."""
    survey, name = plan.survey, plan.survey.name
    if not repair and (refusal := _why_no_repair(survey)):
        return refusal.advice, False
    if answer.extra and survey.design.mode == "append":
        return f"Replace the rows with `lakemark run {name} --full`.", False
    if answer.extra and survey.design.mode == "merge" and survey.sync.deletes == "never":
        return (
            "A repair mends only missing and changed rows: under `deletes: never` the extra ones stay.",
            False,
        )
    return "" if repair else f"To mend the table: lakemark verify {name} --repair, or run --full", True


def _why_no_repair(survey: Survey) -> Refused | None:
    design, name = survey.design, survey.name
    if "transformation" in changed_parts(survey):
        return Refused(
            f"The formulas or the protection of `{name}` have changed.", "Run the sync, then repair it."
        )
    if survey.session.has_lost_rows():
        return Refused(
            f"Some files that `{name}` loaded are gone, so a repair would undo their rows.",
            "Put back the files that were moved away, and verify again.",
        )
    if design.layout.aggregates("sum", "min", "max") or (design.adds_up and survey.uses_delta):
        return _counting_again(name)
    if design.mode == "append" and survey.state.error_stack:
        return Refused(
            f"A repair of `{name}` could append records that also wait in the error stack.",
            "Correct or discard those first, with `lakemark errors`.",
        )
    return None


def _counting_again(name: str) -> Refused:
    return Refused(f"A repair of `{name}` could count rows again that its next run brings.", _reload(name))


def _reload(name: str) -> str:
    return f"Reload it with `lakemark run {name} --full`."


def _plan(survey: Survey, options: Options, *, repair: bool) -> Plan:
    design, name = survey.design, survey.name
    if key_has_changed(survey) or not set(design.shape.schema.names) <= set(survey.entry.layout.schema.names):
        raise Refused(f"The key or the columns of `{name}` have changed.", "Run the sync, then verify it.")
    if repair and (refusal := _why_no_repair(survey)):
        raise refusal
    # A changed definition shows as differences, and is no reason to refuse.
    definition, state = definition_of(survey), survey.state
    keeps_start = "increment" not in changed_parts(survey) and not survey.uses_delta
    state = replace(
        state,
        definition=definition,
        override=None,
        partial=None,
        position=state.position if keeps_start else {},
    )
    sync = survey.sync.model_copy(update={"max_rows_per_run": None})
    plan = plan_run(
        replace(survey, sync=sync, entry=replace(survey.entry, syncs={name: state})), options, "intact"
    )
    if not plan.is_repeatable:
        raise Refused(
            f"`{name}` reads a queue, which cannot be read from the start without ending its delta.",
            _reload(name),
        )
    if plan.delta and _has_full_files(plan) and sync.on_empty == "keep":
        # An empty file has left the table as it was.
        parts = tuple(part for part in plan.delta.parts if part.estimated_rows != 0)
        return replace(plan, delta=replace(plan.delta, parts=parts))
    return plan


def _has_full_files(plan: Plan) -> bool:
    """The newest file holds all the keys that there are."""
    parts = plan.delta.parts if plan.delta else ()
    return bool(parts) and parts[-1].is_file and plan.delete_interval is not None


def _read_source(plan: Plan, draft: Draft, *, repair: bool) -> Harvest:
    rules = rules_for(plan, draft)
    hashing = hashing_against_table(plan, draft) if repair and plan.survey.design.mode == "append" else None
    rules = replace(rules, gauge=rules.gauge if rules.keeps_recency else None, blocked=None, hashing=hashing)
    stage = replace(draft.stage, request=None if draft.entry.layout.key else draft.entry.last_request + 1)
    harvest = (
        read_delta(plan, draft, rules, stage)
        if plan.delta
        else read_in_full(plan, draft, rules, plan.whole, stage)
    )
    return replace(harvest, hashing=hashing)


def _compared_columns(plan: Plan, draft: Draft) -> tuple[str, ...]:
    layout = draft.entry.layout
    skipped = {*layout.key, *plan.absent, own.MODE, own.SYNC}
    return tuple(column.name for column in layout.live if not column.is_stamp and column.name not in skipped)


def _verify_keyed(plan: Plan, draft: Draft, source: Harvest, repair: bool) -> Answer:
    sync, question = plan.survey.sync, question_for(plan, draft)
    passes, bad = source.passes(), source.diverted(draft.storage)
    if _has_full_files(plan):
        *earlier, last = source.results
        passes = [*replace(source, results=earlier).passes(), last.staged]
        bad = replace(source, results=[last]).diverted(draft.storage)
        question = replace(question, last_is_full=True)
    rules, waiting = rules_for(plan, draft), question.diverted
    if unloadable := rules.keys_in(bad):
        question = replace(question, diverted=pa.concat_tables([unloadable, *([waiting] if waiting else [])]))
    if bad and len(bad) > len(unloadable or ()):
        question = sparing_corrected_keys(plan, draft, bad, question)
    if plan.survey.session.has_lost_rows() and plan.delete_interval is None:
        question = replace(question, spared=every_row)
    answer = compare(draft, passes, replace(question, columns=_compared_columns(plan, draft), collect=repair))
    if answer.extra and not plan.delta and plan.whole != plan.widest:
        # A stored row from before `start`, or one that a moving filter has passed, is not an extra one.
        wider = compare(draft, read_keys(plan, draft, plan.widest).passes(), question)
        examples = [example for example in answer.examples if example.kind != "extra"]
        examples += [example for example in wider.examples if example.kind == "extra"]
        answer = replace(answer, extra=wider.extra, deletes=wider.deletes, examples=examples)
    if unloadable and (unseen := never_diverted(plan, draft, bad, waiting)):
        keys = rules.shape.keys(unseen, rules.key)
        answer.missing += len(keys)
        answer.examples += [Difference(key, "missing") for key in keys[:EXAMPLES].to_pylist()]
        if repair:
            state = draft.entry.syncs[plan.survey.name]
            stack = (*state.error_stack, *stacked(draft, unseen))
            draft.set_state(plan.survey.name, replace(state, error_stack=stack))
    if repair:
        deletes = Staged(() if sync.deletes == "never" else answer.deletes)
        if deletes.rows:
            check_share(answer, sync.max_deleted, confirmed=plan.options.allow_deletes)
        load = Load(plan.survey.name, (deletes, Staged(answer.corrections)), plan.absent)
        deliver(draft, load, sync.activate)
    return answer


def _verify_unkeyed(plan: Plan, draft: Draft, source: Harvest, repair: bool) -> Answer:
    survey = plan.survey
    files = [file for staged in source.passes() for file in staged.files]
    is_snapshot = survey.design.mode == "snapshot"
    key = survey.design.key if is_snapshot else ()
    answer = compare_unkeyed(
        draft, files, survey.portion, _compared_columns(plan, draft), key, keeps_history=not is_snapshot
    )
    if not repair or not (answer.missing or answer.extra or answer.changed):
        return answer
    if source.hashing is None:
        if not files and not plan.options.allow_deletes:
            raise Refused(
                "The source gave no rows, and a repair would empty the table.",
                "Confirm with `--allow-deletes`.",
            )
        append(draft, survey.name, files, survey.portion)
    elif answer.extra:
        raise Refused(
            "The table holds rows more often than the source.", "Replace them with `lakemark run --full`."
        )
    else:
        drop_repeats(draft, source, repeats_in_table(plan, draft, source))
        append(draft, survey.name, source.files, None)
    return answer
