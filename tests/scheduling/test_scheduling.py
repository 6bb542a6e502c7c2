import itertools
import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from queue import SimpleQueue

import pytest

import lakemark
from lakemark.errors import ConfigError, LakeError, PassingFault, Refused, TableHeld
from lakemark.scheduling.queue import Job, Queue
from lakemark.scheduling.scheduler import Scheduler
from lakemark.scheduling.times import Schedule
from tests.servers import execute


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def test_cron_follows_the_zone_and_fires_once_when_the_clock_goes_back():
    nightly = Schedule("30 2 * * *", "Europe/Berlin", "a")
    assert nightly.after(utc(2026, 10, 24, 12)) == utc(2026, 10, 25, 0, 30)
    assert nightly.after(utc(2026, 10, 25, 1, 10)) == utc(2026, 10, 26, 1, 30)


def test_downtime_is_caught_up_once():
    hourly, now = Schedule("@hourly", "UTC", "a"), utc(2026, 5, 9, 7, 30)
    assert hourly.first(utc(2026, 5, 1), now) == now
    assert hourly.get_next_fire_time(now, now) == utc(2026, 5, 9, 8)
    assert hourly.first(utc(2026, 5, 9, 7), now) == utc(2026, 5, 9, 8)


def test_jobs_share_a_source_take_turns_on_a_table_and_never_overlap():
    release, done = threading.Event(), []
    queue = Queue(lambda job: release.wait() and done.append(job.sync))
    queue.add(Job("run", name, name, source="erp", limit=2, share=2) for name in "abc")
    queue.add([Job("run", "same table", "a"), Job("run", "after", "x", upstream=frozenset("b"))])
    for _ in range(3):
        queue.add([Job("run", "a", "a")])
    assert [(job.sync, job.share) for job in queue.jobs() if job.running] == [("a", 1), ("b", 1)]
    release.set()
    assert queue.wait_until_idle(20)
    assert sorted(done) == ["a", "a", "after", "b", "c", "same table"]


def test_a_plan_or_preview_takes_one_of_the_sources_connections(monkeypatch):
    monkeypatch.setattr("lakemark.scheduling.queue.SECONDS_TO_BORROW", 0)
    release = threading.Event()
    queue = Queue(lambda job: release.wait())
    with queue.borrowed("erp", 2):
        queue.add(Job("run", name, name, source="erp", limit=2, share=2) for name in "ab")
        assert [job.share for job in queue.jobs() if job.running] == [1]
    assert [job.share for job in queue.jobs() if job.running] == [1, 1]
    with pytest.raises(Refused, match="All 2 of the `connections`"), queue.borrowed("erp", 2):
        pass
    release.set()
    assert queue.wait_until_idle(20)


def test_a_failure_alerts_is_late_and_skips_what_comes_after(tmp_path):
    (tmp_path / "lakemark.yaml").write_text(
        "sources: {erp: 'sqlite:///missing.db'}\ndefaults: {source: erp, object: t, schedule: 1h}\n"
        "syncs: {b: {after: [a]}, a: {on_failure: cat > alert.json, max_lag: 1h}}"
    )
    scheduler, ended = Scheduler(lakemark.Project.open(tmp_path / "lakemark.yaml")), threading.Event()
    scheduler.listeners.append(lambda job, _: job.sync == "b" and ended.set())
    scheduler.start()
    assert ended.wait(30)
    assert scheduler.stop()
    assert [scheduler.outcomes[name].result.status for name in "ab"] == ["failed", "skipped"]
    assert json.loads((tmp_path / "alert.json").read_text())["sync"] == "a"
    assert scheduler.project.status("a")[0].late


def test_a_run_that_has_read_nothing_shows_its_step_and_can_be_stopped(tmp_path, monkeypatch):
    def busy(*_):
        steps.extend(job.progress.step for job in scheduler.queue.jobs())
        scheduler.queue.cancel("a")
        raise PassingFault("The source is busy.")

    monkeypatch.setattr("lakemark.runs.environment.Environment.source", busy)
    sync = {"source": "erp", "object": "t", "retry": {"count": 1, "delay": 600}}
    config = lakemark.ProjectConfig(sources={"erp": "sqlite:///erp.db"}, syncs={"a": sync}, folder=tmp_path)
    scheduler, steps = Scheduler(lakemark.Project(config)), []
    scheduler.run_now("a")
    assert scheduler.queue.wait_until_idle(20)
    assert steps == ["connecting"]
    assert "was stopped" in scheduler.outcomes["a"].result.error


def test_a_time_that_passes_while_the_machine_sleeps_is_caught_up(tmp_path, monkeypatch):
    class Clock(datetime):
        """Jumps ahead once the timers have gone to sleep."""

        asked = itertools.count()

        @classmethod
        def now(cls, zone):
            is_later = threading.current_thread().name == "APScheduler" and next(cls.asked) > 9
            return datetime.now(zone) + timedelta(days=400 * is_later)

    monkeypatch.setattr("apscheduler.schedulers.base.datetime", Clock)
    monkeypatch.setattr("lakemark.scheduling.scheduler.SECONDS_BETWEEN_LOOKS", 0.01)
    sync = {"source": "erp", "object": "t", "schedule": "@yearly"}
    config = lakemark.ProjectConfig(sources={"erp": "sqlite:///erp.db"}, syncs={"a": sync}, folder=tmp_path)
    scheduler, ended = Scheduler(lakemark.Project(config)), threading.Event()
    scheduler.listeners.append(lambda *_: ended.set())
    scheduler.start()
    assert ended.wait(20)
    assert scheduler.stop()


