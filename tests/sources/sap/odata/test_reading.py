"""Values, filters and pages of plain reads."""

import pickle
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from lakemark.config.sources import SapConfig
from lakemark.config.sync import SyncConfig
from lakemark.selection.relations import Relation
from lakemark.selection.tree import Read
from lakemark.sources.protocol import Memory, Notice
from lakemark.sources.sap.odata.session import ODataSession
from tests.sources.loopback import Answer
from tests.sources.sap.odata.simulator import PASSWORD, EntitySet
from tests.sources.sap.odata.wire import Field, amount

GUID = "005056a2-07b4-1eda-a1d6-0c9f8b1e2f3a"


def orders(gateway, count=5, v4=False, **traits):
    fields = [
        Field("Id", "Int32"),
        Field("Name"),
        Field("Note", filterable=False),
        amount("Net"),
        Field("Day", "Date"),
        Field("Changed", "DateTimeOffset"),
    ]
    found = gateway.publish("ZORDERS_SRV", EntitySet("Orders", fields, ["Id"], **traits), v4=v4)
    names = ["PAL-1", "O'Neil & Co", "DIS-PAL", None, "PAL-2X"]
    for number in range(1, count + 1):
        found.put(
            Id=number,
            Name=names[(number - 1) % 5],
            Note="odd" if number % 2 else "even",
            Net=Decimal(number * 100),
            Day=date(2025, 1, number),
            Changed=datetime(2025, 1, number, tzinfo=UTC),
        )
    return found


def test_values_arrive_exactly(gateway, sync, v4):
    values = {
        "Id": ("Int64", 9007199254740993),
        "Text": ("String", '},{"Id": \\ \n😀 \0 '),
        "Empty": ("String", ""),
        "Absent": ("Int32", None),
        "Flag": ("Boolean", True),
        "Ratio": ("Double", 0.1),
        "First": ("Date", date(1, 1, 1)),
        "Last": ("Date", date(9999, 12, 31)),
        "Moment": ("DateTimeOffset", datetime(1969, 12, 31, 23, 59, 59, 123000, UTC)),
        "Guid": ("Guid", GUID),
        "Raw": ("Binary", b"\xfb\xff\x00\x01"),
    }
    fields = [Field(name, kind) for name, (kind, _) in values.items()]
    items = EntitySet("Items", [*fields, amount("Net", 37, 3), Field("Time", "TimeOfDay")], ["Id"])
    net = Decimal("-1234567890123456789012345678901234.567")
    gateway.publish("Z_SRV", items, v4=v4).put(
        **{name: value for name, (_, value) in values.items()}, Net=net, Time=time(9, 5)
    )
    sync.define(kind="odata", object=items.path).run()
    assert sync.rows(*values, "Net", "Time") == [(*(value for _, value in values.values()), net, "090500")]


@pytest.mark.parametrize(
    "body",
    [
        b'{"value":[{"Id":1,"Net":12345678901234567.89},{"Id":2,"Net":1e-2}]}',
        b'{\n "value": [\n {"Id": 1,\r\n "Net": "12345678901234567.89"} ,\n {"Id": 2, "Net": ".01"}\r\n]}',
        b'{"value":[{"Id":1,"Net":"12345678901234567.89"},{"Net":"0.01","Id":2}],"note":"]"}',
        b'{"value":[{"Id":1,"Net":"12345678901234567.89","To":[{"Id":8},{"Id":9}]},{"Id":2,"Net":"0.01"}]}',
    ],
    ids=["bare numbers", "indented", "reordered", "nested"],
)
def test_any_spelling_of_a_page_gives_the_same_rows(gateway, sync, body):
    items = gateway.publish(
        "Z", EntitySet("Items", [Field("Id", "Int32"), amount("Net", 19)], ["Id"]), v4=True
    )
    gateway.interfere = lambda call: call.path == items.path and Answer(body=body)
    sync.define(kind="odata", object=items.path).run()
    assert sync.rows("Id", "Net") == [(1, Decimal("12345678901234567.89")), (2, Decimal("0.01"))]


def test_a_time_with_an_offset_keeps_its_instant(gateway, sync):
    found = orders(gateway, 0)
    found.put(Id=1, Changed="/Date(7200000+0120)/")
    found.put(Id=2, Changed="/Date(-3600000-0060)/")
    sync.define(kind="odata", object=found.path).run()
    assert sync.rows("Changed") == [(datetime(1970, 1, 1, tzinfo=UTC),)] * 2


