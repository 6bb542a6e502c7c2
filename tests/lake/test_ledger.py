"""Power cuts, and the cost of age."""

import os
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from lakemark.lake import ledger as ledger_module
from lakemark.lake.delta import DeltaFolder
from lakemark.lake.entry import Entry, History
from lakemark.lake.ledger import Ledger
from lakemark.lake.local_storage import LocalStorage
from lakemark.lake.run_log import RunLog
from lakemark.results import RunRecord, RunResult, WatermarkEntry


@pytest.fixture
def lab(lab):
    lab.execute("create table t (id integer primary key); insert into t values (1)")
    lab.define("t", incremental="id")
    return lab


def test_all_that_a_commit_names_is_on_disk_before_it_and_the_commit_before_the_run_ends(lab, monkeypatch):
    contents, names, commit = set(), set(), DeltaFolder.commit

    def note(name):
        path = Path(name)
        contents.add(path.stat().st_ino)
        names.update(path.glob("*"))

    def assert_durable(*patterns):
        for path in (path for pattern in patterns for path in lab.lake.glob(pattern)):
            assert path.stat().st_ino in contents, path
            assert {path, *path.parents} - set(lab.lake.parents) <= names, path

    def checked(*arguments, **keywords):
        assert_durable("*/*.parquet", "**/entries/*", "**/side/*")
        return commit(*arguments, **keywords)

    monkeypatch.setattr("lakemark.lake.local_storage._sync", note)
    monkeypatch.setattr(os, "fsync", lambda descriptor: contents.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(DeltaFolder, "commit", checked)
    for _ in range(2):
        assert lab.run().inserted == 1
        assert_durable("*/_delta_log/*.json")
        lab.execute("insert into t values (null)")


@pytest.mark.parametrize("version", [0, 1])
def test_a_commit_that_a_power_cut_left_empty_never_happened(lab, monkeypatch, version):
    if version:
        lab.run()
    lab.execute("insert into t values (2)")
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "publish", lambda *_, **__: None)
        lab.run()
    (lab.lake / f"t/_delta_log/{version:020}.json").write_bytes(b"")
    for path in (lab.lake / "_lakemark/tables/t/published.json", *lab.lake.glob("_lakemark/runs/t/*")):
        path.write_bytes(b"\0" * 9)
    assert lab.run().inserted == 2 - version
    assert lab.log("t", "id") == [("N", 1), ("N", 2)]
    assert len(lab.project.runs()) == 1


def test_an_idle_run_opens_no_delta_table(lab, monkeypatch):
    lab.run()
    lab.execute("insert into t values (2)")
    lab.run()
    monkeypatch.delattr("deltalake.DeltaTable")
    lab.assert_idle()
    assert lab.project.status()[0].rows == 2


def test_history_is_archived_in_few_files_and_seldom_rewritten(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger_module, "_RECENT_EVENTS", 1)
    ledger, entry, written = Ledger(LocalStorage(tmp_path), "t"), Entry(), 0
    marks = [WatermarkEntry("t", datetime.now(UTC), "load", str(number)) for number in range(31)]
    for mark in marks:
        entry = ledger._archived(replace(entry, recent=History(watermarks=(mark,))))
        written += entry.archives[-1].events
    assert list(ledger.history(entry).watermarks) == marks
    assert len(entry.archives) <= 5
    assert written <= 3 * len(marks)


def test_runs_keep_their_order_across_bundles(tmp_path, monkeypatch):
    monkeypatch.setattr("lakemark.lake.run_log._BUNDLE_BYTES", 5000)
    log = RunLog(LocalStorage(tmp_path), "t")
    for number in range(50):
        log.add(RunRecord("t", datetime.fromtimestamp(number, UTC), RunResult("t", "ok", read=number)))
    assert [run.result.read for run in log.newest_first()] == list(range(50))[::-1]
    assert [run.result.read for run in log.newest_first(3)] == [49, 48, 47]
