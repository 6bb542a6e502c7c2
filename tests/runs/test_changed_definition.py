import shutil
from decimal import Decimal

import pytest

import lakemark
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
    stock.define("stock", types={"qty": "decimal(25,1)"} | ({"id": "string"} if activate == "auto" else {}))
    stock.run()
    stock.project.table("stock").activate()
    assert stock.query("select id::text, qty from stock order by 2") == [
        ("10", 1),
        ("8", 3),
        ("9", Decimal(5)),
    ]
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


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"mode": "append"}, {"columns": {"amount": "qty"}}),
        ({"deletes": "never"}, {"columns": {"amount": "qty"}}),
        ({"deletes": "never", "types": {"id": "string"}}, {"types": None}),
        ({"deletes": "never", "incremental": None}, {"object": "other"}),
    ],
)
def test_a_change_that_would_blank_or_double_kept_rows_is_refused(stock, before, after):
    stock.execute("create view other as select * from stock")
    stock.define("stock", key="id", **before)
    stock.run()
    stock.define("stock", **after)
    assert "--full" in stock.refusal("stock")


def test_a_new_secret_reloads_a_hashed_key(stock):
    stock.define("stock", protect={"id": "hash"})
    for secret in ("a long enough secret", "another long secret"):
        stock.settings["protect_key"] = secret
        stock.run()
        assert stock.frame("stock").height == 3
    stock.assert_log_replays("stock")


def test_taking_a_formula_off_appended_rows_does_not_double_them(stock):
    stock.define("stock", mode="append", columns={"qty": "qty * 2"})
    stock.run()
    stock.define("stock", columns=None)
    stock.run()
    assert stock.rows("stock", "qty") == [(1,), (2,), (3,)]


def test_a_capped_snapshot_starts_again_when_its_definition_changes(stock):
    stock.define("stock", mode="snapshot", incremental=None, max_rows_per_run=2)
    stock.run()
    stock.define("stock", protect={"plant": "mask"})
    while stock.run().more:
        pass
    assert stock.rows("stock", "plant") == [("**",)] * 3


def test_the_syncs_of_one_table_protect_alike_and_keep_their_names(stock):
    stock.define("stock", table="all", protect={"plant": "mask"})
    stock.define("second", object="stock", table="all")
    assert "same `protect`" in stock.refusal("second")
    stock.define("second", protect={"plant": "mask"})
    stock.run()
    stock.syncs["third"] = stock.syncs.pop("second")
    assert "Call the sync `second` again" in stock.refusal("third")


def test_a_watermark_column_that_changes_its_case_keeps_its_mark(stock):
    stock.define("stock", mode="append")
    stock.run()
    stock.execute('alter table stock rename at to "AT"')
    result = stock.run()
    assert (result.inserted, result.warnings) == (0, [])


@pytest.mark.parametrize("change", [{"measures": {"qty": "min"}}, {"filter": "qty<2"}])
def test_extremes_are_not_merged_across_definitions(stock, change):
    stock.define("stock", key="plant", measures={"qty": "max"})
    stock.run()
    stock.define("stock", **change)
    assert "--full" in stock.refusal("stock")
    stock.run(full=True)
    assert ("N1", 1) in stock.rows("stock", "plant", "qty")


def test_the_load_after_a_key_change_cannot_be_rolled_back(stock):
    stock.run()
    stock.define("stock", key="plant, qty")
    request = stock.run().request
    with pytest.raises(lakemark.Refused, match="emptied"):
        stock.project.table("stock").rollback(request)


def test_a_column_that_the_source_dropped_long_ago_can_be_dropped_too(stock):
    stock.run()
    stock.execute("alter table stock drop column plant")
    stock.run()
    stock.define("stock", drop_columns=["plant"])
    stock.run()
    stock.assert_idle()
    assert "plant" not in stock.frame("stock").columns


def test_a_source_that_loses_its_primary_key_does_not_cost_the_change_log(stock):
    stock.define("stock", incremental=None)
    stock.run()
    stock.execute(
        "create table copy as select * from stock; drop table stock; alter table copy rename to stock"
    )
    assert "key or mode" in stock.refusal("stock")


@pytest.mark.parametrize("keys", [{}, {"key": "plant", "measures": {"n": "sum"}}])
def test_removing_the_increment_does_not_replace_what_has_accumulated(lab, keys):
    lab.execute(
        "create table t (plant text, n integer, at timestamp);"
        f"insert into t values ('a', 1, '{ago(days=9)}'), ('a', 2, '{ago(days=1)}')"
    )
    lab.define("t", incremental="at", **keys)
    lab.run()
    lab.execute("delete from t where n = 1")
    lab.define("t", incremental=None)
    assert "--full" in lab.refusal("t")
    lab.run(full=True)
    lab.run()
    assert lab.frame("t")["n"].sum() == 2


@pytest.mark.parametrize("event", ["trimmed", "deleted"])
def test_images_from_before_a_key_gained_a_column_are_not_replayed(lab, event):
    lab.execute("create table t (id integer, n integer); insert into t values (1, 1), (2, 2)")
    lab.define("t", key="id", retention={"log": "0s"} if event == "trimmed" else None)
    lab.run()
    lab.execute("alter table t add item integer default 10")
    lab.define("t", key=["item", "id"])
    lab.run()
    lab.project.maintain() if event == "trimmed" else shutil.rmtree(lab.lake / "t")
    lab.run()
    assert lab.rows("t") == [(1, 1, 10), (2, 2, 10)]
    lab.assert_log_replays("t")


def test_a_shared_table_is_emptied_once_for_a_new_key(lab):
    lab.settings["protect_key"] = "k" * 32
    for name in "ab":
        lab.execute(f"create table {name} (id integer primary key); insert into {name} values (1)")
        lab.define(name, table="t")
    lab.run()
    for name in "ab":
        lab.define(name, protect={"id": "hash"})
    lab.run(full=True)
    assert lab.rows("t", "_sync") == [("a",), ("b",)]


@pytest.mark.parametrize("is_measure", [False, True])
def test_archived_rows_keep_the_values_of_a_renamed_column(stock, is_measure):
    stock.define("stock", keep_when="id < 10", measures={"qty": "overwrite"} if is_measure else None)
    stock.run()
    stock.execute(
        f"delete from stock where id = 8; update stock set qty = 7, at = '{ago(seconds=0)}' where id = 10"
    )
    stock.run()
    stock.define("stock", columns={"pieces": "qty"})
    assert "--full" in stock.refusal("stock")
    stock.run(full=True)
    assert stock.rows("stock", "id", "pieces") == [(10, 7), (8, 3), (9, 2)]
    assert "qty" not in stock.frame("stock").columns
    stock.assert_log_replays("stock", ["pieces"] if is_measure else [])
