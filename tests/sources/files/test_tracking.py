"""Files that are touched, moved, sent again or cleared away after their load."""

import subprocess
import sys
import time

import pytest

from lakemark.sources.files.source import FilesSource
from tests.s3_server import start_s3

KEYED = {"object": "**/*.csv", "key": ["id"]}
SUMS = {**KEYED, "measures": {"n": "sum"}}


def move(drop, old, new):
    (drop.incoming / new).parent.mkdir(exist_ok=True)
    (drop.incoming / old).rename(drop.incoming / new)
    return drop


def remove(drop, *names):
    for name in names:
        (drop.incoming / name).unlink()
    return drop


def table(drop):
    return drop.project.table("target")


def loads(drop):
    return [info.request for info in table(drop).requests() if info.kind == "load"]


def lost_by(table, request):
    previewed = [name for info in table.rollback_preview(request) for name in info.lost_files]
    assert table.rollback(request).lost_files == previewed
    return previewed


def verify(drop, **options):
    return drop.project.verify("target", **options)


WEEK = {"mon.csv": "id,n\n1,1\n", "tue.csv": "id,n\n2,999\n", "wed.csv": "id,n\n3,3\n"}


def load_week(drop, sync):
    drop.define(**sync)
    for name, content in WEEK.items():
        drop.put(name, content).run()
        remove(drop, name)
    return loads(drop)


@pytest.mark.parametrize("sync", [KEYED, SUMS, {"object": "*.csv"}])
def test_a_rollback_asks_for_the_files_of_later_loads(drop, sync):
    tuesday = load_week(drop, sync)[1]
    assert lost_by(table(drop), tuesday) == ["wed.csv"]
    drop.put("wed.csv", WEEK["wed.csv"])
    drop.put("tue.csv", "id,n\n2,2\n").run()
    assert drop.values("n") == [1, 2, 3]


def test_the_command_warns_of_files_that_are_gone(drop):
    command = [
        sys.executable,
        "-m",
        "lakemark",
        "rollback",
        "target",
        str(load_week(drop, KEYED)[1]),
        "--yes",
    ]
    done = subprocess.run(command, cwd=drop.incoming.parent, capture_output=True, text=True, check=True)
    assert "send these again: wed.csv." in done.stderr
    assert drop.values("n") == [1]


def test_a_rollback_asks_for_a_load_that_was_activated_together_with_the_named_one(drop):
    *_, wednesday = load_week(drop, {**KEYED, "activate": "manual"})
    table(drop).activate()
    assert lost_by(table(drop), wednesday) == ["mon.csv", "tue.csv"]
    assert drop.values("n") == []


def test_a_rollback_asks_for_postings_that_were_overwritten(drop):
    drop.define(**SUMS)
    for content in WEEK.values():
        drop.put("day.csv", content).run()
    assert table(drop).rollback_preview(1)[-2].lost_files == ["day.csv"]
    drop.put("kept.csv", WEEK["tue.csv"])
    assert not lost_by(table(drop), 1)
    drop.run()
    assert drop.values("n") == [999, 3]


@pytest.mark.parametrize("sync", [{}, {"mode": "snapshot"}, {"key": ["id"], "deletes": "always"}])
def test_a_rollback_does_not_ask_for_files_that_later_ones_superseded(drop, sync):
    drop.define(object="*.csv", **sync)
    for value in (1, 2, 3):
        drop.put("day.csv", f"id,n\n1,{value}\n").run()
    assert not lost_by(table(drop), 1)
    drop.run()
    assert drop.values("n") == [3]


def test_a_rollback_asks_for_the_files_of_another_sync(lab):
    (folder := lab.folder / "in").mkdir()
    lab.settings["sources"]["drop"] = {"type": "files", "path": "in"}
    for name in "ab":
        (folder / f"{name}.csv").write_text("id\n1\n")
        lab.define(name, source="drop", object=f"{name}.csv", key="id", table="t")
    lab.project.run()
    (folder / "b.csv").unlink()
    assert lost_by(lab.project.table("t"), 1) == ["b.csv"]


