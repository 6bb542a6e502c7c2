"""Logging on, and a query's way from submit to its last page."""

import math
import pickle
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from lakemark.config.sources import CompassConfig
from lakemark.config.sync import SyncConfig
from lakemark.selection.relations import Relation
from lakemark.selection.tree import Read
from lakemark.sources.compass import tenant
from lakemark.sources.compass.source import CompassSource
from lakemark.sources.protocol import Memory
from tests.sources.loopback import Answer, Loopback


@pytest.fixture(autouse=True)
def items(lake):
    for number in range(9):
        lake.send("items", item=f"item {number}", price=number)


def calls_to(lake, ending):
    return [call for call in lake.calls if call.path.endswith(ending)]


def test_one_token_serves_all_runs_until_it_is_withdrawn(lake, sync):
    sync.define(object="items", page_size=2).run()
    sync.run()
    assert len(calls_to(lake, "token.oauth2")) == 1
    lake.interfere = lambda call: (
        lake.tokens.clear()
        if call.query.get("offset") == "4" and len(calls_to(lake, "token.oauth2")) == 1
        else None
    )
    assert sync.run().read == 9
    assert len(calls_to(lake, "token.oauth2")) == 2


def test_a_token_is_renewed_before_it_expires(lake, sync):
    lake.token_seconds = 0.001
    sync.define(object="items").run()
    used = [call.headers["Authorization"] for call in calls_to(lake, "/jobs/")]
    assert used[0] != used[-1]


def test_a_wrong_key_is_tried_once_and_shown_nowhere(lake, sync, caplog):
    caplog.set_level(1)
    lake.ionapi(sync.folder / "tenant.ionapi", sask="an-outdated-key")
    errors = [sync.define(object="items", retry={"count": 2, "delay": 0}).fail() for _ in range(2)]
    assert "rejected the logon" in errors[1]
    assert len(lake.calls) == 1
    for secret in ("an-outdated-key", *lake.account.values()):
        assert secret not in f"{errors} {caplog.text}"


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "Cannot read"),
        ("cs=secret", "not an .ionapi file"),
        ('{"ti": "A", "ci": "B"}', "`saak`, `sask`"),
    ],
)
def test_an_unusable_credentials_file_is_explained(sync, content, problem):
    path = sync.folder / "tenant.ionapi"
    path.unlink() if content is None else path.write_text(content)
    assert problem in sync.define(object="items").fail()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_credentials_file_saved_by_notepad_works(sync, encoding):
    path = sync.folder / "tenant.ionapi"
    path.write_text(path.read_text() + "\r\n", encoding=encoding)
    assert sync.define(object="items").run().read == 9


def test_the_token_does_not_follow_a_redirect(lake, sync):
    with Loopback(lambda call: Answer()) as other:
        lake.interfere = lambda call: "/result/" in call.path and Answer(302, headers={"Location": other.url})
        assert "does not send credentials" in sync.define(object="items").fail()
    assert other.calls == []


def test_a_failed_job_fails_the_run_with_its_message(lake, sync):
    sync.define(object="items").run()
    error = sync.define(query="SELECT item, colour FROM items", key="item", on_empty="clear").fail()
    assert "Compass could not run the query" in error
    assert "colour" in error
    assert len(sync.rows("item")) == 9


def test_a_slow_job_is_waited_for(lake, sync):
    lake.polls = 1
    assert sync.define(object="items").run().read == 9
    assert calls_to(lake, "/cancel/") == []


def test_an_interrupt_cancels_the_job(lake, sync):
    sync.define(object="items")

    def slow_after_the_first(call):
        lake.polls = math.inf if lake.jobs else 0

    lake.interfere = slow_after_the_first
    command = [sys.executable, "-m", "lakemark", "run"]
    with subprocess.Popen(command, cwd=sync.folder, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and len(calls_to(lake, "/status/")) < 2:
                time.sleep(0.02)
            process.send_signal(signal.SIGINT)
            assert process.wait(20)
        finally:
            process.kill()
    assert lake.jobs[-1].status == "CANCELED"


def test_a_page_that_is_too_large_is_halved(lake, sync):
    lake.page_bytes = 130
    assert sync.define(object="items").run().read == 9
    assert [int(call.query["limit"]) for call in calls_to(lake, "/result/")][:4] == [25_000, 4, 2, 2]
    lake.page_bytes = 10
    assert "Row 1 of the result is larger" in sync.fail()


@pytest.mark.parametrize("body", [b"[]", b'[{"item": "ite', b'{"message": "Oops"}'])
def test_a_result_that_ends_early_is_not_taken_for_the_whole(lake, sync, body):
    sync.define(object="items", page_size=6).run()
    lake.interfere = lambda call: call.query.get("offset") == "6" and Answer(body=body)
    sync.fail()
    assert len(sync.rows("item")) == 9


def test_a_throttled_call_waits_as_told_and_goes_on(lake, sync):
    busy = Answer(429, headers={"Retry-After": "0"})
    lake.interfere = lambda call: len(lake.calls) % 2 and "DATAFABRIC" in call.path and busy
    assert sync.define(object="items", page_size=4).run().read == 9
    assert len(lake.statements) == 1


def test_submits_keep_to_the_limit_per_minute(lake, sync, monkeypatch):
    waits = []
    monkeypatch.setitem(tenant.CALLS_PER_MINUTE, "submit", 3)
    monkeypatch.setattr(tenant, "time", SimpleNamespace(monotonic=lambda: sum(waits), sleep=waits.append))
    sync.define(object="items").run()
    sync.run()
    assert (len(lake.jobs), waits) == (4, [60])


def test_a_reader_can_be_sent_to_another_process(sync):
    source, relation = CompassSource(CompassConfig(**sync.source), sync.folder), Relation("items")
    with source.open(SyncConfig(source="erp", object="items"), Memory()) as session:
        reader = pickle.dumps(session.reader(Read(relation, session.describe(relation).columns[:1])))
    assert sum(map(len, pickle.loads(reader)())) == 9
