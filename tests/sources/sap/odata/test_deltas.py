"""First loads and deltas by token."""

from datetime import date
from decimal import Decimal

import pytest

from tests.sources.loopback import Answer
from tests.sources.sap.odata.simulator import EntitySet
from tests.sources.sap.odata.wire import Field, amount

DELTA = {"type": "delta"}
SUM = {"measures": {"VALUE": "sum"}}


def queue(gateway, images="after", count=3, **traits):
    fields = [Field("DOC"), Field("PLANT"), Field("NOTE", filterable=False), amount("VALUE")]
    found = gateway.publish("ZDOCS_SRV", EntitySet("EntityOfDOCS", fields, ["DOC"], images=images, **traits))
    for number in range(1, count + 1):
        put(found, number, 10)
    return found


def put(found, number, value, **others):
    found.put(**{"DOC": str(number), "VALUE": Decimal(value), "PLANT": "N1", "NOTE": "in", **others})


def define(sync, **keys):
    return sync.define(**{"kind": "extractor", "object": "DOCS", "incremental": DELTA, **keys})


def content(found):
    return sorted(((row["DOC"], row["VALUE"]) for row in found.rows.values()), key=str)


def failing_call(gateway, found, number):
    """SAP serves that call from now on, but its reply never arrives."""
    before = len(gateway.reads_of(found))

    def lose(call):
        if call.path == found.path and len(gateway.reads_of(found)) == before + number:
            gateway.answer(call)
            return Answer(504)
        return None

    gateway.interfere = lose


@pytest.mark.parametrize(
    ("images", "keys"),
    [("after", {}), ("slt", {}), ("before", {}), ("before", SUM), ("additive", {}), ("additive", SUM)],
)
def test_each_kind_of_delta_keeps_the_table_equal_to_the_source(gateway, sync, images, keys):
    found = queue(gateway, images)
    first = define(sync, page_size=2, **keys).run()
    put(found, 1, 30)
    put(found, 1, 25)
    found.delete("2")
    found.delete("3")
    put(found, 3, 4)
    put(found, 4, 5)
    put(found, 5, 6)
    found.delete("5")
    result = sync.run()
    assert (result.inserted, result.updated, result.deleted) == (1, 2, 1)
    assert sync.rows("DOC", "VALUE") == content(found)
    assert sync.log("DOC", "VALUE", after=first.request)[:3] == [
        ("X", "1", -10),
        ("", "1", 25),
        ("R", "2", -10),
    ]
    assert sync.columns == ["DOC", "PLANT", "NOTE", "VALUE"]
    log = sync.log("DOC")
    assert sync.run().read == 0
    assert sync.log("DOC") == log


def test_an_archived_row_stays(gateway, sync):
    found = queue(gateway, "slt")
    define(sync, kind="slt").run()
    found.delete("1", archived=True)
    found.delete("2")
    sync.run()
    assert sync.rows("DOC", "VALUE") == [("1", 10), ("3", 10)]


def test_an_extractors_own_record_mode_counts(gateway, sync):
    fields = [Field("DOC"), Field("ROCANCEL"), amount("VALUE")]
    found = gateway.publish("Z_SRV", EntitySet("EntityOfDOCS", fields, ["DOC"], images="after"))
    for number in "12":
        found.put(DOC=number, ROCANCEL="", VALUE=Decimal(10))
    define(sync).run()
    found.put(DOC="1", ROCANCEL="R", VALUE=Decimal(-10))
    sync.run()
    assert sync.rows("DOC") == [("2",)]


def test_an_unknown_operation_stops_the_run(gateway, sync):
    found = queue(gateway, "slt")
    define(sync).run()
    put(found, 1, 11)
    found.events[-1]["IUUC_OPERATION"] = "T"
    assert "`IUUC_OPERATION` holds `T`" in sync.fail()


def test_appended_records_keep_their_flags_and_their_order_in_the_stamps(gateway, sync):
    found = queue(gateway, "slt", count=1)
    define(sync, kind="slt", mode="append", stamp=True, page_size=2).run()
    for value in (11, 12, 13):
        put(found, 1, value)
    found.delete("1", archived=True)
    sync.run()
    rows = sorted(sync.rows("_synced_at", "_row_number", "IUUC_OPERATION", "VALUE"))
    assert [row[2:] for row in rows] == [("", 10), ("U", 11), ("U", 12), ("U", 13), ("A", None)]


