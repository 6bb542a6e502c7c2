"""Runs that are killed, cut off, given nothing, or not alone."""

from datetime import date
from typing import Any
from unittest.mock import patch

from lakemark.lake.local_storage import LocalStorage
from lakemark.testing.backend import Odd
from lakemark.testing.case import BOTH_MODES, cases
from lakemark.testing.processes import START, Moment, kill_at, paused, small_slices
from lakemark.testing.relay import Relay
from lakemark.testing.trial import ITEMS, Ago, Subject, Trial

_ALL_MODES = (*BOTH_MODES, "snapshot")
_COMMIT = Moment("lakemark.lake.ledger:Ledger.commit")
_THIRD_SLICE = Moment("lakemark.runs.reading:ReadSlice.__call__", nth=3)
_KILLS = {
    "after the files": _COMMIT,
    "after the ledger entry": Moment("lakemark.lake.delta:DeltaFolder.commit"),
    "after the commit": Moment("lakemark.lake.ledger:Ledger.publish"),
    "after the change log": Moment("lakemark.lake.local_storage:LocalStorage.write", mentioning="published"),
    "after the state": Moment("lakemark.lake.run_log:RunLog.add"),
}


def _filled(trial: Trial, count: int, **sync: Any) -> Subject:
    table = trial.table(**sync)
    table.put(*((number, 1, Ago(days=9)) for number in range(count)))
    return table


def _one_slice_at_a_time(trial: Trial) -> None:
    entry = {"type": "sql", "url": trial.source} if isinstance(trial.source, str) else trial.source
    trial.source = {**entry, "connections": 1}


@cases(_KILLS, BOTH_MODES)
def killed(trial: Trial, moment: Moment) -> None:
    """First on the first load, and then on a later one."""
    table = trial.table()
    for days in (2, 1):
        before = table.state()[0]
        table.put((0, days, Ago(days=days)), *((days * 10 + n, 1, Ago(days=days)) for n in range(3)))
        kill_at(table.config, moment)
        meanwhile = table.state()[0]
        watermark = table.run().watermark
        table.check()
        assert meanwhile in (before, table.state()[0])
        assert str(watermark).replace("-", "").startswith(trial.value("text(8)", Ago(days=days)))
    assert table.modes() == ({"N": 7, "X": 1, "": 1} if trial.mode == "merge" else {})


@cases(modes=BOTH_MODES)
def killed_among_thousands_of_ties(trial: Trial) -> None:
    trial.need(trial.backend.resumes, "slices to resume from")
    table = trial.table(ITEMS | {"changed": "date"})
    _one_slice_at_a_time(trial)
    table.put(*((number, 1, date(2025, 3, 4)) for number in range(4000)))
    kill_at(table.config, _THIRD_SLICE)
    with small_slices():
        table.sync()
        table.put((4000, 1, date(2025, 3, 4)))
        table.sync()


@cases(modes=BOTH_MODES)
def killed_load_keeps_its_slices_and_its_bound(trial: Trial) -> None:
    trial.need(trial.backend.resumes, "slices to resume from")
    table = _filled(trial, 4000, incremental={"fields": ["changed"], "overlap": "0s"})
    _one_slice_at_a_time(trial)
    kill_at(table.config, _THIRD_SLICE)
    table.synced, table.versions = dict(table.written), list(table.written.values())
    # The later change lies in a slice still to be read, and must not lift the watermark over the earlier one.
    table.put((2, 2, trial.backend.now()))
    table.put((4000, 1, trial.backend.now()))
    with small_slices():
        table.run()
    assert [row["qty"] for row in table.rows() if row["id"] == 2] == [1]
    table.run()
    table.check()


@cases(modes=BOTH_MODES)
def rows_change_between_pages(trial: Trial) -> None:
    table = _filled(trial, 6, max_rows_per_run=2, incremental={"fields": ["changed"], "overlap": "0s"})
    table.run()
    table.remove(0)
    table.put((1, 2, second := trial.backend.now()))
    table.put((6, 1, last := trial.backend.now()))
    table.run()
    kill_at(table.config, _COMMIT)
    assert len(table.rows()) == 4
    for _ in range(4):
        table.run()
    rows = [(n, 1, Ago(days=9)) for n in range(6)]
    if trial.mode == "merge":
        rows = rows[2:] if trial.backend.shows_deletes else [rows[0], *rows[2:]]
    table.expect([*rows, (1, 2, second), (6, 1, last)])


