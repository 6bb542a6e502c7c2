import pytest

from tests.lab import ago
from tests.servers import execute

TWIN = {"type": "twin", "table": "vbak", "mapping": "VBAP-VBELN=VBAK-VBELN", "fields": ["upd_tmstmp"]}


@pytest.fixture
def sap(lab):
    lab.execute(
        f"""
        create table vbak (vbeln varchar(10) primary key, auart text, upd_tmstmp timestamp, erdat date);
        create table vbap (mandt varchar(3), vbeln varchar(10), posnr varchar(6), qty integer, primary key (mandt, vbeln, posnr));
        create table cdhdr (objectclas text, objectid text, changenr varchar(10), udate varchar(8), utime varchar(6));
        create table cdpos (objectclas text, objectid text, changenr varchar(10), tabname text, tabkey text, chngind text);
        insert into vbak values ('70', 'TA', '{ago(days=9)}', null), ('71', 'TA', '{ago(days=8)}', null), ('72', 'RE', '{ago(days=7)}', null);
        insert into vbap select '100', vbeln, column1, 1 from vbak, (values ('000010'), ('000020'), ('000030'));
        insert into cdhdr values ('VERKBELEG', '1', '0000000001', '20200101', '120000');
        insert into cdpos values ('VERKBELEG', '1', '0000000001', 'VBAK', '1001', 'U');
        """
    )
    return lab


def stamp(lab, order):
    lab.execute(f"update vbak set upd_tmstmp = '{ago(seconds=1)}' where vbeln = '{order}'")


def document(lab, number, order, *items, table="VBAP"):
    day, time = ago(seconds=1).replace("-", "").replace(":", "").split()
    lab.execute(f"insert into cdhdr values ('VERKBELEG', '{order}', '{number:010}', '{day}', '{time}')")
    for key in items:
        lab.execute(
            f"insert into cdpos values ('VERKBELEG', '{order}', '{number:010}', '{table}', '{key}', 'U')"
        )


def in_step(lab, table="vbap"):
    return lab.rows(table) == sorted(lab.select(f"select * from {table}"), key=repr)


@pytest.mark.parametrize(("deletes", "deleted"), [(None, 1), ("never", 0)])
def test_items_follow_their_header_and_those_gone_from_it_are_deleted(sap, deletes, deleted):
    sap.define("vbap", incremental=TWIN, deletes=deletes, max_file_size="2 rows")
    sap.run()
    sap.execute(
        "update vbap set qty = 2 where posnr = '000020' and vbeln < '72'; delete from vbap where posnr = '000030' and vbeln < '72'"
    )
    stamp(sap, 70)
    result = sap.run()
    assert (result.updated, result.deleted) == (1, deleted)
    sap.assert_idle()
    assert {d.key["vbeln"] for d in sap.project.verify("vbap").examples if d.kind == "changed"} == {"71"}


def test_a_header_that_loses_all_its_items_is_noticed(sap):
    sap.define("vbap", incremental=TWIN)
    sap.run()
    sap.execute("delete from vbap where vbeln = '70'")
    stamp(sap, 70)
    assert sap.run().deleted == 3


def test_appended_items_come_once_for_each_change_of_their_header(sap):
    sap.define("vbap", incremental=TWIN, mode="append")
    sap.run()
    sap.assert_idle()
    sap.execute(
        "insert into vbak values ('73', 'TA', null, null); insert into vbap values ('100', '73', '000010', 1)"
    )
    sap.run()
    sap.assert_idle()
    assert in_step(sap)


def test_a_twin_filter_narrows_the_items_and_any_of_its_fields_counts(sap):
    sap.define(
        "vbap", incremental=TWIN | {"filter": "auart=TA", "fields": ["upd_tmstmp", "erdat"]}, deletes="always"
    )
    assert sap.run().inserted == 6
    sap.define("vbap", deletes=None)
    sap.execute("update vbap set qty = 2; update vbak set erdat = '2020-01-01' where vbeln != '71'")
    assert {order for order, qty in sap.run() and sap.rows("vbap", "vbeln", "qty") if qty == 2} >= {"70"}
    assert sap.frame("vbap").height == 6


def test_a_twinjoin_brings_the_headers_columns(sap):
    sap.define("vbap", incremental=TWIN, join=[{"table": "vbak", "mapping": "VBAP-VBELN=VBAK-VBELN"}])
    sap.run()
    sap.execute("update vbak set auart = 'KE' where vbeln = '70'")
    stamp(sap, 70)
    assert sap.run().updated == 3
    assert sap.rows("vbap", "auart").count(("KE",)) == 3