@pytest.mark.parametrize("bad", ["/Date(99999999999999999)/", "/Date(soon)/", "/Date(3600000)/"])
def test_a_value_that_is_no_date_follows_bad_values(gateway, sync, bad):
    found = orders(gateway, 2)
    found.put(Id=2, Day=bad)
    error = sync.define(kind="odata", object=found.path).fail()
    assert "Day" in error
    assert bad in error
    sync.define(kind="odata", object=found.path, bad_values="nullify").run()
    assert sync.rows("Id", "Day") == [(1, date(2025, 1, 1)), (2, None)]


@pytest.mark.parametrize(
    ("text", "ids", "pushed"),
    [
        ("Net=200:300", [2, 3], True),
        ("Name='O''Neil & Co'", [2], True),
        ("Name=PAL*,DIS*", [1, 3, 5], True),
        ("Name=*PAL*;Id>1", [3, 5], True),
        ("Name=PAL*X", [5], True),
        ("Name!=PAL-1,PAL-2X", [2, 3, 4], True),
        ("Day>=20250104", [4, 5], True),
        ("Changed<2025-01-02", [1], True),
        ("Note=even;Id>2", [4], True),
        ("Note=even", [2, 4], False),
        ("Name!=PAL*", [2, 3, 4], False),
    ],
)
def test_filters_go_to_the_service_as_far_as_it_takes_them(gateway, sync, v4, text, ids, pushed):
    found = orders(gateway, v4=v4)
    preview = sync.define(kind="odata", object=found.path, filter=text).project.preview("target")
    assert sorted(preview["Id"].to_pylist()) == ids
    assert ("$filter" in gateway.reads_of(found)[0].query) == pushed


def test_dropped_columns_are_never_asked_for(gateway, sync):
    found = orders(gateway)
    sync.define(kind="odata", object=found.path, drop_columns=["name", "note"]).run()
    assert {call.query["$select"] for call in gateway.reads_of(found)} == {"Id,Net,Day,Changed"}


def test_a_service_that_does_not_page_is_read_by_key_range(gateway, sync, v4):
    found = orders(gateway, 6, v4, pages_itself=False)
    # An offset would now skip row 3.
    gateway.interfere = lambda call: "$filter" in call.query and found.rows.pop((1,), None) and None
    sync.define(kind="odata", object=found.path, page_size=2).run()
    assert sync.rows("Id") == [(number,) for number in range(1, 7)]
    assert [call.query["$top"] for call in gateway.reads_of(found)] == ["2"] * 4


@pytest.mark.parametrize("ignores", [("$orderby",), ("$top",), ("$top", "$orderby", "$filter")])
@pytest.mark.parametrize("pages_itself", [True, False])
def test_a_service_that_disregards_options_loses_no_rows(gateway, sync, ignores, pages_itself):
    found = orders(gateway, 7, ignores=ignores, pages_itself=pages_itself)
    assert sync.define(kind="odata", object=found.path, page_size=3).run().read == 7
    assert len(sync.rows("Id")) == 7


def test_a_service_that_sends_the_same_range_again_stops_the_run(gateway, sync):
    found = orders(gateway, ignores=("$filter",))
    assert "page_size" in sync.define(kind="odata", object=found.path, page_size=2).fail()


@pytest.mark.parametrize(
    "answer",
    [
        Answer(body=b"<html>Logon</html>"),
        Answer(body={"d": {}}),
        Answer(body=b'{"d":{"results":[{"Id":1},{"Id":2}'),
        Answer(body={"d": {"results": [{"Id": 1}]}}, cut=True),
        Answer(body={"d": {"results": [], "__next": "Orders?again"}}),
        Answer(500, {"error": {"code": "X", "message": {"value": "Dump"}}}),
    ],
    ids=["logon page", "no results", "short JSON", "cut", "endless", "dump"],
)
def test_a_broken_read_is_not_taken_for_the_end(gateway, sync, answer):
    found = orders(gateway)
    sync.define(kind="odata", object=found.path, on_empty="clear").run()
    gateway.interfere = lambda call: call.path == found.path and answer
    sync.fail(allow_deletes=True)
    assert len(sync.rows("Id")) == 5


def test_a_watermark_column_works_where_changes_are_not_tracked(gateway, sync, v4):
    found = orders(gateway, v4=v4)
    sync.define(kind="odata", object=found.path, incremental="Changed").run()
    found.put(Id=1, Net=Decimal(7), Changed=datetime(2025, 2, 1, tzinfo=UTC))
    found.put(Id=6, Net=Decimal(8))
    gateway.calls.clear()
    result = sync.run()
    assert (result.inserted, result.updated) == (1, 1)
    assert "Changed ge " in gateway.reads_of(found)[0].query["$filter"]


