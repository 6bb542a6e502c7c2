from datetime import timedelta

import pytest

VBAK = (
    "MANDT CLNT key, VBELN CHAR 10 key exit=ALPHA, AUART CHAR 4, ERDAT DATS, ERZET TIMS, AEDAT DATS, "
    "UPD_TMSTMP DEC 15 domain=TZNTSTMPS"
)
VBAP = "MANDT CLNT key, VBELN CHAR 10 key exit=ALPHA, POSNR NUMC 6 key, KWMENG QUAN 15.3, ERDAT DATS"
DOCUMENT = "MANDANT CLNT key, OBJECTCLAS CHAR 15 key, OBJECTID CHAR 90 key, CHANGENR CHAR 10 key exit=ALPHA"
TWIN = {"type": "twin", "table": "VBAK", "mapping": "VBAP-VBELN=VBAK-VBELN", "fields": ["UPD_TMSTMP"]}
JOIN = [{"table": "vbak", "mapping": "VBAP-MANDT=VBAK-MANDT;VBAP-VBELN=VBAK-VBELN"}]


def number(order):
    return f"{order:010}"


def fill(sap):
    """Orders 1 to 6, created on those days of March, with two items each."""
    sap.create("VBAK", VBAK)
    sap.create("VBAP", VBAP)
    for order in range(1, 7):
        created = {"ERDAT": f"2025030{order}", "ERZET": "231500", "UPD_TMSTMP": f"2025030{order}231500"}
        sap.insert("VBAK", VBELN=number(order), AUART="OR" if order % 2 else "RE", **created)
        sap.insert(
            "VBAP", *({"VBELN": number(order), "POSNR": f"00000{item}", "KWMENG": 1} for item in (1, 2))
        )
    return sap


def change_order_two(sap):
    sap.update("VBAP", f"VBELN = '{number(2)}' AND POSNR = '000001'", KWMENG=5)
    sap.delete("VBAP", f"VBELN = '{number(2)}' AND POSNR = '000002'")
    sap.update("VBAK", f"VBELN = '{number(2)}'", UPD_TMSTMP="20250310080000")


def test_by_field_with_ties_and_initial_dates(any_sap, lake):
    sap = fill(any_sap)
    lake.define(sap, "VBAK", incremental="ERDAT", page_size=4)
    assert lake.changes() == (6, 0, 0)
    sap.insert("VBAK", {"VBELN": number(7), "ERDAT": "20250306"}, {"VBELN": number(8)})
    sap.update("VBAK", "ERDAT = '20250306'", AUART="ZZ")
    result = lake.run()
    assert (result.inserted, result.updated) == (2, 1) and result.read <= 4
    lake.define(sap, "VBAK", incremental="ERDAT")
    sap.calls.clear()
    assert lake.changes() == (0, 0, 0)
    assert len(sap.reads("VBAK")) == 1


def test_by_any_field(sap, lake):
    lake.define(fill(sap), "VBAK", incremental={"type": "any", "fields": ["ERDAT", "AEDAT"]}).run()
    sap.update("VBAK", f"VBELN = '{number(1)}'", AEDAT="20250311", AUART="ZZ")
    sap.insert("VBAK", VBELN=number(7), ERDAT="20250310")
    assert lake.changes() == (1, 1, 0)
    assert lake.changes() == (0, 0, 0)


def test_by_date_and_time(sap, lake):
    lake.define(
        fill(sap), "VBAK", incremental={"type": "concat", "fields": ["ERDAT", "ERZET"]}, mode="append"
    ).run()
    moments = [("20250307", "000500"), ("20250306", "240000"), ("20250307", ""), ("20250306", "")]
    sap.insert(
        "VBAK",
        *({"VBELN": number(7 + at), "ERDAT": day, "ERZET": time} for at, (day, time) in enumerate(moments)),
    )
    assert lake.changes() == (4, 0, 0)
    assert lake.changes() == (0, 0, 0)


def test_todays_rows_of_a_system_far_east_move_the_watermark(sap, lake):
    fill(sap).utc_offset = timedelta(hours=13)
    now = sap.now
    sap.insert("VBAK", VBELN=number(7), ERDAT=f"{now:%Y%m%d}", ERZET=f"{now:%H%M%S}")
    result = lake.define(sap, "VBAK", incremental={"type": "concat", "fields": ["ERDAT", "ERZET"]}).run()
    assert f"{now:%H:%M:%S}" in str(result.watermark) and not result.warnings


@pytest.mark.parametrize("field", ["VBELN", "DATAB"])
def test_by_a_key_field(sap, lake, field):
    sap.create("ZDOC", "MANDT CLNT key, VBELN NUMC 10 key, DATAB DATS key")
    sap.insert("ZDOC", *({"VBELN": number(day), "DATAB": f"2025030{day}"} for day in (1, 2)))
    lake.define(sap, "ZDOC", incremental=field).run()
    sap.insert("ZDOC", VBELN=number(3), DATAB="20250303")
    assert lake.changes() == (1, 0, 0)