def test_a_twins_watermark_can_be_set(sap):
    sap.define("vbap", incremental=TWIN)
    sap.project.watermark("vbap").set(ago(days=7, hours=1))
    assert sap.run().inserted == 3


@pytest.mark.parametrize("via", ["cdhdr", "cdpos"])
def test_change_documents_name_updates_inserts_and_deletes(sap, via):
    sap.define("vbap", incremental={"type": "change_documents", "object_class": "VERKBELEG", "via": via})
    sap.run()
    sap.execute(
        "update vbap set qty = 2 where vbeln = '72' and posnr = '000010'; delete from vbap where vbeln = '71' and posnr = '000010';"
        "insert into vbap values ('100', '74', '000010', 1)"
    )
    for number in (2, 3, 4):
        document(sap, number, 72, "10072        000010")
    document(sap, 5, 71, "10071        000010")
    document(sap, 6, 74, "10074        000010")
    document(sap, 7, 73, "10073        000010")
    result = sap.run()
    assert (result.read, result.inserted, result.updated, result.deleted) == (2, 1, 1, 1)
    sap.assert_idle()
    assert in_step(sap)


def test_a_document_without_items_reads_its_whole_object(sap):
    sap.define("vbap", incremental={"type": "change_documents", "object_class": "VERKBELEG"})
    sap.run()
    sap.execute("delete from vbap where vbeln = '70'; insert into vbap values ('100', '75', '000010', 1)")
    document(sap, 2, 70, "10070", table="VBAK")
    document(sap, 3, 75)
    sap.run()
    assert in_step(sap)


@pytest.mark.parametrize("form", ["guid", "cut off", "unknown guid"])
def test_keys_too_long_for_tabkey(sap, form):
    sap.execute(
        "create table long (a varchar(60), b varchar(40), v integer, primary key (a, b));"
        "create table cdpos_uid (keyguid text, tabkey text); insert into long values ('a', 'b', 1), ('a', 'c', 1), ('z', 'z', 1)"
    )
    sap.define("long", incremental={"type": "change_documents", "object_class": "VERKBELEG", "via": "cdpos"})
    sap.run()
    key, guid = f"{'a':60}b", "0A" * 16
    sap.execute("update long set v = 2 where b = 'b'")
    if form == "guid":
        sap.execute(f"insert into cdpos_uid values ('{guid}', '{key}')")
    document(sap, 2, "a", key[:70] if form == "cut off" else guid, table="LONG")
    assert sap.run().read == {"guid": 1, "cut off": 2, "unknown guid": 3}[form]
    assert in_step(sap, "long")


def test_an_item_that_is_deleted_and_comes_back_the_same_arrives_again(sap):
    sap.define("vbap", incremental=TWIN)
    sap.run()
    for change in (
        "select 1",
        "delete from vbap where rowid = 1",
        "insert into vbap values ('100', '70', '000010', 1)",
    ):
        sap.execute(change)
        stamp(sap, 70)
        sap.run()
        assert in_step(sap)


@pytest.mark.parametrize("keys", [{"mode": "append"}, {"key": "mandt", "measures": {"qty": "sum"}}])
def test_the_unchanged_items_of_an_old_header_do_not_count_again(sap, keys):
    sap.define("vbap", incremental=TWIN | {"overlap": "0s"}, **keys)
    sap.run()
    for order in (71, 70):
        sap.execute(f"update vbak set upd_tmstmp = '{ago(days=order - 69)}' where vbeln = '{order}'")
        sap.execute(f"insert into vbap values ('100', '{order}', '000040', 1)")
        sap.run()
    assert sap.frame("vbap")["qty"].sum() == 11


@pytest.mark.parametrize(("header", "item"), [("char", "varchar"), ("varchar", "char")])
def test_blank_padded_keys_find_their_twins(lab, postgres_url, header, item):
    execute(
        postgres_url,
        f"create table h (id {header}(10) primary key, at timestamp); insert into h values ('A1', '2024-01-01')",
        f"create table i (id {item}(10), n int, v int, primary key (id, n)); insert into i values ('A1', 1, 1), ('A1', 2, 1)",
    )
    lab.settings["sources"]["erp"] = postgres_url
    lab.define("i", incremental={"type": "twin", "table": "h", "mapping": "i-id=h-id", "fields": ["at"]})
    lab.run()
    execute(postgres_url, "update h set at = localtimestamp; update i set v = 2; delete from i where n = 2")
    lab.run()
    assert lab.rows("i", "n", "v") == [(1, 2)]


