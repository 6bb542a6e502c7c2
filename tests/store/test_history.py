from datetime import UTC, datetime

import pyarrow as pa
import pytest

import lakemark


@pytest.fixture
def docs(lab):
    """Requests 2, 4 and 6 activate; `lab.between` is a time between the first two."""
    lab.execute(
        "create table docs (id integer primary key, value integer); insert into docs values (1, 10), (2, 20)"
    )
    lab.define("docs", measures={"value": "overwrite"})
    lab.run()
    lab.between = datetime.now(UTC)
    lab.execute("update docs set value = 11 where id = 1")
    lab.run()
    lab.execute("delete from docs where id = 2")
    lab.run()
    return lab


def tuples(reader, *columns):
    return sorted(tuple(row[name] for name in columns) for row in reader.read_all().to_pylist())


def test_a_table_as_of_a_request_or_a_time(docs):
    table = docs.project.table("docs")
    assert tuples(table.read(as_of=2), "id", "value") == [(1, 10), (2, 20)]
    assert tuples(table.read(as_of=docs.between), "id", "value") == [(1, 10), (2, 20)]
    assert tuples(table.read(as_of=5, key={"id": "2"}), "id", "value") == [(2, 20)]
    assert tuples(table.read(as_of=6), "id", "value") == [(1, 11)]
    assert docs.query("select * from docs__as_of(4) order by id") == [(1, 11), (2, 20)]
    assert docs.query(f"select * from docs__as_of('{docs.between}') order by id") == [(1, 10), (2, 20)]
    assert docs.query("select * from docs__as_of(timestamp '2000-01-01')") == []


def test_each_version_of_a_row_is_valid_until_the_next(docs):
    at = {info.request: info.at for info in docs.project.table("docs").requests()}
    versions = [(1, 10, at[2], at[4]), (1, 11, at[4], None), (2, 20, at[2], at[6])]
    reader = docs.project.table("docs").versions()
    assert tuples(reader, "id", "value", "_valid_from", "_valid_to") == versions
    assert (
        docs.query("select id, value, _valid_from, _valid_to from docs__versions order by 1, 2") == versions
    )


def test_changes_after_a_request(docs):
    changes = docs.project.table("docs").changes(after=2).read_all()
    assert changes.column_names == ["_request", "_record", "_mode", "id", "value"]
    assert changes.select(["_mode", "value"]).to_pydict() == {
        "_mode": ["X", "", "R"],
        "value": [-10, 11, -20],
    }
    assert tuples(docs.project.table("docs").changes(key={"id": 2}), "_mode") == [("N",), ("R",)]


def test_a_trimmed_log_keeps_a_baseline_and_says_what_it_no_longer_knows(docs):
    docs.define("docs", retention="0s")
    docs.project.maintain()
    assert docs.log("docs", "_request", "id", "value") == [("N", 6, 1, 11)]
    table = docs.project.table("docs")
    for ask in (lambda: table.read(as_of=2), lambda: table.changes(after=2), lambda: table.rollback(4)):
        with pytest.raises(lakemark.Refused, match="no longer"):
            ask()
    with pytest.raises(lakemark.ConfigError, match="history begins"):
        docs.query("select * from docs__as_of(2)")


def test_sql_sees_runs_and_cannot_touch_files(docs):
    assert docs.query("select sync, status, updated, deleted from lakemark.runs order by started") == [
        ("docs", "ok", 0, 0),
        ("docs", "ok", 1, 0),
        ("docs", "ok", 0, 1),
    ]
    assert docs.query("select sum(value)::int from docs__changelog") == docs.query(
        "select sum(value)::int from docs"
    )
    for sql in (
        "select * from nowhere",
        "delete from docs",
        f"select * from read_text('{docs.folder}/lakemark.yaml')",
    ):
        with pytest.raises(lakemark.ConfigError):
            docs.query(sql)


def test_no_reader_skips_a_file_for_the_nan_that_its_bounds_leave_out(lab):
    table = lab.project.table("t")
    table.load(pa.table({"id": [1, 2], "f": [1.0, float("nan")]}), key=["id"])
    table.activate()
    assert lab.query("select id from t where f <> 1") == [(2,)]
