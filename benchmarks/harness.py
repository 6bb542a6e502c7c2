"""What the benchmarks share: timing whole processes from a saved state, and checking their results."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.servers import execute, new_database, start_postgres

LAKEMARK = [sys.executable, "-m", "lakemark"]
QUIET_DLT = {"RUNTIME__DLTHUB_TELEMETRY": "false", "RUNTIME__LOG_LEVEL": "ERROR"}
_TOTALS = """
import sys, polars as pl
rows, total = pl.scan_delta(sys.argv[1]).select(pl.len(), pl.sum(sys.argv[2])).collect().row(0)
print(rows, f"{total:.2f}")
"""


class Timing(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:6.2f} s {self.cpu:6.2f} CPU s {self.megabytes:5.0f} MB"


def arguments(description, rows=5_000_000):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=rows)
    parser.add_argument("--repeat", type=int, default=3, help="the median run counts")
    parser.add_argument(
        "--dlt-python", help="a Python with benchmarks/peers.txt; without it Lakemark runs alone"
    )
    return parser


def measure(command, folder):
    start = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=folder, env=os.environ | QUIET_DLT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    with process.stderr:
        said = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        sys.exit(f"{' '.join(map(str, command))[:200]} failed:\n{said[-2000:]}")
    return Timing(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def repeated(command, folder, times):
    """The median time and the highest memory of several runs, each from the folder's present content."""
    saved, timings = folder.with_name(f"{folder.name}.saved"), []
    if times > 1:
        shutil.copytree(folder, saved)
    for number in range(times):
        if number:
            shutil.rmtree(folder)
            shutil.copytree(saved, folder)
        os.sync()
        timings.append(measure(command, folder))
    shutil.rmtree(saved, ignore_errors=True)
    return sorted(timings)[times // 2]._replace(megabytes=max(timing.megabytes for timing in timings))


def project(folder, source, **syncs):
    folder.mkdir(exist_ok=True)
    settings = {"lake": "lake", "sources": {"erp": source}, "defaults": {"source": "erp"}, "syncs": syncs}
    (folder / "lakemark.yaml").write_text(json.dumps(settings))
    return folder


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="lakemark-bench-") as name:
        yield Path(name)


@contextmanager
def postgres():
    with start_postgres(
        "shared_buffers=2GB", "max_wal_size=20GB", "autovacuum=off", "maintenance_work_mem=1GB"
    ) as url:
        yield new_database(url)


def settle(url, table):
    """So that neither tool pays for the hint bits and dirty pages that a change leaves."""
    execute(url, f"vacuum analyze {table}", "checkpoint")


def totals(delta_table, column):
    """The count of rows and a column's sum, as text. A process of its own keeps this one small."""
    return subprocess.check_output([sys.executable, "-c", _TOTALS, delta_table, column], text=True).split()


def assert_equal(url, table, *delta_tables):
    """In a process of its own, so that this one stays small and its children's memory is their own."""
    subprocess.run([sys.executable, "-m", "benchmarks.equality", url, table, *delta_tables], check=True)
