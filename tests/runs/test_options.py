import hmac
import json
import sys
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import lakemark
from tests.lab import ago

SECRET = "a long enough secret"


@pytest.fixture
def people(lab):
    lab.settings["protect_key"] = SECRET
    lab.execute(
        "create table people (id integer primary key, name text, mail text, iban text, pay text, at timestamp);"
        f"insert into people values (1, 'Zoë', 'z@example.com', 'DE01', '1.50', '{ago(minutes=1)}'), (2, null, null, '', '2', '{ago(minutes=1)}')"
    )
    lab.define("people", incremental="at")
    return lab


def numbers(lab, count):
    lab.execute(
        "create table t (a text, b integer, value integer, at timestamp, primary key (a, b));"
        f"with recursive n(i) as (select 0 union all select i + 1 from n where i < {count - 1})"
        f"insert into t select 'k' || (i % 3), i, 1, '{ago(minutes=1)}' from n"
    )


def test_protected_values_are_in_no_file_and_cause_no_changes(people):
    people.define("people", protect={"name": "mask", "mail": "hash", "iban": "encrypt"}, drop_columns=["pay"])
    people.run()
    digest = hmac.new(SECRET.encode(), b"z@example.com", "sha256").hexdigest()
    assert people.rows("people", "id", "name", "mail") == [(1, "***", digest), (2, None, None)]
    assert people.query("select decrypt(iban) from people order by id") == [("DE01",), ("",)]
    assert "pay" not in people.project.plan()[0].queries[0]
    for path in (path for path in people.lake.rglob("*") if path.is_file()):
        text = str(pq.read_table(path).to_pylist()) if path.suffix == ".parquet" else path.read_text()
        assert not any(value in text for value in ("Zoë", "z@example", "DE01", SECRET))
    assert people.run(full=True).updated == 0
    people.settings["protect_key"] = "another long secret"
    with pytest.raises(lakemark.ConfigError, match="cannot be decrypted"):
        people.query("select decrypt(iban) from people")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"protect": {"id": "mask"}}, "Use `hash`"),
        ({"protect": {"mial": "hash"}}, "Did you mean `mail`"),
        ({"drop_columns": ["ibna"]}, "Did you mean `iban`"),
        ({"drop_columns": ["id"]}, "drop_columns"),
        ({"protect": {"at": "hash"}}, "watermark field"),
        ({"types": {"pay": "decimal(3,0)"}}, "`1.50` in the row with id=1"),
        ({"types": {"pay": "decmal"}}, "not a type"),
        ({"measures": {"name": "sum"}}, "not a number"),
        ({"columns": {"x": "nothing + 1"}}, "nothing"),
    ],
)
def test_a_definition_that_cannot_hold_is_refused(people, keys, message):
    people.define("people", **keys)
    try:
        error = people.refusal("people")
    except lakemark.ConfigError as refused:
        error = str(refused)
    assert message in error


def test_renames_constants_formulas_and_look_ups(people):
    people.execute(
        "create table teams (person integer primary key, team text); insert into teams values (1, 'red')"
    )
    columns = {
        "person_id": "id",
        "unit": "'EUR'",
        "yearly": "pay * 12",
        "team": "(select team from teams where person = person_id)",
    }
    people.define("people", columns=columns, types={"pay": "decimal(9,2)"})
    people.define("teams")
    assert [result.sync for result in people.project.run(check=True)] == ["teams", "people"]
    assert people.rows("people", "person_id", "unit", "yearly", "team") == [
        (1, "EUR", Decimal(18), "red"),
        (2, "EUR", Decimal(24), None),
    ]
    assert (people.project.table("people").key, "id" in people.frame("people").columns) == (
        ["person_id"],
        False,
    )
    people.define("people", columns={"person_id": "id", "unit": "'USD'"})
    people.run()
    assert people.rows("people", "unit") == [("USD",)] * 2
    assert "yearly" not in people.frame("people").columns


