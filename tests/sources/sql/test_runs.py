"""Each database through whole runs."""

from datetime import datetime
from decimal import Decimal

import pytest

import lakemark
from tests.servers import execute

SYNCS = """
  plain: {object: t, incremental: changed}
  counted: {object: t, incremental: id, mode: append}
  computed: {object: t, incremental: {type: expression, sql: "coalesce(changed, changed)"}}
  asked: {query: "SELECT * FROM t WHERE amount > %least%", key: [id], incremental: changed}
  twin: {object: t, incremental: {type: twin, table: head, mapping: "t-doc=head-doc", fields: [stamp]}}
  joined: {object: t, join: [{table: head, mapping: "t-doc=head-doc"}], filter: "doc=A*,B*"}
  paged: {object: t, incremental: changed, max_rows_per_run: 100}
  model: {object: t, kind: data_model}
"""


@pytest.mark.parametrize("name", ["sqlite", "postgres", "mariadb", "generic"])
def test_tables_follow_their_source(request, name):
    database = request.getfixturevalue(name)
    time = "datetime" if name == "mariadb" else "timestamp"
    database.execute(
        f"CREATE TABLE head (doc varchar(10) PRIMARY KEY, stamp {time})",
        f"CREATE TABLE t (id integer PRIMARY KEY, doc varchar(10), amount decimal(15,2), changed {time},"
        " FOREIGN KEY (doc) REFERENCES head (doc))",
        "INSERT INTO head VALUES ('A', '2025-01-01 10:00:00'), ('B', '2025-01-02 10:00:00')",
        "INSERT INTO t VALUES (1, 'A', 19.95, '2025-01-01 10:00:00'), (2, 'B', 5, NULL)",
    )
    config = database.folder / "lakemark.yaml"
    config.write_text(
        f"lake: ./lake\nparameters: {{least: 0}}\nsources: {{erp: '{database.url}'}}\n"
        f"defaults: {{source: erp}}\nsyncs:{SYNCS}"
    )
    project = lakemark.Project.open(config)

    def run():
        results = project.run()
        assert [result.error for result in results if result.error] == []
        return {result.sync: (result.inserted, result.updated) for result in results}

    assert run() == dict.fromkeys(project.config.syncs, (2, 0)) | {"model": (1, 0)}
    database.execute(
        "UPDATE t SET amount = 0.07, changed = '2025-02-01 10:00:00' WHERE id = 1",
        "INSERT INTO t VALUES (3, 'A', 1, '2025-02-01 10:00:00')",
        "UPDATE head SET stamp = '2025-02-01 10:00:00' WHERE doc = 'A'",
    )
    assert run() == dict.fromkeys(project.config.syncs, (1, 1)) | {"model": (0, 0), "counted": (2, 0)}
    assert set(run().values()) == {(0, 0)}
    first = project.table("twin").read().read_all().sort_by("id").to_pylist()[0]
    assert (first["amount"], first["changed"]) == (Decimal("0.07"), datetime(2025, 2, 1, 10))


def test_a_time_kept_as_text_is_spelled_alike_beside_infinity(lab, postgres_url):
    execute(postgres_url, "create table t as select 1 as id, timestamptz '2025-01-01 20:00+00' as at")
    lab.settings["sources"]["erp"] = postgres_url
    lab.define("t", key="id", types={"at": "string"})
    lab.run()
    execute(postgres_url, "insert into t values (2, 'infinity')")
    assert lab.run().updated == 0
    assert lab.rows("t") == [(1, "2025-01-01 20:00:00.000000Z"), (2, "infinity")]
