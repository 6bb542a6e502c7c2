"""What can happen in a history: to the source's rows, to its columns, to the project file and at the command line."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import pytest

from lakemark.runs.reading import ReadSlice
from tests.proofs.histories import checks
from tests.proofs.histories.designs import FILTERS
from tests.proofs.histories.erp import change_times


class Event(NamedTuple):
    happen: Callable
    weight: float
    is_everyday: bool
    suits: Callable


EVENTS = []


def event(weight, everyday=False, only=lambda design: True):
    def register(happen):
        EVENTS.append(Event(happen, weight, everyday, only))
        return happen

    return register


def choose_events(random, design, count=45):
    """Each event with a seed of its own, so that it acts alike when others are left out.

    A history knows only a third of the rare events, and so meets those several times and in combination.
    """
    known = [e for e in EVENTS if e.suits(design) and (e.is_everyday or random.random() < 0.35)]
    first_rows = [insert] * random.choice([0, 3, 7, 7])
    later = [e.happen for e in random.choices(known, [e.weight for e in known], k=count)]
    return [(happen, random.getrandbits(32)) for happen in [*first_rows, *later]]


def rows_change(design):
    return design.rows_change


def merges(design):
    return design.kind == "merge"


def takes_any_order(design):
    return design.kind != "records"


# The source's rows


@event(7, everyday=True)
def insert(history, random):
    history.erp.insert(random)


@event(7, everyday=True, only=rows_change)
def update(history, random):
    history.erp.update(random)


@event(4, everyday=True, only=rows_change)
def delete(history, random):
    history.erp.delete(random)


@event(3, only=rows_change)
def mark_as_deleted(history, random):
    history.erp.update(random, gone=1)


@event(4, only=takes_any_order)
def commit_late(history, random):
    # Without a key of the source's own, the later watermark of two versions wins, and not the later commit.
    may_update = history.design.rows_change and history.design.has_primary_key
    write = history.erp.update if may_update and random.random() < 0.5 else history.erp.insert
    write(random, minutes_late=10)


@event(3, only=lambda design: takes_any_order(design) and design.increment != "window")
def insert_undated(history, random):
    history.erp.insert(random, ts=None, day=None, tod=None, **random.choice([{}, {"made": None}]))


@event(2, only=takes_any_order)
def insert_postdated(history, random):
    history.erp.insert(random, **change_times(history.erp.now + timedelta(hours=random.choice([2, 9000]))))


@event(3, only=lambda design: design.sync["bad_values"])
def write_bad_value(history, random):
    random.choice([history.erp.insert, history.erp.update])(random, qty="oops")


@event(6)
def wait(history, random):
    history.erp.now += timedelta(minutes=random.choice([30, 100, 2000]))
    history.steps.append(f"# the source's clock shows {history.erp.now}")


# The source's columns


@event(2)
def add_column(history, random):
    if "extra" not in history.erp.columns:
        history.execute("alter table t add extra int default 5")


@event(1.5)
def drop_or_restore_column(history, random):
    # It returns with the values that it had, since no row may change without a stamp.
    change = "drop note" if "note" in history.erp.columns else "add note text default 'n'"
    history.execute(f"alter table t {change}")


@event(1.5)
def widen_column(history, random):
    history.execute(
        "pragma writable_schema = on; update sqlite_master set sql = replace(sql, '(7,2)', '(12,3)')"
    )


# The project file


@event(2.5, only=lambda design: design.kind != "records")
def change_filter(history, random):
    history.define(random.choice(history.feeders), filter=random.choice(list(FILTERS)))


@event(2)
def toggle_dropped_column(history, random):
    history.define_feeders(drop_columns=None if "drop_columns" in history.sync else ["price"])


@event(1)
def change_protection(history, random):
    history.protection_changed = True
    history.define_feeders(protect=random.choice([None, {"name": "hash"}, {"name": "mask"}]))


@event(1)
def change_formula(history, random):
    history.define_feeders(columns=random.choice([None, {"multiple": "amt * 2"}, {"multiple": "amt * 3"}]))


@event(1, only=lambda design: (design.kind, design.increment) != ("append", "none"))
def toggle_stamp(history, random):
    history.define_feeders(stamp=None if "stamp" in history.sync else True)


@event(1, only=merges)
def toggle_measure(history, random):
    history.define_feeders(measures=None if "measures" in history.sync else {"amt": "overwrite"})


@event(1, only=merges)
def change_key(history, random):
    history.define_feeders(key=random.choice([["id"], ["doc", "id"], ["id", "doc"]]))


@event(0.5)
def share_table(history, random):
    if len(history.feeders) == 1:
        history.share_table()


# Commands


@event(12, everyday=True)
def run(history, random, full=False):
    name = random.choice(history.feeders)
    archived = checks.archived_keys(history, name)
    result = history.attempt(name, full)
    if not result or result.more or random.random() < 0.25:  # Some loads are left waiting or half done.
        return
    # A run that finishes an earlier one's window reads nothing that changed since.
    if ("max_rows_per_run" in history.sync or history.was_interrupted) and not history.catch_up(name):
        return
    if "activate" in history.sync:
        history.activate()
    if history.is_loaded("t"):
        checks.table_matches_source(history, name, was_full=full)
        unspared = archived - checks.archived_keys(history, name)
        assert not unspared, f"not spared: {unspared}"


@event(3)
def reload(history, random):
    run(history, random, full=True)


@event(4)
def interrupt_run(history, random):
    read, fatal_slice = ReadSlice.__call__, random.choice([1, 2])

    def read_until_interrupted(task, tick):
        if task.number == fatal_slice:
            raise KeyboardInterrupt
        return read(task, tick)

    if random.random() < 0.5:
        _reset_watermark(history, "t")
    history.was_interrupted = True
    history.steps.append(f"# Ctrl-C if the next run reaches slice {fatal_slice}")
    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(ReadSlice, "__call__", read_until_interrupted)
        history.attempt("t")


@event(4, everyday=True, only=lambda design: design.consumers)
def run_consumers(history, random):
    if not history.is_loaded("t"):
        return
    for name in history.design.consumers:
        result = history.catch_up(name) if random.random() < 0.8 else history.attempt(name)
        if result and not result.more and history.is_loaded(name):
            {"mart": checks.mart_matches_table, "copy": checks.copy_matches_table}[name](history)


@event(4, only=lambda design: design.sync.get("activate"))
def activate(history, random):
    history.activate()


@event(3, only=lambda design: design.increment != "none")
def set_watermark(history, random):
    name, erp = random.choice(history.feeders), history.erp
    if history.design.increment == "counter":
        before_all, recent = 0, erp.version // 2
    else:
        before_all, recent = str(datetime(2021, 1, 1)), str(erp.now - timedelta(minutes=90))
    value = random.choice([before_all, recent])
    with history.command(f"watermark set {name} {value!r}"):
        history.project.watermark(name).set(value)
        if value != before_all:
            history.cut_off.add(name)


@event(2)
def reset_watermark(history, random):
    _reset_watermark(history, random.choice(list(history.syncs)))


@event(6)
def roll_back(history, random):
    _roll_back(history, random, "t")


@event(2, only=lambda design: design.consumers)
def roll_back_consumer(history, random):
    _roll_back(history, random, random.choice(list(history.design.consumers)))


@event(5)
def maintain(history, random):
    purge = random.random() < 0.25
    with history.command("maintain" + " --purge" * purge):
        history.project.maintain(purge=purge)
    checks.lake_is_sound(history)


@event(3)
def repair(history, random):
    name = random.choice(history.feeders + list(history.syncs))
    mends_all = history.design.kind != "append" and history.sync.get("bad_values") != "divert"
    with history.command(f"verify {name} --repair --allow-deletes"):
        history.project.verify(name, repair=True, allow_deletes=True)
        if mends_all and name in history.feeders:
            history.activate()
            found = history.project.verify(name)
            assert not (found.missing or found.changed), f"unrepaired: {found}"
    checks.lake_is_sound(history)


@event(2, only=lambda design: design.sync["bad_values"] == "divert")
def load_errors_uncorrected(history, random):
    if history.is_loaded("t") and (errors := history.project.table("t").errors()):
        with history.command("errors t --load  # as exported"):
            history.project.table("t").correct(errors)


def _reset_watermark(history, name):
    with history.command(f"watermark reset {name}"):
        history.project.watermark(name).reset()


def _roll_back(history, random, name):
    if not history.is_loaded(name):
        return
    table = history.project.table(name)
    standing = [r.request for r in table.requests() if r.kind != "rollback" and r.status != "rolled_back"]
    if standing:
        request = random.choice(standing[-4:])
        with history.command(f"rollback {name} {request}"):
            table.rollback(request)
        checks.lake_is_sound(history)
