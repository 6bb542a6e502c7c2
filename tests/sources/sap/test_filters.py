from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lakemark.errors import ConfigError
from lakemark.selection.arrow import rows_where
from lakemark.selection.relations import Relation
from lakemark.selection.tree import And, Compare, In, IsNull, Like, Not, Or, Read
from tests.sources.sap.harness import read, session

VALUES = {
    "MANDT": ["100", "200"],
    "CODE": ["", "A", "A_", "A'B", "ABC", "ABCD", "B%"],
    "ERDAT": [date(2024, 12, 31), date(2025, 1, 1), date(2025, 6, 1)],
    "COUNT": [-1, 0, 3, 300],
    "NETWR": [Decimal(text) for text in ("-5", "0", "1.2", "1.205", "12", "1200", "1200.5", "9999999")],
    "STAMP": [datetime(2025, 1, 1, 8, 0, 0, micro, UTC) for micro in (0, 1)],
}


@pytest.fixture
def items(sap):
    sap.create(
        "ZITEM",
        "MANDT CLNT key, ID NUMC 4 key, CODE CHAR 3, ERDAT DATS, COUNT INT1, "
        "NETWR CURR 7.2 currency=ZITEM-WAERK, WAERK CUKY, STAMP DEC 15 domain=TZNTSTMPS, "
        "MATNR CHAR 40 exit=MATN1, NOTE STRG",
    )
    for n in range(24):
        sap.insert(
            "ZITEM",
            ID=f"{n:04}",
            CODE=[None, "", "A", "A_", "AB", "A'B", "ABC", "B%"][n % 8],
            ERDAT=["00000000", "", None, "20250101", "20250102"][n % 5],
            COUNT=[0, 3, 255, None][n % 4],
            NETWR=["12.00", "-5.00", "0.00", "12.05"][n // 6],
            WAERK=["EUR", "JPY", "KWD"][n % 3],
            STAMP=["0", "20250101080000", "20250101080001"][n // 8],
            MATNR=f"{n:018}",
            NOTE=f"note {n}",
        )
    return sap


def predicates(described):
    def leaves(name):
        column, value = described.column(name), st.sampled_from(VALUES[name])
        return st.one_of(
            st.builds(Compare, st.just(column), st.sampled_from(["=", "!=", "<", "<=", ">", ">="]), value),
            st.builds(In, st.just((column,)), st.lists(st.tuples(value), min_size=1, max_size=3).map(tuple)),
            st.just(IsNull(column)),
        )

    triples = st.tuples(*(st.sampled_from(VALUES[name]) for name in ("MANDT", "CODE", "ERDAT")))
    leaf = st.one_of(
        *map(leaves, VALUES),
        st.builds(
            Like,
            st.just(described.column("CODE")),
            st.sampled_from([("A", ""), ("A_", ""), ("", "%"), ("", ""), ("ABCD", "")]),
        ),
        st.builds(
            In,
            st.just(tuple(map(described.column, ("MANDT", "CODE", "ERDAT")))),
            st.lists(triples, max_size=3).map(tuple),
        ),
    )
    pairs = lambda inner: st.tuples(inner, inner)  # noqa: E731
    return st.recursive(
        leaf,
        lambda inner: st.builds(Not, inner) | st.builds(And, pairs(inner)) | st.builds(Or, pairs(inner)),
        max_leaves=4,
    )


def test_sap_selects_the_rows_that_the_predicate_means(items, native):
    with session(native, "ZITEM", resource_check="never") as opened:
        described = opened.describe(Relation("ZITEM"))
        everything = pa.Table.from_batches(opened.reader(Read(described.relation, described.columns))())

        @settings(derandomize=True, max_examples=250, deadline=None, suppress_health_check=list(HealthCheck))
        @given(predicates(described))
        def agrees(where):
            batches = opened.reader(Read(described.relation, (described.column("ID"),), where))()
            assert [value for batch in batches for value in batch["ID"].to_pylist()] == rows_where(
                everything, where
            )["ID"].to_pylist()

        agrees()


@pytest.mark.parametrize(
    ("text", "ids", "pushed"),
    [
        ("ID=3:4", [3, 4], "ID >= '0003' AND ID <= '0004'"),
        ("MATNR=7", [7], "MATNR = '000000000000000007'"),
        ("CODE='A'''*;ID<9", [5], "CODE LIKE 'A''%'"),
        ("ERDAT>2025-01-01;ID<9", [4], "ERDAT > '20250101'"),
        ("NOTE=note 11;ID>3", [11], "ID > '0003'"),
    ],
)
def test_filters_are_pushed_down_in_stored_spelling(items, text, ids, pushed):
    assert list(map(int, read(items, "ZITEM", "ID", text).column("ID"))) == ids
    assert pushed in items.conditions("ZITEM")[0]


def test_a_long_filter_is_wrapped_between_words(items):
    assert len(read(items, "ZITEM", "ID", "MATNR=" + ",".join(map(str, range(10, 60))))) == 14
    lines = [row["TEXT"] for row in items.reads("ZITEM")[0]["OPTIONS"]]
    assert len(lines) > 10 and max(map(len, lines)) <= 72


def test_a_value_longer_than_a_line_is_refused(sap):
    sap.create("ZLONG", "ID CHAR 2 key, TEXT CHAR 200")
    with pytest.raises(ConfigError, match="at most 70 characters"):
        read(sap, "ZLONG", where="TEXT=" + "x" * 71)


def test_the_default_client_is_learnt_from_the_table(items):
    assert len(read(items.source | {"client": None}, "ZITEM", "ID", "MANDT=100")) == 24
    assert read(items.source | {"client": None}, "ZITEM", "ID", "MANDT=200") == []


def test_dropped_columns_are_never_asked_for_and_plan_shows_the_call(items, lake):
    lake.define(items, "ZITEM", drop_columns=["CODE", "NOTE"], filter="ID<5")
    assert "ID < '0005'" in str(lake.project.plan("t"))
    assert lake.changes() == (5, 0, 0)
    assert not {"CODE", "NOTE"} & {
        row["FIELDNAME"] for call in items.reads("ZITEM") for row in call["FIELDS"]
    }
