from decimal import Decimal

import pytest

from lakemark.errors import ConfigError, DataError, SourceError
from tests.sources.sap.harness import read
from tests.sources.sap.simulator.olap import Query

NAME = "0SD_C03/SALES"
PAGING = {"paging": True, "member_limit": 4}


@pytest.fixture
def query(sap):
    facts = [
        {
            "0CALDAY": f"2025030{day}",
            "0PLANT": plant,
            "0MATERIAL": f"M] {day * 3 + at}",
            "REVENUE": f"{day}.25",
        }
        for day in range(1, 5)
        for at, plant in enumerate(("#", "N1", "N2"))
    ]
    facts[0] |= {"REBATE": "-1.5"}
    sap.create("RSZCOMPDIR", "COMPUID CHAR 25 key, OBJVERS CHAR 1 key, COMPID CHAR 30")
    sap.create("RSZELTXREF", "SELTUID CHAR 25 key, OBJVERS CHAR 1 key, TELTUID CHAR 25 key")
    sap.create(
        "RSZRANGE", "ELTUID CHAR 25 key, OBJVERS CHAR 1 key, ENUM NUMC 5 key, IOBJNM CHAR 30, OPT CHAR 2"
    )
    sap.insert("RSZCOMPDIR", COMPUID="QUERY", OBJVERS="A", COMPID="SALES")
    for parent, child in (("QUERY", "SHEET"), ("SHEET", "CONDITION")):
        sap.insert("RSZELTXREF", SELTUID=parent, OBJVERS="A", TELTUID=child)
    sap.insert("RSZRANGE", ELTUID="CONDITION", OBJVERS="A", ENUM="00001", IOBJNM="1CONDITION", OPT="GT")
    variables = {"ZDAY": "0CALDAY", "0PLANT": "0PLANT"}
    sap.olap.queries[NAME] = Query(
        ["0CALDAY", "0PLANT", "0MATERIAL"], ["REVENUE", "REBATE"], facts, variables
    )
    return sap.olap.queries[NAME]


def in_order(rows):
    return sorted(rows, key=lambda row: row["0MATERIAL"])


def test_a_query_gives_keys_texts_and_exact_values(query, either_transport):
    rows = read(either_transport, "sales", kind="bex")
    assert len(rows) == 12
    assert rows[0] == {
        "0CALDAY": "20250301",
        "0CALDAY_TEXT": "Text 20250301",
        "0PLANT": "#",
        "0PLANT_TEXT": "Text #",
        "0MATERIAL": "M] 3",
        "0MATERIAL_TEXT": "Text M] 3",
        "REVENUE": Decimal("1.25"),
        "REBATE": Decimal("-1.5"),
    }
    assert rows[1]["REBATE"] is None


@pytest.mark.parametrize(
    ("text", "count", "clause"),
    [
        ("ZDAY=2025-03-02:20250303", 6, "[ZDAY] INCLUDING [0CALDAY].[20250302]:[0CALDAY].[20250303]"),
        ("ZDAY>=20250304;0PLANT=N1", 1, "[ZDAY] INCLUDING >= [0CALDAY].[20250304]"),
        ("0PLANT_VARIABLE=N1,N2", 8, "[0PLANT] INCLUDING [0PLANT].[N1] [0PLANT] INCLUDING [0PLANT].[N2]"),
        ("0PLANT_VARIABLE!=N1;REVENUE>4", 2, "[0PLANT] EXCLUDING [0PLANT].[N1]"),
    ],
)
def test_a_filter_fills_variables_and_narrows_the_result(sap, query, either_transport, text, count, clause):
    assert len(read(either_transport, NAME, where=text, kind="bex")) == count
    assert sap.olap.statements[-1].endswith(f"SAP VARIABLES {clause}")


@pytest.mark.parametrize("text", ["ZDAY=2025*", "ZDAY=20250301;ZDAY=20250302"])
def test_what_a_variable_cannot_take_is_refused(sap, query, text):
    with pytest.raises(ConfigError, match="variable `ZDAY`"):
        read(sap, NAME, where=text, kind="bex")


def test_an_error_of_the_query_is_reported(query, either_transport):
    query.mandatory = ("ZDAY",)
    with pytest.raises(SourceError, match="Specify a value for variable ZDAY"):
        read(either_transport, NAME, kind="bex")
    with pytest.raises(ConfigError, match="released for external access"):
        read(either_transport, "0SD_C03/SALE", kind="bex")


@pytest.mark.parametrize("limit", [3, 4, 11])
def test_pages_add_up_to_the_unpaged_result(sap, query, either_transport, limit):
    whole = read(either_transport, NAME, kind="bex")
    sap.olap.most_cells, query.unlisted = 16, ("N2", "20250304")
    with pytest.raises(SourceError, match="too many cells"):
        read(either_transport, NAME, kind="bex")
    paged = read(either_transport, NAME, kind="bex", bex={"paging": True, "member_limit": limit})
    assert in_order(paged) == in_order(whole)
    assert not any("[0MATERIAL].[M" in statement for statement in sap.olap.statements)


@pytest.mark.parametrize("most_cells", [100, 8])
def test_pages_that_do_not_add_up_stop_the_run(sap, query, most_cells):
    del query.facts[4:6], query.facts[:2]
    sap.olap.most_cells, query.share = most_cells, "REVENUE"
    with pytest.raises(DataError, match=r"do not add up.*paging: false"):
        read(sap, NAME, kind="bex", bex=PAGING)


def test_a_top_n_of_more_rows_than_two_pages_is_not_paged(sap, query):
    query.top = 10
    sap.insert("RSZRANGE", ELTUID="CONDITION", OBJVERS="A", ENUM="00002", IOBJNM="1CONDITION", OPT="TC")
    assert len(read(sap, NAME, kind="bex")) == 10
    with pytest.raises(ConfigError, match=r"top-n.*paging: false"):
        read(sap, NAME, kind="bex", bex=PAGING)
    sap.forbidden.add("RSZRANGE")
    with pytest.raises(SourceError, match="needs the definition"):
        read(sap, NAME, kind="bex", bex=PAGING)


def test_paging_says_so_when_no_characteristic_is_coarse_enough(sap, query):
    rows = read(sap, NAME, kind="bex", bex={"paging": True, "member_limit": 2})
    assert len(rows) == 12 and "read in one piece" in rows.notices[0]


def test_a_sync_totals_over_dropped_characteristics(sap, query, lake):
    lake.define(sap, NAME, kind="bex", drop_columns=["0CALDAY", "0MATERIAL"], filter="ZDAY<=20250302").run()
    assert lake.rows("0PLANT REVENUE") == [(plant, Decimal("3.5")) for plant in ("#", "N1", "N2")]
    assert "ZDAY" not in lake.project.table("t").schema.names
    del query.facts[::3]
    lake.run()
    assert lake.rows("0PLANT") == ["N1", "N2"]
