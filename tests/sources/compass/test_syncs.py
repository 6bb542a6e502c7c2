"""Windows over queries, and increments over objects."""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from email.utils import format_datetime

import pytest

import lakemark
from tests.sources.loopback import Answer

VENDOR_EXAMPLE = (
    "SELECT * FROM infor.includedeleted('ln_tcemm112') "
    "WHERE infor.lastModified('ln_tcemm112') >= %loadstartpoint%"
)
WINDOW = {"type": "window"}
LAST_YEAR = datetime.now(UTC) - timedelta(days=365)


def stock(lake, name="items"):
    for days, (item, price) in enumerate([("Bike", 300), ("Scooter", 129), ("Skateboard", 175)]):
        lake.send(name, LAST_YEAR + timedelta(days), item=item, price=price)


def change(lake, name="items"):
    lake.send(name, item="Bike", price=350, deleted=True)
    lake.send(name, item="Skateboard", price=195, deleted=True)
    lake.send(name, item="Skateboard", price=205, deleted=False)


@pytest.mark.parametrize("names_types", [True, False])
def test_the_vendors_example_runs_as_written(lake, sync, names_types):
    lake.names_types = names_types
    lake.create("ln_tcemm112", "item VARCHAR, price INTEGER, deleted BOOLEAN", ["item"])
    stock(lake, "ln_tcemm112")
    keys = {"key": "item", "deleted_when": "deleted = true", "types": {"price": "int"}}
    sync.define(query=VENDOR_EXAMPLE, incremental=WINDOW, **keys).run()
    assert lake.statements == [VENDOR_EXAMPLE.replace("%loadstartpoint%", "'1900-01-01T00:00:00.000Z'")]
    change(lake, "ln_tcemm112")
    result = sync.run()
    assert (result.read, result.updated, result.deleted) == (2, 1, 1)
    assert sync.rows("item", "price") == [("Scooter", 129), ("Skateboard", 205)]
    log = sync.log("item")
    sync.run()
    assert sync.log("item") == log
    assert len(lake.statements) == 3


def test_a_failed_run_leaves_the_window_where_it_was(lake, sync):
    stock(lake)
    sync.define(query=VENDOR_EXAMPLE.replace("ln_tcemm112", "items"), incremental=WINDOW, key="item").run()
    change(lake)
    lake.interfere = lambda call: "/result/" in call.path and Answer(500)
    sync.fail()
    lake.interfere = lambda call: None
    assert sync.run().updated == 2
    assert lake.statements[-1] == lake.statements[-2]


@pytest.mark.parametrize("names_types", [True, False])
def test_a_window_over_variation_numbers_keeps_every_variation_once(lake, sync, names_types):
    lake.names_types = names_types
    stock(lake)
    query = "SELECT item, variation FROM infor.allvariations('items') WHERE variation >= %loadstartpoint%;"
    keys = {"incremental": {**WINDOW, "fields": ["variation"]}, "types": {"variation": "bigint"}}
    sync.define(query=query, **keys).run()
    change(lake)
    sync.run()
    sync.run()
    assert lake.statements[0].endswith(">= 0")
    assert sync.rows("variation") == [(number,) for number in range(1, 7)]


def test_a_parameter_stays_a_value(lake, sync):
    stock(lake)
    lake.send("items", item="x' OR 1=1 --")
    query = "SELECT item FROM items WHERE item = %scv_config_SCP_ITEM% OR item LIKE '%oard%' -- the end"
    sync.define({"SCP_ITEM": "x' OR 1=1 --"}, query=query).run()
    assert sync.rows("item") == [("x' OR 1=1 --",), ("Skateboard",)]


@pytest.mark.parametrize("takes_subqueries", [True, False])
def test_a_query_runs_once_whatever_is_asked_of_it(lake, sync, takes_subqueries):
    lake.takes_subqueries = takes_subqueries
    stock(lake)
    sync.define(query="SELECT * FROM items", filter="price<200", drop_columns=["variation"]).run()
    assert sync.rows("item") == [("Scooter",), ("Skateboard",)]
    assert sync.columns == ["item", "price", "deleted"]
    assert len(lake.statements) == 1


