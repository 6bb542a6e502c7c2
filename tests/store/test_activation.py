import random
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest

import lakemark
from tests.lab import ago


@pytest.fixture
def docs(lab):
    lab.execute(
        "create table docs (id integer primary key, value integer); insert into docs values (4711, 10)"
    )
    lab.define("docs", measures={"value": "overwrite"})
    return lab


def fed(lab, measures, **keys):
    """A table that is fed from Python."""
    lab.execute("create table t (id integer primary key, value integer, note text)")
    lab.define("t", measures=measures, **keys)
    lab.run()
    return lab.project.table("t")


def records(*rows):
    return pa.Table.from_pylist(
        [dict(zip(("_mode", "id", "value", "note"), row, strict=False)) for row in rows]
    )


def test_a_changed_document_logs_its_before_and_after_image(docs):
    docs.run()
    docs.execute("update docs set value = 30")
    result = docs.run()
    assert (result.inserted, result.updated, result.deleted) == (0, 1, 0)
    assert docs.log("docs", "id", "value") == [("N", 4711, 10), ("X", 4711, -10), ("", 4711, 30)]
    assert docs.rows("docs") == [(4711, 30)]
    assert docs.rows("docs__inbound") == []


def test_an_unchanged_row_logs_nothing_and_makes_no_commit(docs):
    docs.run()
    before = docs.state("docs")
    docs.assert_idle()
    assert docs.state("docs") == before


def test_a_request_waits_in_the_inbound_table_until_it_is_activated(docs):
    docs.define("docs", activate="manual")
    docs.run()
    assert docs.rows("docs") == []
    assert docs.rows("docs__inbound", "_request", "id", "value") == [(1, 4711, 10)]
    assert docs.project.status()[0].waiting == 1
    [activation] = docs.project.table("docs").activate()
    assert (activation.request, activation.covers, activation.inserted) == (2, [1], 1)
    assert (docs.rows("docs"), docs.rows("docs__inbound")) == ([(4711, 10)], [])
    assert [(r.kind, r.status) for r in docs.project.table("docs").requests()] == [
        ("load", "activated"),
        ("activation", "done"),
    ]


@pytest.mark.parametrize(
    ("each", "log"), [(False, [("N", 3, 30)]), (True, [("N", 3, 10), ("X", 4, -10), ("", 4, 30)])]
)
def test_waiting_requests_make_one_log_request_or_one_each(docs, each, log):
    docs.define("docs", activate="manual")
    docs.run()
    docs.execute("update docs set value = 30")
    docs.run()
    docs.project.table("docs").activate(each=each)
    assert docs.log("docs", "_request", "value") == log


@pytest.mark.parametrize(("how", "expected"), [("overwrite", 5), ("sum", 35), ("min", 5), ("max", 20)])
def test_measures_fold_in_request_and_record_order(lab, how, expected):
    table = fed(lab, {"value": how})
    table.load(records(("", 1, 10, "a"), ("", 1, 20, "b")))
    table.activate()
    table.load(records(("", 1, None, "c"), ("", 1, 5, "d")))
    table.activate()
    assert lab.rows("t") == [(1, expected, "d")]
    lab.assert_log_replays("t", ["value"] if how in ("overwrite", "sum") else [])


@pytest.mark.parametrize(
    ("how", "incoming", "expected"),
    [
        ("overwrite", [("X", 1, -10, "old"), ("", 1, 30, "new")], [(1, 30, "new")]),
        ("overwrite", [("X", 1, -10, "other")], [(1, 10, "old")]),
        ("overwrite", [("A", 1, 5, "new")], [(1, 15, "new")]),
        ("overwrite", [("", 1, 2, "b"), ("A", 1, 5, "c")], [(1, 7, "c")]),
        ("overwrite", [("D", 1, None, None)], []),
        ("overwrite", [("D", 2, None, None)], [(1, 10, "old")]),
        ("sum", [("X", 1, -10, "old"), ("", 1, 30, "new")], [(1, 30, "new")]),
        ("sum", [("R", 1, -10, "old")], []),
        ("sum", [("D", 1, None, None), ("N", 1, 4, "again")], [(1, 4, "again")]),
        ("min", [("X", 1, -10, "old"), ("", 1, 30, "new")], [(1, 10, "new")]),
    ],
)
def test_incoming_record_modes(lab, how, incoming, expected):
    table = fed(lab, {"value": how})
    for rows in ([("N", 1, 10, "old")], incoming):
        table.load(records(*rows))
        table.activate()
    assert lab.rows("t") == expected


def test_record_modes_come_from_a_source_column(lab):
    lab.execute(
        "create table q (n integer primary key, id integer, value integer, op text);"
        "insert into q values (1, 1, 10, 'N'), (2, 2, 20, 'N'), (3, 1, null, 'D'), (4, 2, 25, null)"
    )
    lab.define("q", key="id", record_mode="op", incremental="n")
    lab.run()
    assert lab.rows("q") == [(4, 2, 25)]
    lab.execute("insert into q values (5, 2, 1, 'Z')")
    assert "record mode `Z`" in lab.refusal("q")