def test_a_full_read_deletes_entities_that_are_gone(gateway, sync):
    found = orders(gateway)
    sync.define(kind="odata", object=found.path).run()
    found.delete(2)
    assert sync.run().deleted == 1


@pytest.mark.parametrize("compressed", [True, False])
def test_transfer_is_compressed_unless_switched_off(gateway, sync, compressed):
    found = orders(gateway)
    sync.define(kind="odata", object=found.path, compressed=compressed).run()
    assert ("gzip" in gateway.reads_of(found)[0].headers["Accept-Encoding"]) == compressed


def test_a_wrong_password_is_tried_once_and_not_shown(gateway, sync):
    found = orders(gateway)
    sync.source["password"] = PASSWORD + "-old"
    error = sync.define(kind="odata", object=found.path, retry={"count": 3, "delay": 0}).fail()
    assert "rejected the logon" in error
    assert PASSWORD not in error
    assert len(gateway.calls) == 1


def test_a_gateway_that_allows_no_resource_check_gives_one_warning(gateway, sync):
    result = sync.define(kind="odata", object=orders(gateway).path, page_size=2).run()
    assert ["resource check" in warning for warning in result.warnings] == [True]


def announce(page):
    return [Notice(f"before page {page}")]


def test_a_reader_can_be_sent_to_another_process_and_checks_before_each_page(gateway):
    relation = Relation(orders(gateway).path)
    config = SyncConfig(source="erp", kind="odata", object=relation.object, page_size=3)
    with ODataSession(SapConfig(**gateway.source), config, Memory(), announce) as session:
        reader = pickle.dumps(session.reader(Read(relation, session.describe(relation).columns[:1])))
    items = [item.text if isinstance(item, Notice) else len(item) for item in pickle.loads(reader)()]
    assert items == ["before page 0", 3, "before page 1", 2]


V4_METADATA = b"""<Edmx xmlns="http://docs.oasis-open.org/odata/ns/edmx" Version="4.0"><DataServices>
<Schema Namespace="com.sap.gateway.api" Alias="SAP__self">
<ComplexType Name="Place"><Property Name="City" Type="Edm.String"/></ComplexType>
<EntityType Name="Base"><Key><PropertyRef Name="Id"/></Key><Property Name="Id" Type="Edm.Guid"/></EntityType>
<EntityType Name="Item" BaseType="SAP__self.Base">
  <Property Name="Address" Type="com.sap.gateway.api.Place"/>
  <Property Name="Net" Type="Edm.Decimal" Precision="15" Scale="variable"/>
  <Property Name="Tags" Type="Collection(Edm.String)"/>
  <Property Name="Photo" Type="Edm.Stream"/>
</EntityType>
<EntityContainer Name="Container"><EntitySet Name="Items" EntityType="SAP__self.Item"/></EntityContainer>
<Annotations Target="SAP__self.Item/Net"><Annotation Term="SAP__measures.ISOCurrency" Path="Currency"/></Annotations>
</Schema></DataServices></Edmx>"""


def test_v4_inheritance_complex_values_collections_and_amounts(gateway, sync):
    entity = {"Id": GUID, "Address": {"City": "Köln"}, "Net": "1.234", "Tags": ["a", "ö"]}
    replies = {"/api/$metadata": V4_METADATA, "/api/Items": {"value": [entity]}}
    gateway.interfere = lambda call: call.path in replies and Answer(body=replies[call.path])
    sync.define(kind="odata", object="/api/Items").run()
    assert sync.rows(*sync.columns) == [(GUID, "Köln", Decimal("1.234"), '["a","ö"]')]
    entity["Address"] = None
    sync.run()
    assert sync.log("Address/City", "Net")[1:] == [
        ("X", "Köln", Decimal("-1.234")),
        ("", None, Decimal("1.234")),
    ]


def test_the_watermark_goes_by_saps_clock(gateway, sync):
    found, behind = orders(gateway), "Fri, 03 Jan 2025 12:00:00 GMT"

    def dated(call):
        answer = gateway.answer(call)
        answer.headers["Date"] = behind
        return answer

    gateway.interfere = dated
    assert (
        sync.define(kind="odata", object=found.path, incremental="Changed")
        .run()
        .watermark.startswith("2025-01-03")
    )


@pytest.mark.parametrize(("width", "rows"), [(5, 50_000), (250, 4000)])
def test_a_wide_set_gets_smaller_pages(gateway, sync, width, rows):
    found = gateway.publish("Z", EntitySet("Wide", [Field(f"F{n}") for n in range(width)], ["F0"]))
    sync.define(kind="odata", object=found.path).run()
    assert gateway.reads_of(found)[0].headers["Prefer"] == f"odata.maxpagesize={rows}"
