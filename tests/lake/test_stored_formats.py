"""Each released format has a small lake here, with its source and configuration. Never write one anew."""

import shutil
from pathlib import Path

import pytest

import lakemark
from lakemark.lake.entry import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_lake_of_a_released_format_opens_whole_and_goes_on(lab, version):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{version}.zip"), lab.folder)
    project = lakemark.Project.open(lab.folder / "lakemark.yaml")
    orders = project.table("orders")
    assert [info.kind for info in orders.requests()] == ["load", "activation"] * 2 + ["load"]
    assert {plan.action for plan in project.plan()} == {"incremental"}
    assert orders.errors()["amount"].to_pylist() == ["bad"]
    assert sorted(orders.read(as_of=2).read_all()["amount"].to_pylist()) == [10, 20]
    assert [result.read for result in project.run(check=True)] == [0] * 5
    lab.execute("update postings set at = '2025-01-02'")
    orders.activate()
    project.run(check=True)
    assert lab.rows("orders", "id", "amount") == [(1, 30), (2, 20), (3, 5)]
    assert lab.rows("events", "id") == [(1,), (1,), (2,), (3,)]
    assert lab.rows("mart") == [("a", 55)]
    assert lab.rows("postings", "amount") + lab.rows("plan", "amount") == [(4,), (7,)]
    lab.assert_log_replays("orders", ["amount"])