def test_a_sum_that_outgrows_its_type_stops(lab):
    table = fed(lab, {"value": "sum"})
    table.load(records(("", 1, 2**62, ""), ("", 1, 2**62, "")))
    with pytest.raises(lakemark.DataError, match="too large"):
        table.activate()


def test_rows_read_again_are_not_summed_again(lab):
    lab.execute(
        "create table postings (id integer primary key, account text, amount decimal(9,2), at timestamp);"
        f"insert into postings values (1, 'a', 1.10, '{ago(minutes=1)}'), (2, 'a', 2.20, '{ago(minutes=1)}')"
    )
    lab.define("postings", key="account", measures={"amount": "sum"}, incremental="at")
    lab.run()
    lab.assert_idle()
    lab.execute(f"insert into postings values (3, 'a', 3.30, '{ago(minutes=2)}')")
    lab.run()
    lab.run(full=True)
    lab.assert_idle()
    assert lab.rows("postings", "account", "amount") == [("a", Decimal("6.60"))]


def test_a_full_read_replaces_its_sums(lab):
    lab.execute(
        "create table p (account text, amount integer); insert into p values ('a', 1), ('a', 2), ('b', 5), ('c', 1)"
    )
    lab.define("p", key="account", measures={"amount": "sum"})
    lab.run()
    lab.execute("delete from p where account = 'b' or amount = 2")
    lab.run()
    assert lab.rows("p") == [("a", 1), ("c", 1)]
    lab.assert_log_replays("p", ["amount"])


def test_a_load_without_some_columns_keeps_their_values(lab):
    table = fed(lab, {})
    table.load(pl.DataFrame({"id": [1], "value": [1], "note": ["kept"]}))
    table.load(pl.DataFrame({"ID": [1, 2], "value": [2, 3]}))
    table.activate()
    assert lab.rows("t") == [(1, 2, "kept"), (2, 3, None)]
    with pytest.raises(lakemark.ConfigError, match="Did you mean `value`"):
        table.load(pl.DataFrame({"id": [1], "valeu": [1]}))


def test_a_table_can_be_fed_from_python_alone(lab):
    table = lab.project.table("own")
    table.load(pa.table({"id": [2, 1], "name": ["b", "a"]}), key=["id"])
    table.activate()
    table.load(pa.table({"id": [1], "name": ["c"]}))
    table.activate()
    assert (
        sorted(pl.DataFrame(table).rows())
        == [(1, "c"), (2, "b")]
        == lab.query("select * from own order by id")
    )


@pytest.mark.parametrize("key", ["id", "word", "word, id"])
def test_file_ranges_survive_many_runs_and_any_number_of_workers(tmp_path, key):
    from tests.lab import Lab

    logs = []
    for workers in (1, 3):
        (tmp_path / str(workers)).mkdir()
        lab, chance = Lab(tmp_path / str(workers)), random.Random(7)
        lab.execute("create table t (id integer unique, word text unique, value integer)")
        lab.define("t", key=key, max_file_size="40 rows", activate={"workers": workers})
        for _ in range(6):
            numbers = chance.sample(range(1000), 120)
            values = ", ".join(f"({n}, 'ß{n * 7919 % 1000:x}', {chance.randrange(3)})" for n in numbers)
            lab.execute(
                f"insert or replace into t values {values}; delete from t where id % 23 = {chance.randrange(23)}"
            )
            lab.run()
            assert lab.rows("t") == sorted(lab.select("select * from t"), key=repr)
        lab.assert_log_replays("t")
        logs.append(lab.log("t", "_request", "_record", "id"))
    assert logs[0] == logs[1]


def test_only_files_that_hold_changed_keys_are_rewritten(lab):
    from deltalake import DeltaTable

    lab.execute(
        "create table t (id integer primary key, value integer);"
        "with recursive n(i) as (select 1 union all select i + 1 from n where i < 1000) insert into t select i, 0 from n"
    )
    lab.define("t", max_file_size="100 rows")
    lab.run()
    before = set(DeltaTable(lab.lake / "t").file_uris())
    lab.execute("update t set value = 1 where id between 420 and 430")
    lab.run()
    assert (len(before), len(before - set(DeltaTable(lab.lake / "t").file_uris()))) == (10, 1)
    assert pl.scan_delta(str(lab.lake / "t")).filter(pl.col("id") == 425).collect().rows() == [(425, 1)]
    assert pl.scan_delta(str(lab.lake / "t")).filter(pl.col("value") == 1).collect().height == 11


def test_many_records_of_few_keys_are_folded_while_they_are_staged(lab):
    """Otherwise one task would have to hold all records of a key."""
    lab.execute(
        "create table t (id integer primary key, plant text, qty integer, low integer);"
        "with recursive n(i) as (select 1 union all select i + 1 from n where i < 9000) insert into t select i, i % 2, i, i from n"
    )
    lab.define("t")
    lab.define("mart", source="lake", object="t", key="plant", measures={"qty": "sum", "low": "min"})
    lab.define("direct", object="t", key="plant", measures={"qty": "sum", "low": "min"})
    lab.run()
    expected = lab.select("select plant, sum(qty), min(low) from t group by plant")
    for name in ("mart", "direct"):
        assert lab.rows(name, "plant", "qty", "low") == expected
        assert lab.project.table(name).requests()[0].rows == 2
