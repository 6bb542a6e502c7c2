"""What holds for every database."""

import pickle
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest

from lakemark.errors import LakemarkError, PassingFault, SourceError
from lakemark.selection.relations import Joined, Relation
from lakemark.selection.tree import NOTHING, Compare, In, IsNull, Like, Not, Read, Within, any_of, beyond


@pytest.fixture
def orders(database):
    zoneless = "datetime" if database.url.startswith("mysql") else "timestamp"
    database.execute(
        "CREATE TABLE head (doc varchar(10) PRIMARY KEY, note varchar(40), day date)",
        "CREATE TABLE t (id integer PRIMARY KEY, doc varchar(10), note varchar(40), amount decimal(15,2),"
        f" changed {zoneless}, FOREIGN KEY (doc) REFERENCES head (doc))",
        "INSERT INTO head VALUES ('A', 'first', '2025-01-01'), ('B', 'second', '2025-02-01')",
        "INSERT INTO t VALUES (1, 'A', 'it''s', 19.95, '2025-01-01 10:00:00'),"
        " (2, 'A', '50%_[!]', -3, '2025-01-02 10:00:00'), (3, 'B', '50 of', NULL, NULL),"
        " (4, NULL, '', 0, NULL)",
    )
    return database


def test_values_arrive_in_their_declared_types(orders):
    assert orders.table(where=lambda c: Compare(c("id"), "=", 1)).to_pylist() == [
        {"id": 1, "doc": "A", "note": "it's", "amount": Decimal("19.95"), "changed": datetime(2025, 1, 1, 10)}
    ]
    described = orders.open().describe(Relation("T"))
    assert (described.key, described.column("doc").length) == (("id",), 10)
    assert "id" in described.indexed


def test_predicates_select_the_right_rows(orders):
    cases = [
        (lambda c: Compare(c("note"), "=", "it's"), [1]),
        (lambda c: Compare(c("note"), "=", "\\' OR 1=1 -- %s :x"), []),
        (lambda c: Compare(c("amount"), "<", Decimal("-2.5")), [2]),
        (lambda c: Compare(c("amount"), "!=", "19.95"), [2, 4]),
        (lambda c: Compare(c("changed"), ">=", datetime(2025, 1, 2, 10)), [2]),
        (lambda c: Compare(c("changed"), "<", "2025-01-02"), [1]),
        (lambda c: Not(Compare(c("changed"), ">=", datetime(2025, 1, 2))), [1]),
        (lambda c: any_of(IsNull(c("doc")), IsNull(c("amount"))), [3, 4]),
        (lambda c: Like(c("note"), ("50%_[!", "")), [2]),
        (lambda c: Like(c("id"), ("", "3")), [3]),
        (lambda c: Not(Like(c("doc"), ("A", ""))), [3]),
        (lambda c: In((c("id"),), tuple((n,) for n in range(3, 25_000))), [3, 4]),
        (lambda c: In((c("doc"), c("id")), (("A", 2), ("B", 1), ("B", 3))), [2, 3]),
        (lambda c: In((c("doc"), c("changed")), (("A", datetime(2025, 1, 1, 10)),)), [1]),
        (lambda c: In((c("id"),), ()), []),
        (lambda c: beyond((c("doc"), c("id")), ">=", ("A", 2)), [2, 3]),
        (lambda c: NOTHING, []),
    ]
    assert [orders.ids(where) for where, _ in cases] == [expected for _, expected in cases]


def test_semi_join(orders):
    _, heads = orders.read("head", lambda c: Compare(c("day"), ">", date(2025, 1, 15)))
    docs = Read(heads.relation, heads.columns[:1], heads.where)
    assert orders.ids(lambda c: Within((c("doc"),), docs)) == [3]


def test_join_prefixes_clashing_names(orders):
    relation = Relation("t", joins=(Joined("head", (("DOC", "doc"),)),))
    rows = orders.table(relation, lambda c: Compare(c("head_note"), "=", "second")).to_pylist()
    assert [(row["id"], row["note"], row["day"]) for row in rows] == [(3, "50 of", date(2025, 2, 1))]
    assert orders.open().describe(relation).key == ("id",)


def test_query_with_variables(orders):
    query = (
        "SELECT id, amount, changed FROM t WHERE note LIKE '%s%' AND id > 0-%low% AND doc = %doc%; -- done"
    )
    table = orders.table(Relation(query=query, variables=(("low", 0), ("doc", "A"))))
    assert table["id"].to_pylist() == [1]
    assert str(table["amount"][0]) == "19.95"
    assert table["changed"].type == pa.timestamp("us")
    negative = Relation(query="SELECT id FROM t WHERE id = 1-%n% -- why", variables=(("n", -2),))
    assert orders.values(negative) == [3]


