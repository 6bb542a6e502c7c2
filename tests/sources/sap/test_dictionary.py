"""Discovery and the data model."""

import pytest

from lakemark.errors import SourceError
from tests.sources.sap.harness import read, source
from tests.sources.sap.simulator.olap import Query
from tests.sources.sap.simulator.warehouse import Warehouse

ACTIVE = {"AS4LOCAL": "A"}
TABLES = {
    "VBAK": "Sales Document: Header",
    "VBAP": "Sales Document: Item",
    "VBEP": "Schedule lines",
    "KNA1": "Customers",
    "T005": "",
}
FOREIGN_KEYS = [
    ("VBAP", "VBELN", "VBAK"),
    ("VBEP", "VBELN", "VBAP"),
    ("VBAK", "KUNNR", "KNA1"),
    ("KNA1", "LAND1", "T005"),
    ("VBAPVB", "VBELN", "VBAK"),
]


@pytest.fixture
def dictionary(any_sap):
    sap = any_sap
    sap.create("DD02L", "TABNAME CHAR 30 key, AS4LOCAL CHAR 1 key, TABCLASS CHAR 8")
    sap.create("DD02T", "TABNAME CHAR 30 key, DDLANGUAGE LANG key, AS4LOCAL CHAR 1 key, DDTEXT CHAR 60")
    field = "TABNAME CHAR 30 key, FIELDNAME CHAR 30 key, AS4LOCAL CHAR 1 key"
    sap.create("DD03L", f"{field}, POSITION NUMC 4 key, KEYFLAG CHAR 1")
    sap.create("DD08L", f"{field}, CHECKTABLE CHAR 30")
    sap.create("DD05S", f"{field}, PRIMPOS NUMC 4 key, FORTABLE CHAR 30, FORKEY CHAR 30")
    for name, text in (TABLES | {"VBAPVB": "Sales structure"}).items():
        sap.create(name, "MANDT CLNT key")
        sap.insert("DD02L", TABNAME=name, TABCLASS="TRANSP" if name in TABLES else "INTTAB", **ACTIVE)
        for language in "ED" if text else "":
            sap.insert(
                "DD02T",
                TABNAME=name,
                DDLANGUAGE=language,
                DDTEXT=text if language == "E" else "Beleg",
                **ACTIVE,
            )
    for table, column, parent in FOREIGN_KEYS:
        sap.insert("DD08L", TABNAME=table, FIELDNAME=column, CHECKTABLE=parent, **ACTIVE)
        for place, (holder, name) in enumerate((("SYST", "MANDT"), (table, column)), 1):
            sap.insert(
                "DD05S",
                TABNAME=table,
                FIELDNAME=column,
                PRIMPOS=f"000{place}",
                FORTABLE=holder,
                FORKEY=name,
                **ACTIVE,
            )
        for place, name in enumerate(("MANDT", ".INCLUDE", column), 1):
            sap.insert("DD03L", TABNAME=parent, FIELDNAME=name, POSITION=f"000{place}", KEYFLAG="X", **ACTIVE)
    return sap


def names(sap, pattern, kind=None):
    return [each.name for each in source(sap).objects(pattern, kind, None)]


def test_tables_are_suggested_by_prefix_wildcard_or_description(dictionary):
    assert names(dictionary, "vba") == ["VBAK", "VBAP"]
    assert names(dictionary, "V*P") == ["VBAP", "VBEP"]
    assert names(dictionary, "sales document") == ["VBAK", "VBAP"]
    assert names(dictionary, None) == sorted(TABLES)
    assert names(dictionary, "x' OR 1 = '1") == []
    assert source(dictionary).objects("KNA", None, None)[0].label == "Customers"


def test_other_kinds_are_suggested(sap):
    bw = Warehouse(sap)
    bw.cube("0SD_C03", "0PLANT CHAR 4 key")
    bw.adso("SALES", "DOC CHAR 4 key")
    sap.olap.queries["0SD_C03/SALES"] = Query([], [], [])
    sap.create("TFDIR", "FUNCNAME CHAR 30 key, FMODE CHAR 1")
    sap.insert(
        "TFDIR",
        {"FUNCNAME": "BAPI_USER_GETLIST", "FMODE": "R"},
        {"FUNCNAME": "BAPI_USER_LOCAL"},
        {"FUNCNAME": "BAPIXUSER", "FMODE": "R"},
    )
    assert names(sap, "sales", "infoprovider") == ["SALES", "0SD_C03"]
    assert names(sap, "sal", "bex") == names(sap, "report", "bex") == ["0SD_C03/SALES"]
    assert names(sap, "bapi_user", "function") == ["BAPI_USER_GETLIST"]


@pytest.mark.parametrize(
    ("depth", "links"),
    [
        (1, {"VBAK-KUNNR": 1, "VBAP-VBELN": 1}),
        (5, {"VBAK-KUNNR": 1, "VBAP-VBELN": 1, "KNA1-LAND1": 2, "VBEP-VBELN": 2}),
    ],
)
def test_foreign_keys_are_followed_both_ways_to_the_depth(dictionary, depth, links):
    rows = read(dictionary, "vbak", kind="data_model", depth=depth)
    assert {row["constraint"]: row["depth"] for row in rows} == links
    assert [tuple(row.values()) for row in rows if row["table"] == "VBAK"] == [
        ("VBAK", None, "KNA1", "MANDT", "VBAK-KUNNR", 1, 1),
        ("VBAK", "KUNNR", "KNA1", "KUNNR", "VBAK-KUNNR", 2, 1),
    ]


def test_the_data_model_is_a_sync_like_any_other(dictionary, lake):
    assert lake.define(dictionary, "VBAK", kind="data_model").changes() == (4, 0, 0)
    assert [each.name for each in lake.project.discover("sap", "KNA")] == ["KNA1"]
    assert lake.project.describe("sap", "KNA1").key == ("MANDT",)
    assert lake.project.preview("t", rows=3).num_rows == 3


def test_a_table_is_found_by_its_name_without_access_to_the_directory(dictionary):
    dictionary.forbidden.add("DD02L")
    assert names(dictionary, "vbak") == ["VBAK"]
    with pytest.raises(SourceError, match="NOT_AUTHORIZED"):
        names(dictionary, "vba")
