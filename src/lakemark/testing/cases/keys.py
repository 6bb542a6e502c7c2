"""Keys, deletes, and what the change log says of them."""

import math
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from lakemark.results import Progress
from lakemark.testing.case import BOTH_MODES, cases
from lakemark.testing.trial import ITEMS, Ago, Subject, Trial

_PAIRS = {"a": "text", "b": "text", "qty": "int", "changed": "timestamp"}


def _three_old_rows(trial: Trial, **sync: Any) -> Subject:
    trial.need(trial.backend.shows_deletes, "way to show deletes")
    table = trial.table(**sync)
    table.put((1, 1, Ago(days=9)), (2, 1, Ago(days=8)), (3, 1, Ago(days=1)))
    table.sync()
    return table


@cases({"with an old stamp": (2, 8), "inside the overlap": (3, 1)})
def deleted_row_returns(trial: Trial, number: int, days: int) -> None:
    table = _three_old_rows(trial, deletes="always")
    table.remove(number)
    table.put((4, 1, Ago(days=1)))
    table.sync()
    table.sync()
    assert table.modes() == {"N": 4, "R": 1}
    table.put((number, 1, Ago(days=days)))
    table.sync()


@cases()
def full_read_finds_deletes(trial: Trial) -> None:
    table = _three_old_rows(trial, incremental=None)
    table.remove(2)
    table.sync()


@cases()
def rows_inserted_while_keys_are_compared_stay(trial: Trial) -> None:
    table = _three_old_rows(trial, deletes="always")

    def insert(progress: Progress) -> None:
        if not progress.rows:
            table.put((len(table.written) + 1, 1, Ago()))

    assert table.run(progress=insert).deleted == 0
    table.run()
    table.check()
    assert table.modes() == {"N": len(table.written)}


@cases(
    {
        "texts that join alike": (("text", "text"), [("4", "56"), ("45", "6"), ("4", "")]),
        "texts with separators": (("text", "text"), [("a,b", "c"), ("a", "b,c"), ("a'", "\\"), ("ä", "%")]),
        "numbers": (("bigint", "decimal(15,2)"), [(-1, Decimal("0.10")), (2**53 + 1, 1), (2**53, 1)]),
        "unsigned numbers": (("unsigned bigint", "int"), [(2**64 - 2, 1), (2**64 - 1, 1), (1, 1)]),
        "dates": (("date", "int"), [(date.min, 1), (date.max, 1), (date(2025, 3, 4), 1)]),
        "bytes": (("binary", "int"), [(b"\x00", 1), (b"\x00\x00", 1), (b"\xff", 1)]),
    }
)
def composite_key(trial: Trial, kinds: tuple[str, str], keys: Sequence[tuple[Any, Any]]) -> None:
    table = trial.table(_PAIRS | dict(zip("ab", kinds, strict=True)), ("a", "b"))
    for days in (3, 2):
        table.put(*((*key, days, Ago(days=days)) for key in keys))
        table.sync()
    if trial.backend.shows_deletes:
        table.settings["deletes"] = "always"
        table.remove(*keys[0])
        table.put(*((*key, 9, Ago(days=9)) for key in keys[1:]))
        table.sync()


@cases()
def null_in_a_key_is_refused(trial: Trial) -> None:
    table = trial.table(_PAIRS, (), key=["a", "b"])
    table.put(("4", "56", 1, Ago(9)), ("4", "", 1, Ago(9)))
    table.sync()
    table.put(("4", None, 1, Ago(1)))
    table.refused("`b`", "NULL")


@cases({"on a first load": False, "later": True})
def latest_version_of_a_repeated_key_wins(trial: Trial, loaded: bool) -> None:
    table = trial.table(ITEMS, (), key=["id"])
    if loaded:
        table.add((1, 1, Ago(20)))
        table.run()
    table.add((1, 3, Ago(5)), (1, 2, Ago(10)), (2, 2, Ago(10)), (2, 3, Ago(5)))
    table.run()
    table.add((1, 9, Ago(7)))
    table.run()
    table.expect([(1, 3, Ago(5)), (2, 3, Ago(5))])


@cases({"in one run": False, "in two runs": True})
def undecidable_versions_of_a_key_are_refused(trial: Trial, run_between: bool) -> None:
    table = trial.table(ITEMS, (), key=["id"])
    table.add((4711, 1, Ago(5)))
    if run_between:
        table.run()
    table.add((4711, 2, Ago(5)))
    table.refused("4711")


@cases(modes=BOTH_MODES)
def source_decides_the_order_of_pages(trial: Trial) -> None:
    table = trial.table(ITEMS | {"id": "caseless text"}, max_rows_per_run=2)
    table.put(*((name, 1, Ago(5)) for name in ("a1", "B2", "c3", "D4")))
    assert [table.run().read for _ in range(3)] == [2, 2, 0]
    table.check()


@cases()
def key_that_changes_its_case_is_one_row(trial: Trial) -> None:
    table = trial.table(ITEMS | {"id": "caseless text"}, deletes="always")
    table.put(("a1", 1, Ago(days=9)), ("B2", 1, Ago(5)))
    table.sync()
    table.remove("a1")
    table.put(("A1", 1, Ago(days=9)))
    table.sync()


@cases(modes=BOTH_MODES)
def not_a_number_is_no_change(trial: Trial) -> None:
    table = trial.table(ITEMS | {"qty": "float"})
    table.put((1, math.nan, Ago(5)))
    table.sync()
    table.put((2, 1.0, Ago(5)))
    table.sync()
    assert table.project.verify(table.name).equal


@cases(modes=BOTH_MODES)
def only_real_changes_are_logged_and_upkeep_keeps_them(trial: Trial) -> None:
    table = trial.table(ITEMS | {"note": "text"})
    table.put((1, 1, Ago(5), "same"), (3, 1, Ago(5), None), (4, 5, Ago(5), ""))
    table.sync()
    table.put((3, 1, Ago(5), ""), (4, 6, Ago(5), ""))
    table.sync()
    table.put((4, 5, Ago(5), ""))
    table.sync()
    assert table.modes() == ({"N": 3, "X": 3, "": 3} if trial.mode == "merge" else {})
    before = table.state()
    for purge in (False, True):
        table.project.maintain(table.name, purge=purge)
        assert table.state() == before