def test_by_twin(any_sap, lake):
    lake.define(fill(any_sap), "VBAP", incremental=TWIN, page_size=5)
    assert lake.changes() == (12, 0, 0)
    change_order_two(any_sap)
    result = lake.run()
    assert (result.inserted, result.updated, result.deleted) == (0, 1, 1) and result.read <= 3
    assert lake.changes() == (0, 0, 0)


def test_a_twins_filter_narrows_the_rows(sap, lake):
    assert lake.define(fill(sap), "VBAP", incremental=TWIN | {"filter": "AUART=RE"}).changes() == (6, 0, 0)


def test_by_twinjoin(any_sap, lake):
    fill(any_sap).insert("VBAP", VBELN="orphan")
    lake.define(any_sap, "VBAP", join=JOIN, incremental=TWIN, page_size=5)
    assert lake.changes() == (12, 0, 0)
    assert list(lake.project.table("t").key) == ["MANDT", "VBELN", "POSNR"]
    change_order_two(any_sap)
    assert lake.changes() == (0, 1, 1)
    assert (number(2), 5, "RE") in lake.rows("VBAK_VBELN KWMENG AUART")


def test_a_field_of_the_joined_table_leads_the_join(sap, lake):
    lake.define(fill(sap), "VBAP", join=JOIN, incremental="VBAK_ERDAT", deletes="never").run()
    sap.insert("VBAK", VBELN=number(7), ERDAT="20250307")
    sap.insert("VBAP", VBELN=number(7))
    sap.calls.clear()
    assert lake.changes() == (1, 0, 0)
    assert all(number(7) in condition for condition in sap.conditions("VBAP"))


def test_a_join_may_multiply_rows_and_chain(sap, lake):
    fill(sap).create("TVAKT", "MANDT CLNT key, AUART CHAR 4 key, BEZEI CHAR 20")
    sap.insert("TVAKT", {"AUART": "OR", "BEZEI": "Order"}, {"AUART": "RE", "BEZEI": "Return"})
    joins = [
        {"table": "VBAP", "mapping": "VBAK-VBELN=VBAP-VBELN"},
        {"table": "TVAKT", "mapping": "VBAK-AUART=TVAKT-AUART"},
    ]
    lake.define(sap, "VBAK", join=joins, filter="BEZEI=Return;POSNR=2;VBELN<5", page_size=2).run()
    assert lake.rows("VBELN POSNR BEZEI") == [(number(order), "000002", "Return") for order in (2, 4)]


@pytest.mark.parametrize("via", ["cdhdr", "cdpos"])
def test_by_change_documents(any_sap, lake, via):
    sap = fill(any_sap)
    sap.create("CDHDR", f"{DOCUMENT}, UDATE DATS, UTIME TIMS")
    sap.create(
        "CDPOS", f"{DOCUMENT}, TABNAME CHAR 30 key, TABKEY CHAR 70 key, FNAME CHAR 30 key, CHNGIND CHAR 1 key"
    )

    def document(change, order, item, kind):
        head = {"OBJECTCLAS": "VERKBELEG", "OBJECTID": number(order), "CHANGENR": number(change)}
        sap.insert("CDHDR", UDATE=f"2025031{change}", UTIME="080000", **head)
        sap.insert("CDPOS", TABNAME="VBAP", TABKEY=f"100{number(order)}{item:06}", CHNGIND=kind, **head)

    document(1, 1, 1, "U")
    lake.define(
        sap, "VBAP", incremental={"type": "change_documents", "object_class": "VERKBELEG", "via": via}
    ).run()
    change_order_two(sap)
    for change, item, kind in ((2, 1, "U"), (3, 1, "U"), (4, 2, "D")):
        document(change, 2, item, kind)
    result = lake.run()
    assert (result.inserted, result.updated, result.deleted) == (0, 1, 1) and result.read <= 2
    assert lake.changes() == (0, 0, 0)


def test_deleted_rows_are_found_by_key_and_verify_agrees(any_sap, lake):
    lake.define(fill(any_sap), "VBAK", incremental="ERDAT", deletes="always", page_size=3).run()
    any_sap.delete("VBAK", f"VBELN = '{number(2)}'")
    assert lake.changes() == (0, 0, 1)
    any_sap.update("VBAK", f"VBELN = '{number(1)}'", AUART="ZZ")
    lake.project.verify("t", repair=True)
    assert (number(1), "ZZ") in lake.rows("VBELN AUART")


def test_a_capped_load_goes_on_where_it_stopped(any_sap, lake):
    lake.define(fill(any_sap), "VBAK", incremental="ERDAT", max_rows_per_run=2, page_size=3)
    inserted = [lake.run().inserted for _ in range(4)]
    assert sum(inserted) == 6 and max(inserted) < 6
