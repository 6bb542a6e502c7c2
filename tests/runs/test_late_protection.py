"""A column that is protected or dropped after its plain values have reached the lake."""

import pytest

from lakemark import LakemarkError
from tests.lab import ago

HASHED = {"protect": {"who": "hash"}}


@pytest.fixture
def people(lab):
    lab.settings["protect_key"] = "k" * 32
    lab.execute(
        "create table t (id integer primary key, who text, amount integer, at timestamp);"
        f"insert into t values (1, 'Meier', 10, '{ago(days=9)}'), (2, 'Meier', 5, '{ago(days=1)}')"
    )
    lab.define("t", incremental="at")
    return lab


def files_holding(lab, text):
    return [path for path in lab.lake.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_a_copy_and_a_mart_follow_and_keep_no_plain_value(people):
    people.define("copy", source="lake", object="t")
    people.define("mart", source="lake", object="t", key="who", measures={"amount": "sum"})
    people.run()
    assert files_holding(people, "Meier")
    people.define("t", **HASHED)
    people.execute(f"update t set amount = 3, at = '{ago(seconds=0)}' where id = 1")
    people.run()
    assert people.rows("copy") == people.rows("t")
    assert people.rows("mart") == people.query("select who, sum(amount)::int from t group by 1")
    people.project.maintain(purge=True)
    assert not files_holding(people, "Meier")
    people.assert_log_replays("copy")
    people.assert_idle()


@pytest.mark.parametrize("change", [HASHED, {"drop_columns": ["who"]}])
@pytest.mark.parametrize("mode", ["merge", "append"])
def test_the_error_stack_loses_the_plain_values_and_no_record(people, change, mode):
    people.execute(
        f"insert into t values (3, 'Kunz', 'x', '{ago(days=8)}'), (4, 'Kunz', 'x', '{ago(days=1)}')"
    )
    people.define("t", mode=mode, bad_values="divert")
    people.run()
    people.define("t", **change)
    people.run()
    people.project.maintain(purge=True)
    assert sorted(people.project.table("t").errors()["id"].to_pylist()) == ["3", "4"]
    assert not files_holding(people, "Kunz")


@pytest.mark.parametrize("keys", [{"mode": "append"}, {"mode": "snapshot"}, {"bad_values": "divert"}])
def test_a_rollback_brings_no_plain_value_back(people, keys):
    if "bad_values" in keys:
        people.execute("update t set amount = 'x' where id = 1")
    people.define("t", **keys)
    people.run()
    people.execute(f"insert into t values (3, 'Kunz', 1, '{ago(seconds=0)}')")
    people.define("t", **HASHED)
    request = people.run().request
    with pytest.raises(LakemarkError, match="plain values of `who`"):
        people.project.table("t").rollback(request)


def test_a_repair_waits_for_the_run_that_protects(people):
    people.define("t", mode="append")
    people.run()
    people.define("t", **HASHED)
    with pytest.raises(LakemarkError, match="Run the sync"):
        people.project.verify("t", repair=True)
    people.run()
    assert people.rows("t", "id") == [(1,), (2,)]


@pytest.mark.parametrize("setting", ["keep_when", "deleted_when"])
def test_a_condition_on_a_protected_column_is_refused(people, setting):
    people.define("t", **HASHED, **{setting: "who = 'Meier'"})
    assert f"`{setting}` cannot see" in people.refusal("t")


def test_a_copy_loses_a_dropped_column_too(people):
    people.define("copy", source="lake", object="t")
    people.run()
    people.define("t", drop_columns=["who"])
    people.run()
    people.project.maintain(purge=True)
    assert not files_holding(people, "Meier")


@pytest.mark.parametrize("mistake", [HASHED, {"drop_columns": ["who"]}])
def test_a_mistake_that_is_rolled_back_and_taken_out_of_the_file_is_mended(people, mistake):
    people.run()
    people.execute(f"insert into t values (3, 'Roth', 1, '{ago(hours=1)}')")
    people.define("t", **mistake)
    people.project.table("t").rollback(people.run().request)
    people.define("t", drop_columns=None, protect=None)
    people.run()
    assert people.rows("t", "who") == [("Meier",), ("Meier",), ("Roth",)]


def test_the_statements_of_a_debug_log_stay_out_of_the_lake(people):
    people.execute(
        f"create table h (who text, at timestamp); insert into h values ('Meier', '{ago(days=1)}')"
    )
    twin = {"type": "twin", "table": "h", "mapping": "t-who=h-who", "fields": ["at"]}
    people.define("t", incremental=twin, log="debug", **HASHED)
    people.run()
    people.run()
    assert not files_holding(people, "Meier")


def test_the_log_of_a_mart_adds_up_when_a_mask_joins_its_groups(people):
    people.execute("update t set who = 'Kunze' where id = 2")
    people.define("mart", source="lake", object="t", key="who", measures={"amount": "sum"})
    people.run()
    people.define("t", protect={"who": "mask"})
    people.run()
    assert people.rows("mart") == [("*****", 15)]
    people.assert_log_replays("mart", ["amount"])
