import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import lakemark
from lakemark.scheduling.queue import Job, Queue
from lakemark.scheduling.scheduler import Scheduler
from lakemark.scheduling.times import Schedule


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
