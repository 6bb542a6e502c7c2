import shutil

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import lakemark

MODES = pytest.mark.parametrize("mode", ["merge", "append"])


@pytest.fixture
def orders(lab):
    lab.execute(
        "create table orders (id integer primary key, value integer, day date);"
        "insert into orders values (1, 1, '2024-01-10'), (2, 2, '2024-02-10'), (3, 3, '2024-03-10')"
    )
    lab.define("orders", incremental="day")
    return lab


def ids(lab):
    return [number for (number,) in lab.rows("orders", "id")]


def test_each_load_adds_an_entry_and_the_latest_counts(orders):
    orders.run()
    orders.execute("insert into orders values (4, 4, '2024-04-10')")
    orders.run()
    orders.assert_idle()
    mark = orders.project.watermark("orders")
    mark.set("2024-02-01")
    expected = [("load", "2024-03-10"), ("load", "2024-04-10"), ("set", "2024-02-01")]
    assert [(entry.cause, entry.watermark) for entry in mark.history()] == expected
    assert orders.query('select cause, watermark from lakemark.watermarks order by "at"') == expected
    assert orders.project.plan()[0].window == "from 2024-02-01"


@MODES
def test_cutting_off_a_first_load_holds_through_key_comparisons(orders, mode):
    orders.define("orders", mode=mode, deletes="always" if mode == "merge" else None)
    orders.project.watermark("orders").set("2024-02-10")
    orders.run()
    orders.assert_idle()
    assert ids(orders) == [2, 3]
    assert orders.project.verify("orders").equal
    orders.run(full=True)
    assert ids(orders) == [1, 2, 3]


@MODES
def test_a_rewind_picks_up_what_was_missed_and_doubles_nothing(orders, mode):
    orders.define("orders", mode=mode)
    orders.run()
    orders.execute("insert into orders values (4, 4, '2024-02-20')")
    orders.assert_idle()
    orders.project.watermark("orders").set({"DAY": "2024-01-01"})
    assert orders.run().inserted == 1
    orders.assert_idle()
    assert ids(orders) == [1, 2, 3, 4]


def test_a_rewind_of_sums_is_refused(orders):
    orders.define("orders", measures={"value": "sum"})
    orders.run()
    with pytest.raises(lakemark.Refused, match="rollback"):
        orders.project.watermark("orders").set("2024-01-01")


@MODES
@pytest.mark.parametrize("way", ["reset", "full"])
def test_refilling_a_table_that_someone_emptied(orders, mode, way):
    orders.define("orders", mode=mode)
    orders.run()
    DeltaTable(orders.lake / "orders").delete()
    assert "run --full" in orders.refusal("orders")
    if way == "reset":
        orders.project.watermark("orders").reset()
    orders.run(full=way == "full")
    assert ids(orders) == [1, 2, 3]
    assert orders.project.plan()[0].action == "incremental"
    orders.assert_idle()


@MODES
def test_a_deleted_table_is_loaded_again(orders, mode):
    orders.define("orders", mode=mode)
    orders.run()
    shutil.rmtree(orders.lake / "orders")
    orders.execute("update orders set value = 0 where id = 1")
    orders.run()
    assert orders.rows("orders", "id", "value") == [(1, 0), (2, 2), (3, 3)]
    if mode == "merge":
        orders.assert_log_replays("orders")


@pytest.mark.parametrize("folder", ["orders__changelog", "orders__inbound", "_lakemark"])
def test_losing_another_folder_of_the_lake_is_noticed_and_mended(orders, folder):
    orders.run()
    shutil.rmtree(orders.lake / folder)
    orders.execute("update orders set value = 0, day = '2024-05-01' where id = 1")
    if orders.project.run()[0].status != "ok":
        orders.run(full=True)
    assert orders.rows("orders", "id", "value") == [(1, 0), (2, 2), (3, 3)]
    assert orders.rows("orders__inbound") == []
    orders.assert_log_replays("orders")


@MODES
def test_adopting_a_filled_delta_table(orders, mode):
    orders.define("orders", mode=mode)
    days = pa.array(["2023-01-01", "2024-02-10"]).cast(pa.date32())
    write_deltalake(
        orders.lake / "orders", pa.table({"id": [9, 2], "value": pa.array([9, 2], pa.int32()), "day": days})
    )
    assert "watermark set" in orders.refusal("orders")
    orders.project.watermark("orders").set("2024-02-10")
    assert orders.run().inserted == 1
    assert ids(orders) == [2, 3, 9]
    if mode == "merge":
        orders.assert_log_replays("orders")


def test_rows_changed_by_hand_are_kept_after_a_set_and_logged(orders):
    orders.run()
    DeltaTable(orders.lake / "orders").delete("id = 1")
    assert orders.project.verify("orders").missing == 1
    orders.project.watermark("orders").set("2024-03-01")
    orders.run()
    assert ids(orders) == [2, 3]
    orders.assert_log_replays("orders")


def test_compaction_by_another_program_needs_no_help(orders):
    orders.define("orders", max_file_size="1 rows")
    orders.run()
    DeltaTable(orders.lake / "orders").optimize.compact()
    DeltaTable(orders.lake / "orders").vacuum(0, dry_run=False, enforce_retention_duration=False)
    orders.assert_idle()
    assert ids(orders) == [1, 2, 3]
    assert len(orders.log("orders")) == 3


@pytest.mark.parametrize(
    ("value", "message"), [("soon", "not a value"), ("2999-01-01", "ahead of the source's clock")]
)
def test_a_value_that_makes_no_sense_is_refused(orders, value, message):
    with pytest.raises(lakemark.ConfigError, match=message):
        orders.project.watermark("orders").set(value)
    assert orders.project.watermark("orders").show() is None


@pytest.mark.parametrize("way", ["reset", "waiting", "capped", "other field"])
def test_no_detour_makes_a_rewind_count_sums_twice(orders, way):
    keys = {"waiting": {"activate": "manual"}, "capped": {"max_rows_per_run": 2}}.get(way, {})
    orders.define("orders", measures={"value": "sum"}, **keys)
    orders.run()
    if way == "reset":
        orders.project.watermark("orders").reset()
    if way == "other field":
        orders.define("orders", incremental="id")
    with pytest.raises(lakemark.Refused, match="a second time"):
        orders.project.watermark("orders").set("1" if way == "other field" else "2024-01-01")


def test_a_rewind_tells_appended_rows_apart_by_their_protected_values(lab):
    lab.settings["protect_key"] = "a long enough secret"
    lab.execute(
        "create table t (day date, who text); insert into t (rowid, day, who) values (2, '2024-01-01', 'm')"
    )
    lab.define("t", incremental="day", protect={"who": "encrypt"})
    lab.run()
    lab.execute("insert into t (rowid, day, who) values (1, '2024-01-01', 'a')")
    lab.project.watermark("t").set("2024-01-01")
    lab.run()
    assert lab.query("select decrypt(who) from t order by 1") == [("a",), ("m",)]


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_a_full_run_mends_a_table_that_has_lost_a_file(orders, mode):
    orders.define("orders", mode=mode)
    orders.run()
    next((orders.lake / "orders").glob("*.parquet")).unlink()
    with pytest.raises(lakemark.LakeError, match="--full"):
        orders.project.table("orders").read().read_all()
    orders.run(full=True)
    assert ids(orders) == [1, 2, 3]
