import pickle
import time
from decimal import Decimal

import pytest

from lakemark.config.sources import FilesConfig
from lakemark.config.sync import SyncConfig
from lakemark.lake.local_storage import LocalStorage
from lakemark.selection.relations import Relation
from lakemark.selection.tree import Read
from lakemark.sources.files import reading
from lakemark.sources.files.source import FilesSource
from lakemark.sources.protocol import Memory


def test_files_load_oldest_first_then_by_name(drop):
    drop.put("a.csv", "id,v\n1,newest\n", modified=300)
    drop.put("c.csv", "id,v\n1,c\n2,c\n", modified=200)
    drop.put("b.csv", "id,v\n1,b\n2,b\n3,first\n3,last\n", modified=200)
    drop.define(object="*.csv", key=["id"]).run()
    assert drop.values("v") == ["newest", "c", "last"]


def test_late_tied_and_rewritten_files_load_once(drop):
    drop.put("b.csv", "id,v\n1,old\n", modified=200).define(object="*.csv").run()
    drop.put("a.csv", "id,v\n2,a\n", modified=100).put("c.csv", "id,v\n3,c\n", modified=200)
    drop.put("b.csv", "id,v\n1,new\n", modified=200)
    assert drop.run().read == 3
    assert drop.run().read == 0
    assert drop.rows("id", "v", "_file") == [(1, "new", "b.csv"), (2, "a", "a.csv"), (3, "c", "c.csv")]


def test_a_touched_file_is_not_summed_again_and_earlier_content_is(drop):
    drop.load("a.csv", "id,n\n1,5\n", key=["id"], measures={"n": "sum"})
    assert drop.put("a.csv", "id,n\n1,5\n").run().read == 0
    drop.put("a.csv", "id,n\n1,7\n").run()
    drop.put("a.csv", "id,n\n1,5\n").run()
    assert drop.values("n") == [17]


def test_an_idle_run_opens_no_file(drop, monkeypatch):
    drop.load("a.csv", "id\n1\n")
    drop.put("a.csv", "id\n1\n").run()
    opened, original = [], LocalStorage.open
    monkeypatch.setattr(LocalStorage, "open", lambda self, path: opened.append(path) or original(self, path))
    assert drop.run().read == 0
    assert "a.csv" not in opened


def test_pointing_the_sync_at_another_file_keeps_the_rows(drop):
    drop.load("plan.csv", "id,v\n1,a\n2,b\n", key=["id"])
    drop.load("update.csv", "id,v\n2,B\n3,c\n", key=["id"])
    assert drop.define(object="plan.csv", key=["id"]).run().read == 0
    assert drop.values("v") == ["a", "B", "c"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*", ["A.CSV", "plan [1].csv"]),
        ("?.csv", ["A.CSV"]),
        ("plan [1].csv", ["plan [1].csv"]),
        ("./2024/*.csv", ["2024/b.csv"]),
        ("**/[bc].csv", ["2024/01/c.csv", "2024/b.csv"]),
    ],
)
def test_patterns_pass_over_locks_and_unfinished_files(drop, pattern, expected):
    for name in ("A.CSV", "plan [1].csv", "2024/b.csv", "2024/01/c.csv"):
        drop.put(name, "id\n1\n")
    for name in ("~$a.xlsx", ".~lock.a.csv#", "b.csv.part", "_SUCCESS", "2024/.b.csv", ".trash/b.csv"):
        drop.put(name, b"\xff")
    drop.define(object=pattern).run()
    assert [name for (name,) in drop.rows("_file")] == expected


def test_a_pattern_that_never_matched_fails_and_a_cleared_folder_does_not(drop):
    error = drop.put("plan.csv", "id\n1\n").define(object="plam*.csv").fail()
    assert "plam*.csv" in error
    assert "Did you mean `plan.csv`" in error
    drop.define(object="plan*.csv").run()
    (drop.incoming / "plan.csv").unlink()
    assert drop.run().read == 0
    assert drop.values("id") == [1]
    assert "No file" in drop.define(object="plam*.csv").fail()


def test_a_pattern_stays_inside_the_folder(drop):
    (outside := drop.folder / "outside.csv").write_text("id\n1\n")
    for pattern in ("../outside.csv", str(outside)):
        assert "leads out of" in drop.define(object=pattern).fail()


def test_a_name_that_is_not_utf8_is_blamed_and_not_the_content(drop):
    assert "Rename it" in drop.put("M\udce4rz.csv", "id\n1\n").define(object="*.csv").fail()


