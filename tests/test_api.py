import subprocess
import sys

import duckdb
import polars as pl
import pytest

import lakemark


@pytest.fixture
def orders(lab):
    lab.execute(
        "create table orders (id integer primary key, note text); insert into orders values (1, '<b>')"
    )
    config = lakemark.ProjectConfig(
        folder=lab.folder,
        sources={"erp": "sqlite:///erp.db"},
        syncs={"orders": lakemark.SyncConfig(source="erp", object="orders")},
    )
    project = lakemark.Project(config)
    project.run(check=True)
    return project


def test_polars_and_duckdb_take_a_table_as_it_is(orders):
    table = orders.table("ORDERS")
    assert pl.DataFrame(table).rows() == duckdb.from_arrow(table).fetchall() == [(1, "<b>")]
    assert (table.key, table.mode, table.rows, table.schema.names) == (["id"], "merge", 1, ["id", "note"])


def test_pandas_gives_and_takes_rows(orders):
    pandas = pytest.importorskip("pandas")
    table = orders.table("orders")
    table.load(pandas.DataFrame({"id": [2], "note": [None]}))
    table.activate()
    assert sorted(table.read().read_pandas()["id"]) == [1, 2]


def test_a_notebook_shows_tables_with_their_text_escaped(orders):
    assert "<td>&lt;b&gt;</td>" in orders.table("orders")._repr_html_()
    assert "<td>ok</td>" in orders.status()._repr_html_()


def test_a_preview_writes_nothing(orders, lab):
    files = sorted(lab.lake.rglob("*"))
    sync = lakemark.SyncConfig(source="erp", object="orders", columns={"twice": "id * 2"})
    assert orders.preview(sync).to_pylist() == [{"id": 1, "note": "<b>", "twice": 2}]
    orders.plan()
    assert sorted(lab.lake.rglob("*")) == files


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda project: project.run("ordrs"), "Did you mean `orders`"),
        (lambda project: project.run(parameters={"nothing": 1}), "no parameter"),
        (lambda project: project.table("ordrs").read(), "Did you mean `orders`"),
        (lambda project: project.table("../orders"), "no table"),
        (lambda project: project.table("orders").load([1]), "cannot be loaded"),
        (lambda project: project.sql("from ordrs"), "Did you mean `orders`"),
        (lambda project: project.sql("copy orders to 'lake/x.csv'"), "only reads"),
    ],
)
def test_a_wrong_call_says_what_was_meant(orders, call, message):
    with pytest.raises(lakemark.ConfigError, match=message):
        call(orders)


def test_a_run_loads_no_library_that_it_does_not_need(lab):
    lab.execute("create table t (id integer primary key); insert into t values (1)")
    lab.define("t", incremental="id")
    command = [sys.executable, "-X", "importtime", "-m", "lakemark", "run", "--config", lab.project.path]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "pyarrow" in loaded
    assert not loaded & {"duckdb", "httpx", "pandas.core", "rich", "sqlalchemy"}


def test_printing_shows_no_secret():
    sap = {"type": "sap", "rfc": {"passwd": "secret-1"}, "contexts": {"T": {"rfc": {"passwd": "secret-2"}}}}
    sync = {"source": "ecc", "object": "MARA", "on_failure": "https://example.com/secret-3"}
    project = lakemark.Project(lakemark.ProjectConfig(sources={"ecc": sap}, syncs={"mara": sync}))
    assert "secret" not in repr((project, project.config, project.watermark("mara")))


def test_a_reordered_pandas_frame_loads_and_one_of_mixed_values_is_refused(lab):
    pandas = pytest.importorskip("pandas")
    lab.execute("create table t (id integer primary key, n integer); insert into t values (1, 1)")
    lab.define("t")
    lab.run()
    table = lab.project.table("t")
    table.load(pandas.DataFrame({"id": [2, 3, 4], "n": [5, 6, 7]}).iloc[[0, 2, 1]])
    table.activate()
    assert lab.rows("t") == [(1, 1), (2, 5), (3, 6), (4, 7)]
    with pytest.raises(lakemark.LakemarkError, match="values of one type"):
        table.load(pandas.DataFrame({"id": [5, 6], "n": [1, "x"]}))
