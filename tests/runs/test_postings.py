"""Sums taken straight from a database table, whose rows may be stamped anew or change."""

import pytest

from lakemark.errors import Refused
from tests.lab import ago

DIFFERENCES = {"key": "plant", "record_mode": "kind", "measures": {"n": "overwrite"}}


@pytest.fixture
def journal(lab):
    lab.execute(
        "create table t (id integer primary key, plant text, n integer, note text, kind text, at timestamp);"
        f"insert into t values (1, 'a', 10, '', 'A', '{ago(days=9)}'), (2, 'a', 5, '', 'A', '{ago(minutes=5)}'),"
        " (3, 'b', 1, '', 'A', null)"
    )
    lab.define("t", key="plant", measures={"n": "sum"}, incremental="at")
    return lab


def post(lab, number):
    lab.execute(f"insert into t values ({number}, 'a', 1, '', 'A', '{ago(seconds=0)}')")
    return lab.run()


@pytest.mark.parametrize("keys", [{}, {"max_rows_per_run": 1}, {"max_file_size": "1 rows"}], ids=str)
def test_rows_that_are_stamped_anew_bring_their_other_columns_and_add_nothing(journal, keys):
    journal.define("t", **keys)
    for change in ("note = note", f"note = 'paid', at = '{ago(seconds=0)}'", "note = 'filed'"):
        journal.execute(f"update t set {change}")
        while journal.run().more:
            pass
        assert journal.rows("t", "plant", "n") == [("a", 15), ("b", 1)]
    assert journal.rows("t", "note") == [("filed",), ("filed",)]
    journal.assert_log_replays("t", ["n"])


@pytest.mark.parametrize("change", ["n = 11", "plant = 'b'"])
@pytest.mark.parametrize("keys", [{}, DIFFERENCES], ids=["sum", "mode A"])
def test_a_summed_row_that_changes_is_refused_until_a_full_run(journal, change, keys):
    journal.define("t", **keys)
    journal.run()
    journal.execute(f"update t set {change}, at = '{ago(seconds=0)}' where id = 1")
    assert "1 row(s) that were loaded for the sums before have changed" in journal.refusal("t")
    journal.run(full=True)
    post(journal, 4)
    assert journal.rows("t", "plant", "n") == journal.select("select plant, sum(n) from t group by 1")


def test_many_small_runs_keep_few_files_and_forget_no_row(journal):
    for number in range(4, 24):
        post(journal, number)
    assert len(journal.project.table("t")._ledger.head().entry.syncs["t"].summed) <= 4
    journal.execute(f"update t set note = 'paid', at = '{ago(seconds=0)}'")
    journal.run()
    assert journal.rows("t", "plant", "n") == [("a", 35), ("b", 1)]


def test_a_rollback_forgets_the_rows_that_it_takes_out(journal):
    journal.run()
    journal.project.table("t").rollback(post(journal, 4).request)
    journal.execute("update t set n = 2 where id = 4")
    journal.run()
    assert journal.rows("t", "plant", "n") == [("a", 17), ("b", 1)]


@pytest.mark.parametrize("activate", ["auto", "manual"])
def test_the_first_differences_are_known_when_the_overlap_reads_them_again(journal, activate):
    journal.define("t", **DIFFERENCES, activate=activate)
    journal.run()
    assert journal.run().read == 0
    journal.project.table("t").activate()
    assert journal.rows("t", "plant", "n") == [("a", 15), ("b", 1)]


def test_a_difference_that_comes_from_the_error_stack_forbids_a_rewind(journal):
    journal.execute("update t set kind = 'N' where id > 1; update t set n = 'x' where id = 1")
    journal.define("t", **DIFFERENCES | {"key": None}, bad_values="divert")
    journal.run()
    table = journal.project.table("t")
    stack = table.errors()
    table.correct(stack.set_column(stack.schema.names.index("n"), "n", [["10"]]))
    with pytest.raises(Refused, match="a second time"):
        journal.project.watermark("t").set(ago(days=10))


def test_the_differences_of_one_sync_leave_another_of_its_table_free_to_be_rewound(journal):
    journal.define("t", **DIFFERENCES | {"key": None})
    journal.define("plain", object="t", table="t", measures={"n": "overwrite"}, incremental="at")
    journal.run()
    journal.project.watermark("plain").set(ago(days=10))
    journal.assert_idle()
    with pytest.raises(Refused, match="a second time"):
        journal.project.watermark("t").set(ago(days=10))


def test_a_repair_does_not_load_the_first_difference_ahead_of_the_run(journal):
    journal.execute("update t set kind = 'N'")
    journal.define("t", **DIFFERENCES)
    journal.run()
    journal.execute(f"insert into t values (4, 'c', 7, '', 'A', '{ago(seconds=0)}')")
    with pytest.raises(Refused, match="count rows again"):
        journal.project.verify("t", repair=True)
    journal.run()
    assert ("c", 7) in journal.rows("t", "plant", "n")


@pytest.mark.parametrize("incremental", ["at", "id"])
def test_under_its_own_key_a_row_is_added_again_for_its_amount_and_not_for_a_note(journal, incremental):
    journal.define("t", key=None, incremental=incremental)
    journal.run()
    journal.execute("update t set note = 'paid' where id > 1")
    journal.run()
    assert journal.rows("t", "n", "note") == [(1, "paid"), (10, ""), (5, "paid")]
    journal.execute("update t set n = 2 where id = 3")
    journal.run()
    assert journal.rows("t", "id", "n") == [(1, 10), (2, 5), (3, 3)]


def test_a_summed_row_does_not_reach_the_error_stack_with_its_amount(journal):
    journal.execute("alter table t add due date")
    journal.define("t", bad_values="divert")
    journal.run()
    journal.execute(f"update t set due = 'soon', at = '{ago(seconds=0)}' where id = 1")
    assert "a second time" in journal.refusal("t")
