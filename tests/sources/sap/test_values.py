from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lakemark.errors import DataError, SourceError
from lakemark.selection.relations import Relation
from lakemark.sources.sap.tables.lines import cut
from tests.sources.sap.harness import read, session

ITEMS = (
    "MANDT CLNT key, ID NUMC 4 key, MATNR CHAR 18 exit=MATN1, TEXT CHAR 20, "
    "NETWR CURR 13.2 currency=ZITEM-WAERK, WAERK CUKY, MENGE QUAN 13.3, ERDAT DATS, ERZET TIMS, "
    "COUNT INT4, RATE FLTP, STAMP DEC 15 domain=TZNTSTMPS, /BIC/LAST CHAR 5"
)


def test_text_rows_become_typed_values(sap, either_transport):
    sap.create("ZITEM", ITEMS)
    first = {
        "MATNR": "000000000000004711",
        "TEXT": " a|b <&> 'c'",
        "NETWR": "-42.50",
        "WAERK": "EUR",
        "COUNT": -7,
    }
    sap.insert(
        "ZITEM", ID="0001", ERDAT="99991231", ERZET="240000", RATE="1.5", STAMP="20250304101500", **first
    )
    sap.insert("ZITEM", ID="0002", TEXT="Größe 😀 日本", NETWR="12.00", WAERK="JPY", MENGE="1.241", ERDAT="")
    sap.insert("ZITEM", ID="0003", NETWR="12.34", WAERK="KWD", **{"/BIC/LAST": "x"})
    sap.insert("ZITEM", ID="0004", MANDT="200")

    rows = read(either_transport, "ZITEM")

    assert rows.column("NETWR") == [Decimal("-42.5"), 1200, Decimal("1.234")]
    assert rows.column("MATNR")[0] == "000000000000004711"
    assert rows.column("TEXT") == [" a|b <&> 'c'", "Größe 😀 日本", ""]
    assert rows.column("MENGE") == [0, Decimal("1.241"), 0]
    assert rows.column("ERDAT") == [date(9999, 12, 31), None, None]
    assert rows.column("ERZET") == ["240000", "000000", "000000"]
    assert rows.column("STAMP") == [datetime(2025, 3, 4, 10, 15, tzinfo=UTC), None, None]
    assert (rows[0]["COUNT"], rows[0]["RATE"]) == (-7, 1.5)
    assert rows.column("/BIC/LAST") == ["", "", "x"]