def test_a_fact_table_whose_key_holds_amounts_is_appended(gateway, sync):
    facts = EntitySet("FactsOfDOCS", [Field("MONTH"), amount("VALUE")], ["MONTH", "VALUE"], images="after")
    gateway.publish("Z_SRV", facts)
    for value in (1, 2):
        facts.put(MONTH="202501", VALUE=Decimal(value))
    define(sync).run()
    assert sync.rows("VALUE") == [(1,), (2,)]


@pytest.mark.parametrize("lost", [1, 2, 3])
def test_a_token_is_saved_only_with_its_data(gateway, sync, lost):
    found = queue(gateway, "additive", 5)
    define(sync, page_size=2).run()
    for number in range(1, 6):
        put(found, number, 11)
    failing_call(gateway, found, lost)
    sync.fail()
    assert set(sync.rows("VALUE")) == {(10,)}
    sync.run()
    assert sync.rows("DOC", "VALUE") == content(found)


def test_a_busy_system_is_tried_again_and_nothing_is_added_twice(gateway, sync):
    found = queue(gateway, "additive")
    define(sync, page_size=2, retry={"count": 1, "delay": 0}).run()
    for number in range(1, 4):
        put(found, number, 11)
    failing_call(gateway, found, 2)
    sync.run()
    assert sync.rows("DOC", "VALUE") == content(found)


@pytest.mark.parametrize("keys", [{}, {"mode": "append"}, SUM], ids=["merge", "append", "sum"])
def test_a_capped_load_goes_on_where_it_stopped(gateway, sync, keys):
    found = queue(gateway, "before", 5)
    define(sync, max_rows_per_run=2, **keys)
    assert sync.run().read == 2
    put(found, 6, 10)
    assert [sync.run().read for _ in range(4)] == [2, 1, 1, 0]
    assert sync.rows("DOC", "VALUE") == content(found)


def test_a_capped_delta_survives_the_loss_of_its_next_page(gateway, sync):
    found = queue(gateway, "additive", 1)
    define(sync, max_rows_per_run=2).run()
    for value in (11, 13, 17, 25, 41):
        put(found, 1, value)
    sync.run()
    failing_call(gateway, found, 1)
    sync.fail()
    put(found, 1, 73)
    assert [sync.run().read for _ in range(3)] == [2, 2, 0]
    assert sync.rows("VALUE") == [(73,)]


def test_a_delta_that_is_repeated_differently_is_refused(gateway, sync):
    found = queue(gateway, "additive", 1)
    define(sync, max_rows_per_run=2).run()
    for value in (11, 13, 17):
        put(found, 1, value)
    sync.run()
    gateway.unserved_pages.clear()
    del found.events[1]
    assert "--full" in sync.fail()
    assert sync.rows("VALUE") == [(13,)]


@pytest.mark.parametrize("keys", [{}, {"mode": "append"}, SUM], ids=["merge", "append", "sum"])
def test_a_capped_first_load_that_sap_forgot_starts_anew(gateway, sync, keys):
    found = queue(gateway, "before", 6)
    define(sync, max_rows_per_run=2, **keys).run()
    gateway.unserved_pages.clear()
    found.delete("6")
    assert "starts it anew" in " ".join(sync.run().warnings)
    sync.run()
    assert sync.rows("DOC", "VALUE") == content(found)


@pytest.mark.parametrize("keys", [{}, {"max_rows_per_run": 2}], ids=["whole", "capped"])
def test_an_expired_token_is_refused_and_a_full_run_mends_it(gateway, sync, keys):
    found = queue(gateway, count=4)
    define(sync).run()
    found.delete("1")
    found.tokens.clear()
    error = define(sync, **keys).fail()
    assert "expired" in error
    assert "--full" in error
    assert len(sync.rows("DOC")) == 4
    sync.run(full=True)
    put(found, 2, 20)
    sync.run()
    sync.run()
    assert sync.rows("DOC", "VALUE") == content(found)


def test_a_missing_delta_link_is_looked_up(gateway, sync):
    found = queue(gateway, "additive", omits_delta_link=True)
    define(sync, filter="DOC<9").run()
    for value in (11, 12):
        put(found, 1, value)
        put(found, 9, value, PLANT="N2")
        assert sync.run().read == 1
    assert sync.run().read == 0
    assert sync.rows("DOC", "VALUE") == [("1", 12), ("2", 10), ("3", 10)]


