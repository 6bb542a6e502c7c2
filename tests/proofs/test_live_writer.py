"""Runs, racing runs and kills while `pgbench` writes. LAKEMARK_KILLS=500 makes it the long form."""

import json
import os
import random
import subprocess
import sys
import time

import polars as pl

from benchmarks.equality import differences
from tests.servers import execute, postgres_program

KILLS = int(os.environ.get("LAKEMARK_KILLS", "6"))
TABLES = [f"pgbench_{name}" for name in ("accounts", "branches", "tellers", "history")]
STAMP = "create function stamp() returns trigger language plpgsql as 'begin new.changed_at = now(); return new; end'"


def test_after_one_more_run_every_table_equals_its_source(lab, postgres_url):
    pgbench = [postgres_program("pgbench"), postgres_url]
    subprocess.run([*pgbench[:1], "--initialize", "--quiet", *pgbench[1:]], check=True, capture_output=True)
    execute(postgres_url, STAMP)
    lab.settings["sources"]["erp"] = postgres_url
    for table in TABLES:
        execute(
            postgres_url,
            f"alter table {table} add column changed_at timestamptz default '2020-01-01'",
            f"create trigger stamp before insert or update on {table} for each row execute function stamp()",
        )
        # A short overlap leaves it to the watermark rules, and not to a wide margin, that nothing is lost.
        lab.define(table, incremental={"fields": ["changed_at"], "overlap": "1s"})
    lab.define("pgbench_accounts", measures={"abalance": "overwrite"}, max_file_size="30000 rows")
    lab.define("mart", source="lake", object="pgbench_accounts", key="bid", measures={"abalance": "sum"})
    command = [sys.executable, "-m", "lakemark", "run", "--json", "--config", str(lab.project.path)]
    chance, seconds = random.Random(1), 2.0
    writer = subprocess.Popen(
        [*pgbench[:1], "--client=3", "--rate=100", "--time=36000", *pgbench[1:]],
        stderr=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
    )
    try:
        for number in range(KILLS):
            started = time.monotonic()
            runs = [
                subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
                for _ in range(1 + (number % 3 == 2))
            ]
            time.sleep(seconds * chance.uniform(0.25, 1))
            runs[0].kill()
            for run in runs:
                output, _ = run.communicate()
            if len(runs) > 1:
                assert {result["status"] for result in json.loads(output)} <= {"ok", "held", "skipped"}
                seconds = time.monotonic() - started
            if lab.state("pgbench_accounts"):
                assert (
                    lab.frame("pgbench_accounts")["aid"].n_unique()
                    == lab.frame("pgbench_accounts").height
                    == 100_000
                )
    finally:
        writer.terminate()
        writer.wait()
    while execute(postgres_url, "select from pg_stat_activity where application_name = 'pgbench'"):
        time.sleep(0.05)
    lab.run()
    lab.assert_idle()
    assert lab.frame("pgbench_history").height > 0
    for table in TABLES:
        assert list(differences(postgres_url, table, [lab.lake / table])) == []
    for table in TABLES[:3]:
        lab.assert_log_replays(table, ["abalance"])
    assert (
        lab.frame("mart").select(pl.col("abalance").sum()).item()
        == execute(postgres_url, "select sum(abalance) from pgbench_accounts")[0][0]
    )
