from datetime import timedelta

import pytest

import lakemark
from tests.lab import ago
from tests.servers import execute


@pytest.fixture
def feed(lab):
    lab.execute(
        "create table feed (id integer, variation integer, at timestamp, currency text);"
        "insert into feed values (1, 1, '2024-01-01 00:00:00', 'EUR'), (2, 2, '2024-02-01 00:00:00', 'EUR'), (3, 3, '2024-03-01 00:00:00', 'USD')"
    )
    return lab


def window(lab, column, **keys):
    lab.define(
        "feed",
        query=f"select * from feed where {column} >= %loadstartpoint%",
        incremental={"type": "window", **keys},
    )


def start(lab):
    return lab.project.plan()[0].window.removeprefix("from ")


@pytest.mark.parametrize(
    ("column", "keys", "default", "expected"),
    [
        ("at", {}, None, "1900-01-01 00:00:00"),
        ("at", {}, "2024-01-15", "2024-01-15 00:00:00"),
        ("at", {"start": "2024-02-15"}, "2024-01-15", "2024-02-15 00:00:00"),
        ("variation", {"fields": ["variation"]}, "2024-01-15", "0"),
        ("variation", {"fields": ["variation"]}, 2, "2"),
        ("variation", {"fields": ["variation"], "start": 3}, 2, "3"),
    ],
)
def test_the_first_window_begins_at_start_or_the_default_start(feed, column, keys, default, expected):
    window(feed, column, **keys)
    if default:
        feed.settings["default_start"] = default
    assert start(feed) == expected
    assert feed.run().inserted == len(feed.select(f"select * from feed where {column} >= '{expected}'"))


@pytest.mark.parametrize(
    ("column", "keys"), [("at", {}), ("at", {"fields": ["at"]}), ("variation", {"fields": ["variation"]})]
)
def test_the_window_moves_only_on_success_and_nothing_comes_twice(feed, column, keys):
    window(feed, column, **keys)
    feed.run()
    before = start(feed)
    feed.execute(f"insert into feed values ('bad', 4, '{ago(seconds=2)}', 'EUR')")
    feed.refusal("feed")
    assert start(feed) == before
    feed.execute("update feed set id = 4 where variation = 4")
    assert feed.run().inserted == 1
    feed.assert_idle()
    assert feed.rows("feed", "id") == [(1,), (2,), (3,), (4,)]
    assert feed.project.watermark("feed").history()[1].window_start == before


def test_without_snapshots_the_tables_highest_value_counts_except_once_after_a_reset(feed):
    window(feed, "variation", fields=["variation"], snapshots=False)
    feed.run()
    assert start(feed) == "3"
    feed.assert_idle()
    feed.project.watermark("feed").reset()
    assert start(feed) == "0"
    feed.run()
    assert (start(feed), feed.frame("feed").height) == ("3", 3)


def test_the_latest_variation_of_a_key_wins(feed):
    window(feed, "variation", fields=["variation"])
    feed.define("feed", key="id")
    feed.execute("insert into feed values (1, 5, null, 'CHF'), (1, 4, null, 'GBP')")
    feed.run()
    feed.assert_idle()
    assert feed.rows("feed", "id", "currency")[0] == (1, "CHF")


def test_parameters_become_quoted_literals(feed):
    feed.settings["parameters"] = {"Currency": "EUR"}
    feed.define(
        "feed",
        query="select id from feed where currency = %scv_config_Currency% and currency not like '%abc%'",
        on_empty="clear",
    )
    assert feed.run().inserted == 2
    assert feed.run(parameters={"currency": "USD"}).inserted == 1
    assert feed.run(parameters={"currency": "' or 1=1 --"}).inserted == 0


@pytest.mark.parametrize("snapshots", [True, False])
def test_a_capped_window_keeps_its_start(feed, snapshots):
    window(feed, "variation", fields=["variation"], snapshots=snapshots)
    feed.define("feed", key="id", max_rows_per_run=2)
    feed.execute("update feed set variation = 9 where id = 1")
    while feed.run().more:
        pass
    assert feed.rows("feed", "id") == [(1,), (2,), (3,)]


@pytest.mark.parametrize(
    ("first", "values"), [("000001", ("000017", "000018")), ("20240101", ("20240102", "20240103"))]
)
def test_a_text_field_takes_its_spelling_from_start(lab, first, values):
    lab.execute(f"create table feed (id integer, ts varchar(8)); insert into feed values (1, '{values[0]}')")
    window(lab, "ts", fields=["ts"])
    assert "`start`" in lab.refusal("feed")
    window(lab, "ts", fields=["ts"], start=first)
    lab.run()
    lab.execute(f"insert into feed values (2, '{values[1]}')")
    lab.run()
    assert lab.rows("feed", "id") == [(1,), (2,)]


def test_a_value_ahead_of_the_clock_is_never_the_start_point(feed):
    window(feed, "at", fields=["at"], snapshots=False)
    feed.execute(f"insert into feed values (4, 4, '{ago(hours=-3)}', 'EUR')")
    feed.run()
    assert start(feed) == "2024-03-01 00:00:00"
    with pytest.raises(lakemark.ConfigError, match="ahead of the source's clock"):
        feed.project.watermark("feed").set("2207-01-01")


def test_a_filtered_window_compares_keys_by_default(feed):
    window(feed, "variation", fields=["variation"])
    feed.define("feed", key="id", filter="currency=EUR")
    feed.project.watermark("feed").set(1)
    feed.run()
    feed.execute("update feed set currency = 'USD', variation = 4 where id = 1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lakemark.runs.planning._COMPARE_KEYS_EVERY", timedelta(microseconds=1))
        assert feed.run().deleted == 1


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
def test_a_window_by_the_clock_loses_nothing_whatever_the_zones(lab, postgres_url, zone):
    execute(
        postgres_url,
        f"alter database {postgres_url.rpartition('/')[2]} set timezone = 'America/New_York'",
        "create table t as select 1 as id, now() as at",
    )
    lab.settings["sources"]["erp"] = {"type": "sql", "url": postgres_url, "time_zone": zone}
    lab.define(
        "t", query="select * from t where at >= %loadstartpoint%", key="id", incremental={"type": "window"}
    )
    lab.run()
    execute(postgres_url, "insert into t values (2, now())")
    lab.run()
    assert lab.rows("t", "id") == [(1,), (2,)]
