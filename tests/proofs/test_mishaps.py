"""A full disk, a restarted server and Ctrl-C, each in the middle of a run."""

import errno
import itertools
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest

from lakemark.testing.processes import small_slices
from tests.servers import connect, execute, restart

ROWS = 4000


def loaded_and_changed(lab, url, **source):
    rows = ", ".join(f"({number}, 0)" for number in range(ROWS))
    analyze = "analyze t" if url.startswith("postgresql") else "analyze table t"
    execute(url, "create table t (id int primary key, qty int)", f"insert into t values {rows}", analyze)
    lab.settings["sources"]["erp"] = {"type": "sql", "url": url, **source}
    lab.define("t", retry={"delay": 0})
    lab.run()
    execute(url, "update t set qty = 1")


def assert_every_change_came_once(lab, result):
    assert (result.inserted, result.updated, result.deleted) == (0, ROWS, 0)
    assert sorted(lab.rows("t")) == [(number, 1) for number in range(ROWS)]
    lab.assert_log_replays("t")


@contextmanager
def files_up_to(size):
    """The system then cuts a write short and refuses the rest, as on a full disk, whichever library makes it."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_writes_that_are_cut_short_lose_nothing(lab):
    lab.execute("create table t (id integer primary key, qty integer); insert into t values (1, 0), (2, 0)")
    lab.define("t")
    lab.run()
    lab.execute("update t set qty = 1")
    project, before = lab.project, lab.rows("t")
    for size in itertools.count(0, 500):
        with files_up_to(size):
            [result] = project.run()
        if result.status == "ok":
            break
        assert os.strerror(errno.EFBIG) in result.error
        assert "Unexpected" not in result.error
        assert lab.rows("t") == before
    assert size > 0
    lab.assert_idle()
    assert lab.rows("t") == [(1, 1), (2, 1)]
    lab.assert_log_replays("t")


def test_a_full_disk_gets_one_clear_message(lab, monkeypatch):
    lab.execute("create table t (id integer primary key); insert into t values (1)")
    lab.define("t")
    lab.run()
    lab.execute("insert into t values (2)")

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    error = lab.refusal("t")
    assert "No space left on device" in error
    assert "as they were" in error


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_a_run_outlasts_a_restart_of_the_server_in_the_middle_of_its_read(lab, request, server):
    def restart_once(progress):
        if progress.step == "reading" and progress.rows and not restarted_at:
            restarted_at.append(progress.rows)
            restart(url)

    url, restarted_at = request.getfixturevalue(f"{server}_url"), []
    loaded_and_changed(lab, url, connections=1)
    with small_slices():
        result = lab.run(progress=restart_once)
    assert restarted_at[0] < ROWS
    assert_every_change_came_once(lab, result)


def test_ctrl_c_stops_a_run_that_waits_for_its_source(lab, postgres_url):
    loaded_and_changed(lab, postgres_url)
    before = lab.state("t")
    command = [sys.executable, "-m", "lakemark", "run", "--config", lab.project.path]
    with closing(connect(postgres_url)) as rival:
        rival.cursor().execute("begin; lock table t")
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
            try:
                while run.poll() is None and not execute(
                    postgres_url, "select 1 from pg_locks where not granted"
                ):
                    time.sleep(0.02)
                run.send_signal(signal.SIGINT)
                _, errors = run.communicate(timeout=60)
            finally:
                run.kill()
    assert run.returncode == 128 + signal.SIGINT
    assert "Stopped." in errors
    assert "Traceback" not in errors
    assert lab.state("t") == before
    assert_every_change_came_once(lab, lab.run())


@pytest.mark.parametrize("step", ["reading", "activating"])
def test_ctrl_c_in_the_middle_of_the_work_changes_nothing(lab, postgres_url, step):
    def interrupt_once(progress):
        if progress.step == step and progress.rows and not sent:
            sent.append(progress)
            # A real signal might land in a finalizer, where Python drops it.
            raise KeyboardInterrupt

    loaded_and_changed(lab, postgres_url)
    before, sent = lab.state("t"), []
    with small_slices():
        with pytest.raises(KeyboardInterrupt):
            lab.run(progress=interrupt_once)
        assert lab.state("t") == before
        assert_every_change_came_once(lab, lab.run())