def test_columns_come_from_the_dictionary(sap):
    sap.create("ZITEM", f"{ITEMS}, DATBI DATS key")
    with session(sap, "zitem") as opened:
        described = opened.describe(Relation("zitem"))
    assert described.key == ("MANDT", "ID", "DATBI")
    assert described.column("DATBI").type == pa.string()
    assert (described.column("ID").length, described.column("ID").zero_padded) == (4, True)
    assert [column.name for column in described.columns if column.is_measure] == ["NETWR", "MENGE"]
    assert described.column("NETWR").type == pa.decimal128(18, 5)
    assert described.column("NETWR").label == "Label of NETWR (currency decimals applied, by ZITEM-WAERK)"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.text("a ß日😀", max_size=8), max_size=6), st.lists(st.integers(1, 4), min_size=1, max_size=4)
)
def test_cells_are_cut_by_utf16_position(cells, widths):
    def fitted(text, width):
        while len(text.encode("utf-16-le")) > 2 * width:
            text = text[:-1]
        return text + " " * (width - len(text.encode("utf-16-le")) // 2)

    rows = [[fitted(text[at:], width) for at, width in enumerate(widths)] for text in cells]
    slots = [(sum(widths[:at]), width) for at, width in enumerate(widths)]
    columns = cut(pa.array(["".join(row).rstrip(" ") for row in rows], pa.string()), slots)
    assert [column.to_pylist() for column in columns] == [
        [row[at].rstrip(" ") for row in rows] for at in range(len(widths))
    ]


def test_the_currency_may_be_in_the_header_table(sap):
    sap.create("EKKO", "MANDT CLNT key, EBELN CHAR 10 key, WAERS CUKY")
    sap.create(
        "EKPO", "MANDT CLNT key, EBELN CHAR 10 key, EBELP NUMC 5 key, NETWR CURR 13.2 currency=EKKO-WAERS"
    )
    for order, currency in (("1", "JPY"), ("2", "EUR")):
        sap.insert("EKKO", EBELN=order, WAERS=currency)
        sap.insert("EKPO", EBELN=order, NETWR="12.00")
    assert read(sap, "EKPO", "NETWR").column("NETWR") == [1200, 12]
    assert read(sap, "EKPO", "EBELN", "NETWR>100").column("EBELN") == ["1"]


def companies(sap, *currencies):
    sap.create("T001", "MANDT CLNT key, BUKRS CHAR 4 key, WAERS CUKY")
    sap.insert("T001", *({"BUKRS": str(at), "WAERS": name} for at, name in enumerate(currencies)))


@pytest.mark.parametrize("field", ["BUKRS", "BWKEY", "WERKS", "VKORG"])
def test_the_currency_is_reached_through_the_company_code(sap, field):
    companies(sap, "EUR", "JPY")
    for table, key, target in [
        ("T001K", "BWKEY", "BUKRS"),
        ("T001W", "WERKS", "BWKEY"),
        ("TVKO", "VKORG", "BUKRS"),
    ]:
        sap.create(table, f"MANDT CLNT key, {key} CHAR 4 key, {target} CHAR 4")
        sap.insert(table, {key: "1", target: "1"})
    sap.create("ZPRICE", f"MANDT CLNT key, {field} CHAR 4 key, STPRS CURR 11.2 currency=T001-WAERS")
    sap.insert("ZPRICE", {field: "1", "STPRS": "12.00"})
    assert read(sap, "ZPRICE").column("STPRS") == [1200]


@pytest.mark.parametrize(("currencies", "amount"), [(("EUR", "", "USD"), 12), (("JPY", "", "JPY"), 1200)])
def test_no_key_is_needed_where_all_currencies_have_the_same_decimals(sap, currencies, amount):
    companies(sap, *currencies)
    sap.create("ZPRICE", "ID CHAR 4 key, STPRS CURR 11.2 currency=T001-WAERS")
    sap.insert("ZPRICE", ID="1", STPRS="12.00")
    assert read(sap, "ZPRICE").column("STPRS") == [amount]


@pytest.mark.parametrize("field", ["ID", "BUKRS"], ids=["no key", "no such company"])
@pytest.mark.parametrize("currencies", [("EUR", "JPY"), ("JPY", "KWD"), ()], ids=str)
def test_an_amount_in_an_unknown_currency_stops_the_run_and_names_a_way_on(sap, lake, field, currencies):
    companies(sap, *currencies)
    sap.create("ZPRICE", f"{field} CHAR 4 key, STPRS CURR 11.2 currency=T001-WAERS")
    sap.insert("ZPRICE", {field: "8"})
    lake.define(sap, "ZPRICE").run()
    sap.insert("ZPRICE", {field: "9", "STPRS": "12.00"})
    assert '`types: {STPRS: "decimal(11,2)"}`' in lake.failure()
    lake.define(sap, "ZPRICE", types={"STPRS": "decimal(11,2)"}).run()
    assert lake.rows("STPRS") == [0, 12]


def test_amounts_are_not_guessed_when_tcurx_is_forbidden(sap):
    sap.create("ZITEM", ITEMS)
    sap.forbidden.add("TCURX")
    with pytest.raises(SourceError, match=r"TCURX.*S_TABU_NAM"):
        read(sap, "ZITEM")


def test_an_overflowed_number_stops_the_run_whatever_bad_values_says(old_sap, lake):
    old_sap.create("ZBIG", "ID CHAR 2 key, MENGE QUAN 7.2")
    old_sap.insert("ZBIG", ID="A", MENGE="-12345.67")
    error = lake.define(old_sap, "ZBIG", bad_values="nullify").failure()
    assert "cut digits off `MENGE`" in error and "ID=A" in error


@pytest.mark.parametrize("datatype", ["RAW 16", "SSTR 20", "LCHR 600"])
def test_what_the_classic_module_would_cut_is_refused_until_dropped(old_sap, datatype):
    old_sap.create("ZCUT", f"ID CHAR 2 key, ODD {datatype}")
    old_sap.insert("ZCUT", ID="A")
    with pytest.raises(DataError, match=r"cut off `ODD`.*drop_columns"):
        read(old_sap, "ZCUT")
    assert read(old_sap, "ZCUT", "ID") == [{"ID": "A"}]


def test_et_data_carries_what_the_classic_rows_cannot(sap):
    sap.create(
        "ZCRM",
        "GUID RAW 16 key, NOTE STRG, MENGE QUAN 7.2, ERDAT DATS, ERZET TIMS, LONG DEC 21.7 domain=TZNTSTMPL",
    )
    guids = [bytes(15) + bytes([number]) for number in range(5)]
    for guid in guids:
        values = {
            "MENGE": "-12345.67",
            "ERDAT": "20250304",
            "ERZET": "101500",
            "LONG": "20250304101500.1234560",
        }
        sap.insert("ZCRM", GUID=guid.hex().upper(), NOTE="a¦b" * 300, **values)
    expected = {
        "NOTE": "a¦b" * 300,
        "MENGE": Decimal("-12345.67"),
        "ERDAT": date(2025, 3, 4),
        "ERZET": "101500",
        "LONG": datetime(2025, 3, 4, 10, 15, 0, 123456, UTC),
    }
    assert read(sap, "ZCRM", page_size=2) == [{"GUID": guid, **expected} for guid in guids]


def test_an_overflow_is_read_again_through_et_data(sap):
    sap.create("ZBIG", "ID CHAR 2 key, MENGE QUAN 7.2")
    sap.insert("ZBIG", {"ID": "A", "MENGE": "-12345.67"}, {"ID": "B", "MENGE": "0.05"})
    assert read(sap, "ZBIG").column("MENGE") == [Decimal("-12345.67"), Decimal("0.05")]


def test_a_system_that_fills_only_et_data_is_not_taken_for_empty(sap):
    sap.create("ZONE", "ID CHAR 2 key")
    sap.insert("ZONE", ID="A")
    sap.fills_data = False
    assert read(sap, "ZONE") == [{"ID": "A"}]


@pytest.mark.parametrize(
    ("field", "value"), [("ERDAT", "20251341"), ("ERDAT", "31.12.24"), ("NETWR", "1x.50")]
)
def test_a_malformed_value_is_named_or_follows_bad_values(sap, lake, field, value):
    sap.create("ZITEM", ITEMS)
    sap.insert("ZITEM", ID="0001", ERDAT="20250101", NETWR="1.00", WAERK="JPY")
    sap.insert("ZITEM", ID="0002", **{field: value})
    error = lake.define(sap, "ZITEM").failure()
    assert field in error and value in error

    result = lake.define(sap, "ZITEM", bad_values="nullify").run()
    assert lake.rows(f"ID {field}") == [
        ("0001", date(2025, 1, 1) if field == "ERDAT" else 100),
        ("0002", None),
    ]
    assert len(result.warnings) == 1


def test_the_seventh_decimal_of_a_time_stamp_is_not_lost(sap, lake):
    sap.create("ZLONG", "ID CHAR 2 key, STAMP DEC 21.7 domain=TZNTSTMPL")
    sap.insert("ZLONG", ID="A", STAMP="20250304080000.1234567")
    lake.define(sap, "ZLONG", incremental="STAMP").run()
    sap.insert("ZLONG", ID="B", STAMP="20250304080000.1234569")
    assert lake.changes() == (1, 0, 0)
    assert [stamp[-16:] for stamp in lake.rows("STAMP")] == ["08:00:00.1234567", "08:00:00.1234569"]