def test_a_filter_that_sap_cannot_take_lets_deletes_through_and_drops_strays(gateway, sync):
    found = queue(gateway, count=5)
    put(found, 5, 10, NOTE="out")
    define(sync, filter="NOTE=in").run()
    found.delete("1")
    put(found, 2, 10, NOTE="out")
    put(found, 5, 10)
    sync.run()
    assert sync.rows("DOC") == [("3",), ("4",), ("5",)]


@pytest.mark.parametrize("images", ["after", "before", "slt"])
@pytest.mark.parametrize("moving", ["", ";NOTE>[TODAY]"])
def test_a_row_that_changes_so_as_to_leave_the_filter_is_deleted(gateway, sync, images, moving):
    found = queue(gateway, images, count=4)
    define(sync, filter=f"PLANT=N1;DOC<4{moving}").run()
    put(found, 2, 10, PLANT="N2")
    assert sync.run().deleted == 1
    assert sync.rows("DOC") == [("1",), ("3",)]
    assert {call.query["$filter"] for call in gateway.reads_of(found)} == {"DOC lt '4'"}


@pytest.mark.parametrize("keys", [{"deletes": "never"}, {"mode": "append"}, SUM], ids=str)
def test_sap_applies_the_whole_filter_where_no_row_has_to_be_deleted(gateway, sync, keys):
    found = queue(gateway, "before")
    define(sync, filter="PLANT=N1", **keys).run()
    assert gateway.reads_of(found)[0].query["$filter"] == "PLANT eq 'N1'"


def test_under_a_coarser_key_a_delete_outside_the_filter_removes_no_other_row(gateway, sync):
    fields = [Field("DOC"), Field("LANGUAGE", filterable=False)]
    found = gateway.publish("Z_SRV", EntitySet("EntityOfDOCS", fields, ["DOC", "LANGUAGE"], images="after"))
    for language in "DE":
        found.put(DOC="1", LANGUAGE=language)
    define(sync, key="DOC", filter="LANGUAGE=E").run()
    found.delete("1", "D")
    sync.run()
    assert sync.rows("LANGUAGE") == [("E",)]


def test_a_queue_that_is_read_in_full_loses_its_deleted_rows(gateway, sync):
    found = queue(gateway)
    define(sync, incremental=None).run()
    found.delete("1")
    assert sync.run().deleted == 1


def test_a_coarser_key_takes_a_filter_only_on_columns_that_never_change(gateway, sync):
    found = queue(gateway, count=1)
    put(found, 2, 20, NOTE="out")
    assert "deletes: never" in define(sync, key="PLANT", filter="NOTE=in").fail()
    define(sync, key="PLANT", filter="NOTE=in", deletes="never").run()
    put(found, 2, 21, NOTE="out")
    sync.run()
    assert sync.rows("DOC") == [("1",)]


def test_a_rolled_back_delta_waits_to_be_activated_again(gateway, sync):
    found = queue(gateway, "additive")
    define(sync).run()
    put(found, 1, 30)
    table = sync.project.table("target")
    table.rollback(sync.run().request)
    assert set(sync.rows("VALUE")) == {(10,)}
    found.events[-1] = None
    sync.run()
    table.activate()
    assert sync.rows("DOC", "VALUE") == content(found)


def test_looking_starts_no_subscription_and_status_shows_the_token(gateway, sync):
    found = queue(gateway)
    project = define(sync).project
    project.plan()
    assert len(project.preview("target", rows=2)) == 2
    assert found.tokens == {}
    assert sync.run().watermark in found.tokens


def test_a_service_without_change_tracking_says_so(gateway, sync):
    found = gateway.publish("Z_SRV", EntitySet("Orders", [Field("Id")], ["Id"]))
    assert "does not track changes" in define(sync, kind="odata", object=found.path).fail()


def entities(gateway, v4, **traits):
    fields = [Field("Order"), Field("Item", "Int32"), Field("Text"), amount("Net")]
    found = gateway.publish("Z_SRV", EntitySet("Items", fields, ["Order", "Item"], True, **traits), v4=v4)
    for order in ("A", "B", "it's (a=1, b/2)"):
        found.put(Order=order, Item=10, Text="kept", Net=Decimal(1))
    return found


