"""Small files that are read together give what they give one by one."""

from decimal import Decimal

import pytest

from lakemark.sources.files import bundles, source

HEADER = "id;amount;note\n"
FIRST = HEADER + "1;1,5;a\n2;2,5;b\n"


def put(drop, *contents, ending="csv", **sync):
    for number, content in enumerate(contents):
        drop.put(f"{number}.{ending}", content)
    return drop.define(object=f"*.{ending}", **sync)


@pytest.mark.parametrize("kept_bytes", [2**20, -1])
def test_rows_keep_their_file_and_line(drop, monkeypatch, kept_bytes):
    monkeypatch.setattr(source, "_KEPT_BYTES", kept_bytes)
    monkeypatch.delattr(bundles._BundleReader, "_singly")
    rows = ['1;1,5;"two\nlines"\n2;2,5;\n', "", "3;3,5;c\r\n\r\n4;oops;d", "5;5,5;e\n6;6,5;f\n"]
    put(drop, *(f"Title\n{HEADER}{each}" for each in rows), bad_values="divert", filter="id!=5").run()
    assert drop.rows("id", "_file") == [(1, "0.csv"), (2, "0.csv"), (3, "2.csv"), (6, "3.csv")]
    assert drop.project.table("target").errors()["_position"].to_pylist() == ["2.csv:5"]


def test_files_are_surveyed_once_for_a_bundle(drop, monkeypatch):
    surveyed, original = [], source.survey_file
    monkeypatch.setattr(
        source, "survey_file", lambda *a, **k: surveyed.append(a[1].path) or original(*a, **k)
    )
    put(drop, *(f'{{"id": {n % 3}, "v": {n}}}' for n in range(6)), ending="jsonl", key=["id"]).run()
    assert (surveyed, drop.values("v")) == (["0.jsonl"], [3, 4, 5])


@pytest.mark.parametrize("label", ["Total", ""])
def test_each_file_may_end_with_its_own_totals(drop, label):
    result = put(drop, FIRST, f"{HEADER}3;3,5;c\n4;4,5;d\n{label};8,0;\n", HEADER + "5;5,5;e\n").run()
    assert drop.values("id") == [1, 2, 3, 4, 5]
    assert "1.csv ends with a row of totals on line 4" in result.warnings[0]


def test_each_file_may_have_its_own_decimal_mark(drop):
    put(drop, HEADER + "1;1,5;\n2;1.000;\n", HEADER + "3;1.5;\n4;1.000;\n").run()
    assert drop.values("amount") == [Decimal("1.5"), 1000, Decimal("1.5"), 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + '3;3,5;"cut', "1.csv ends inside a quoted value of line 2"),
        (HEADER + "3;3,5", "1.csv has 2 values on line 2"),
        (HEADER + "3;3,5;4,00638E+12\n", "1.csv holds `4,00638E+12` on line 2"),
        (HEADER + "3;n/a;c\n", "line 2 of 1.csv"),
        ("", "1.csv is empty"),
    ],
)
def test_a_fault_is_named_with_its_own_file_and_line(drop, content, message):
    assert message in put(drop, FIRST, content, HEADER + '4;4,5;3"\n').fail()