@pytest.mark.parametrize(("on_empty", "left"), [("keep", 3), ("clear", 0)])
def test_an_empty_result_follows_on_empty(lake, sync, on_empty, left):
    stock(lake)
    sync.define(query="SELECT item FROM items").run()
    lake.database.execute('DELETE FROM "items$all"')
    sync.fail()
    sync.define(query="SELECT item FROM items", on_empty=on_empty).run()
    assert len(sync.rows("item")) == left


def test_values_are_exact_and_the_schema_does_not_come_from_rows(lake, sync):
    columns = 'id BIGINT, "Net Value" DECIMAL(38,10), never INTEGER, day DATE, "at" TIMESTAMP, text VARCHAR'
    lake.create("odd", columns, ["id"], delete_flag=None)
    values = {
        "id": 9007199254740993,
        "Net Value": Decimal("1234567890123456789012345678.0000000001"),
        "day": date(9999, 12, 31),
        "text": 'null, "😀"\n',
    }
    lake.send("odd", at=datetime(2025, 3, 30, 2, 30, 0, 123000), **values)
    rows = sync.define(object="odd").project.preview("target")
    moment = datetime(2025, 3, 30, 2, 30, 0, 123000, UTC)
    first, net, *others = values.values()
    assert list(rows.to_pylist()[0].values()) == [first, net, None, others[0], moment, others[1], 1]
    assert rows.schema.field("never").type == "int64"


def test_rows_may_spell_a_name_in_another_case(lake, sync):
    lake.send("items", item="Bike")
    lake.interfere = lambda call: "/result/" in call.path and Answer(body=[{"ITEM": "Bike", "Price": 3}])
    sync.define(object="items").run()
    assert sync.rows("item", "price") == [("Bike", 3)]


@pytest.mark.parametrize(
    "incremental",
    [
        "lastModified",
        "infor.lastModified()",
        "variation",
        {"type": "expression", "sql": "infor.lastModified()"},
    ],
    ids=str,
)
def test_an_object_with_an_increment_gets_its_query_key_and_deletes(lake, sync, incremental):
    stock(lake)
    lake.send("items", LAST_YEAR, item="Sledge", deleted=True)
    sync.define(object="items", incremental=incremental).run()
    assert sync.columns == ["item", "price", "deleted", "variation"]
    change(lake)
    lake.send("items", archived=True, item="Scooter", price=129)
    result = sync.run()
    assert (result.updated, result.deleted) == (1, 1)
    assert sync.rows("item", "price") == [("Scooter", 129), ("Skateboard", 205)]
    assert "FROM infor.includedeleted('items') WHERE " in lake.statements[-1]
    log = sync.log("item")
    sync.run()
    assert sync.log("item") == log


@pytest.mark.parametrize("incremental", ["lastModified", "variation"])
def test_a_filter_hides_neither_a_delete_nor_a_row_that_leaves_it(lake, sync, incremental):
    stock(lake)
    lake.send("items", LAST_YEAR, item="Kite", price=5)
    sync.define(
        object="items", incremental=incremental, filter="price>100;item!=Yacht", drop_columns=["price"]
    )
    assert sync.run().read == 3
    lake.send("items", item="Bike", deleted=True)
    lake.send("items", item="Scooter", price=99)
    lake.send("items", item="Yacht", price=999)
    lake.send("items", item="Ball", price=1)
    assert sync.run().deleted == 2
    assert sync.rows("item") == [("Skateboard",)]
    found = sync.project.verify("target")
    assert (found.missing, found.extra, found.changed) == (0, 0, 0)


@pytest.mark.parametrize("has_catalog", [True, False])
def test_under_a_coarser_key_a_row_outside_the_filter_deletes_no_other(lake, sync, has_catalog):
    lake.has_catalog = has_catalog
    lake.create("parts", "firm INT, part INT, state VARCHAR, deleted BOOLEAN", ["firm", "part"])
    lake.send("parts", firm=1, part=1, state="in")
    sync.define(object="parts", key="part", incremental="lastModified", filter="state=in").run()
    lake.send("parts", firm=2, part=1, state="out")
    sync.run()
    assert sync.rows("firm") == [(1,)]


