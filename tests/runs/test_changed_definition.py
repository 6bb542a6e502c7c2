from decimal import Decimal

import pytest

from tests.lab import ago


@pytest.fixture
def stock(lab):
    lab.execute(
        "create table stock (id integer primary key, plant text, qty integer, at timestamp);"
        f"insert into stock values (10, 'N1', 1, '{ago(minutes=1)}'), (9, 'N1', 2, '{ago(days=9)}'), (8, 'N2', 3, '{ago(days=9)}')"
    )
    lab.define("stock", incremental="at", max_file_size="1 rows")
    return lab


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_a_widened_filter_brings_the_old_rows_once(stock, mode):
    stock.define("stock", filter="plant=N1", mode=mode)
    stock.run()
    stock.define("stock", filter="plant=N1,N2")
    assert stock.project.plan()[0].reason == "the filter changed"
    stock.run()
    stock.assert_idle()
    assert stock.rows("stock", "qty") == [(1,), (2,), (3,)]


def test_a_change_that_leaves_the_rows_alone_causes_no_reload(stock):
    stock.run()
    stock.define(
        "stock", page_size=7, incremental={"fields": ["at"], "overlap": "2h"}, log="debug", max_file_size=None
    )
    assert stock.project.plan()[0].action == "incremental"


def test_a_new_key_reloads_a_mirror_and_is_refused_where_rows_could_be_lost(stock):
    stock.run()
    stock.define("stock", key="plant, qty", deletes="never")
    assert "--full" in stock.refusal("stock")
    stock.define("stock", deletes=None)
    stock.run()
    stock.assert_idle()
    assert stock.project.table("stock").key == ["plant", "qty"]
    stock.assert_log_replays("stock")


def test_going_from_merge_to_append_and_back_takes_a_full_run(stock):
    stock.run()
    for mode in ("append", "merge"):
        stock.define("stock", mode=mode)
        assert "--full" in stock.refusal("stock")
        stock.run(full=True)
        stock.assert_idle()
        assert stock.rows("stock", "qty") == [(1,), (2,), (3,)]
    stock.assert_log_replays("stock")


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_an_added_column_is_backfilled_and_a_dropped_one_keeps_its_values(stock, mode):
    stock.define("stock", mode=mode)
    stock.run()
    stock.execute("alter table stock add column grade text default 'B'")
    stock.run()
    stock.execute("alter table stock drop column plant")
    assert "no longer has `plant`" in stock.run().warnings[0]
    stock.assert_idle()
    assert stock.rows("stock", "plant", "grade") == [("N1", "B"), ("N1", "B"), ("N2", "B")]


def test_an_appended_history_is_not_given_up_for_a_backfill(stock):
    stock.define("stock", mode="append")
    stock.run()
    stock.execute("delete from stock where id = 8; alter table stock add column grade text default 'B'")
    assert "--full" in stock.run().warnings[0]
    stock.assert_idle()
    assert stock.rows("stock", "qty") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("activate", ["auto", "manual"])
def test_wider_types_rewrite_table_log_and_inbound(stock, activate):
    stock.define("stock", measures={"qty": "overwrite"})
    stock.run()
    stock.define("stock", activate=activate)
    stock.execute(f"update stock set qty = 5, at = '{ago(seconds=1)}' where id = 9")
    stock.run()
    stock.define("stock", types={"id": "string", "qty": "decimal(25,1)"})
    stock.run()
    stock.project.table("stock").activate()
    assert stock.rows("stock", "id", "qty") == [("10", Decimal(1)), ("8", Decimal(3)), ("9", Decimal(5))]
    stock.assert_log_replays("stock", ["qty"])


def test_a_lossy_type_change_is_refused(stock):
    stock.run()
    stock.execute("update stock set plant = '1'")
    stock.define("stock", types={"plant": "int"})
    assert "would change" in stock.refusal("stock")


def test_a_new_measure_changes_the_signs_of_the_old_images(stock):
    stock.run()
    stock.execute(f"update stock set qty = 5, at = '{ago(seconds=1)}' where id = 9")
    stock.run()
    stock.define("stock", measures={"qty": "overwrite"})
    stock.assert_idle()
    assert stock.frame("stock__changelog")["qty"].sum() == stock.frame("stock")["qty"].sum() == 9


def test_the_first_zoneless_time_column_can_come_later(lab):
    lab.execute("create table t (id integer primary key); insert into t values (1)")
    lab.define("t")
    lab.run()
    lab.execute("alter table t add column at timestamp default '9999-12-31 23:59:59'")
    lab.run()
    assert str(lab.rows("t")[0][1]) == "9999-12-31 23:59:59"
    lab.assert_log_replays("t")


def test_a_renamed_sync_does_not_add_its_sums_again(stock):
    stock.define("stock", key="plant", measures={"qty": "sum"})
    stock.run()
    stock.syncs = {"renamed": stock.syncs["stock"] | {"table": "stock"}}
    assert "--full" in stock.refusal("renamed")
    stock.run(full=True)
    stock.assert_idle()
    assert stock.rows("stock", "qty") == [(3,), (3,)]


def test_a_column_that_is_dropped_and_wanted_again_still_replays(stock):
    stock.define("stock", deletes="never", measures={"qty": "overwrite"})
    stock.run()
    stock.define("stock", drop_columns=["plant"])
    stock.run()
    stock.execute("delete from stock where id = 8")
    stock.define("stock", drop_columns=None)
    stock.run()
    assert stock.rows("stock", "id", "plant") == [(10, "N1"), (8, None), (9, "N1")]
    stock.assert_log_replays("stock", ["qty"])
