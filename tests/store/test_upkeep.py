import polars as pl
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from tests.lab import ago


def live_files(lab, table):
    return len(DeltaTable(lab.lake / table).file_uris())


def anywhere(lab, text):
    files = [path for path in lab.lake.rglob("*") if path.is_file()]
    return [
        path
        for path in files
        if text in (str(pq.read_table(path).to_pylist()) if path.suffix == ".parquet" else path.read_text())
    ]


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_many_small_runs_leave_few_files_without_hand_maintenance(lab, mode):
    lab.execute("create table t (id integer primary key, at timestamp)")
    lab.define("t", mode=mode, incremental="at", retention={"versions": "0s"})
    project, counts = lab.project, []
    for number in range(75):
        lab.execute(f"insert into t values ({number}, '{ago(seconds=1)}')")
        project.run(check=True)
        counts.append(sum(path.is_file() for path in lab.lake.rglob("*")))
        assert live_files(lab, "t") <= 2
    assert max(counts[40:]) <= max(counts[:40]) + 20
    assert lab.rows("t", "id") == sorted(((number,) for number in range(75)), key=repr)
    assert len(project.runs(limit=None)) == 75
    assert len(project.watermark("t").history()) == 75
    if mode == "merge":
        assert live_files(lab, "t__changelog") <= 2
        assert lab.log("t", "id") == [("N", number) for number in range(75)]


def test_maintain_keeps_versions_inside_retention(lab):
    lab.execute("create table t (id integer primary key, value integer); insert into t values (1, 1)")
    lab.define("t")
    lab.run()
    lab.execute("update t set value = 2")
    lab.run()
    log = lab.log("t", "value")
    lab.project.maintain()
    assert lab.log("t", "value") == log
    assert pl.read_delta(str(lab.lake / "t"), version=0).rows() == [(1, 1)]
    lab.define("t", retention={"versions": "0s"})
    [upkeep] = lab.project.maintain()
    assert upkeep.removed_files > 0
    assert len(list((lab.lake / "t").glob("*.parquet"))) == 1
    assert lab.log("t", "value") == log
    lab.assert_idle()


@pytest.mark.parametrize("mode", ["merge", "append"])
@pytest.mark.parametrize("change", [{"drop_columns": ["iban"]}, {"protect": {"iban": "hash"}}])
def test_purge_leaves_no_trace_of_a_dropped_or_protected_column(lab, mode, change):
    lab.settings["protect_key"] = "a long enough secret"
    lab.execute(
        f"create table t (id integer primary key, iban text, at timestamp); insert into t values (1, 'DE-OLD', '{ago(days=2)}')"
    )
    lab.define("t", mode=mode, incremental="at")
    lab.run()
    lab.execute(f"update t set iban = 'DE-NEW', at = '{ago(days=1)}'")
    lab.run()
    lab.define("t", **change)
    lab.run()
    assert "DE-" not in str(lab.rows("t"))
    assert anywhere(lab, "DE-OLD")
    lab.project.maintain("t", purge=True)
    assert anywhere(lab, "DE-") == []
    assert len(lab.rows("t")) == (1 if mode == "merge" else 2)
    lab.assert_idle()
    if mode == "merge":
        lab.assert_log_replays("t")