@pytest.mark.parametrize("measures", [{}, {"amount": "sum"}], ids=str)
def test_a_filter_with_a_date_function_hides_no_delete(lake, sync, measures):
    lake.create("orders", "id INT, day DATE, amount INT, deleted BOOLEAN", ["id"])
    for number in (1, 2):
        lake.send("orders", id=number, day=date.today(), amount=5)
    keys = {"filter": "day>=[ADDDAY([TODAY],-7)];amount>0", "measures": measures}
    sync.define(object="orders", incremental="lastModified", **keys).run()
    lake.send("orders", id=1, deleted=True)
    lake.send("orders", id=3, day=date(2001, 1, 1), amount=5)
    sync.run()
    assert sync.rows("id") == [(2,)]


@pytest.mark.parametrize(
    ("keys", "compares"),
    [
        ({"incremental": "lastModified", "key": "part", "filter": "state=in"}, True),
        ({"incremental": "changed"}, True),
        ({"incremental": "lastModified", "key": "part", "filter": "firm=1"}, False),
        ({"incremental": "variation", "filter": "state=in"}, False),
    ],
    ids=str,
)
def test_keys_are_compared_where_a_delete_could_be_hidden(lake, sync, monkeypatch, keys, compares):
    monkeypatch.setattr("lakemark.runs.planning._COMPARE_KEYS_EVERY", timedelta(0))
    lake.create("parts", "firm INT, part INT, state VARCHAR, changed DATE, deleted BOOLEAN", ["firm", "part"])
    for part in (1, 2, 3, 4):
        lake.send("parts", firm=1, part=part, state="in", changed=date(2020, part, 1))
    sync.define(object="parts", **keys).run()
    lake.send("parts", firm=1, part=1, changed=date(2020, 1, 1), deleted=True)
    lake.send("parts", firm=1, part=2, archived=True)
    sync.run()
    assert sync.rows("part") == ([(3,), (4,)] if compares else [(2,), (3,), (4,)])


def test_a_window_with_a_date_function_in_its_filter_loses_no_delete(lake, sync, monkeypatch):
    monkeypatch.setattr("lakemark.runs.planning._COMPARE_KEYS_EVERY", timedelta(0))
    lake.create("orders", "id INT, day DATE, deleted BOOLEAN", ["id"])
    for number in (1, 2):
        lake.send("orders", id=number, day=date.today())
    keys = {"key": "id", "deleted_when": "deleted = true", "filter": "day>=[ADDDAY([TODAY],-7)]"}
    sync.define(query=VENDOR_EXAMPLE.replace("ln_tcemm112", "orders"), incremental=WINDOW, **keys).run()
    lake.send("orders", id=1, deleted=True)
    sync.run()
    assert sync.rows("id") == [(2,)]


def test_comparing_keys_finds_what_the_filter_of_a_query_hides(lake, sync):
    stock(lake)
    keys = {"key": "item", "deleted_when": "deleted = true", "filter": "price>100", "deletes": "always"}
    sync.define(query=VENDOR_EXAMPLE.replace("ln_tcemm112", "items"), incremental=WINDOW, **keys).run()
    lake.send("items", item="Bike", deleted=True)
    lake.send("items", item="Scooter", price=99)
    sync.run()
    assert sync.rows("item") == [("Skateboard",)]


@pytest.mark.parametrize(("replace", "left"), [("own", ["Bike", "Skateboard"]), ("table", ["Skateboard"])])
def test_a_snapshot_replaces_its_own_rows_or_the_table(lake, sync, replace, left):
    stock(lake)
    sync.define(query="SELECT item FROM items WHERE item LIKE 'S%'", table="target", replace=replace)
    config = json.loads(sync.project.path.read_text())
    query = "SELECT item FROM items WHERE item = 'Bike'"
    config["syncs"]["bikes"] = {"source": "erp", "query": query, "table": "target"}
    sync.project.path.write_text(json.dumps(config))
    sync.project = lakemark.Project.open(sync.project.path)
    sync.run()
    assert sync.project.run("bikes")[0].read == 1
    lake.send("items", item="Scooter", deleted=True)
    sync.run()
    assert sync.rows("item") == [(item,) for item in left]


