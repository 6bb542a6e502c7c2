from datetime import date

import pytest

from lakemark.errors import ConfigError
from tests.sources.sap.harness import read
from tests.sources.sap.simulator.warehouse import YELLOW, Warehouse

FIELDS = "DOC CHAR 4 key, AMOUNT QUAN 17.3, CHANGED DATS"
CUBE = "0CALDAY DATS key, 0PLANT CHAR 4 key, 0CURRENCY CUKY key, 0AMOUNT CURR currency=0CURRENCY"
BY_REQUEST = {"kind": "infoprovider", "incremental": {"type": "request"}}


@pytest.fixture
def bw(sap):
    return Warehouse(sap)


def image(mode, doc, amount):
    return {"RECORDMODE": mode, "DOC": doc, "AMOUNT": amount}


def fact(day, plant, amount, currency="EUR"):
    return {"0CALDAY": f"202503{day:02}", "0PLANT": plant, "0CURRENCY": currency, "0AMOUNT": amount}


@pytest.fixture(params=["advanced", "classic"])
def activate(request, bw):
    """Activates records in the standard DataStore object SALES."""
    if request.param == "classic":
        bw.classic("SALES", FIELDS)
        return lambda *records, finished=True: bw.classic_activation(
            "SALES", records, "0" if finished else "1"
        )
    bw.adso("SALES", FIELDS, "ACTIVATE_DATA", "WRITE_CHANGELOG")
    return lambda *records, finished=True: bw.request("SALES", "CL", records, "GG" if finished else "Y")


def test_a_datastore_is_followed_through_its_change_log(sap, lake, activate):
    activate(image("N", "4711", 10), image("N", "4712", 7), image("N", "4713", 1))
    assert lake.define(sap, "sales", **BY_REQUEST).changes() == (3, 0, 0)
    activate(image("X", "4711", -10), image("", "4711", 20), image("R", "4712", -7))
    activate(image("X", "4711", -20), image("", "4711", 30))
    assert lake.changes() == (0, 1, 1)
    assert lake.rows("DOC AMOUNT") == [("4711", 30), ("4713", 1)]
    assert lake.run().read == 0


def test_nothing_after_an_open_request_is_fetched(sap, lake, activate):
    activate(image("N", "1", 1))
    lake.define(sap, "SALES", **BY_REQUEST).run()
    activate(image("N", "2", 1), finished=False)
    activate(image("N", "3", 1))
    assert lake.changes() == (0, 0, 0)
    sap.update("RSPMREQUEST", "1", REQUEST_STATUS="GG")
    sap.update("RSODSACTREQ", "1", STATUS="0")
    assert lake.changes() == (2, 0, 0)


def test_a_first_load_waits_for_a_running_activation(sap, lake, activate):
    activate(image("N", "1", 1), finished=False)
    assert "is running or has failed" in lake.define(sap, "SALES", **BY_REQUEST).failure()


def test_a_request_that_is_deleted_later_is_noticed(sap, bw, lake):
    bw.adso("SALES", FIELDS, "ACTIVATE_DATA", "WRITE_CHANGELOG")
    first, second = (bw.request("SALES", "CL", [image("N", doc, 1)]) for doc in "12")
    lake.define(sap, "SALES", **BY_REQUEST).run()
    sap.update("RSPMREQUEST", f"REQUEST_TSN = '{first}' AND STORAGE = 'CL'", REQUEST_STATUS="D")
    assert lake.changes() == (0, 0, 0), "cleaning the change log deletes no data"

    sap.update("RSPMREQUEST", f"REQUEST_TSN = '{second}'", REQUEST_STATUS="D")
    sap.delete("/BIC/ASALES2", "DOC = '2'")
    error = lake.failure()
    assert second in error and "--full" in error
    lake.run(full=True)
    assert lake.rows("DOC") == ["1"]
    assert lake.changes() == (0, 0, 0)


@pytest.mark.parametrize("generation", ["advanced", "classic"])
def test_a_staging_store_gives_each_finished_request_once(sap, bw, lake, generation):
    if generation == "classic":
        bw.classic("STAGE", FIELDS, write_optimised=True)
    else:
        bw.adso("STAGE", FIELDS)

    def load(doc, finished=True):
        if generation == "classic":
            return bw.classic_load("STAGE", [image("", doc, 1)], *[YELLOW] * (not finished))
        return bw.request("STAGE", "AQ", [image("", doc, 1)], "GG" if finished else "Y")

    load("1"), load("2", finished=False), load("1")
    assert lake.define(sap, "STAGE", mode="append", **BY_REQUEST).changes() == (1, 0, 0)
    sap.update("RSPMREQUEST", "1", REQUEST_STATUS="GG")
    sap.update("RSSTATMANPART", "1", STATUS="@08@")
    lake.run()
    assert lake.rows("DOC") == ["1", "1", "2"]


def test_a_data_mart_is_its_compressed_rows_and_its_requests(sap, bw, lake):
    bw.adso("MART", FIELDS, "ACTIVATE_DATA", "CUBEDELTAONLY")
    sap.insert("/BIC/AMART2", DOC="1", AMOUNT=10)
    bw.request("MART", "AQ", [image("", "1", 5)])
    lake.define(sap, "MART", **BY_REQUEST).run()
    bw.request("MART", "AQ", [image("", "1", 1)])
    lake.run()
    assert sum(lake.rows("AMOUNT")) == 16
    bw.request("MART", "AQ", [], "M")
    assert "compressed" in lake.failure()
    assert "type: request" in lake.define(sap, "MART", kind="infoprovider", incremental="CHANGED").failure()


