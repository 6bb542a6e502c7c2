import io
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from lakemark.sources.files.formats import excel


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_cells_and_typed_in_text_share_a_column(drop):
    header = [None, "id", "centre", "amount", "day", "at"]
    rows = [
        [],
        [None, "Plan 2024"],
        header,
        [None, 1, "00815", 1.234, date(2024, 12, 31), datetime(2024, 1, 1, 8, 30)],
        [],
        header,
        [None, 2, 4711, "1.234,50-", "02.01.2024", datetime(2024, 1, 2)],
        [None, 3, 1.5, 0.1 + 0.2, None, None],
    ]
    drop.load("a.xlsx", workbook(Notes=[["Read me"]], Plan=rows))
    assert drop.rows("id", "centre", "amount", "day", "at") == [
        (1, "00815", Decimal("1.234"), date(2024, 12, 31), datetime(2024, 1, 1, 8, 30)),
        (2, "4711", Decimal("-1234.5"), date(2024, 1, 2), datetime(2024, 1, 2)),
        (3, "1.5", Decimal("0.3"), None, None),
    ]


def test_a_number_shown_with_leading_zeros_keeps_them(drop):
    book = openpyxl.load_workbook(
        io.BytesIO(workbook(S=[[], [None, "id", "zip"], [None, 1, 815], [None, 2, 4711]]))
    )
    book["S"]["C3"].number_format = "00000"
    book.save(content := io.BytesIO())
    assert drop.load("a.xlsx", content.getvalue()).values("zip") == ["00815", "4711"]


def test_a_date_that_has_lost_its_format_is_read_unless_days_count_from_1904(drop):
    content = workbook(S=[["id", "day"], [1, 45657]])
    assert drop.load("a.xlsx", content, types={"day": "date"}).values("day") == [date(2024, 12, 31)]
    book = openpyxl.load_workbook(io.BytesIO(content))
    book.epoch = CALENDAR_MAC_1904
    book.save(old := io.BytesIO())
    assert "no date" in drop.refuse("b.xlsx", old.getvalue(), types={"day": "date"})


def test_a_merged_label_belongs_to_each_row_and_a_merged_number_is_in_doubt(drop):
    rows = [["plant", "id", "amount"], ["North", 1, 5], [None, 2], [None, 3, 7]]
    book = openpyxl.load_workbook(io.BytesIO(workbook(S=rows)))
    book["S"].merge_cells("A2:A3")
    book.save(labels := io.BytesIO())
    assert drop.load("a.xlsx", labels.getvalue()).values("plant") == ["North", "North", None]
    book["S"].merge_cells("C2:C3")
    book.save(numbers := io.BytesIO())
    assert "merged over row 3" in drop.refuse("b.xlsx", numbers.getvalue())


def test_an_error_cell_is_reported_with_its_row(drop):
    error = drop.refuse("a.xlsx", workbook(S=[[], ["id", "amount"], [1, 1.5], [], [2, "#DIV/0!"]]))
    assert all(part in error for part in ("a.xlsx", "line 5", "#DIV/0!"))


def test_a_formula_without_a_result_is_not_taken_for_empty(drop):
    content = workbook(Data=[["id", "v"], [1, 2]], Sums=[["id", "total"], [1, "=1+1"]])
    assert "formula in cell B2" in drop.refuse("a.xlsx", content, format={"sheet": "Sums"})
    assert drop.load("a.xlsx", content, format={"sheet": "Data"}).values("v") == [2]


@pytest.mark.parametrize("sheet", ["feb", 2])
def test_the_same_table_on_two_sheets_needs_a_choice(drop, sheet):
    content = workbook(Jan=[["id", "v"], [1, "a"]], Feb=[["id", "v"], [2, "b"]])
    assert "format.sheet" in drop.refuse("a.xlsx", content)
    assert "Did you mean `Feb`" in drop.refuse("a.xlsx", content, format={"sheet": "Febr"})
    assert drop.load("a.xlsx", content, format={"sheet": sheet}).values("id") == [2]


def test_the_sheet_with_the_key_is_read_and_other_tables_are_named(drop):
    content = workbook(Rates=[["currency", "rate"], ["USD", 1.1]], Plan=[["id", "v"], [1, "a"]])
    [warning] = drop.put("a.xlsx", content).define(object="a.xlsx", key=["id"]).run().warnings
    assert "Rates" in warning
    assert drop.values("v") == ["a"]


def test_a_stray_value_far_from_the_table_is_refused_and_a_stray_format_is_not(drop):
    book = openpyxl.load_workbook(io.BytesIO(workbook(S=[["id"], [1]])))
    book["S"]["ZZ50000"].number_format = "0.0"
    book.save(formatted := io.BytesIO())
    assert drop.load("a.xlsx", formatted.getvalue()).values("id") == [1]
    book["S"]["ZZ50000"] = 1
    book.save(stray := io.BytesIO())
    assert "column 702 and row 50,000" in drop.refuse("b.xlsx", stray.getvalue())


def test_cut_off_and_oversized_workbooks_are_refused(drop, monkeypatch):
    content = workbook(S=[["id"], [1]])
    assert "not a whole workbook" in drop.refuse("a.xlsx", content[:-100])
    monkeypatch.setattr(excel, "MAX_UNPACKED_BYTES", 1000)
    assert "unpacks to more than" in drop.refuse("a.xlsx", content)
