"""What other Delta readers see, and what other writers may do to a table."""

import json
import shutil
import struct
import zlib

import polars as pl
import pytest
from deltalake import DeltaTable, Field, write_deltalake


@pytest.fixture
def lab(lab):
    lab.execute("create table t (id integer primary key, note text)")
    lab.define("t", incremental="id")
    grow(lab)
    grow(lab)
    return lab


def grow(lab):
    lab.execute("insert into t (note) values ('a')")
    assert lab.run().inserted == 1


def test_comments_properties_and_a_cleaned_log_disturb_no_run(lab):
    delta = DeltaTable(lab.lake / "t")
    delta.alter.set_table_description("Orders")
    delta.alter.set_column_metadata("note", {"comment": "Free text"})
    delta.alter.set_table_properties(
        {f"delta.{what}RetentionDuration": "interval 0 seconds" for what in ("setTransaction", "log")}
    )
    delta.create_checkpoint()
    delta.cleanup_metadata()
    assert not (lab.lake / f"t/_delta_log/{0:020}.json").exists()
    grow(lab)
    assert DeltaTable(lab.lake / "t").schema().fields[1].metadata == {"comment": "Free text"}


def test_the_change_data_feed_can_be_read(lab):
    DeltaTable(lab.lake / "t").alter.set_table_properties({"delta.enableChangeDataFeed": "true"})
    grow(lab)
    feed = pl.DataFrame(DeltaTable(lab.lake / "t").load_cdf(starting_version=3).read_all())
    assert feed["_change_type"].replace_strict({"insert": 1, "delete": -1}).sum() == 1


def test_rows_deleted_by_a_deletion_vector_are_noticed_and_come_back(lab):
    DeltaTable(lab.lake / "t").alter.set_table_properties({"delta.enableDeletionVectors": "true"})
    log = lab.lake / "t/_delta_log"
    [added] = [line for line in (log / f"{1:020}.json").read_text().splitlines() if '"add"' in line]
    added = json.loads(added)["add"]
    # A 64-bit Roaring bitmap that holds row 0, in the file that the all-zero UUID names.
    bitmap = struct.pack("<IQIIIHHIH", 1681511377, 1, 0, 12346, 1, 0, 0, 16, 0)
    (lab.lake / "t/deletion_vector_00000000-0000-0000-0000-000000000000.bin").write_bytes(
        b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    )
    vector = {
        "storageType": "u",
        "pathOrInlineDv": "0" * 20,
        "offset": 1,
        "sizeInBytes": 34,
        "cardinality": 1,
    }
    actions = [
        {"commitInfo": {"operation": "DELETE"}},
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": added | {"deletionVector": vector}},
    ]
    (log / f"{3:020}.json").write_text("\n".join(map(json.dumps, actions)))
    assert lab.rows("t", "id") == [(2,)]
    assert "changed or restored by another program" in lab.refusal("t")
    lab.run(full=True)
    assert lab.rows("t", "id") == [(1,), (2,)]


def test_a_partitioned_table_is_not_taken_over(lab):
    rows = lab.frame("t").to_arrow()
    shutil.rmtree(lab.lake)
    write_deltalake(lab.lake / "t", rows, partition_by=["note"])
    assert "partitioned by note" in lab.refusal("t", full=True)


@pytest.mark.parametrize(
    "meddle",
    [lambda log: log.restore(0), lambda log: log.alter.add_columns(Field("remark", "string"))],
    ids=["restored", "widened"],
)
def test_a_changed_change_log_is_made_whole_by_an_idle_run(lab, meddle):
    meddle(DeltaTable(lab.lake / "t__changelog"))
    lab.assert_idle()
    assert lab.log("t", "id") == [("N", 1), ("N", 2)]


def test_a_compacted_change_log_survives_a_later_vacuum(lab):
    DeltaTable(lab.lake / "t__changelog").optimize.compact()
    lab.assert_idle()
    DeltaTable(lab.lake / "t__changelog").vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert lab.query("select id from t__changelog order by id") == [(1,), (2,)]
    assert lab.log("t", "id") == [("N", 1), ("N", 2)]


@pytest.mark.parametrize("table", ["t", "t__changelog"])
def test_history_survives_compaction_with_a_vacuum_at_once(lab, table):
    delta = DeltaTable(lab.lake / table)
    delta.optimize.z_order(["note"])
    assert delta.vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(Exception, match="lakemark maintain"):
        lab.query(f"from {table}")
    grow(lab)
    assert lab.query("select _request, id from t__changelog order by id") == [(2, 1), (4, 2), (6, 3)]
    assert lab.project.table("t").read(as_of=2).read_all()["id"].to_pylist() == [1]


def test_a_query_reads_no_folder_that_the_lakes_name_matches_as_a_pattern(lab):
    lab.settings["lake"] = "lak[e]"
    shutil.copytree(lab.lake, lab.folder / "lak[e]")
    assert lab.query("select count(*) from t") == [(2,)]
