import threading

import pytest

from lakemark.errors import SourceError
from tests.sources.loopback import Answer
from tests.sources.sap.harness import read

WIDE = "MANDT CLNT key, ID NUMC 4 key, LEFT CHAR 450, RIGHT CHAR 450"


def fill_items(sap, orders=20):
    sap.create("VBAP", "MANDT CLNT key, VBELN CHAR 10 key, POSNR INT4 key, TEXT CHAR 10")
    keys = [(f"{'aB'[order % 2]}'{order:03}", item) for order in range(orders) for item in (-1, 2, 10)]
    sap.insert("VBAP", *({"VBELN": order, "POSNR": item} for order, item in keys))
    return sorted(keys)


def keys_of(rows):
    return [(row["VBELN"], row["POSNR"]) for row in rows]


@pytest.mark.parametrize("order", ["rowid * 7919 % 101", "VBELN, POSNR", "VBELN DESC, POSNR DESC"])
def test_pages_go_by_key_in_any_physical_order(any_sap, order):
    keys = fill_items(any_sap)
    any_sap.physical_order = order
    assert keys_of(read(any_sap, "VBAP", page_size=7, resource_check="never")) == keys
    calls = any_sap.reads("VBAP")
    assert all("ROWSKIPS" not in call and 0 < int(call["ROWCOUNT"]) <= 7 for call in calls)
    assert len(calls) <= len(keys)


def test_rows_that_stay_arrive_once_while_the_table_is_written(any_sap):
    keys = fill_items(any_sap)
    added = iter(range(1000))

    def churn(function, _):
        any_sap.delete("VBAP", "TEXT = 'passing'")
        number = next(added)
        any_sap.insert("VBAP", VBELN=keys[number * 7 % len(keys)][0], POSNR=5, TEXT="passing")

    any_sap.before_call = churn
    rows = read(any_sap, "VBAP", page_size=8, resource_check="never")
    assert keys_of(row for row in rows if not row["TEXT"]) == keys


def test_column_groups_are_joined_by_key_while_rows_come_and_go(any_sap):
    any_sap.create("ZWIDE", WIDE)
    any_sap.insert("ZWIDE", *({"ID": f"000{n}", "LEFT": f"l{n}", "RIGHT": f"r{n}"} for n in (2, 4, 6, 8)))

    def between_the_groups(function, parameters):
        if {"FIELDNAME": "RIGHT"} in parameters.get("FIELDS", ()):
            any_sap.insert("ZWIDE", *({"ID": f"000{n}", "LEFT": "new", "RIGHT": "new"} for n in (1, 3, 5)))
            any_sap.delete("ZWIDE", "ID = '0004'")

    any_sap.before_call = between_the_groups
    rows = read(any_sap, "ZWIDE", "LEFT RIGHT", page_size=5)
    assert [tuple(row.values()) for row in rows] == [("l2", "r2"), ("l6", "r6"), ("l8", "r8")]


@pytest.mark.parametrize("before", ["MIDDLE", "RIGHT"])
def test_a_row_that_changes_between_its_column_groups_is_not_a_mix(any_sap, lake, before):
    any_sap.create("ZWIDE", WIDE.replace("RIGHT", "MIDDLE CHAR 450, RIGHT"))
    any_sap.insert("ZWIDE", *({"ID": f"000{n}", "LEFT": "0", "MIDDLE": "0", "RIGHT": "0"} for n in (1, 2, 3)))
    versions = iter("12")

    def change(function, parameters):
        if {"FIELDNAME": before} in parameters.get("FIELDS", ()) and (version := next(versions, None)):
            any_sap.update("ZWIDE", "ID = '0002'", LEFT=version, MIDDLE=version, RIGHT=version)

    any_sap.before_call = change
    rows = read(any_sap, "ZWIDE", "ID LEFT MIDDLE RIGHT")
    assert ["".join(row.values()) for row in rows] == ["0001000", "0002222", "0003000"]

    versions = map(str, range(3, 1000))
    assert "row 0002 of ZWIDE changed between its column groups" in lake.define(any_sap, "ZWIDE").failure()


def test_wide_rows_are_paged(any_sap):
    any_sap.create("ZWIDE", WIDE)
    expected = [{"MANDT": "100", "ID": f"{n:04}", "LEFT": f"l{n}", "RIGHT": f"r{n}"} for n in range(23)]
    any_sap.insert("ZWIDE", *expected)
    assert read(any_sap, "ZWIDE", page_size=5, resource_check="never") == expected


def test_a_view_that_repeats_its_key_loses_no_row(any_sap):
    any_sap.create("ZVIEW", "ID CHAR 2 key, PART INT4", unique=False)
    any_sap.insert("ZVIEW", *({"ID": chr(65 + n // 3), "PART": n} for n in range(15)))
    assert sorted(read(any_sap, "ZVIEW", page_size=5).column("PART")) == list(range(15))
    with pytest.raises(SourceError, match="page_size"):
        read(any_sap, "ZVIEW", page_size=3)


def test_pages_do_not_end_on_a_key_that_a_condition_cannot_name(any_sap):
    any_sap.create("ZKEYS", "NAME CHAR 90 key, ITEM NUMC 2 key")
    keys = [(name, item) for name in ("a", "b" * 80, "c", "d", "e") for item in ("", "00", "01")]
    any_sap.insert("ZKEYS", *({"NAME": name, "ITEM": item} for name, item in keys))
    assert [tuple(row.values()) for row in read(any_sap, "ZKEYS", page_size=8)] == keys


def test_slices_are_read_in_parallel(any_sap, lake):
    keys = fill_items(any_sap, orders=40)
    two_at_once, met = threading.Barrier(2, timeout=10), threading.Event()

    def meet(function, parameters):
        if {"FIELDNAME": "TEXT"} in parameters.get("FIELDS", ()) and not met.is_set():
            two_at_once.wait()
            met.set()

    any_sap.before_call = meet
    lake.define(any_sap, "VBAP", page_size=20, resource_check="never").run()
    assert sorted(lake.rows("VBELN POSNR")) == keys
    assert met.is_set()


def test_a_reply_that_breaks_off_fails_the_run(sap, lake):
    fill_items(sap)
    lake.define(sap, "VBAP").run()
    sap.http.interfere = lambda call: (
        Answer(200, b"<DATA><item>" * 99, cut=True) if b"<FIELDNAME>TEXT" in call.body else None
    )
    assert "Lost the connection" in lake.failure()
    assert len(lake.rows("VBELN")) == 60
