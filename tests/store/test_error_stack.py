import pyarrow as pa
import pytest

import lakemark


@pytest.fixture
def plan(lab):
    (lab.folder / "in").mkdir()
    lab.settings["sources"]["drop"] = {"type": "files", "path": "in"}
    lab.define(
        "plan",
        source="drop",
        object="*.csv",
        key="id",
        bad_values="divert",
        types={"amount": "int"},
        columns={"twice": "amount * 2"},
    )
    lab.drop = lambda name, *lines: (lab.folder / "in" / name).write_text(
        "\n".join(["id,amount", *lines, ""])
    )
    lab.drop("a.csv", "1,10", "2,oops", "3,30", "2,21")
    lab.run()
    return lab


def edited(rows, index, **values):
    records = rows.to_pylist()
    records[index] |= values
    return pa.Table.from_pylist(records, rows.schema)


def test_a_rejected_record_keeps_its_position_and_holds_back_its_key(plan):
    plan.drop("b.csv", "2,22", "4,40")
    result = plan.run()
    assert "1 record(s) went to the error stack" in result.warnings[0]
    assert plan.rows("plan") == [(1, 10, 20), (3, 30, 60), (4, 40, 80)]
    stack = plan.project.table("plan").errors()
    assert stack["_position"].to_pylist() == ["a.csv:3", "a.csv:5", "b.csv:2"]
    assert stack["amount"].to_pylist() == ["oops", "21", "22"]
    assert ["waits" in reason for reason in stack["_reason"].to_pylist()] == [False, True, True]
    assert plan.project.status()[0].diverted == 3


@pytest.mark.parametrize(("how", "expected"), [("overwrite", 21), ("sum", 41)])
def test_corrected_records_load_in_order_and_only_once(plan, how, expected):
    plan.define("plan", measures={"amount": how})
    plan.run(full=True)
    table = plan.project.table("plan")
    corrected = edited(table.errors(), 0, amount="20")
    table.correct(corrected)
    assert (2, expected, 42) in plan.rows("plan")
    assert len(table.errors()) == 0
    with pytest.raises(lakemark.DataError, match="loaded already"):
        table.correct(corrected)


def test_a_record_that_is_still_bad_stays_and_one_can_be_discarded(plan):
    table = plan.project.table("plan")
    table.correct(edited(table.errors(), 0, amount="still bad"))
    assert table.errors().select(["_position", "amount"]).to_pydict() == {
        "_position": ["a.csv:3", "a.csv:5"],
        "amount": ["still bad", "21"],
    }
    table.correct(edited(table.errors(), 0, _reason="discard")[:1])
    assert (2, 21, 42) in plan.rows("plan")


def test_a_rollback_takes_its_entries_off_the_stack(plan):
    plan.drop("b.csv", "5,bad", "6,60")
    request = plan.run().request
    plan.project.table("plan").rollback(request)
    assert plan.project.table("plan").errors()["_position"].to_pylist() == ["a.csv:3", "a.csv:5"]


@pytest.mark.parametrize("incremental", [None, "n"])
def test_a_database_row_is_diverted_once_and_does_not_count_as_deleted(lab, incremental):
    lab.execute(
        "create table t (id integer primary key, n integer, day date); insert into t values (1, 1, '2024-01-01'), (2, 2, '2024-01-02')"
    )
    lab.define("t", incremental=incremental, bad_values="divert", deletes="always")
    lab.run()
    lab.execute("update t set day = '2024-02-30', n = 3 where id = 2")
    lab.run()
    lab.assert_idle()
    assert lab.project.table("t").errors()["day"].to_pylist() == ["2024-02-30"]
    assert lab.rows("t", "id", "n") == [(1, 1), (2, 2)]


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_a_file_that_is_sent_again_replaces_its_records_on_the_stack(plan, mode):
    plan.define("plan", mode=mode)
    plan.run(full=True)
    plan.drop("a.csv", "1,10", "2,20", "3,30")
    plan.run()
    assert len(plan.project.table("plan").errors()) == 0
    assert plan.rows("plan", "id", "amount") == [(1, 10), (2, 20), (3, 30)]


def test_records_wait_by_a_computed_key_and_an_empty_key_is_diverted(plan):
    plan.define("other", source="drop", object="o.txt", key="code", columns={"code": "upper(k)"})
    plan.define("other", bad_values="divert", types={"v": "int"})
    (plan.folder / "in/o.txt").write_text("k,v\na,x\nA,5\n,6\nb,7\n")
    plan.run("other")
    table = plan.project.table("other")
    assert table.errors()["_reason"].to_pylist()[::2] == ["`v` is no int", "the key `code` is empty"]
    table.correct(edited(table.errors(), 0, v="1"))
    assert plan.rows("other", "code", "v") == [("A", 5), ("B", 7)]


def test_a_correction_that_could_be_in_the_files_own_spelling_is_refused(plan):
    plan.define(
        "de", source="drop", object="de.txt", key="k", bad_values="divert", types={"v": "decimal(9,3)"}
    )
    (plan.folder / "in/de.txt").write_text("k;v\na;1.234,56\nb;viel\n")
    plan.run("de")
    table = plan.project.table("de")
    with pytest.raises(lakemark.DataError, match="thousands mark"):
        table.correct(edited(table.errors(), 0, v="1.500"))


def test_a_bad_row_that_only_a_comparison_finds_reaches_the_stack(lab):
    lab.execute(
        "create table t (id integer primary key, v integer, day date); insert into t values (1, 1, '2024-06-01')"
    )
    lab.define("t", incremental="day", bad_values="divert", deletes="always")
    lab.run()
    lab.execute("insert into t values (2, 'bad', '2020-01-01')")
    assert lab.project.verify("t").missing == 1
    lab.run()
    lab.assert_idle()
    assert lab.project.table("t").errors()["v"].to_pylist() == ["bad"]
    assert lab.project.verify("t").equal


def test_a_key_waits_behind_the_stack_whatever_bad_values_says_now(plan):
    plan.define("plan", bad_values="fail")
    plan.drop("b.csv", "2,22")
    plan.run()
    assert plan.project.table("plan").errors()["amount"].to_pylist() == ["oops", "21", "22"]