def test_a_webhook_gets_the_failed_result(tmp_path):
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        sync = {"source": "erp", "object": "t", "on_failure": f"http://127.0.0.1:{server.server_port}/"}
        config = lakemark.ProjectConfig(
            sources={"erp": "sqlite:///missing.db"}, syncs={"a": sync}, folder=tmp_path
        )
        [result] = lakemark.Project(config).run()
    assert [(each["status"], each["text"]) for each in received] == [("failed", result.error)]


def catching_up(tmp_path, monkeypatch, fault):
    """A scheduler whose missed activation meets `fault` once, and the results of its jobs."""
    (tmp_path / "a.csv").write_text("id\n1\n")
    (tmp_path / "lakemark.yaml").write_text(
        "sources: {drop: {type: files, path: .}}\nsyncs:\n  a: {source: drop, object: a.csv, key: [id], "
        "format: {min_age: 0s}, activate: 0 2 * * *, on_failure: cat > alert.json}"
    )
    project, results = lakemark.Project.open(tmp_path / "lakemark.yaml"), SimpleQueue()
    project.run(check=True)

    def fail(table):
        monkeypatch.setattr(lakemark.Table, "activate", activate)
        raise fault

    activate = lakemark.Table.activate
    monkeypatch.setattr(lakemark.Table, "activate", fail)
    monkeypatch.setattr(Schedule, "first", lambda self, since, now: now)
    scheduler = Scheduler(project)
    scheduler.listeners.append(lambda _, result: results.put(result))
    scheduler.start()
    return scheduler, results


def test_a_failed_activation_alerts(tmp_path, monkeypatch):
    scheduler, results = catching_up(tmp_path, monkeypatch, LakeError("The disk is full."))
    assert results.get(timeout=30).status == "failed"
    assert scheduler.stop()
    alerted = json.loads((tmp_path / "alert.json").read_text())
    assert alerted["error"] == "The activation of `a` failed: The disk is full."


def test_a_held_table_is_tried_again_and_alerts_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr("lakemark.scheduling.scheduler.RETRY_WHEN_HELD", timedelta(0))
    scheduler, results = catching_up(tmp_path, monkeypatch, TableHeld("Another run holds it."))
    assert [results.get(timeout=30).status for _ in range(2)] == ["held", "ok"]
    assert scheduler.stop()
    assert scheduler.project.table("a").rows == 1
    assert not (tmp_path / "alert.json").exists()


def test_syncs_run_side_by_side_within_a_sources_connections(tmp_path, postgres_url):
    """The server refuses a third connection, and each read lasts long enough to meet another."""
    role = postgres_url.rpartition("/")[2]
    execute(
        postgres_url,
        f"CREATE ROLE {role} LOGIN PASSWORD 'a-password' CONNECTION LIMIT 2",
        "CREATE TABLE t AS SELECT generate_series(1, 100) AS id",
        "CREATE VIEW slow AS SELECT id, clock_timestamp() AS at FROM t WHERE pg_sleep(id * 0 + 0.005) IS NOT NULL",
        f"GRANT SELECT ON slow TO {role}",
    )
    url = postgres_url.replace("postgres@", f"{role}:a-password@")
    # The server may still count a connection that has just been closed, but not for as long as a read lasts.
    retry = {"count": 1, "delay": 0.1}
    sync = {"source": "erp", "object": "slow", "key": ["id"], "schedule": "1h", "retry": retry}
    config = lakemark.ProjectConfig(
        sources={"erp": {"type": "sql", "url": url, "connections": 2}},
        syncs=dict.fromkeys("abcd", sync),
        folder=tmp_path,
    )
    scheduler, results = Scheduler(lakemark.Project(config)), SimpleQueue()
    scheduler.listeners.append(lambda _, result: results.put(result))
    scheduler.start()
    errors = [results.get(timeout=60).error for _ in "abcd"]
    assert scheduler.stop()
    assert errors == [None] * 4
    reads = [scheduler.project.table(name).read().read_all()["at"].to_pylist() for name in "abcd"]
    assert any(min(later) < max(earlier) for earlier, later in pairwise(sorted(reads, key=min)))


@pytest.mark.parametrize(
    "text",
    [
        "0 0 31 2 *",
        "0 0 31 apr,jun *",
        "5-1 * * * *",
        "0 0 * * fri-mon",
        "mon * * * *",
        "l * * * *",
        "1, * * * *",
    ],
)
def test_the_file_refuses_cron_text_that_names_no_time(text):
    with pytest.raises(ConfigError, match="cron text"):
        lakemark.SyncConfig(source="erp", object="t", schedule=text)


@pytest.mark.parametrize(
    "text", ["0 0 29 2 *", "0 0 30 2 mon", "*/5 8-18 * JAN-mar mon-fri", "0 0 L 2 *", "0 0 * * 5L,mon#2,7"]
)
def test_the_scheduler_reads_the_cron_text_that_the_file_takes(text):
    sync = lakemark.SyncConfig(source="erp", object="t", schedule=text)
    assert Schedule(sync.schedule, "UTC", "a").after(utc(2026, 1, 1)) < utc(2028, 3, 1)