@cases(modes=_ALL_MODES)
def pages_of_a_key_that_repeats_or_is_null(trial: Trial) -> None:
    """A `key` that the source does not enforce either gives every row or is refused."""
    table = trial.table(ITEMS, (), key=["id"], max_rows_per_run=2)
    table.add((1, 1, Ago(9)), (2, 1, Ago(9)), (2, 2, Ago(5)), (3, 1, Ago(9)), (None, 1, Ago(9)))
    while (result := table.attempt()).more:
        pass
    if result.status == "ok":
        table.check()
    else:
        table.refused("id")


@cases(modes=["append"])
def slices_take_in_a_row_whose_key_is_null(trial: Trial) -> None:
    table = trial.table(ITEMS, (), key=["id"])
    table.put(*((number, 1, Ago(days=9)) for number in (*range(3000), None)))
    with small_slices():
        table.sync()


@cases(modes=_ALL_MODES)
def connection_cut_halfway(trial: Trial) -> None:
    with Relay() as relay:
        trial.source = trial.backend.through(relay)
        table = _filled(trial, 10_000)
        table.sync()
        relay.received, relay.limit = 0, relay.received * 4 // 10
        table.refused(full=True)
        relay.limit = None
        table.sync()
        trial.check_at_rest()
        trial.tables.clear()


@cases(modes=_ALL_MODES)
def unreadable_row_halfway(trial: Trial) -> None:
    table = _filled(trial, 3000)
    bad = next((v for v in map(Odd, ("infinity", "2024-00-12")) if trial.backend.holds("timestamp", v)), None)
    trial.need(bad is not None, "unreadable times")
    table.sync()
    table.put((1201, 1, bad))
    with small_slices():
        table.refused("changed", "1201", full=True)
    table.put((1201, 1, Ago(days=9)))
    table.sync()


@cases(modes=_ALL_MODES)
def empty_source_empties_the_table_only_when_confirmed(trial: Trial) -> None:
    table = _filled(trial, 500)
    table.sync()
    table.remove()
    if trial.mode != "snapshot":
        table.run()
        assert len(table.rows()) == 500
    table.refused("--allow-deletes", full=trial.mode != "snapshot")
    table.run(full=True, allow_deletes=True)
    assert table.rows() == []
    assert table.stored_types().keys() >= ITEMS.keys()


@cases({"no rows": 0, "few rows": 100})
def comparing_keys_during_a_refill_is_refused(trial: Trial, left: int) -> None:
    trial.need(trial.backend.shows_deletes, "way to show deletes")
    table = _filled(trial, 500, deletes="always")
    table.sync()
    table.remove()
    table.put(*((number, 1, Ago(days=9)) for number in range(left)))
    table.refused("--allow-deletes")
    table.sync(allow_deletes=True)


@cases(modes=_ALL_MODES)
def empty_first_load_makes_a_typed_table(trial: Trial) -> None:
    table = trial.table()
    table.sync()
    types = table.stored_types()
    table.put((1, 1, Ago(5)))
    table.sync()
    assert types == table.stored_types()
    assert types.keys() >= ITEMS.keys()


def _about_to_load(trial: Trial, loaded: bool) -> Subject:
    table = _filled(trial, 2)
    if loaded:
        table.sync()
    table.put((9, 1, Ago(5)))
    return table


_FIRST_OR_LATER = {"on a first load": False, "later": True}


@cases(_FIRST_OR_LATER, BOTH_MODES)
def two_runs_start_together(trial: Trial, loaded: bool) -> None:
    table = _about_to_load(trial, loaded)
    with paused(table.config, START) as one, paused(table.config, START) as other:
        one.go_on()
        other.go_on()
        assert sorted(child.results()[0].exit_status for child in (one, other)) in ([0, 0], [0, 4])
    table.check()
    assert table.run().read == 0


@cases()
def dead_run_holds_nobody_up(trial: Trial) -> None:
    table = _about_to_load(trial, loaded=True)
    with paused(table.config, _COMMIT):
        assert table.attempt().exit_status == 4
    table.sync()


@cases(_FIRST_OR_LATER, BOTH_MODES)
def slower_run_loses_where_there_are_no_locks(trial: Trial, loaded: bool) -> None:
    """As in an object store."""
    table = _about_to_load(trial, loaded)
    with paused(table.config, _COMMIT) as slower:
        table.put((10, 1, Ago(1)))
        with patch.object(LocalStorage, "hold"), patch.object(LocalStorage, "has_locks", False):
            table.sync()
        before = table.state()
        slower.go_on()
        assert slower.results()[0].exit_status == 4
    assert table.state() == before
