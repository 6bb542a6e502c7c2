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


def by_the_clock(lab, query, **keys):
    lab.define("t", query=query, incremental={"type": "window", **keys})


@pytest.mark.parametrize(
    ("kind", "value"),
    [("date", "date('now')"), ("text", "date('now')"), ("text", "strftime('%Y-%m-%dT%H:%M:%SZ')")],
)
@pytest.mark.parametrize(
    "query",
    [
        "select * from t where d >= %loadstartpoint%",
        'select id from other, "t" x where /* when */ %loadstartpoint% <= x."d" order by 1',
        "select id, other.d from t join other on t.d between %loadstartpoint% and '9999-12-31'",
        "with q as (select id, d as changed from t) select id from q where changed > %loadstartpoint%",
        "select id from t where date(d) > %loadstartpoint%",
        "with q as (select id from t where coalesce(d, d) >= %loadstartpoint%) select * from q",
    ],
)
def test_a_window_by_the_clock_reads_a_date_all_day(lab, kind, value, query):
    lab.execute(
        f"create table t (id integer, d {kind}); insert into t values (1, {value});"
        "create table other (d timestamp); insert into other values (null)"
    )
    by_the_clock(lab, query, overlap="1m")
    lab.run()
    lab.execute(f"insert into t values (2, {value})")
    lab.run()
    lab.assert_idle()
    assert lab.rows("t", "id") == [(1,), (2,)]


@pytest.mark.parametrize(
    "query",
    [
        "select * from t where n >= %loadstartpoint%",
        "select id from t where compact >= %loadstartpoint%",
        "select id from t where dotted >= %loadstartpoint%",
    ],
)
def test_a_window_by_the_clock_refuses_what_is_no_time(lab, query):
    lab.execute(
        "create table t (id integer, n integer, compact text, dotted text);"
        "insert into t values (1, 5, '20250304', '04.03.2025')"
    )
    by_the_clock(lab, query)
    assert "`fields`" in lab.refusal("t")


@pytest.mark.parametrize("keys", [{}, {"fields": ["d"]}])
@pytest.mark.parametrize("condition", ["d > %loadstartpoint%", "%loadstartpoint% < d"])
def test_a_day_must_not_be_left_out(lab, keys, condition):
    lab.execute("create table t (id integer, d date); insert into t values (1, date('now'))")
    by_the_clock(lab, f"select * from t where {condition}", overlap="1m", **keys)
    lab.run()
    lab.execute("insert into t values (2, date('now'))")
    lab.run()
    lab.assert_idle()
    assert lab.rows("t", "id") == [(1,), (2,)]


@pytest.mark.parametrize(
    "condition", ["coalesce(at, at) > %loadstartpoint%", "at > datetime(%loadstartpoint%)"]
)
def test_an_expression_over_times_gets_a_time(lab, condition):
    lab.execute("create table t (id integer, at timestamp); insert into t values (1, datetime('now'))")
    by_the_clock(lab, f"select id from t where {condition}")
    lab.run()
    lab.run()
    assert ago(minutes=76) < start(lab) < ago(minutes=74)


@pytest.mark.parametrize("kind", ["date", "text", "integer"])
def test_a_window_by_the_clock_finds_the_type_in_postgresql(lab, postgres_url, kind):
    value = "5" if kind == "integer" else "current_date"
    execute(postgres_url, f"create table t (id int, d {kind} default {value})", "insert into t values (1)")
    lab.settings["sources"]["erp"] = postgres_url
    by_the_clock(lab, "select id from public.t where d >= %loadstartpoint%", overlap="1m")
    if kind == "integer":
        assert "`fields`" in lab.refusal("t")
        return
    lab.run()
    execute(postgres_url, "insert into t values (2)")
    lab.run()
    assert lab.rows("t") == [(1,), (2,)]


def test_a_wall_clock_at_offset_zero_may_step_back_too(lab):
    lab.execute("create table t (id integer, at timestamp); insert into t values (1, datetime('now'))")
    by_the_clock(lab, "select id from t where at > %loadstartpoint%")
    lab.run()
    lab.execute(f"insert into t values (2, '{ago(hours=1)}')")
    lab.run()
    assert lab.rows("t") == [(1,), (2,)]
    assert ago(minutes=76) < start(lab) < ago(minutes=74)
