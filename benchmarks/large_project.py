"""A project of many syncs and a sync of many runs, through the command line, Python and the console.

python -m benchmarks.large_project

The latest 700 runs, a week's at one each quarter of an hour, are real and change a row each. Of earlier ones only the
records are written, since retention leaves no Delta versions or entries of them.
"""

import argparse
import os
import sqlite3
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from unittest.mock import patch

import httpx

import lakemark
from benchmarks.harness import LAKEMARK, measure, project, scratch
from lakemark.lake.ledger import Ledger
from lakemark.lake.local_storage import LocalStorage
from lakemark.lake.run_log import RunLog
from lakemark.results import RunRecord, RunResult
from lakemark.store.draft import Workshop, drafting

#: The arguments of a command, and the same as a call.
COMMANDS = {
    ("run",): lambda opened: opened.run(check=True),
    ("run", "t0"): lambda opened: opened.run("t0", check=True),
    ("status",): lambda opened: opened.status(),
    ("plan",): lambda opened: opened.plan(),
    ("requests", "t0"): lambda opened: opened.table("t0").requests(),
    ("watermark", "history", "t0"): lambda opened: opened.watermark("t0").history(),
    **{
        ("sql", query): lambda opened, query=query: opened.sql(query).read_all()
        for query in ("from t0 limit 5", "select count(*) from lakemark.runs")
    },
    ("maintain",): lambda opened: opened.maintain(),
}
PAGES = ["api/overview", "api/sync?name=t0", "api/sync/watermarks?name=t0", "api/table?name=t0", "metrics"]


def build(folder, syncs, runs, real):
    names = [f"t{number}" for number in range(syncs)]
    project(folder, "sqlite:///erp.db", **{name: {"object": name, "incremental": "at"} for name in names})
    with closing(sqlite3.connect(folder / "erp.db", isolation_level=None)) as database, patch("os.fsync"):
        database.execute("pragma synchronous = off")
        for name in names:
            database.execute(f"create table {name} (id integer primary key, at timestamp)")
        opened = lakemark.Project.open(folder / "lakemark.yaml")
        for run in range(min(runs, real)):
            for name in names:
                database.execute(
                    f"replace into {name} values ({run % 100}, datetime('2000-01-01', '{run} days'))"
                )
            opened.run(check=True)
            if not run:
                record_runs(Ledger(LocalStorage(folder / "lake"), "t0"), runs - real)


def record_runs(ledger, runs):
    for done in range(0, runs, 34):
        with drafting(ledger, Workshop()) as draft:
            for _ in range(min(34, runs - done)):
                load = draft.open_request("load", "activated", 1, sync="t0").info.request
                draft.open_request("activation", "done", 1, updated=1, covers=[load])
                draft.note_watermark("t0", "load")
                result = RunResult("t0", "ok", load + 1, read=1, updated=1, watermark="2000-01-01 00:00:00")
                RunLog(ledger.storage, "t0").add(RunRecord("t0", datetime.now(UTC), result))
            draft.commit()


@contextmanager
def console(folder):
    command = [*LAKEMARK, "serve", "--port", "0"]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            base, token = server.stdout.readline().split()[-1].split("?token=")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=base, headers=headers, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.terminate()


def seconds(action, *arguments, clock=time.perf_counter):
    start = clock()
    action(*arguments)
    return clock() - start


def in_python(folder, command):
    return seconds(
        COMMANDS[command], lakemark.Project.open(folder / "lakemark.yaml"), clock=time.process_time
    )


def report(folder, worker):
    os.sync()
    print(f"{'':42}{'command line':>31}{'Python':>16}")
    for command in COMMANDS:
        timing, cpu = (
            measure([*LAKEMARK, *command], folder),
            worker.submit(in_python, folder, command).result(),
        )
        print(f"{' '.join(command):42}{timing}{cpu:10.3f} CPU s")
    print(f"{'console':42}{'first':>8}{'again':>10}")
    with console(folder) as client:
        client.get("static/icon.svg")
        for page in PAGES:
            times = [seconds(lambda page: client.get(page).raise_for_status(), page) for _ in range(2)]
            print(f"{page:40}" + "".join(f"{each:8.3f} s" for each in times))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--syncs", type=int, default=500, help="0 leaves this project out")
    parser.add_argument("--runs", type=int, default=10_000, help="0 leaves this project out")
    parser.add_argument("--real", type=int, default=700, help="how many of the runs are real")
    options = parser.parse_args()
    # Python works in a process of its own, since a command's peak memory is at least that of its parent.
    with ProcessPoolExecutor(1) as worker:
        # The first project is for comparison, and takes the cost of Python's imports.
        for syncs, runs in ((1, 1), (options.syncs, 1), (1, options.runs)):
            if syncs and runs:
                with scratch() as folder:
                    took = worker.submit(seconds, build, folder, syncs, runs, options.real).result()
                    print(f"\n{syncs:,} sync(s) of {runs:,} run(s), made in {took:.0f} s")
                    report(folder, worker)
