"""What `verify` counts as a difference, and what it says to do about it."""

import pyarrow as pa
import pytest


@pytest.fixture
def send(lab):
    (lab.folder / "in").mkdir()
    lab.settings["sources"]["drop"] = {"type": "files", "path": "in"}

    def send(name, lines, **sync):
        (lab.folder / f"in/{name}.csv").write_text(f"id,v\n{lines}")
        if sync:
            lab.define("t", source="drop", object="*.csv", **sync)

    return send


def correct(lab, **values):
    table = lab.project.table("t")
    table.correct(pa.Table.from_pylist([row | values for row in table.errors().to_pylist()]))


@pytest.mark.parametrize("sync", [{}, {"measures": {"v": "sum"}}, {"bad_values": "divert"}])
def test_only_the_newest_full_file_says_which_keys_there_are(lab, send, sync):
    send("d1", "1,1\n2,2\n", key="id", deletes="always", **sync)
    lab.run()
    send("d2", "1,1\n3,2\n")
    lab.run()
    found = lab.project.verify("t")
    assert (found.equal, found.rows) == (True, 2)


def test_a_repair_applies_the_newest_full_file(lab, send):
    send("d1", "1,1\n2,2\n", key="id", deletes="always", on_empty="keep")
    lab.run()
    send("d2", "1,1\n3,2\n")
    send("d3", "")
    found = lab.project.verify("t", repair=True)
    assert (found.missing, found.extra, found.repaired) == (1, 1, True)
    assert lab.rows("t", "id") == [(1,), (3,)]


@pytest.mark.parametrize("values", [{"v": "2"}, {"_reason": "discard"}])
def test_a_record_of_a_file_that_was_dealt_with_is_not_missing(lab, send, values):
    send("a", "1,1\n2,n/a\n3,4\n", key="id", bad_values="divert")
    lab.run()
    correct(lab, **values)
    assert lab.project.verify("t").equal
    send("b", "4,n/a\n")
    assert lab.project.verify("t").missing == 1


def test_a_corrected_row_of_a_database_differs_only_once_it_changes(lab):
    lab.execute(
        "create table t (id integer primary key, v integer, w integer, day date);"
        "insert into t values (1, 'bad', 1, '2020-01-01'), (2, 2, 2, '2024-06-01')"
    )
    lab.define("t", incremental="day", bad_values="divert")
    lab.run()
    correct(lab, v="1")
    assert lab.project.verify("t").equal
    lab.execute("update t set w = 5 where id = 1")
    found = lab.project.verify("t", repair=True)
    assert found.missing == 1
    assert "went to the error stack" in found.advice
    assert lab.project.table("t").errors()["w"].to_pylist() == ["5"]
    assert lab.project.verify("t").equal


@pytest.mark.parametrize(("sync", "rows"), [({"key": "id"}, 2), ({"mode": "append"}, 3)])
def test_the_count_is_of_the_tables_rows(lab, send, sync, rows):
    send("a", "1,1\n1,2\n2,3\n", **sync)
    lab.run()
    assert lab.project.verify("t").rows == rows


@pytest.mark.parametrize("sync", [{"key": "id", "measures": {"v": "sum"}}, {"mode": "append"}])
def test_a_repair_is_suggested_only_where_it_would_work(lab, send, sync):
    send("a", "1,1\n", **sync)
    lab.run()
    send("b", "2,2\n")
    assert lab.project.verify("t").advice == "Reload it with `lakemark run t --full`."
    (lab.folder / "in/a.csv").unlink()
    assert lab.project.verify("t").advice.startswith("Put back")


def test_extra_rows_that_stay_are_not_called_repaired(lab):
    lab.execute("create table t (id integer primary key); insert into t values (1), (2)")
    lab.define("t", deletes="never")
    lab.run()
    lab.execute("delete from t where id = 2")
    found = lab.project.verify("t", repair=True)
    assert not found.repaired
    assert "deletes: never" in found.advice


def test_a_repair_keeps_a_record_that_was_given_its_key(lab, send):
    send("a", "1,1\n,2\n3,3\n4,4\n", key="id", bad_values="divert")
    lab.run()
    correct(lab, id="2")
    send("a", "1,1\n,2\n3,3\n")
    assert lab.project.verify("t", repair=True).extra == 1
    assert lab.rows("t", "id") == [(1,), (2,), (3,)]