def test_nullify_gives_one_counted_warning_for_each_column(people):
    people.define("people", types={"mail": "date", "iban": "int"}, bad_values="nullify")
    people.execute("update people set mail = 'never'")
    assert people.run().warnings == [
        "2 bad value(s) in `mail` were stored as NULL.",
        "1 bad value(s) in `iban` were stored as NULL.",
    ]


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_stamps_order_the_versions_of_a_key_and_are_no_change_themselves(people, mode):
    people.define("people", stamp=True, mode=mode)
    people.run()
    people.execute(f"update people set name = 'new', at = '{ago(seconds=1)}' where id = 1")
    people.run()
    people.assert_idle()
    frame = people.frame("people").sort("_synced_at", "_row_number")
    assert frame["id"].to_list() == ([2, 1] if mode == "merge" else [1, 2, 1])
    assert frame["name"][-1] == "new"


@pytest.mark.parametrize("mode", ["merge", "append", "snapshot"])
def test_a_capped_load_goes_on_in_key_order_and_moves_the_mark_at_the_end(lab, mode):
    numbers(lab, 25)
    lab.define("t", incremental="at", max_rows_per_run=10, mode=mode)
    first = lab.run()
    assert (first.read, first.more, first.watermark) == (10, True, None)
    assert lab.frame("t").height == (0 if mode == "snapshot" else 10)
    lab.execute(f"update t set value = 2, at = '{ago(seconds=0)}' where b = 0")
    assert [lab.run().more for _ in range(2)] == [True, False]
    assert lab.rows("t", "b") == sorted(((number,) for number in range(25)), key=repr)
    while lab.run().more:
        pass
    assert lab.frame("t")["value"].sum() == (27 if mode == "append" else 26)


def test_a_source_that_is_emptied_between_the_pages_of_a_snapshot_counts_as_empty(lab):
    numbers(lab, 25)
    lab.define("t", mode="snapshot")
    lab.run()
    lab.define("t", max_rows_per_run=10)
    assert lab.run().more
    lab.execute("delete from t")
    assert "gave no rows" in lab.refusal("t")
    assert lab.frame("t").height == 25
    lab.run(allow_deletes=True)
    assert lab.frame("t").height == 0


def test_a_capped_full_read_deletes_only_when_it_is_through(lab):
    numbers(lab, 25)
    lab.define("t")
    lab.run()
    lab.define("t", max_rows_per_run=10)
    lab.execute("delete from t where b = 24")
    assert [lab.run().deleted for _ in range(3)] == [0, 0, 1]


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_max_file_size_on_the_source_and_on_the_sync(lab, mode):
    numbers(lab, 3000)
    lab.settings["sources"]["erp"] = {"type": "sql", "url": "sqlite:///erp.db", "max_file_size": "500 rows"}
    lab.define("t", mode=mode)
    lab.define("small", object="t", mode=mode, max_file_size="10KB")
    lab.run()
    lab.project.maintain()
    assert max(pq.read_metadata(uri).num_rows for uri in DeltaTable(lab.lake / "t").file_uris()) in range(
        400, 501
    )
    assert max(DeltaTable(lab.lake / "small").get_add_actions().column("size_bytes").to_pylist()) <= 10_000
    assert lab.frame("t").height == lab.frame("small").height == 3000


@pytest.mark.parametrize("mode", ["merge", "snapshot"])
def test_several_syncs_feed_one_table_and_touch_only_their_own_rows(lab, mode):
    lab.execute(
        "create table north (id integer primary key, v text); create table south (id integer primary key, v text);"
        "insert into north values (1, 'n1'), (2, 'n2'); insert into south values (1, 's1'), (3, 's3')"
    )
    lab.define("north", table="all", mode=mode)
    lab.run()
    lab.define("south", table="all", mode=mode)
    lab.run("south")
    lab.execute("delete from north where id = 2")
    lab.run("north")
    assert lab.rows("all", "_sync", "v") == [("north", "n1"), ("south", "s1"), ("south", "s3")]
    assert lab.project.verify("south").equal
    if mode == "merge":
        lab.assert_log_replays("all")
    else:
        lab.define("north", replace="table")
        lab.run("north")
        assert lab.rows("all", "v") == [("n1",)]


def test_the_log_key_sets_how_much_a_run_records(people):
    for level, has_queries in (("info", False), ("debug", True)):
        people.define("people", log=level)
        people.run()
        assert any("SELECT" in line.upper() for line in people.project.runs(limit=1)[0].log) == has_queries