def january_touched(drop):
    drop.put("jan.csv", "id,n\n1,1\n").put("feb.csv", "id,n\n1,2\n").define(**KEYED).run()
    return drop.put("jan.csv", "id,n\n1,1\n")


@pytest.mark.parametrize("runs_between", [0, 1])
def test_a_touched_file_keeps_its_place(drop, runs_between):
    january_touched(drop)
    for _ in range(runs_between):
        drop.run()
    assert verify(drop).equal
    assert drop.define(**KEYED, columns={"z": "1"}).run().read == 2
    assert drop.rows("n", "z") == [(2, 1)]


def test_a_full_run_and_a_reset_keep_the_order(drop):
    assert january_touched(drop).run(full=True).read == 2
    assert drop.values("n") == [2]
    drop.project.watermark("target").reset()
    assert drop.run().read == 2
    assert drop.values("n") == [2]


def test_the_order_outlasts_a_reload_in_parts(drop):
    january_touched(drop).put("mar.csv", "id,n\n1,3\n", modified=100).run()
    drop.define(**KEYED, columns={"z": "1"}, max_rows_per_run=1)
    assert [drop.run().read for _ in range(4)] == [1, 1, 1, 0]
    assert drop.values("n") == [3]


def test_a_touched_file_does_not_wait_for_min_age(drop):
    january_touched(drop).put("jan.csv", "id,n\n1,1\n", modified=time.time())
    drop.define(**KEYED, columns={"z": "1"}, format={"min_age": "5m"}).run()
    drop.put("jan.csv", "id,n\n1,1\n").run()
    assert drop.values("n") == [2]


@pytest.mark.parametrize("sync", [KEYED, SUMS, {"object": "**/*.csv"}])
@pytest.mark.parametrize("name", ["done/a.csv", "renamed.csv"])
def test_a_moved_file_is_not_loaded_again(drop, sync, name):
    drop.put("a.csv", "id,n\n1,1\n2,2\n").put("b.csv", "id,n\n1,5\n").define(**sync).run()
    before = drop.rows("id", "n")
    assert verify(move(drop, "a.csv", name)).equal
    assert [drop.run().read, drop.run().read] == [0, 0]
    assert drop.rows("id", "n") == before
    assert verify(drop).equal


def test_a_file_that_is_copied_to_a_subfolder_and_removed_has_moved(drop):
    drop.put("a.csv", "id,n\n1,1\n").define(**SUMS).run()
    assert remove(drop, "a.csv").put("done/a.csv", "id,n\n1,1\n").run().read == 0


def test_appended_rows_follow_their_file(drop):
    drop.put("a.csv", "id\n1\n").put("b.csv", "id\n2\n").define(object="**/*.csv").run()
    move(drop, "a.csv", "done/first.csv").put("a.csv", "id\n3\n").run()
    assert drop.rows("id", "_file") == [(1, "done/first.csv"), (2, "b.csv"), (3, "a.csv")]
    drop.put("done/first.csv", "id\n4\n").run()
    move(drop, "b.csv", "a.csv").run()
    assert drop.rows("id", "_file") == [(2, "a.csv"), (4, "done/first.csv")]
    assert verify(drop).equal
    table(drop).rollback(loads(drop)[1])
    assert drop.rows("id", "_file") == [(1, "a.csv"), (2, "b.csv")]
    drop.run()
    assert drop.rows("id", "_file") == [(2, "a.csv"), (4, "done/first.csv")]


def test_records_on_the_error_stack_follow_their_file(drop):
    drop.put("a.csv", "id,n\n1,1.5\n2,n/a\n3,2.5\n").define(**KEYED, bad_values="divert").run()
    move(drop, "a.csv", "done/a.csv").put("a.csv", "id,n\n4,4.5\n").run()
    assert table(drop).errors()["_position"].to_pylist() == ["done/a.csv:3"]


def test_a_longer_copy_is_known_under_either_name_of_a_moved_file(drop):
    drop.put("a.csv", "id,n\n1,1\n").define(**SUMS).run()
    move(drop, "a.csv", "done/a.csv").run()
    assert "summed twice" in drop.put("a.csv", "id,n\n1,1\n2,2\n").fail()
    assert "summed twice" in remove(drop, "a.csv").put("done/a.csv", "id,n\n1,1\n2,2\n").fail()


