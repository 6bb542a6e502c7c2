"""A failure at every write and commit, also while recovering from the last one."""

import errno
import itertools
import json
import os
import shutil
from contextlib import nullcontext

import pyarrow as pa
import pytest

import lakemark
from lakemark.lake.delta import DeltaFolder
from lakemark.lake.local_storage import LocalStorage
from tests.lab import Lab, ago

STEPS = [
    (LocalStorage, "write"),
    (LocalStorage, "link"),
    (LocalStorage, "delete"),
    (DeltaFolder, "commit"),
    (DeltaFolder, "vacuum"),
]
TOTALS = "select plant, sum(qty) from t group by plant order by plant"


class Killed(BaseException):
    pass


def interrupted(action, at, fault):
    """Run `action` with its step number `at`, and all later ones, failing. False if it has fewer steps."""
    count = itertools.count()

    def failing(real):
        def step(*arguments, **keywords):
            if next(count) >= at:
                raise fault
            return real(*arguments, **keywords)

        return step

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in STEPS:
            patch.setattr(owner, name, failing(getattr(owner, name)))
        if isinstance(fault, Killed):
            # A dead process clears nothing up.
            patch.setattr(LocalStorage, "delete_folder", lambda *_: None)
        else:
            patch.setattr(LocalStorage, "flush", failing(LocalStorage.flush))
        try:
            action()
        except (Killed, lakemark.LakeError):
            return True
    return next(count) > at


def prepared(folder, mode, operation):
    folder.mkdir()
    lab = Lab(folder)
    lab.execute(
        "create table t (id integer primary key, plant text, qty integer, at timestamp);"
        f"insert into t values (1, 'a', 1, '{ago(minutes=9)}'), (2, 'a', 2, '{ago(minutes=9)}'), (3, 'b', 3, '{ago(minutes=9)}')"
    )
    lab.define("t", mode=mode, incremental=None if mode == "snapshot" else "at")
    if operation == "maintain":
        lab.define("t", retention={"versions": "0s"})
    lab.define("mart", source="lake", object="t", key="plant", measures={"qty": "sum"})
    if operation != "first load":
        lab.run()
        lab.execute(f"insert into t values (4, 'b', 4, '{ago(minutes=5)}')")
    if mode == "merge":
        lab.execute(f"update t set qty = 7, at = '{ago(minutes=5)}' where id = 1")
    if operation == "activate":
        lab.define("t", activate="manual")
    if operation in ("activate", "rollback", "maintain", "purge"):
        lab.run()
    if operation == "new column":
        lab.execute("alter table t add column extra text default 'x'")
    return lab


OPERATIONS = {
    "first load": lambda project: project.run("t"),
    "run": lambda project: project.run(),
    "new column": lambda project: project.run("t"),
    "full": lambda project: project.run("t", full=True),
    "load": lambda project: project.table("t").load(pa.table({"id": [4], "plant": ["b"], "qty": [4]})),
    "activate": lambda project: project.table("t").activate(),
    "rollback": lambda project: project.table("t").rollback(project.table("t").requests()[-1].request),
    "maintain": lambda project: project.maintain("t"),
    "purge": lambda project: project.maintain("t", purge=True),
    "set": lambda project: project.watermark("t").set("2001-01-01"),
}


@pytest.mark.parametrize(
    ("operation", "mode", "fault"),
    [
        *((operation, "merge", Killed()) for operation in OPERATIONS),
        *((operation, "append", Killed()) for operation in ("run", "rollback")),
        ("run", "snapshot", Killed()),
        ("run", "merge", OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_readers_see_a_whole_table_and_the_next_run_needs_no_help(tmp_path, operation, mode, fault):
    start = prepared(tmp_path / "start", mode, operation)

    def copy(name):
        lab = Lab(shutil.copytree(start.folder, tmp_path / name))
        lab.syncs = dict(start.syncs)
        return lab

    def rows(lab, table):
        return lab.rows(table) if lab.state(table) else None

    unbroken = copy("unbroken")
    OPERATIONS[operation](unbroken.project)
    whole = {table: (rows(start, table), rows(unbroken, table)) for table in ("t", "mart")}
    for at in itertools.count():
        lab = copy(str(at))
        if not interrupted(lambda lab=lab: OPERATIONS[operation](lab.project), at, fault):
            break
        for table, old_or_new in whole.items():
            assert rows(lab, table) in old_or_new
        interrupted(lambda lab=lab: lab.project.run("t"), at % 3, fault)
        lab.define("t", activate=None)
        lab.run()
        assert lab.rows("t", "id", "qty") == lab.select("select id, qty from t order by id")
        assert lab.rows("mart") == lab.select(TOTALS)
        assert not list(lab.lake.rglob("staging/*/*"))
        if mode == "merge":
            lab.assert_log_replays("t")
    assert at >= 3


def test_a_held_table_gives_status_4(lab):
    lab.execute("create table t (id integer primary key)")
    lab.define("t")
    with LocalStorage(lab.lake).hold("_lakemark/tables/t/lock"):
        [result] = lab.project.run()
    assert (result.status, result.exit_status) == ("held", 4)
    lab.run()


@pytest.mark.parametrize("is_first", [True, False])
def test_the_loser_of_a_race_to_commit_gives_status_4_and_changes_nothing(lab, monkeypatch, is_first):
    lab.execute("create table t (id integer primary key); insert into t values (1)")
    lab.define("t", mode="append", incremental="id")
    if not is_first:
        lab.run()
    lab.execute("insert into t values (2)")
    monkeypatch.setattr(LocalStorage, "hold", lambda *_: nullcontext())
    commit = DeltaFolder.commit

    def overtaken(*arguments, **keywords):
        monkeypatch.setattr(DeltaFolder, "commit", commit)
        lab.run()
        commit(*arguments, **keywords)

    monkeypatch.setattr(DeltaFolder, "commit", overtaken)
    [result] = lab.project.run()
    assert (result.status, result.exit_status) == ("held", 4)
    lab.assert_idle()
    assert lab.rows("t") == [(1,), (2,)]


def test_a_lake_of_a_newer_format_is_refused_and_left_alone(lab):
    lab.execute("create table t (id integer primary key)")
    lab.define("t")
    lab.run()
    (lab.lake / "_lakemark/format.json").write_text(json.dumps({"format": 99}))
    files = sorted(lab.lake.rglob("*"))
    assert "Upgrade Lakemark" in lab.refusal("t")
    assert sorted(lab.lake.rglob("*")) == files


@pytest.mark.parametrize("name", ["my lake", "größe 100%", "a#b?c"])
def test_the_lake_may_lie_in_a_folder_of_any_name(lab, name):
    lab.execute("create table t (id integer primary key); insert into t values (1)")
    lab.settings["lake"] = name
    lab.define("t")
    lab.run()
    lab.execute("insert into t values (2)")
    assert lab.run().inserted == 1
    lab.project.maintain()
    assert lab.query("select * from t order by id") == [(1,), (2,)]