@pytest.mark.parametrize("stated", [{"type": "int"}, {"DATA_TYPE": "int"}, {"type": 4, "typeName": "int"}])
def test_a_columns_type_may_be_in_another_field(lake, sync, stated):
    status = {"status": "FINISHED", "rowCount": 1, "columns": [{"name": "n", **stated}]}
    lake.interfere = lambda call: "/status/" in call.path and Answer(201, status)
    sync.define(query="SELECT CAST(3 AS INTEGER) AS n").run()
    assert sync.rows("n") == [(3,)]


def test_verify_does_not_count_deleted_variations_as_missing(lake, sync):
    stock(lake)
    change(lake)
    sync.define(object="items", incremental="lastModified", deletes="always").run()
    sync.run()
    sync.project.verify("target", repair=True)
    assert sync.rows("item") == [("Scooter",), ("Skateboard",)]


def test_the_catalog_names_the_delete_flag_and_the_types(lake, sync):
    lake.names_types = False
    lake.create("parts", "part INTEGER, state VARCHAR", ["part"], delete_flag=("state", "GONE"))
    for part in (1, 2, 3):
        lake.send("parts", part=part, state="NEW")
    sync.define(object="parts", incremental="lastModified", drop_columns=["state"]).run()
    lake.send("parts", part=2, state="GONE")
    sync.run()
    assert sync.rows("part") == [(1,), (3,)]


def test_without_the_catalog_the_sync_names_the_key(lake, sync):
    lake.has_catalog = False
    stock(lake)
    sync.define(object="items", key="item", incremental="lastModified").run()
    change(lake)
    assert sync.run().deleted == 1


def test_an_object_read_in_full_loses_its_deleted_rows(lake, sync):
    stock(lake)
    sync.define(object="items", filter="item=B*,S*;price>100").run()
    change(lake)
    assert sync.run().deleted == 1


def test_a_capped_increment_goes_on(lake, sync):
    stock(lake)
    sync.define(object="items", incremental="lastModified", max_rows_per_run=2)
    assert [sync.run().inserted for _ in range(3)] == [2, 1, 0]


def test_discover_lists_the_objects_that_compass_can_query(lake, sync):
    project = sync.define(object="items").project
    assert [found.name for found in project.discover("erp")] == ["items"]
    assert project.discover("erp", "x*") == []
    assert project.describe("erp", "items").key == ("item",)


def test_a_window_that_cannot_be_a_subquery_is_described_without_reading_rows(lake, sync):
    lake.takes_subqueries = False
    stock(lake)
    sync.define(query=VENDOR_EXAMPLE.replace("ln_tcemm112", "items"), incremental=WINDOW, key="item").run()
    assert [len(job.rows) for job in lake.jobs if job.status == "FINISHED"] == [0, 3]


def test_a_window_ends_by_infors_clock(lake, sync):
    behind = datetime.now(UTC) - timedelta(hours=5)

    def dated(call):
        answer = lake.answer(call)
        answer.headers["Date"] = format_datetime(behind, usegmt=True)
        return answer

    lake.interfere = dated
    stock(lake)
    sync.define(query=VENDOR_EXAMPLE.replace("ln_tcemm112", "items"), incremental=WINDOW, key="item").run()
    lake.send("items", behind + timedelta(minutes=1), item="Sledge")
    assert sync.run().inserted == 1


@pytest.mark.parametrize(("sign", "item"), [(">", "Skateboard"), ("<", "Bike")])
def test_a_strict_filter_on_last_modified_uses_the_documented_operators(lake, sync, sign, item):
    for microsecond, name in [(0, "Bike"), (1000, "Scooter"), (2000, "Skateboard")]:
        lake.send("items", datetime(2025, 1, 1, microsecond=microsecond), item=name)
    sync.define(object="items", filter=f"lastModified{sign}'2025-01-01T00:00:00.001Z'").run()
    assert sync.rows("item") == [(item,)]