def test_a_datastore_by_field(sap, lake, activate):
    activate(image("N", "1", 1) | {"CHANGED": "20250301"})
    lake.define(sap, "SALES", kind="infoprovider", incremental="CHANGED").run()
    activate(image("N", "2", 1) | {"CHANGED": "20250302"})
    assert lake.changes() == (1, 0, 0)


def test_an_info_object_gives_its_active_master_data(sap, bw):
    sap.create("/BI0/PPLANT", "PLANT CHAR 4 key, OBJVERS CHAR 1 key, COUNTRY CHAR 3")
    sap.insert("/BI0/PPLANT", *({"PLANT": "N1", "OBJVERS": version, "COUNTRY": version} for version in "AM"))
    assert read(sap, "0PLANT", "COUNTRY", kind="infoprovider") == [{"COUNTRY": "A"}]
    with pytest.raises(ConfigError, match="no InfoCube, DataStore object or InfoObject"):
        read(sap, "0NOTHING", kind="infoprovider")


def test_a_cube_is_read_in_pages_that_add_up(sap, bw, either_transport):
    bw.cube("0SD_C03", CUBE)
    for _ in range(2):
        bw.classic_load(
            "0SD_C03", [fact(day, plant, day) for day in range(1, 9) for plant in ("", "N1", "N2")]
        )
    bw.classic_load("0SD_C03", [fact(1, "JP", "-12.00", "JPY")])
    rows = read(either_transport, "0SD_C03", kind="infoprovider", page_size=5, resource_check="never")
    assert len(rows) == 25 and sum(rows.column("0AMOUNT")) == 36 * 6 - 1200

    sap.calls.clear()
    rows = read(either_transport, "0SD_C03", where="0CALDAY=20250302:20250303;0PLANT=N*", kind="infoprovider")
    assert sorted(rows.column("0AMOUNT")) == [4, 4, 6, 6]
    assert [row["COMPOP"] for row in dict(sap.calls)["RSDRI_INFOPROV_READ_RFC"]["I_T_RANGE"]] == ["GE", "GT"]


def test_a_cube_by_field_replaces_the_totals(sap, bw, lake):
    bw.cube("0SD_C03", CUBE)
    bw.classic_load("0SD_C03", [fact(1, "N1", 1), fact(5, "N1", 10)])
    lake.define(sap, "0SD_C03", kind="infoprovider", incremental="0CALDAY").run()
    bw.classic_load("0SD_C03", [fact(5, "N1", 5), fact(6, "N1", 2)])
    assert lake.changes() == (1, 1, 0)
    assert sum(lake.rows("0AMOUNT")) == 18


def test_a_cube_by_request(sap, bw, lake):
    bw.cube("0SD_C03", CUBE)
    bw.classic_load("0SD_C03", [fact(1, "N1", 1)])
    bw.compress("0SD_C03")
    bw.classic_load("0SD_C03", [fact(1, "N1", 10)])
    bw.classic_load("0SD_C03", [fact(1, "N1", 100)], YELLOW)
    lake.define(sap, "0SD_C03", **BY_REQUEST).run()
    assert lake.rows("0CALDAY 0AMOUNT") == [(date(2025, 3, 1), 1), (date(2025, 3, 1), 10)]
    sap.update("RSSTATMANPART", "1", STATUS="@08@")
    lake.run()
    assert sum(lake.rows("0AMOUNT")) == 111

    unread = bw.classic_load("0SD_C03", [fact(1, "N1", 1000)])
    bw.compress("0SD_C03")
    assert f"{unread} of 0SD_C03 was compressed" in lake.failure()
    lake.run(full=True)
    assert sum(lake.rows("0AMOUNT")) == 1111


def test_a_capped_load_of_a_cube_loses_no_row(sap, bw, lake):
    bw.cube("0SD_C03", CUBE)
    bw.classic_load("0SD_C03", [fact(day, plant, 1) for day in range(1, 5) for plant in ("N1", "N2")])
    lake.define(sap, "0SD_C03", kind="infoprovider", incremental="0CALDAY", max_rows_per_run=3, page_size=4)
    assert [lake.run().inserted for _ in range(3)] == [3, 3, 2]


def test_a_cap_stops_between_requests(sap, bw, lake):
    bw.adso("STAGE", FIELDS)
    lake.define(sap, "STAGE", max_rows_per_run=1, **BY_REQUEST).run()
    requests = [bw.request("STAGE", "AQ", [image("", doc, 1)]) for doc in "12"]
    assert [lake.run().watermark for _ in requests] == [f"request {name}" for name in requests]
    assert lake.rows("DOC") == ["1", "2"]


@pytest.mark.parametrize(("how", "key"), [("overwrite", None), ("sum", None), ("overwrite", "DOC")])
def test_a_row_that_leaves_the_filter_is_deleted(sap, lake, activate, how, key):
    def dated(mode, doc, amount, day):
        return image(mode, doc, amount) | {"CHANGED": f"2025030{day}"}

    activate(dated("N", "1", 5, 1), dated("N", "2", 5, 1), dated("N", "3", 5, 9))
    lake.define(
        sap, "SALES", key=key, filter="CHANGED<20250305", measures={"AMOUNT": how}, **BY_REQUEST
    ).run()
    moves = (("1", 1, 9), ("2", 1, 2), ("3", 9, 1))
    activate(
        *(each for doc, old, new in moves for each in (dated("X", doc, -5, old), dated("", doc, 7, new)))
    )
    assert lake.changes() == (1, 1, 1)
    assert lake.rows("DOC AMOUNT") == [("2", 7), ("3", 7)]
