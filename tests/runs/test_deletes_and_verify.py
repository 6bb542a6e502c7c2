import pytest

import lakemark
from tests.lab import ago


@pytest.fixture
def items(lab):
    lab.execute(
        "create table items (id integer primary key, value integer, gone text, at timestamp);"
        "with recursive n(i) as (select 1 union all select i + 1 from n where i < 200)"
        "insert into items select i, i, null, datetime('now', '-' || (300 - i) || ' days') from n"
    )
    lab.define("items", incremental="at", deletes="always", max_file_size="64 rows")
    return lab


def count(lab):
    return lab.frame("items").height


def test_keys_are_compared_when_due_and_not_before(items):
    items.define("items", deletes=None)
    items.run()
    items.execute("delete from items where id = 5")
    items.assert_idle()
    items.define("items", deletes="0s")
    assert "compare all keys" in items.project.plan()[0].queries[-1]
    assert items.run().deleted == 1


@pytest.mark.parametrize("protect", [{}, {"id": "hash"}])
def test_the_comparison_also_loads_what_the_watermark_missed(items, protect):
    items.settings["protect_key"] = "a long enough secret"
    items.define("items", protect=protect)
    items.run()
    items.execute(
        f"insert into items values (0, 0, null, '{ago(days=999)}'); update items set value = -1, at = '{ago(days=998)}' where id = 7"
    )
    result = items.run()
    assert (result.inserted, result.updated, result.deleted) == (1, 1, 0)
    assert "had missed" in result.warnings[0]
    items.assert_idle()


def test_a_mass_delete_needs_confirming(items):
    items.run()
    items.execute("delete from items where id > 90")
    assert "110 of the table's 200 rows" in items.refusal("items")
    assert items.run(allow_deletes=True).deleted == 110


def test_deleted_when_marks_rows_and_null_means_live(items):
    items.define("items", deleted_when="gone = 'X'")
    items.execute("update items set gone = 'X' where id = 1")
    items.run()
    items.execute(f"update items set gone = 'X', at = '{ago(seconds=1)}' where id = 2")
    assert items.run().deleted == 1
    items.assert_idle()
    assert count(items) == 198
    assert items.project.verify("items").equal


@pytest.mark.parametrize("full", [False, True])
def test_keep_when_spares_archived_rows(items, full):
    items.define("items", keep_when="value <= 150")
    items.run()
    items.execute("delete from items where id <= 151")
    assert items.run(full=full).deleted == 1
    assert items.project.verify("items").equal


def test_rows_that_a_moving_filter_has_passed_stay(items):
    items.define("items", filter="at>=[ADDDAY([TODAY], -150)]")
    items.run()
    before = count(items)
    # Time passes: the source's rows grow older, unseen by the watermark.
    items.execute("update items set at = datetime(at, '-20 days'); delete from items where id = 199")
    result = items.run()
    assert (result.inserted, result.deleted, count(items)) == (0, 1, before - 1)


def test_start_limits_what_is_fetched_but_not_what_is_kept(items):
    items.define("items", incremental={"fields": ["at"], "start": ago(days=150, hours=12)})
    items.run()
    items.assert_idle()
    assert count(items) == 51


@pytest.mark.parametrize("mode", ["merge", "snapshot"])
@pytest.mark.parametrize(("on_empty", "rows"), [("keep", 200), ("clear", 0)])
def test_on_empty(items, mode, on_empty, rows):
    items.define("items", mode=mode, incremental=None, deletes=None)
    items.run()
    items.execute("delete from items")
    assert "on_empty" in items.refusal("items")
    items.define("items", on_empty=on_empty)
    items.run()
    assert items.frame("items").shape == (rows, 4)


@pytest.mark.parametrize("mode", ["merge", "snapshot"])
def test_verify_names_rows_and_columns_and_repair_mends_them(items, mode):
    items.define("items", mode=mode, deletes=None)
    items.run()
    items.execute(
        "update items set value = 0 where id = 3; delete from items where id = 4; insert into items values (0, 0, null, '2001-01-01')"
    )
    state = items.state("items")
    found = items.project.verify("items")
    assert (found.rows, found.missing, found.extra, found.changed, found.columns) == (
        200,
        1,
        1,
        1,
        {"value": 1},
    )
    assert sorted((d.kind, d.key["id"], d.columns) for d in found.examples) == [
        ("changed", 3, ["value"]),
        ("extra", 4, []),
        ("missing", 0, []),
    ]
    assert items.state("items") == state
    assert items.project.verify("items", repair=True).repaired
    assert items.project.verify("items").equal
    if mode == "merge":
        items.assert_log_replays("items")


def test_verify_and_repair_of_an_appended_table_without_a_key(lab):
    lab.execute(f"create table t (value integer, at timestamp); insert into t values (1, '{ago(seconds=5)}')")
    lab.define("t", incremental="at")
    lab.run()
    lab.execute(f"insert into t values (2, '2001-01-01'), (2, '2001-01-01'), (3, '{ago(seconds=1)}')")
    assert lab.project.verify("t", repair=True).missing == 3
    lab.assert_idle()
    assert lab.rows("t", "value") == [(1,), (2,), (2,), (3,)]


def test_a_repair_obeys_the_mass_delete_guard(items):
    items.run()
    items.execute("delete from items")
    with pytest.raises(lakemark.Refused, match="allow-deletes"):
        items.project.verify("items", repair=True)
    assert count(items) == 200


def test_a_full_file_is_a_snapshot_with_deletes_always(lab):
    (lab.folder / "in").mkdir()
    lab.settings["sources"]["drop"] = {"type": "files", "path": "in"}
    lab.define("stock", source="drop", object="*.csv", key="id", deletes="always", activate="manual")
    for name, lines in (("a", "1,1\n2,2\n3,3\n"), ("b", "1,1\n2,5\n4,4\n")):
        (lab.folder / f"in/{name}.csv").write_text(f"id,qty\n{lines}")
        lab.run()
    lab.project.table("stock").activate(each=True)
    lab.assert_idle()
    assert lab.log("stock", "id", after=3) == [("X", 2), ("", 2), ("R", 3), ("N", 4)]


def test_a_reload_of_full_files_does_not_add_their_sums_again(lab):
    (lab.folder / "in").mkdir()
    lab.settings["sources"]["drop"] = {"type": "files", "path": "in"}
    lab.define("stock", source="drop", object="*.csv", key="id", deletes="always", measures={"qty": "sum"})
    (lab.folder / "in/a.csv").write_text("id,qty\n1,1\n2,1\n")
    (lab.folder / "in/b.csv").write_text("id,qty\n1,1\n")
    lab.run()
    lab.run(full=True)
    assert lab.rows("stock") == [(1, 2)]


def test_a_row_that_changes_so_as_to_leave_the_filter_goes_at_once(items):
    items.define("items", deletes=None, filter="gone!=X")
    items.run()
    items.execute(f"update items set gone = 'X', at = '{ago(seconds=1)}' where id = 2")
    assert items.run().deleted == 1
    items.assert_idle()
    assert items.project.verify("items").equal


def test_a_row_leaves_the_filter_when_its_value_becomes_null(lab):
    lab.execute(
        "create table t (id integer primary key, n integer, at timestamp);"
        f"insert into t values (1, 30, '{ago(days=1)}'), (2, 30, '{ago(days=1)}')"
    )
    lab.define("t", incremental="at", filter="n>20")
    lab.run()
    lab.execute(f"update t set n = null, at = '{ago(minutes=1)}' where id = 1")
    lab.run()
    assert lab.rows("t", "id") == [(2,)]