def test_expression(orders):
    session, read = orders.read()
    column = session.describe_expression(read.relation, "coalesce(changed, changed)")
    assert column.type == pa.timestamp("us")
    [batch] = session.reader(Read(read.relation, (column,), Compare(column, ">", datetime(2025, 1, 2))))()
    assert batch[0].to_pylist() == [datetime(2025, 1, 2, 10)]


def test_order_limit_and_page_size(orders):
    session, read = orders.read(session=orders.open(page_size=2))
    batches = session.reader(
        Read(read.relation, read.columns, order_by=read.columns[:1], descending=True, limit=3)
    )
    assert [batch["id"].to_pylist() for batch in batches()] == [[4, 3], [2]]


def test_reader_can_be_pickled(orders):
    session, read = orders.read()
    assert sum(map(len, pickle.loads(pickle.dumps(session.reader(read)))())) == 4


def test_an_abandoned_read_does_not_spoil_the_next(orders):
    session, read = orders.read(session=orders.open(page_size=1))
    batches = session.reader(read)()
    next(batches)
    assert sum(map(len, session.reader(read)())) == 4
    batches.close()
    assert sum(map(len, session.reader(read)())) == 4


def test_objects(orders):
    orders.execute("CREATE VIEW heads AS SELECT * FROM head")
    found = orders.source().objects("HE", None, None)
    assert [(each.name, each.kind) for each in found][:2] == [("head", "table"), ("heads", "view")]
    assert orders.table("heads").schema.field("day").type == pa.date32()


def test_data_model(orders):
    orders.execute("CREATE TABLE text_line (id integer, FOREIGN KEY (id) REFERENCES t (id))")

    def links(depth):
        rows = orders.table("head", session=orders.open(kind="data_model", depth=depth)).to_pylist()
        return [
            (r["table"], r["column"], r["referenced_table"], r["referenced_column"], r["depth"]) for r in rows
        ]

    assert links(1) == [("t", "doc", "head", "doc", 1)]
    assert links(5) == [("t", "doc", "head", "doc", 1), ("text_line", "id", "t", "id", 2)]


def test_wrong_names_are_explained(orders):
    with pytest.raises(SourceError, match=r"no table or view named `haed`.*Did you mean `head`"):
        orders.read("haed")
    with pytest.raises(LakemarkError, match="nope") as failure:
        orders.read(Relation(query="SELECT nope FROM t"))
    assert "\n" not in str(failure.value)


def test_a_query_cannot_write(orders):
    with pytest.raises(LakemarkError):
        orders.table(Relation(query="DELETE FROM t RETURNING id"))
    assert orders.execute("SELECT count(*) FROM t") == [(4,)]


@pytest.mark.parametrize(
    ("name", "sleep", "sleepers"),
    [
        ("postgres", "pg_sleep(20)::text", "pg_stat_activity WHERE wait_event = 'PgSleep'"),
        ("mariadb", "sleep(20)", "information_schema.processlist WHERE state = 'User sleep'"),
    ],
    ids=["postgres", "mariadb"],
)
def test_closing_a_session_stops_its_readers(request, name, sleep, sleepers):
    database = request.getfixturevalue(name)
    database.execute("CREATE TABLE t AS SELECT 1 AS id UNION SELECT 2")
    session, read = database.read(Relation(query=f"SELECT id, {sleep} AS slow FROM t GROUP BY id"))
    reader = session.reader(read)
    with ThreadPoolExecutor(1) as thread:
        reading = thread.submit(lambda: list(reader()))
        while wait([reading], 0.01).not_done and not database.execute(f"SELECT 1 FROM {sleepers}"):
            pass
        session.close()
        assert isinstance(reading.exception(), PassingFault)


def test_any_text_survives_as_a_value_and_as_a_literal(database):
    signs = [
        "\\",
        "\\N",
        "n",
        "'",
        '"',
        "`",
        "\t",
        "\n",
        "\r",
        "%",
        "%s",
        ":a",
        "?",
        "--",
        "#",
        ";",
        "$$",
        "ü",
        "😀",
    ]
    random = Random(1)
    texts = ["".join(random.choices(signs, k=random.randrange(8))) + f"{n}." for n in range(60)]
    texts += [text[::-1] for text in texts]
    database.execute("CREATE TABLE t (id integer, v varchar(40))")
    marks = "?, ?" if database.url.startswith("sqlite") else "%s, %s"
    with closing(database.connect()) as connection:
        connection.cursor().executemany(f"INSERT INTO t VALUES ({marks})", list(enumerate(texts)))
    session = database.open()
    found = database.table("t", lambda c: In((c("v"),), tuple((text,) for text in texts)), session)
    assert found.sort_by("id")["v"].to_pylist() == texts
