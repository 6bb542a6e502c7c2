"""A zone that changes between two runs."""

import os

import pytest

from tests.servers import execute


@pytest.fixture(params=["postgresql", "postgresql+pg8000"])
def move(request, lab, postgres_url):
    """Sets the server's zone and the source's."""
    if "+" in request.param:
        pytest.importorskip("pg8000")
    execute(
        postgres_url,
        "create table t (id int primary key, z timestamptz default now())",
        "create view v as select id, z::timestamp as w from t",
        "insert into t values (1)",
    )

    def move(server, source=None):
        execute(postgres_url, f"alter database {postgres_url.rpartition('/')[2]} set timezone = '{server}'")
        url = postgres_url.replace("postgresql", request.param)
        lab.settings["sources"]["erp"] = {"type": "sql", "url": url, "time_zone": source}

    return move


@pytest.mark.parametrize("zones", [("UTC",), ("Asia/Tokyo", "UTC")])
def test_what_is_worked_out_in_another_zone_is_reloaded(lab, postgres_url, move, zones):
    move("Asia/Tokyo")
    lab.define("v", key="id", incremental="w")
    lab.define("t", mode="append", incremental={"type": "expression", "sql": "z::timestamp"})
    lab.run()
    move(*zones)
    execute(postgres_url, "insert into t values (2)")
    lab.run()
    assert lab.rows("v") == execute(postgres_url, "select id, z at time zone 'UTC' from t order by 1")
    assert lab.rows("t", "id") == [(1,), (2,)]


@pytest.mark.parametrize(
    "keys",
    [
        {"object": "v", "incremental": "w"},
        {
            "query": "select * from v where w >= %loadstartpoint%",
            "incremental": {"type": "window"},
            "key": "w",
        },
        {"object": "spans", "mode": "append"},
    ],
)
def test_rows_that_would_come_twice_are_refused(lab, postgres_url, move, keys):
    execute(postgres_url, "create table spans as select tstzrange(now(), null) as span")
    move("UTC")
    lab.define("a", **keys)
    lab.run()
    move("UTC", "Europe/Berlin")
    assert "time zone of `a` has changed" in lab.refusal("a")
    lab.run(full=True, allow_deletes=True)
    lab.assert_idle()
    assert lab.frame("a").height == 1


def test_a_zone_that_cannot_matter_changes_nothing(lab, move, monkeypatch):
    move("Etc/UTC")
    lab.define("v", incremental="w")
    lab.define("t", incremental="z", measures={"n": "sum"}, columns={"n": "1"})
    lab.run()
    move("Etc/UTC", "UTC")
    lab.assert_idle()
    move("Etc/UTC")
    monkeypatch.setenv("PGTZ", "Europe/Berlin")
    lab.assert_idle()
    assert os.environ["PGTZ"] == "Europe/Berlin"
    move("America/Lima")
    lab.assert_idle("t")


@pytest.mark.parametrize("changes", ["server", "time_zone"])
def test_a_zoneless_watermark_starts_again_when_its_clock_moves_west(lab, mariadb_url, changes):
    execute(mariadb_url, "create table t (id int, w datetime)")
    lab.define("t", incremental="w")
    try:
        for number, (zone, offset) in enumerate([("Asia/Tokyo", "+09:00"), ("UTC", "+00:00")]):
            source = {"time_zone": zone} if changes == "time_zone" else {}
            lab.settings["sources"]["erp"] = {"type": "sql", "url": mariadb_url, **source}
            if not source:
                execute(mariadb_url, f"set global time_zone = '{offset}'")
            execute(mariadb_url, f"set time_zone = '{offset}'", f"insert into t values ({number}, now())")
            lab.run()
    finally:
        execute(mariadb_url, "set global time_zone = default")
    assert lab.rows("t", "id") == [(0,), (1,)]