def test_a_new_file_may_say_again_what_a_vanished_one_did(drop):
    drop.define(**KEYED)
    for name, value in (("mon.csv", 1), ("tue.csv", 2), ("wed.csv", 1)):
        drop.put(name, f"id,n\n1,{value}\n").run()
        remove(drop, name)
    assert drop.values("n") == [1]


@pytest.mark.parametrize("pattern", ["day_{}.csv", "2024-01-{}/day.csv"])
def test_equal_postings_in_a_series_of_files_are_added(drop, pattern):
    drop.define(**SUMS)
    for day in (9, 10):
        drop.put(pattern.format(day), "id,n\n1,1\n").run()
        remove(drop, pattern.format(day))
    assert drop.values("n") == [2]


def test_postings_that_may_have_been_renamed_stop_the_run(drop):
    drop.put("a.csv", "id,n\n1,1\n").define(**SUMS).run()
    assert "loaded twice" in remove(drop, "a.csv").put("b.csv", "id,n\n1,1\n").fail()
    drop.put("a.csv", "id,n\n1,1\n").run()
    assert drop.values("n") == [2]


def test_a_move_in_an_object_store(drop, monkeypatch):
    with start_s3() as server:
        drop.source["path"] = f"{server.use(monkeypatch)}/in"
        config = drop.define(**KEYED).project.config
        storage = FilesSource(config.sources["erp"], drop.folder).storage
        for name, value in (("in/a.csv", 1), ("in/b.csv", 2)):
            storage.write(name, f"id,n\n1,{value}\n".encode())
        drop.run()
        time.sleep(1.1)
        storage.write("in/old.csv", b"id,n\n1,1\n")
        storage.delete(["in/a.csv"])
        assert "loaded twice" in drop.fail()
        storage.write("done/a.csv", b"id,n\n1,1\n")
        storage.delete(["in/old.csv"])
        assert drop.run().read == 0
        assert drop.values("n") == [2]


def postings(header, line):
    return f"{header}\n" + "".join(f"{line.format(i=index)}\n" for index in range(20))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("id,n,note", "{i},10,x"), ("id,n", "{i},10")),
        (("id,note,n", "{i},text {i},10"), ("id,n", "{i},10")),
        (("id,n,status", "{i},10,open"), ("id,n,status", "{i},10,paid")),
        (("id,n,status,day", "{i},10,1,2024-01-01"), ("id,n,status,day", "{i},10,2,2024-01-01")),
        (("id,n,paid", "{i},10,"), ("id,n,paid", "{i},10,2024-01-01")),
    ],
)
def test_a_copy_with_other_remarks_is_not_summed_again(drop, first, second):
    drop.put("a.csv", postings(*first)).define(**SUMS).run()
    assert "summed twice" in drop.put("a.csv", postings(*second)).fail()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2024-01-01", "2024-02-01"),
        ("1", "2"),
        ("A{i}", "B{i}"),
        ("Jan", "Feb"),
        ("rent March", "rent April"),
    ],
)
def test_equal_amounts_with_another_date_or_reference_are_new_postings(drop, first, second):
    drop.put("a.csv", postings("id,n,ref", "{i},10," + first)).define(**SUMS).run()
    drop.put("a.csv", postings("id,n,ref", "{i},10," + second)).run()
    assert drop.values("n") == [20] * 20


def test_postings_are_remembered_over_a_file_without_records(drop):
    drop.put("a.csv", "id,n\n1,10\n").define(**SUMS).run()
    drop.put("a.csv", "id,n\n").run()
    assert "summed twice" in drop.put("a.csv", "id,n\n1,10\n").fail()


def test_a_renamed_key_is_part_of_the_sample(drop):
    drop.put("a.csv", "k,n\na,10\n").define(**SUMS, columns={"id": "k"}).run()
    drop.put("a.csv", "k,n\nb,10\n").run()
    assert drop.values("n") == [10, 10]
