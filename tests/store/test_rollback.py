import pytest

import lakemark
from tests.lab import ago


@pytest.fixture
def docs(lab):
    lab.execute(
        "create table docs (id integer primary key, value integer, at timestamp);"
        f"insert into docs values (1, 10, '{ago(days=3)}'), (2, 20, '{ago(days=3)}'), (3, 30, '{ago(days=3)}')"
    )
    lab.define("docs", measures={"value": "overwrite"}, incremental="at", deletes="always")
    return lab


def change(lab):
    lab.execute(
        f"update docs set value = 11, at = '{ago(days=1)}' where id = 1; delete from docs where id = 2;"
        f"insert into docs values (4, 40, '{ago(days=1)}')"
    )


@pytest.mark.parametrize("offset", [0, 1], ids=["activation", "load"])
def test_a_rollback_logs_compensating_images_and_restores_the_watermark(docs, offset):
    first = docs.run()
    rows = docs.rows("docs")
    change(docs)
    second = docs.run()
    rollback = docs.project.table("docs").rollback(second.request - offset)
    assert (rollback.request, rollback.kind, rollback.covers) == (5, "rollback", [3, 4])
    assert docs.rows("docs") == rows
    assert docs.log("docs", "id", "value", after=4) == [
        ("X", 1, -11),
        ("", 1, 10),
        ("N", 2, 20),
        ("R", 4, -40),
    ]
    assert docs.project.watermark("docs").show().watermark == first.watermark
    again = docs.run()
    assert (again.request, again.inserted, again.updated, again.deleted) == (7, 1, 1, 1)
    docs.assert_log_replays("docs", ["value"])


def test_later_requests_go_too_and_an_undone_one_cannot_be_undone_again(docs):
    docs.run()
    change(docs)
    docs.run()
    table = docs.project.table("docs")
    assert [info.request for info in table.rollback_preview(2)] == [1, 2, 3, 4]
    table.rollback(2)
    assert docs.rows("docs") == []
    assert [info.status for info in table.requests()] == ["rolled_back"] * 4 + ["done"]
    for request, message in ((3, "already rolled back"), (5, "itself a rollback"), (9, "no request 9")):
        with pytest.raises(lakemark.LakemarkError, match=message):
            table.rollback(request)
    assert docs.run().inserted == 3


def test_a_waiting_request_is_just_taken_out(docs):
    docs.define("docs", activate="manual")
    docs.run()
    change(docs)
    docs.run()
    docs.project.table("docs").rollback(2)
    assert docs.rows("docs__inbound", "_request") == [(1,)] * 3
    docs.run()
    docs.project.table("docs").activate()
    assert docs.rows("docs", "id", "value") == [(1, 11), (3, 30), (4, 40)]


@pytest.mark.parametrize("mode", ["append", "snapshot"])
def test_tables_without_a_key_return_to_their_earlier_files(docs, mode):
    docs.define("docs", mode=mode, measures=None, deletes=None)
    docs.run()
    rows = docs.rows("docs")
    change(docs)
    request = docs.run().request
    changed = docs.rows("docs")
    docs.project.maintain()
    docs.project.table("docs").rollback(request)
    assert docs.rows("docs") == rows
    docs.run()
    assert docs.rows("docs") == changed


def test_past_retention_a_rollback_still_works_from_the_log_and_the_next_run_reloads(docs):
    docs.define("docs", retention={"versions": "0s"})
    docs.run()
    change(docs)
    request = docs.run().request
    docs.project.maintain()
    docs.project.table("docs").rollback(request)
    assert docs.rows("docs", "value") == [(10,), (20,), (30,)]
    assert docs.project.plan()[0].action == "reload"
    docs.run()
    assert docs.rows("docs", "value") == [(11,), (30,), (40,)]


def test_a_load_that_was_activated_on_its_own_leaves_the_earlier_ones(docs):
    docs.define("docs", activate="manual")
    docs.run()
    change(docs)
    docs.run()
    table = docs.project.table("docs")
    table.activate(each=True)
    assert table.rollback(2).covers == [2, 4]
    assert docs.rows("docs", "value") == [(10,), (20,), (30,)]


def test_the_reload_after_a_late_rollback_keeps_rows_that_the_source_has_archived(docs):
    docs.define("docs", retention={"versions": "0s"}, deletes="never")
    docs.run()
    change(docs)
    request = docs.run().request
    docs.project.maintain()
    docs.project.table("docs").rollback(request)
    docs.run()
    assert docs.rows("docs", "value") == [(11,), (20,), (30,), (40,)]
