"""Runs, racing runs and kills while `pgbench` writes. `make crashes` is the long form, with 500 kills."""

import os
import random
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import polars as pl

from benchmarks.equality import differences
from lakemark.testing.processes import START, paused
from tests.servers import execute, postgres_program

KILLS = int(os.environ.get("LAKEMARK_KILLS", "5"))
TABLES = ACCOUNTS, _, _, HISTORY = [
    f"pgbench_{name}" for name in ("accounts", "branches", "tellers", "history")
]
STAMP = "create function stamp() returns trigger language plpgsql as 'begin new.changed_at = now(); return new; end'"


def define_bank(lab, url):
    subprocess.run([postgres_program("pgbench"), "--initialize", url], check=True, capture_output=True)
    execute(url, STAMP)
    lab.settings |= {"lake": str(lab.lake), "sources": {"erp": url}}
    for table in TABLES:
        execute(
            url,
            f"alter table {table} add column changed_at timestamptz default '2020-01-01'",
            f"create trigger stamp before insert or update on {table} for each row execute function stamp()",
        )
        # A short overlap leaves it to the watermark rules, and not to a wide margin, that nothing is lost.
        lab.define(table, incremental={"fields": ["changed_at"], "overlap": "1s"})
    lab.define(ACCOUNTS, measures={"abalance": "overwrite"}, max_file_size="30000 rows")
    lab.define("mart", source="lake", object=ACCOUNTS, key="bid", measures={"abalance": "sum"})
    # The runs inherit the modules that this imports, so that no kill is spent on their start-up.
    lab.project.plan(ACCOUNTS)


@contextmanager
def live_writer(url):
    command = [postgres_program("pgbench"), "--client=3", "--rate=100", "--time=7200", "--no-vacuum", url]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as writer:
        try:
            while writer.poll() is None and not execute(url, f"select 1 from {HISTORY} limit 1"):
                time.sleep(0.01)
            yield
            assert writer.poll() is None, "pgbench has stopped"
        finally:
            writer.terminate()
    while execute(url, "select 1 from pg_stat_activity where application_name = 'pgbench'"):
        time.sleep(0.05)


def play(lab, figures, *patience):
    """Start one run for each `patience`, together, and kill it after that many seconds. None lets it end."""
    with ExitStack() as all_runs:
        lives = [all_runs.enter_context(ExitStack()) for _ in patience]
        config = lab.settings | {"syncs": lab.syncs}
        runs = [life.enter_context(paused(config, START, slice_rows=25_000)) for life in lives]
        started = time.monotonic()
        for run in runs:
            run.go_on()
        for run, life, seconds in zip(runs, lives, patience, strict=True):
            if seconds is None or run.ends_within(seconds):
                results = run.results()
                allowed = {"ok", "held", "skipped"} if len(runs) > 1 else {"ok"}
                assert {result.status for result in results} <= allowed, results
                figures["runs that ended"] += 1
            else:
                figures["kills that landed mid-run"] += 1
            life.close()
        figures["racing runs"] += len(runs) * (len(runs) > 1)
        return time.monotonic() - started


def assert_readers_see_whole_tables(lab):
    if lab.state(ACCOUNTS):
        accounts = lab.frame(ACCOUNTS)
        assert accounts["aid"].n_unique() == accounts.height == 100_000
        assert lab.query(f"select sum(abalance) from {ACCOUNTS}__changelog") == [
            (accounts["abalance"].sum(),)
        ]
    if lab.state(HISTORY):
        assert lab.frame(HISTORY).is_unique().all()


def test_after_one_more_run_every_table_equals_its_source(lab, postgres_url, capsys):
    began, chance, figures, seconds = time.monotonic(), random.Random(1), Counter(), 1.0
    define_bank(lab, postgres_url)
    with live_writer(postgres_url):
        while figures["kills that landed mid-run"] < KILLS:
            # Alone and then beside a rival, at any moment of as long as a whole run last took.
            for rivals in ((), (), (), (), (None,)):
                play(lab, figures, chance.uniform(0, seconds), *rivals)
                assert_readers_see_whole_tables(lab)
            seconds = play(lab, figures, None)
    lab.run()
    lab.assert_idle()
    for table in TABLES:
        assert list(differences(postgres_url, table, [lab.lake / table])) == []
        figures["rows compared with the source"] += lab.frame(table).height
    for table in TABLES[:3]:
        lab.assert_log_replays(table, ["abalance"])
        figures["images replayed"] += lab.frame(f"{table}__changelog").height
    [(total,)] = execute(postgres_url, f"select sum(abalance) from {ACCOUNTS}")
    assert lab.frame("mart").select(pl.col("abalance").sum()).item() == total
    figures["transactions of pgbench"] = lab.frame(HISTORY).height
    figures["seconds"] = round(time.monotonic() - began)
    with capsys.disabled():
        print("", *(f"{count:>9,} {name}" for name, count in figures.items()), sep="\n")