def test_on_failure_gets_the_error_as_data(people):
    script = "import shutil, sys; shutil.copyfileobj(sys.stdin, open('told.json', 'w'))"
    people.define("people", object="$(touch hacked)", on_failure=f'"{sys.executable}" -c "{script}"')
    people.refusal("people")
    assert "touch hacked" in json.loads((people.folder / "told.json").read_text())["error"]
    assert not (people.folder / "hacked").exists()


def test_a_cap_does_not_cut_a_reload_short(lab):
    numbers(lab, 25)
    lab.define("t", key="a", measures={"value": "sum"})
    lab.run()
    lab.define("t", max_rows_per_run=10)
    lab.assert_idle()
    assert lab.frame("t")["value"].sum() == 25


@pytest.mark.parametrize(
    "keys", [{"mode": "snapshot"}, {"mode": "append"}, {"key": "a", "measures": {"value": "sum"}}]
)
def test_taking_the_cap_off_in_mid_window_reads_only_the_rest(lab, keys):
    numbers(lab, 25)
    lab.define("t", incremental="at", max_rows_per_run=10, **keys)
    lab.run()
    lab.define("t", max_rows_per_run=None)
    lab.run()
    assert lab.frame("t")["value"].sum() == 25


def test_the_versions_of_a_key_are_not_split_between_pages(lab):
    lab.execute(
        "create table t (n integer primary key, id integer, at date);"
        "insert into t values (1, 1, '2024-02-01'), (2, 2, '2024-01-01'), (3, 1, '2024-01-01')"
    )
    lab.define("t", key="id", incremental="at", max_rows_per_run=2, deletes="never")
    while lab.run().more:
        pass
    assert lab.rows("t", "n") == [(1,), (2,)]


def test_appended_rows_that_were_missing_from_one_full_read_do_not_come_twice(lab):
    numbers(lab, 4)
    lab.define("t", mode="append")
    lab.run()
    lab.execute("create table aside as select * from t where b < 2; delete from t where b < 2")
    lab.run()
    lab.execute("insert into t select * from aside")
    lab.assert_idle()


@pytest.mark.parametrize(
    "keys", [{"record_mode": "kind"}, {"measures": {"n": "max"}}, {"measures": {"n": "sum"}}]
)
def test_the_rows_of_a_key_apply_in_the_order_of_their_watermarks(lab, keys):
    lab.execute(
        "create table t (doc integer, state text, n integer, kind text, at timestamp);"
        f"insert into t values (1, 'new', 1, '', '{ago(days=1)}'), (1, 'old', 1, '', '{ago(days=2)}')"
    )
    lab.define("t", key="doc", incremental="at", **keys)
    lab.run()
    assert lab.rows("t", "state") == [("new",)]


def test_a_capped_snapshot_stays_readable_while_its_types_change(lab):
    numbers(lab, 3)
    lab.define("t", mode="snapshot")
    lab.run()
    lab.define("t", max_rows_per_run=2, types={"value": "string"})
    assert lab.run().more
    assert lab.rows("t", "value") == [("1",)] * 3


def test_a_consumer_gets_every_page_of_a_capped_snapshot_in_a_shared_table(lab):
    lab.execute(
        "create table a (id integer primary key); insert into a values (1), (2), (3);"
        "create table b (id integer primary key); insert into b values (4)"
    )
    lab.define("a", table="t", mode="snapshot", max_rows_per_run=2)
    lab.define("b", table="t", mode="snapshot")
    lab.define("copy", source="lake", object="t")
    lab.run()
    lab.run("a", "copy")
    assert lab.rows("copy", "id") == [(1,), (2,), (3,), (4,)]


def test_a_snapshot_whose_rows_are_all_diverted_does_not_empty_the_table(lab):
    lab.execute("create table t (n integer); insert into t values (1)")
    lab.define("t", bad_values="divert")
    lab.run()
    lab.execute("update t set n = 'x'")
    assert "no rows to load" in lab.refusal("t")


def test_a_quotient_is_rounded_to_the_decimal_that_types_gives_it(people):
    people.define("people", columns={"net": "-id / 8", "gross": "id / 1.19"})
    people.define("people", types={"net": "decimal(9,2)", "gross": "decimal(9,2)"})
    people.run()
    assert people.rows("people", "net", "gross") == [
        (Decimal("-0.13"), Decimal("0.84")),
        (Decimal("-0.25"), Decimal("1.68")),
    ]