@pytest.mark.parametrize("event", ["set", "repair"])
def test_appended_items_are_still_known_after_their_hashes_were_dropped(lab, event):
    lab.execute(
        f"create table h (doc integer, at timestamp); insert into h values (1, '{ago(days=9)}'), (2, '{ago(days=1)}');"
        "create table t (doc integer, item integer); insert into t values (1, 10), (2, 10)"
    )
    lab.define("t", incremental={"type": "twin", "table": "h", "mapping": "t-doc=h-doc", "fields": ["at"]})
    lab.run()
    lab.execute("insert into t values (2, 20)")
    if event == "set":
        lab.project.watermark("t").set(ago(days=2))
    else:
        lab.project.verify("t", repair=True)
    lab.run()
    lab.execute(f"insert into t values (1, 20); update h set at = '{ago(minutes=1)}' where doc = 1")
    lab.run()
    assert lab.rows("t") == [(1, 10), (1, 20), (2, 10), (2, 20)]


@pytest.fixture
def prices(lab):
    lab.execute(
        f"create table h (doc integer, at timestamp); insert into h values (1, '{ago(days=9)}'), (2, '{ago(days=1)}');"
        "create table t (id integer primary key, doc integer, material text, price integer);"
        "insert into t values (1, 1, 'm', 9), (2, 2, 'm', 5), (3, 2, 'n', 1)"
    )
    lab.define("t", incremental={"type": "twin", "table": "h", "mapping": "t-doc=h-doc", "fields": ["at"]})
    return lab


def test_an_item_that_goes_does_not_take_along_a_group_that_others_have(prices):
    prices.define("t", key="material", measures={"price": "max"})
    prices.run()
    prices.execute(f"delete from t where id = 2; update h set at = '{ago(minutes=1)}' where doc = 2")
    prices.run()
    assert prices.rows("t", "material", "price") == [("m", 9), ("n", 1)]


def test_appended_items_need_their_mapped_column(prices):
    prices.define("t", mode="append", drop_columns=["doc"])
    assert "`doc` is needed" in prices.refusal("t")


def test_idle_runs_divert_no_item_again(prices):
    prices.execute("update t set price = 'x' where id = 3")
    prices.define("t", bad_values="divert")
    for _ in range(3):
        prices.run()
    assert len(prices.project.table("t").errors()) == 1


@pytest.mark.parametrize("moving", ["", ";upd_tmstmp<=[TODAY]"])
def test_items_leave_and_enter_the_twins_filter_with_their_header(sap, moving):
    sap.define("vbap", incremental=TWIN | {"filter": f"auart=TA{moving}"})
    sap.run()
    for kind, orders in (("RE", {"71"}), ("TA", {"70", "71"})):
        sap.execute(f"update vbak set auart = '{kind}' where vbeln = '70'")
        stamp(sap, 70)
        sap.run()
        sap.assert_idle()
        assert set(sap.frame("vbap")["vbeln"]) == orders
    sap.assert_log_replays("vbap")


def test_items_stay_when_a_date_function_leaves_their_header_behind(sap):
    sap.execute("update vbak set erdat = date('now')")
    sap.define("vbap", incremental=TWIN | {"filter": "erdat>=[ADDDAY([TODAY], -7)]"})
    sap.run()
    sap.execute("update vbak set erdat = '2020-01-01' where vbeln = '70'")
    stamp(sap, 70)
    assert (sap.run().deleted, sap.run(full=True).deleted) == (0, 0)


@pytest.mark.parametrize("mend", ["comparison", "full", "repair"])
def test_every_check_agrees_on_a_header_that_left_the_filter_unstamped(sap, mend):
    deletes = "always" if mend == "comparison" else None
    sap.define("vbap", incremental=TWIN | {"filter": "auart=TA"}, deletes=deletes)
    sap.run()
    sap.execute("update vbak set auart = 'RE' where vbeln = '70'")
    assert sap.project.verify("vbap", repair=mend == "repair").extra == 3
    sap.run(full=mend == "full")
    assert set(sap.frame("vbap")["vbeln"]) == {"71"}
    assert sap.project.verify("vbap").extra == 0
