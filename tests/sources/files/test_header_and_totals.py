"""No record is taken for a title, a header or a total, and none of those for a record."""

import pytest

from tests.sources.files.test_workbooks import workbook


@pytest.fixture(params=["csv", "xlsx"])
def file_of(request):
    def file_of(text):
        rows = [[cell or None for cell in line.split(",")] for line in text.splitlines()]
        return ("a.csv", text) if request.param == "csv" else ("a.xlsx", workbook(S=rows))

    return file_of


@pytest.mark.parametrize(
    "text",
    [
        "name,city,,\nAnna,Bonn,,\nBob,Ulm,,\nCy,Rom,vip,old\n",
        ",name,city\na,Anna,Bonn\nb,Bob,Ulm\nc,Cy,Rom\n",
        "name,n,,,\nAnna,1,,,\nBob,2,a,b,c\nCy,3,,,\n",
        "Report,Sales,\nname,n,city\nAnna,1,Bonn\nBob,2,Ulm\nCy,3,Rom\n",
        "Report,Sales,\n,,\nname,team,city\nAnna,a,Bonn\nBob,b,Ulm\nCy,c,Rom\n",
        ",Plan,Plan\nname,q1,q2\nAnna,1,2\nBob,3,4\nCy,5,6\n",
        "Staff,North,\nname,n,note\nAnna,5,\nBob,6,\nCy,7,late\n",
        "Staff,\nname,city\nAnna,Bonn\nBob,Ulm\nCy,Rom\n",
    ],
)
def test_the_header_is_found(drop, file_of, text):
    assert drop.load(*file_of(text)).rows("name") == [("Anna",), ("Bob",), ("Cy",)]


@pytest.mark.parametrize(
    "text",
    [
        "name,city,\nAnna,Bonn,call back\nBob,Ulm,\n",
        "name,city,,\nAnna,Bonn,vip,old\nBob,Ulm,,\n",
        "name,,city\nAnna,a,Bonn\nBob,b,Ulm\n",
        "name,,city\n,,\nAnna,a,Bonn\nBob,b,Ulm\n",
        "name,,\nAnna,vip,old\nBob,,\n",
        ",name\na,Anna\nb,Bob\n",
    ],
)
@pytest.mark.parametrize("cure", [{"format": {"skip_rows": 0}}, {"key": ["name"]}])
def test_a_header_that_may_be_a_title_has_to_be_settled(drop, file_of, text, cure):
    assert "`format: {skip_rows: 0}` for the first" in drop.refuse(*file_of(text))
    assert drop.load(*file_of(text), **cure).rows("name") == [("Anna",), ("Bob",)]


def test_a_title_and_a_header_are_an_empty_table(drop):
    assert drop.load("a.csv", "Staff\nname,city\n").columns == ["name", "city", "_file"]


def test_names_may_end_with_a_colon(drop):
    drop.load("a.csv", "name:,city:\nAnna,Bonn\nBob,Ulm\n")
    assert drop.rows(drop.columns[0]) == [("Anna",), ("Bob",)]


RECORDS = "ref,day,text,amount\nA,2024-01-01,invoice,50.00\nB,2024-01-02,invoice,50.00\n"


@pytest.mark.parametrize(
    "end",
    [
        "Total,,,100.00\n,,,\nPrinted by Anna,,,\nPage:,1,,\n",
        ",,,100.00\n,,,\nPrinted by Anna,,,\n",
        "Grand Total,,,100.01\n",
        ",00.00.0000,,99.99\n",
        ",,Total sales,100.00\n",
    ],
)
def test_totals_and_their_footer_are_left_out(drop, file_of, end):
    assert drop.load(*file_of(RECORDS + end)).rows("ref", "amount") == [("A", 50), ("B", 50)]


@pytest.mark.parametrize(
    "end", [",2024-01-03,cash deposit,100.00\n", "Total,2024-01-03,fuel,70.00\n", "C,,,\n"]
)
def test_a_last_record_stays(drop, file_of, end):
    assert len(drop.load(*file_of(RECORDS + end)).rows("ref")) == 3


@pytest.mark.parametrize(
    "text",
    [
        RECORDS + ",,cash deposit,100.00\n",
        RECORDS + "Total,2024-01-03,fuel,100.00\n",
        RECORDS + "Total 2024,,,100.00\n",
        RECORDS + ",,,100.00\nC,,,\n",
        "ref,n\nA,10\nB,20\nGrand Total,45\n",
        "ref,n\nA,10\nB,20\n,\nTotal,45\n",
        "ref,n\nA,10\nB,20\nTotal,30\nAverage,15\n",
        "ref,n\nTotal,30\nA,10\nB,20\n",
        "ref,id,n\nShell,1,10\nAral,2,20\nTotal,3,7\n",
    ],
)
def test_what_may_be_totals_stops_the_run(drop, file_of, text):
    assert "totals" in drop.refuse(*file_of(text))


def test_labelled_totals_stop_a_large_file(drop, small_blocks):
    assert "totals on line 202" in drop.refuse("a.csv", "ref,n\n" + "A,2\n" * 200 + "Total,400\n")


@pytest.mark.parametrize(("totals", "count"), [(True, 2), (False, 3)])
def test_a_key_settles_a_last_row_that_is_in_doubt(drop, totals, count):
    content = "ref,n\nA,10.50\nB,20.00\nGrand Total,99.00\n"
    assert "`format: {totals: true}`" in drop.refuse("a.csv", content)
    assert drop.define(object="a.csv", format={"totals": totals}).run().inserted == count


def test_a_file_without_the_stated_totals_loses_no_record(drop):
    drop.put("a.csv", "ref,n\nA,10.50\nB,20.00\nC,30.50\n")
    assert drop.define(object="a.csv", format={"totals": True}).run().inserted == 3
