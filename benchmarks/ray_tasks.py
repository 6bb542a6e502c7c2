"""What the driver pays for each task on Ray, and what that comes to for a large table.

    python benchmarks/ray_tasks.py --tasks 200

Times are CPU seconds of the driver's process, with all its threads. Ray's own processes are not counted.
The tasks are those of a real first load and a real change, on a SQLite table with few rows to a task.
"""

import argparse
import os
import random
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import msgspec

import lakemark
from lakemark.lake.ledger import Ledger
from lakemark.lake.local_storage import LocalStorage
from lakemark.runs.ray_executor import RayExecutor
from lakemark.store.ranges import key_ranges
from lakemark.store.staging import Piece, Sizing, Staged

ROWS_PER_TASK = 1000


def cpu(action):
    start = time.process_time()
    result = action()
    return time.process_time() - start, result


def measure_runs(folder, tasks):
    dispatching, counts, run_tasks = Counter(), Counter(), RayExecutor.run

    def timed(executor, some, limit, tick):
        seconds, results = cpu(lambda: run_tasks(executor, some, limit, tick))
        dispatching[type(some[0]).__name__] += seconds
        counts[type(some[0]).__name__] += len(some)
        return results

    sync = {"source": "erp", "object": "items", "incremental": "changed", "deletes": "never"}
    sources = {"erp": f"sqlite:///{folder}/erp.db"}
    project = lakemark.Project(
        lakemark.ProjectConfig(lake=f"{folder}/lake", sources=sources, syncs={"items": sync})
    )
    texts = ", ".join(f"'text ' || (i % {n}) AS c{n}" for n in range(2, 12))
    load = f"""
        CREATE TABLE items (id INTEGER PRIMARY KEY, changed INTEGER, {", ".join(f"c{n} TEXT" for n in range(2, 12))});
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {tasks * ROWS_PER_TASK})
        INSERT INTO items SELECT i, i, {texts} FROM n"""
    change = "UPDATE items SET c2 = 'new', changed = changed + 1000000000 WHERE id % 100 = 0"
    small = (ROWS_PER_TASK, *Sizing.__init__.__defaults__[1:])
    RayExecutor().run([lambda tick: None] * 8, None, lambda rows: None)
    with patch.object(RayExecutor, "run", timed), patch.object(Sizing.__init__, "__defaults__", small):
        for name, script in (("first load", load), ("scattered change", change)):
            with closing(sqlite3.connect(folder / "erp.db")) as connection:
                connection.executescript(script)
            dispatching.clear()
            counts.clear()
            seconds, _ = cpu(lambda: project.run(engine="ray", check=True))
            print(
                f"{name}: {counts.total()} tasks, {1000 * seconds / counts.total():.1f} ms each for the whole run"
            )
            for kind, count in counts.items():
                print(
                    f"  {count} x {kind}: {1000 * dispatching[kind] / count:.1f} ms each to send and collect"
                )
    return Ledger(LocalStorage(folder / "lake"), "items").head().entry


def measure_entry(entry, files):
    """The entry of a first load lists each file twice: in the table and in its log."""
    large = replace(entry, files=entry.files[-1:] * files, log=entry.log[:1] * files)
    writing, data = cpu(lambda: msgspec.json.encode(large))
    reading, _ = cpu(lambda: msgspec.json.decode(data, type=type(entry)))
    print(
        f"entry of {files:,} files: {len(data) / 1e6:.0f} MB, {writing:.2f} s to write, {reading:.2f} s to read"
    )


def measure_routing(pieces):
    """Pieces in no key order: each spans all keys, so every range needs a block of every piece."""
    sizing, blocks, chance = Sizing(), 244, random.Random(0)
    offsets = tuple(range(0, (blocks + 1) * 100_000, 100_000))
    fences = (sorted(chance.sample(range(10**12), blocks + 1)) for _ in range(pieces))
    items = (Piece("piece", sizing.rows, (), tuple((key,) for key in keys), offsets) for keys in fences)
    staged = Staged(tuple(items))
    seconds, ranges = cpu(lambda: key_ranges([], [staged], sizing))
    reads = sum(len(keys.extents[0]) for keys in ranges)
    print(
        f"{pieces * sizing.rows:,} unsorted rows: {reads:,} reads, {1e6 * seconds / reads:.1f} µs each to plan"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--rows", type=int, default=10**10, help="the table to size the ledger entry for")
    arguments = parser.parse_args()
    # The lake is a temporary folder, which the nodes of a cluster would not share.
    os.environ.pop("RAY_ADDRESS", None)
    with tempfile.TemporaryDirectory() as folder:
        entry = measure_runs(Path(folder), arguments.tasks)
    measure_entry(entry, arguments.rows // Sizing().rows)
    for pieces in (100, 400):
        measure_routing(pieces)


if __name__ == "__main__":
    main()