def test_a_capped_run_stops_between_files(drop):
    drop.put("a.csv", "id\n1\n2\n").put("b.csv", "id\n3\n").define(object="*.csv", max_rows_per_run=2)
    assert [drop.run().read for _ in range(3)] == [2, 1, 0]


def test_a_young_file_waits(drop):
    drop.put("old.csv", "id\n1\n").put("young.csv", 'id\n"2', modified=time.time())
    drop.define(object="*.csv", format={"min_age": "5m"}).run()
    assert drop.values("id") == [1]
    drop.put("young.csv", "id\n2\n").run()
    assert drop.values("id") == [1, 2]


def test_a_snapshot_is_not_published_while_a_file_waits(drop):
    drop.put("a.csv", "id\n1\n").put("b.csv", "id\n2\n")
    drop.define(object="*.csv", format={"min_age": "5m"}, mode="snapshot").run()
    assert "not ready" in drop.put("b.csv", "id\n3\n", modified=time.time()).fail()
    assert drop.values("id") == [1, 2]


def test_a_snapshot_is_all_the_files_there_are(drop):
    drop.put("a.csv", "id\n1\n").put("b.csv", "id\n2\n").define(object="*.csv", mode="snapshot").run()
    (drop.incoming / "a.csv").unlink()
    drop.put("c.csv", "id\n3\n").run()
    assert drop.values("id") == [2, 3]


def test_a_file_that_changes_while_it_is_read_loads_nothing(drop, monkeypatch):
    drop.load("a.csv", "id\n1\n")
    original = reading.rows_where

    def write_meanwhile(batch, where):
        drop.put("a.csv", "id\n1\n2\n3\n")
        return original(batch, where)

    with monkeypatch.context() as patch:
        patch.setattr(reading, "rows_where", write_meanwhile)
        assert "a.csv changed while it was read" in drop.put("a.csv", "id\n1\n2\n").fail()
    assert drop.values("id") == [1]
    drop.run()
    assert drop.values("id") == [1, 2, 3]


def test_a_filter_compares_typed_values_and_keeps_line_numbers(drop):
    content = "id;amount;day\n1;9,50;31.12.2023\n2;1.000,00;31.12.2023\n3;20,00;02.01.2024\n"
    drop.load("a.csv", content, filter="amount>10;day<2024-01-01")
    assert drop.values("id") == [2]
    assert "line 5" in drop.put("a.csv", content + "4;n/a;01.01.2023\n").fail()
    assert "line 5" in drop.define(object="a.csv", filter="amount=20,1000").fail()


def test_discovery_lists_files_and_their_columns(drop):
    project = drop.put("Plan.csv", "id,v\n1,a\n").put("x.csv", "id\n1\n").define(object="x.csv").project
    assert [found.name for found in project.discover("erp", "pl")] == ["Plan.csv"]
    assert [column.name for column in project.describe("erp", "Plan.csv").columns] == ["id", "v"]


def test_a_rolled_back_file_loads_again(drop):
    drop.load("a.csv", "id,v\n1,a\n", key=["id"])
    drop.put("a.csv", "id,v\n1,b\n").run()
    table = drop.project.table("target")
    table.rollback([request for request in table.requests() if request.kind == "load"][-1].request)
    assert drop.values("v") == ["a"]
    drop.run()
    assert drop.values("v") == ["b"]


def test_a_reader_can_be_sent_to_another_process(drop):
    drop.put("a.csv", "id;v\n1;1,5\n")
    source = FilesSource(FilesConfig(path="incoming"), drop.folder)
    with source.open(SyncConfig(source="erp", object="a.csv"), Memory()) as session:
        description = session.describe(Relation("a.csv"))
        [part] = session.delta(Read(description.relation, description.columns), {}).parts
    [batch] = pickle.loads(pickle.dumps(part.reader))()
    assert batch.to_pylist() == [{"id": 1, "v": Decimal("1.5")}]


def test_a_new_formula_does_not_bring_back_what_an_archived_file_overwrote(drop):
    drop.put("a.csv", "id,v\n1,old\n").put("b.csv", "id,v\n1,new\n").define(object="*.csv", key=["id"]).run()
    (drop.incoming / "b.csv").unlink()
    drop.define(object="*.csv", key=["id"], columns={"c": "1"}).run()
    assert drop.values("v") == ["new"]


def test_a_longer_file_of_differences_is_not_added_again(drop):
    sync = {"key": ["id"], "measures": {"n": "overwrite"}, "record_mode": "m"}
    drop.load("a.csv", "id,n,m\n1,10,A\n", **sync)
    assert "summed twice" in drop.refuse("a.csv", "id,n,m\n1,10,A\n2,5,A\n", **sync)