def test_tombstones_name_their_key_only_in_their_address(gateway, sync, v4):
    found = entities(gateway, v4)
    define(sync, kind="odata", object=found.path, page_size=1).run()
    found.delete("it's (a=1, b/2)", 10)
    found.put(Order="B", Item=10, Net=Decimal(2))
    sync.run()
    assert sync.rows("Order", "Net") == [("A", 1), ("B", 2)]


def test_properties_that_a_v4_delta_leaves_out_keep_their_values(gateway, sync):
    found = entities(gateway, v4=True, sends_only_changes=True)
    define(sync, kind="odata", object=found.path).run()
    found.put(Order="A", Item=10, Net=Decimal(2))
    sync.run()
    assert ("A", "kept", 2) in sync.rows("Order", "Text", "Net")


def test_entities_that_change_while_a_capped_delta_waits_are_not_skipped(gateway, sync):
    found = entities(gateway, v4=False)
    define(sync, kind="odata", object=found.path).run()
    for order in "AB":
        found.put(Order=order, Item=10, Net=Decimal(2))
    define(sync, kind="odata", object=found.path, max_rows_per_run=1).run()
    gateway.unserved_pages.clear()
    found.put(Order="A", Item=10, Net=Decimal(3))
    sync.run()
    assert {("A", 3), ("B", 2)} < set(sync.rows("Order", "Net"))


def test_differences_in_a_column_that_is_not_marked_as_a_measure_are_not_taken_for_its_value(gateway, sync):
    fields = [Field("DOC"), Field("ITEMS", "Int32")]
    found = gateway.publish("Z_SRV", EntitySet("EntityOfDOCS", fields, ["DOC"], images="additive"))
    found.measures = ["ITEMS"]
    found.put(DOC="1", ITEMS=5)
    define(sync).run()
    found.put(DOC="1", ITEMS=6)
    assert "`ITEMS` add up" in sync.fail()
    define(sync, measures={"ITEMS": "sum"}).run(full=True)
    assert sync.rows("ITEMS") == [(6,)]


def test_a_filter_that_moves_with_the_date_stays_out_of_the_subscription(gateway, sync):
    fields = [Field("DOC"), Field("DAY", "Date")]
    found = gateway.publish("Z_SRV", EntitySet("EntityOfDOCS", fields, ["DOC"], images="after"))
    found.put(DOC="past", DAY=date(2020, 1, 1))
    found.put(DOC="future", DAY=date(9999, 1, 1))
    define(sync, filter="DAY<=[TODAY]").run()
    assert sync.rows("DOC") == [("past",)]
    assert "$filter" not in gateway.reads_of(found)[0].query


def test_a_changed_filter_or_a_new_column_reloads_whole(gateway, sync):
    found = queue(gateway, "additive")
    put(found, 4, 10, PLANT="N2")
    define(sync, filter="PLANT=N1").run()
    put(found, 1, 11)
    define(sync, max_rows_per_run=1).run()
    assert sync.rows("DOC", "VALUE") == content(found)
    found.fields.append(Field("GRADE"))
    for row in found.rows.values():
        row["GRADE"] = "B"
    sync.run()
    assert sync.rows("GRADE") == [("B",)] * 4
    assert sync.rows("DOC", "VALUE") == content(found)


def test_a_foundry_definition_for_slt_runs_as_it_is(gateway, sync):
    found = queue(gateway, "slt")
    definition = {
        "type": "magritte-sap-source-adapter",
        "sapType": "slt",
        "obj": "DOCS",
        "context": "SLT~P40",
    }
    keys = {
        "incrementalField": "pointer",
        "transactionType": "APPEND",
        "timestamp": "ON",
        "maxRowsPerSync": 500000,
    }
    sync.define(**definition, **keys).run()
    found.delete("2")
    sync.run()
    assert max(sync.rows("/PALANTIR/TIMESTAMP", "/PALANTIR/ROWNO", "DOC", "ODQ_CHANGEMODE"))[2:] == ("2", "D")


def test_change_documents_are_refused_since_they_name_tables_and_not_entity_sets(gateway, sync):
    queue(gateway)
    increment = {"type": "change_documents", "object_class": "VERKBELEG"}
    assert "does not apply to the kind `extractor`" in define(sync, incremental=increment).fail()
