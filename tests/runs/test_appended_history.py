"""An appended table holds rows that its source no longer has, so a reload must neither lose nor double any."""

import shutil
from datetime import datetime

import polars as pl
import pytest
from deltalake import DeltaTable

from lakemark.errors import Refused
from tests.lab import ago


@pytest.fixture
def events(lab):
    lab.execute(
        "create table t (n integer primary key, at timestamp);"
        f"insert into t values (1, '{ago(days=9)}'), (2, '{ago(days=5)}'), (3, '{ago(days=1)}')"
    )
    lab.define("t", incremental="at", mode="append")
    lab.run()
    return lab


@pytest.mark.parametrize("event", ["second column", "set", "filter", "repair"])
def test_rows_that_lack_a_later_column_are_still_known(events, event):
    events.execute("delete from t where n = 1; alter table t add a integer default 5")
    events.run()
    if event == "second column":
        events.execute("alter table t add b integer")
    elif event == "set":
        events.project.watermark("t").set(ago(days=6))
    elif event == "filter":
        events.define("t", filter="n>0")
    else:
        events.project.verify("t", repair=True)
    events.run()
    assert events.rows("t", "n") == [(1,), (2,), (3,)]


def test_rows_are_known_on_every_page_of_a_reload_for_a_new_column(events):
    events.define("t", max_rows_per_run=2)
    events.execute("alter table t add a integer default 5")
    assert [events.run().more for _ in range(2)] == [True, False]
    assert events.rows("t", "n") == [(1,), (2,), (3,)]


def test_rows_are_known_after_a_column_has_ceased_to_be_protected(events):
    events.settings["protect_key"] = "k" * 32
    events.execute("alter table t add who text default 'Meier'")
    events.define("t", protect={"who": "hash"})
    events.run()
    events.define("t", protect=None)
    events.run()
    assert events.rows("t", "n", "who") == [(1, "Meier"), (2, "Meier"), (3, "Meier")]


def test_a_stored_row_stays_when_a_reload_would_make_it_wait(lab):
    lab.execute(
        "create table t (doc integer, n integer, at timestamp);"
        f"insert into t values (1, 1, '{ago(days=9)}'), (1, 'x', '{ago(days=1)}')"
    )
    lab.define("t", incremental="at", mode="append", key="doc", bad_values="divert")
    lab.run()
    lab.execute("alter table t add a integer")
    lab.run()
    assert lab.rows("t", "doc", "n") == [(1, 1)]


def test_gathered_images_outlive_changes_to_their_table(lab):
    lab.settings["protect_key"] = "k" * 32
    lab.execute(
        "create table t (id integer primary key, n integer, who text); insert into t values (1, 10, 'Meier')"
    )
    lab.define("t")
    lab.define("audit", source="lake", object="t", mode="append")
    lab.run()
    lab.execute("update t set n = 11")
    lab.run()
    lab.execute("alter table t add a integer")
    lab.define("t", protect={"who": "hash"})
    lab.run()
    gathered = [(n, *lab.rows("t", "who")[0]) for n in (10, 10, 11)]
    assert lab.rows("audit", "n", "who") == gathered
    for folder in ("t", "t__changelog", "t__inbound", "_lakemark/tables/t"):
        shutil.rmtree(lab.lake / folder)
    lab.run("t")
    assert "--full" in lab.refusal("audit")


def test_an_adopted_table_that_lacks_a_column_gets_no_row_twice(lab):
    lab.execute(
        "create table t (n integer, a integer, at timestamp); insert into t values (1, 5, '2025-03-01 00:00:00')"
    )
    pl.DataFrame({"n": [1], "at": [datetime(2025, 3, 1)]}).write_delta(str(lab.lake / "t"))
    lab.define("t", incremental="at")
    lab.project.watermark("t").set("2025-03-01")
    lab.run()
    assert lab.rows("t", "n") == [(1,)]


def test_a_repair_waits_for_the_error_stack(events):
    events.define("t", bad_values="divert")
    events.execute("insert into t values (4, 'no time')")
    events.run()
    with pytest.raises(Refused, match="error stack"):
        events.project.verify("t", repair=True)


def test_a_change_in_a_later_column_is_seen_in_rows_that_came_with_it(lab):
    lab.execute("create table t (n integer); insert into t values (1), (2)")
    lab.define("t", mode="append")
    for change in (
        "select 1",
        "delete from t where n = 1; alter table t add state text default 'open'",
        "insert into t values (3, 'open')",
        "update t set state = 'closed' where n = 3",
    ):
        lab.execute(change)
        lab.run()
    assert lab.rows("t") == [(1, None), (2, None), (3, "closed"), (3, "open")]


def test_a_second_sync_joins_the_table(events):
    events.define("more", object="t", table="t", incremental="at", mode="append")
    events.run()
    assert events.query("select _sync, count(*) from t group by 1 order by 1") == [("more", 3), ("t", 3)]


def test_a_bad_record_does_not_keep_a_new_column_from_being_filled(events):
    events.define("t", bad_values="divert")
    events.execute("insert into t values (4, 'no time'); alter table t add a integer default 5")
    events.run()
    assert events.rows("t", "a") == [(5,)] * 3


def test_every_sync_of_a_shared_table_knows_its_rows_after_protection_is_lifted(events):
    events.settings["protect_key"] = "k" * 32
    events.execute("alter table t add who text default 'Meier'")
    events.define("more", object="t", table="t", incremental="at", mode="append")
    for protect in ({"who": "encrypt"}, None):
        events.define("t", protect=protect)
        events.define("more", protect=protect)
        events.run()
    assert events.query("select who, count(*) from t group by 1") == [("Meier", 6)]


def test_rows_that_lack_a_column_are_known_after_another_program_has_compacted_them(events):
    events.execute("delete from t where n = 1; alter table t add a integer default 5")
    events.run()
    DeltaTable(events.lake / "t").optimize.z_order(["n"])
    events.run()
    events.project.watermark("t").set(ago(days=6))
    events.run()
    assert events.rows("t", "n") == [(1,), (2,), (3,)]


@pytest.mark.parametrize(
    ("declared", "loaded", "waiting"),
    [("decimal(9,1)", [1, 2], ["3", "4"]), ("string", [1, 2, 3], ["4"])],
)
def test_a_new_type_doubles_no_record_of_the_error_stack(lab, declared, loaded, waiting):
    lab.execute(
        "create table t (id integer, amount integer, at timestamp, tag blob default x'00ff');"
        f"insert into t (id, amount, at) values (1, 1, '{ago(days=1)}'), (2, 2.5, '{ago(days=9)}'),"
        f" (3, 'x', '{ago(days=9)}'), (4, 'x', '{ago(days=9)}')"
    )
    lab.define("t", incremental="at", bad_values="divert")
    lab.run()
    lab.execute("delete from t where id = 4")
    lab.define("t", types={"amount": declared})
    lab.run()
    lab.assert_idle()
    assert [number for (number,) in lab.rows("t", "id")] == loaded
    assert sorted(lab.project.table("t").errors()["id"].to_pylist()) == waiting
