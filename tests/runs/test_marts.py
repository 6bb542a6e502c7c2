"""Tables of sums under a coarser key, where a wrong image would never be noticed."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from deltalake import DeltaTable

from lakemark.sources.lake import LakeSession
from tests.lab import ago


@pytest.fixture
def items(lab):
    lab.execute(
        "create table t (day date primary key, plant text, amount integer, price integer);"
        "insert into t values ('2025-01-01', 'a', 10, 7), ('2025-01-02', 'a', 5, 7)"
    )
    lab.define("t")
    lab.define("mart", source="lake", object="t", key="plant", measures={"amount": "sum"})
    return lab


def test_a_measure_that_is_dropped_and_taken_back_counts_once(items):
    items.run()
    items.define("t", drop_columns=["amount"])
    assert [result.status for result in items.project.run()] == ["ok", "failed"]
    items.define("t", drop_columns=None)
    items.run()
    assert items.rows("mart") == [("a", 15)]


def test_a_formula_makes_a_key_coarser_under_the_same_name(items):
    items.define("mart", key="day", columns={"day": "date_trunc('month', day)::date"})
    items.run()
    items.execute("update t set amount = 6 where day = '2025-01-02'")
    items.run()
    assert items.rows("mart", "amount") == [(16,)]


def test_a_moving_filter_takes_away_only_what_it_added(items, monkeypatch):
    soon, later = ago(days=-3)[:10], ago(days=-4)[:10]
    items.execute(f"insert into t values ('{soon}', 'a', 100, 7), ('{later}', 'a', 1000, 7)")
    items.define("mart", filter="day<=[TODAY]")
    items.define("copy", source="lake", object="t", filter="day<=[TODAY]")
    items.run()
    clock, then = LakeSession.clock, datetime.now(UTC) + timedelta(days=7)
    monkeypatch.setattr(LakeSession, "clock", lambda session: replace(clock(session), now=then))
    items.execute("delete from t where amount = 100")
    items.run()
    assert items.rows("mart") == [("a", 1015)]
    assert items.rows("copy") == items.rows("t")


def test_a_group_has_no_last_value_to_overwrite_with(items):
    items.run("t")
    items.define("mart", measures={"amount": "sum", "price": "overwrite"})
    assert "`price` is to be overwritten" in items.refusal("mart")


def test_one_marked_row_does_not_delete_the_sum_of_its_group(items):
    items.define("t", key="plant", measures={"amount": "sum"}, deleted_when="price = 0")
    assert "`filter`" in items.refusal("t")


def test_a_column_that_a_mart_does_not_use_is_no_reason_to_build_it_anew(items):
    items.define("mart", measures={"amount": "max"})
    items.run()
    items.execute("update t set amount = 3")
    items.run()
    items.execute("alter table t add note text")
    items.run()
    assert items.rows("mart") == [("a", 10)]


def test_a_reload_starts_the_sum_of_a_diverted_key_again(items):
    items.execute("update t set plant = 'b' where amount = 5")
    items.define("t", key="plant", measures={"amount": "sum"}, bad_values="divert", incremental="day")
    items.run("t")
    items.execute("update t set amount = 'x' where plant = 'a'")
    items.run("t", full=True)
    errors = items.project.table("t").errors()
    items.project.table("t").correct(errors.drop_columns("amount").append_column("amount", [["10"]]))
    assert items.rows("t", "plant", "amount") == [("a", 10), ("b", 5)]


@pytest.mark.parametrize("incremental", [None, "day"])
def test_differences_are_added_once(items, incremental):
    items.execute("alter table t add kind text default 'A'")
    items.define(
        "t", key="plant", record_mode="kind", measures={"amount": "overwrite"}, incremental=incremental
    )
    items.run("t")
    items.execute("alter table t add note text")
    items.project.run("t")
    assert items.rows("t", "amount") == [(15,)]
    items.run("t", full=True)
    assert items.rows("t", "amount") == [(15,)]


@pytest.mark.parametrize("new_id", [0, 5000])
def test_a_large_overlap_is_not_summed_again(lab, new_id):
    lab.execute(
        "create table t (id integer primary key, plant text, amount integer, at timestamp);"
        "with recursive n(i) as (select 1 union all select i + 1 from n where i < 3000)"
        f"insert into t select i, 'a', 1, '{ago(minutes=5)}' from n"
    )
    lab.define("t", key="plant", measures={"amount": "sum"}, incremental="at")
    lab.run()
    lab.execute(f"insert into t values ({new_id}, 'a', 1, '{ago(minutes=1)}')")
    lab.run()
    assert lab.rows("t", "amount") == [(3001,)]


def test_a_copy_with_a_looked_up_key_keeps_no_old_row(items):
    items.execute(
        "create table plants (plant text primary key, region text); insert into plants values ('a', 'north')"
    )
    items.define("plants")
    region = "(select region from plants where plants.plant = source.plant)"
    items.define("copy", source="lake", object="t", key=["region", "day"], columns={"region": region})
    items.run()
    items.execute("update plants set region = 'south'; update t set amount = 1")
    items.run()
    assert items.rows("copy", "region", "amount") == [("south", 1)] * 2


def test_sums_that_start_again_on_each_run_heed_deletes_never(items):
    items.define("t", key="day", measures={"amount": "sum"}, deletes="never")
    items.run("t")
    items.execute("delete from t where amount = 5")
    items.run("t")
    assert items.rows("t", "amount") == [(10,), (5,)]


def test_sums_still_know_their_overlap_after_another_program_has_compacted_them(items):
    items.define("t", key="plant", measures={"amount": "sum"}, incremental="day")
    items.run("t")
    DeltaTable(items.lake / "t").optimize.z_order(["amount"])
    items.run("t")
    assert items.rows("t", "amount") == [(15,)]


def test_plain_record_modes_leave_overwritten_measures_free_to_be_rewound(items):
    items.execute("alter table t add kind text default 'N'")
    items.define("t", record_mode="kind", measures={"amount": "overwrite"}, incremental="day")
    items.run("t")
    items.project.watermark("t").set("2024-01-01")
    items.assert_idle("t")


def test_a_posting_is_not_summed_again_for_a_change_to_another_column(items):
    items.define("t", key="plant", measures={"amount": "sum"}, incremental="day")
    items.run("t")
    items.execute("update t set price = 8")
    items.run("t")
    assert items.rows("t", "amount") == [(15,)]
