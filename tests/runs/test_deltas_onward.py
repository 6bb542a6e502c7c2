import shutil

import pytest

import lakemark

TOTALS = "select plant, sum(amount), count(*) from sales group by plant"


@pytest.fixture
def sales(lab):
    lab.execute(
        "create table sales (id integer primary key, plant text, amount integer);"
        "insert into sales values (1, 'a', 10), (2, 'a', 20), (3, 'b', 30), (4, 'b', 1)"
    )
    lab.define(
        "mart",
        source="lake",
        object="sales",
        key="plant",
        columns={"n": "1"},
        measures={"amount": "sum", "n": "sum"},
    )
    lab.define("sales")
    return lab


@pytest.mark.parametrize("measures", [None, {"amount": "overwrite"}])
def test_a_mart_stays_equal_to_a_group_by_through_updates_deletes_and_rollbacks(sales, measures):
    sales.define("sales", measures=measures)
    assert [result.sync for result in sales.project.run(check=True)] == ["sales", "mart"]
    assert sales.frame("mart").columns == ["plant", "amount", "n"]
    first = sales.select(TOTALS)
    sales.execute("update sales set plant = 'b', amount = 11 where id = 1; delete from sales where id = 3")
    request = sales.run("sales").request
    sales.run("mart")
    assert sales.rows("mart") == sales.select(TOTALS)
    sales.project.table("sales").rollback(request)
    sales.run("mart")
    sales.assert_idle("mart")
    assert sales.rows("mart") == first
    sales.run(full=True)
    assert sales.rows("mart") == sales.select(TOTALS)
    sales.assert_log_replays("mart", ["amount", "n"])


def test_a_rolled_back_consumer_fetches_the_same_changes_again(sales):
    sales.run()
    sales.execute("update sales set amount = amount + 1")
    request = sales.run().request
    sales.project.table("mart").rollback(request)
    sales.run()
    assert sales.rows("mart") == sales.select(TOTALS)


@pytest.mark.parametrize("kind", ["delta", "request"])
def test_a_row_that_leaves_the_filter_leaves_the_copy(sales, kind):
    sales.define("copy", source="lake", object="sales", filter="plant=a", incremental={"type": kind})
    sales.run()
    sales.execute("update sales set plant = 'b' where id = 1; update sales set amount = 21 where id = 2")
    sales.run()
    assert sales.rows("copy") == [(2, "a", 21)]
    assert sales.log("copy", "id", after=2) == [("R", 1), ("X", 2), ("", 2)]


def test_the_log_waits_for_its_slowest_consumer(sales):
    sales.define("sales", retention="0s")
    sales.run()
    sales.execute("update sales set amount = 0 where id = 1")
    sales.run("sales")
    sales.project.maintain()
    assert sales.run("mart").read == 2
    sales.project.maintain()
    assert {mode for (mode,) in sales.log("sales")} == {"N"}
    sales.assert_idle()
    assert sales.rows("mart") == sales.select(TOTALS)


@pytest.mark.parametrize("mode", ["append", "snapshot"])
def test_a_mart_follows_a_table_without_a_log(sales, mode):
    sales.define("sales", mode=mode, incremental="id")
    sales.run()
    sales.execute("insert into sales values (5, 'c', 5)")
    request = sales.run("sales").request
    sales.run("mart")
    assert sales.rows("mart") == sales.select(TOTALS)
    sales.project.table("sales").rollback(request)
    sales.run("mart")
    assert sales.rows("mart") == sales.select(TOTALS)[:2]


def test_a_failure_skips_its_dependants_and_no_others(sales):
    sales.define("sales", object="missing")
    sales.define("other", object="sales")
    assert {result.sync: result.status for result in sales.project.run()} == {
        "sales": "failed",
        "mart": "skipped",
        "other": "ok",
    }


def test_a_cycle_is_refused(sales):
    sales.define("sales", after=["mart"])
    with pytest.raises(lakemark.ConfigError, match="cycle"):
        sales.project.run()
    assert not sales.lake.exists()


def test_a_mart_is_built_anew_when_a_table_that_it_looks_up_changes(sales):
    sales.execute(
        "create table areas (plant text primary key, area text); insert into areas values ('a', 'N'), ('b', 'N')"
    )
    sales.define("areas")
    sales.define("mart", key="area", measures={"amount": "sum"})
    sales.define("mart", columns={"area": "(select area from areas where areas.plant = source.plant)"})
    sales.run()
    sales.execute("update areas set area = 'S' where plant = 'a'; update sales set amount = 11 where id = 1")
    sales.run()
    assert sales.rows("mart", "area", "amount") == [("N", 31), ("S", 31)]


def test_a_mart_notices_that_its_source_is_a_new_table_of_the_same_name(sales):
    sales.run()
    for folder in [*sales.lake.glob("sales*"), sales.lake / "_lakemark/tables/sales"]:
        shutil.rmtree(folder)
    sales.execute("update sales set amount = 77")
    sales.run()
    assert sales.rows("mart") == sales.select(TOTALS)


def test_a_coarser_key_needs_a_measure_that_folds(sales):
    sales.define("mart", measures=None)
    sales.run("sales")
    assert "whole group" in sales.refusal("mart")


def test_appended_images_keep_the_logs_signs(sales):
    sales.define("sales", measures={"amount": "overwrite"})
    sales.define("images", source="lake", object="sales", mode="append")
    sales.run()
    sales.execute("update sales set amount = 5 where id = 1; delete from sales where id = 2")
    sales.run()
    assert sales.frame("images")["amount"].sum() == sales.frame("sales")["amount"].sum()
