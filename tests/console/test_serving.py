import sys
from datetime import timedelta

import pytest

import lakemark
from lakemark.config.sync import Activate
from lakemark.console.server import serve
from lakemark.scheduling.scheduler import Scheduler
from lakemark.scheduling.times import Schedule


def test_the_token_host_and_origin_are_checked(served):
    for path in ("api/overview", "metrics"):
        assert served.http.get(path, headers={"Authorization": "Bearer no"}).status_code == 401
        assert served.http.get(path, headers={"Host": "example.test"}).status_code == 403
        assert served.http.get(path, headers={"Origin": "http://example.test"}).status_code == 403
    assert "default-src 'none'" in served.http.get(served.url).headers["Content-Security-Policy"]
    assert served.http.post("api/sync/run", content=b"[").status_code == 400


def test_a_saved_schedule_runs_with_its_follower_and_sigterm_stops_cleanly(served):
    text = served.file.read_text("utf-8").replace("echo hush", "echo hush\n    schedule: 1h")
    served.file.write_text(text, "utf-8")
    served.wait_for(
        lambda: 'lakemark_runs_total{status="ok",sync="copy"} 1' in served.http.get("metrics").text
    )
    assert 'lakemark_sync_table_rows{sync="orders",table="orders"} 2' in served.http.get("metrics").text
    served.process.terminate()
    assert served.process.wait(20) == 0


def test_a_missed_activation_is_caught_up(served, monkeypatch):
    served.run("orders")
    project = lakemark.Project.open(served.file)
    assert project.table("copy").rows == 0
    nightly = project.config.syncs["copy"].model_copy(update={"activate": Activate(when="0 2 * * *")})
    scheduler = Scheduler(
        lakemark.Project(
            project.config.model_copy(update={"syncs": {**project.config.syncs, "copy": nightly}})
        )
    )

    first = Schedule.first
    monkeypatch.setattr(
        Schedule, "first", lambda self, since, now: first(self, since - timedelta(days=2), now)
    )
    scheduler.start()
    served.wait_for(lambda: project.table("copy").rows == 2)
    assert scheduler.stop()


def test_a_watermark_is_set_and_reset(served):
    served.run("orders")
    served.http.post("api/sync/watermark/set", json={"name": "orders", "value": "7"}).raise_for_status()
    assert served.get("sync", name="orders")["watermark"] == "7"
    served.http.post("api/sync/watermark/reset", json={"name": "orders"}).raise_for_status()
    assert [entry["cause"] for entry in served.get("sync/watermarks", name="orders")] == [
        "reset",
        "set",
        "load",
    ]


def test_sigterm_during_a_long_run_ends_the_server_and_commits_nothing(served):
    endless = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT max(id) AS id FROM n"
    served.add(f"  slow: {{query: '{endless}', schedule: 1h}}\n")
    served.wait_for(lambda: any(sync["job"] for sync in served.get("overview")["syncs"]))
    served.process.terminate()
    assert served.process.wait(30) == 0
    assert lakemark.Project.open(served.file).table("slow").requests() == []


def test_saving_refuses_unknown_columns_but_not_a_source_that_is_down(served):
    def save(text):
        return served.http.post("api/editor/save", json={"draft": {"name": "new", "text": text}})

    before = served.file.read_bytes()
    for line in ("filter: amont>5", "incremental: amont", "key: [amont]", "drop_columns: [amont]"):
        error = save(f"object: orders\n{line}\n").json().get("error", line)
        assert "Nothing was saved. Did you mean `amount`" in error
    assert served.file.read_bytes() == before
    (served.folder / "erp.db").unlink()
    assert "erp.db" in save("object: orders\nfilter: amount>5\n").json()["problem"]
    assert "amount>5" in served.file.read_text("utf-8")


def test_plans_logs_and_errors_name_a_variable_and_hide_its_value(served):
    served.add("  a: {object: orders, log: debug, filter: 'note=${HIDDEN}'}\n  b: {object: '${HIDDEN}'}\n")
    served.run("a")
    served.run("b")
    [run] = served.get("sync", name="a")["runs"]
    for answer in (
        served.get("sync/plan", name="a"),
        served.get("sync/log", name="a", started=run["started"]),
        served.get("sync/plan", name="b"),
        served.get("sync", name="b"),
        served.get("overview"),
    ):
        assert "${HIDDEN}" in str(answer)
        assert "not-for-the-page" not in str(answer)


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(lakemark.LakemarkError, match=r'pip install "\.\[console\]"'):
        serve(lakemark.Project(lakemark.ProjectConfig()), 0)
