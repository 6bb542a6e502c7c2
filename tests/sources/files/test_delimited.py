import csv
import gzip
import io
import random
import zipfile
from datetime import date
from decimal import Decimal

import pytest

from lakemark.errors import ConfigError
from lakemark.sources.files.formats import blocks, delimited, lines

CLEAN = "id,centre,amount,day\n1,00815,1234.56,2024-12-31\n2,04711,-42.50,2024-01-02\n"
HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)
ROWS = [
    (1, "00815", Decimal("1234.56"), date(2024, 12, 31)),
    (2, "04711", Decimal("-42.5"), date(2024, 1, 2)),
]
EXPORTS = {
    "german": "\ufeffPlan, 2024\n\nid;centre;amount;day\n"
    "1;00815;1.234,56;31.12.2024\n;;;\n2;04711;42,50-;2.1.2024",
    "american": 'id,centre,amount,day\r\n1,00815,"1,234.56",12/31/2024\r\n2,04711,(42.50),1/2/2024\r\n',
    "sap list": "Plan\n-------------------\n|id|centre|  amount|day       |\n|------------------|\n"
    "| 1|00815 |1.234,56 |31.12.2024|\n| 2|04711 |   42,50-|02.01.2024|\n-------------------\n",
    "tabs": CLEAN.replace(",", "\t"),
    "old mac": CLEAN.replace("\n", "\r"),
    "stated separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "spaces": CLEAN.replace(",", ", ").replace("00815", '"00815"') + "  \n",
    "title and groups": "Plan,,,\n,,,\nKeys,,Values,\n" + CLEAN,
    "export details": "# Exported: today\nUser:,me,\n" + CLEAN,
    "separator after each record": HEADER + (FIRST + SECOND).replace("\n", ",\n"),
    "header repeated": HEADER + FIRST + "\ufeff" + HEADER + SECOND,
    "totals": CLEAN + "Total,,1192.06,\n",
}


@pytest.mark.parametrize("content", EXPORTS.values(), ids=EXPORTS)
def test_exports_load_like_a_clean_file(drop, content):
    drop.load("a.csv", content)
    assert drop.columns == ["id", "centre", "amount", "day", "_file"]
    assert drop.rows("id", "centre", "amount", "day") == ROWS


def test_format_keys_override_the_guesses(drop):
    content = "id~name\nid~name\n1~Jörg\n".encode("utf-16")
    drop.load("a.txt", content, format={"separator": "~", "skip_rows": 1, "encoding": "utf-16"})
    assert drop.rows("id", "name") == [(1, "Jörg")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + '3,"008', "inside a quoted value of line 4"),
        (CLEAN + '3,1,2.5,"a\n4,1,2.5,b\n', "inside a quoted value of line 4"),
        (CLEAN + "3,008", "2 values on line 4"),
        (CLEAN + "3,008,1,5,2024-01-01\n", "5 values on line 4"),
        (CLEAN + '3,"a,1.5,\n4,3" nail,1.5,\n', "stray quote in the record on line 4"),
        (CLEAN + "Total,,1.00,\n", "row of totals"),
        ((CLEAN + "3,ö,1.5,\n").encode("cp1252"), "not UTF-8 text, on line 4"),
        (CLEAN.encode("utf-16"), "format.encoding"),
        (FIRST + SECOND, "no header"),
        (FIRST + SECOND + CLEAN, "records above its header"),
        ("", "is empty"),
    ],
)
def test_a_broken_file_leaves_the_table_as_it_was(drop, content, message):
    drop.load("a.csv", CLEAN, mode="snapshot")
    error = drop.put("a.csv", content).fail()
    assert "a.csv" in error
    assert message in error
    assert drop.rows("id", "centre", "amount", "day") == ROWS


def test_rows_between_tabs_may_leave_out_their_empty_end(drop):
    drop.load("a.txt", "id\tamount\tnote\n1\t1,5\n2\t2,5\n3\t3,5\tlate\n4\t4,5\n")
    assert drop.rows("id", "note") == [(1, None), (2, None), (3, "late"), (4, None)]
    assert drop.values("amount")[0] == Decimal("1.5")


@pytest.mark.parametrize(
    ("rows", "message"),
    [("2\tfirst\nsecond\tx\n", "line break"), ("2\n", "format.short_rows"), ("2\tcu", "cut off")],
)
def test_a_short_row_that_may_be_broken_is_refused(drop, rows, message):
    assert message in drop.refuse("a.txt", "id\ttext\tnote\n1\ta\tb\n" + rows)


def test_short_rows_can_be_allowed_with_any_separator(drop):
    drop.load("a.csv", "id,text,note\n1,a,b\n2\n", format={"short_rows": True})
    assert drop.values("note") == ["b", None]


def test_gzip_loads_whole_or_not_at_all(drop):
    packed = gzip.compress(CLEAN.encode())
    assert "cut off" in drop.refuse("a.csv.gz", packed[:-6])
    assert drop.load("a.csv.gz", packed).rows("id", "centre", "amount", "day") == ROWS


def test_quotes_that_sap_does_not_escape_stay(drop):
    drop.load("a.csv", 'id;name\n1;3" nail\n2;"A" grade\n3;"x;y"\n')
    assert drop.values("name") == ['3" nail', '"A" grade', "x;y"]


def test_a_supplier_called_total_is_a_record(drop):
    drop.load("a.csv", "name,id\nShell,1\nAral,2\nTotal,7\n")
    assert drop.values("name") == ["Shell", "Aral", "Total"]


def test_one_column_may_hold_a_separator(drop):
    drop.load("a.csv", "id\na;b\nc\nd\n")
    assert drop.values("id") == ["a;b", "c", "d"]


def test_decimal_commas_are_no_separator_even_where_they_divide_the_rows_more_evenly(drop):
    assert "2 values on line 3" in drop.refuse("a.csv", "id;amount;note\n1;4,0;a\n2;2,5\n3;2,5\n")


def test_repeated_and_missing_names(drop):
    drop.load("a.csv", ",id,unit,unit\n0,1,EUR,kg\n")
    assert drop.rows("column_1", "unit", "unit_2") == [(0, "EUR", "kg")]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_any_text_survives_block_boundaries(drop, small_blocks, end):
    chance = random.Random(4)
    texts = [
        "".join(chance.choices(["a", "ö", " ", ",", '"', end], k=chance.randint(1, 30))) for _ in range(400)
    ]
    content = io.StringIO()
    csv.writer(content, lineterminator=end).writerows([("id", "text"), (-1, "first"), *enumerate(texts)])
    drop.load("a.csv", content.getvalue(), types={"text": "string"})
    assert drop.values("text")[1:] == texts


@pytest.mark.parametrize("gap", ["\n", "  \n"])
def test_a_bad_value_is_reported_on_its_true_line(drop, small_blocks, gap):
    content = "Title\nid,note,amount\n" + f'1,"two\nlines",1.5\n{gap}' * 100 + "2,x,n/a\n"
    error = drop.refuse("a.csv", content)
    assert all(part in error for part in ("a.csv", "line 303", "n/a"))


def test_limits(drop, small_blocks, monkeypatch):
    monkeypatch.setattr(lines, "MAX_RECORD_BYTES", 1000)
    monkeypatch.setattr(delimited, "MAX_RECORD_BYTES", 1000)
    assert "line longer than" in drop.refuse("long.csv", "id\n" + "x" * 2000)
    assert "quote on line 2" in drop.refuse("open.csv", 'id\n"' + "x\n" * 2000)
    monkeypatch.undo()
    assert "5,000 columns" in drop.refuse("wide.csv", ",".join(f"c{n}" for n in range(5001)))
    monkeypatch.setattr(blocks, "UNPACKED_BYTES", 1000)
    assert "200 times its size" in drop.refuse("a.csv.gz", gzip.compress(b"id\n" + b"1\n" * 10**6))


@pytest.mark.parametrize(
    "format",
    [{"separator": "||"}, {"decimal": ";"}, {"decimal": ",", "thousands": ","}, {"encoding": "ansi7"}],
)
def test_a_wrong_format_key_is_named(drop, format):
    with pytest.raises(ConfigError, match=f"line 1: syncs.target.format.{list(format)[-1]}"):
        drop.define(object="a.csv", format=format)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf8_is_not_read_as_the_stated_code_page(drop, small_blocks, encoding):
    content, format = "id,name\n" + "1,a\n" * 100 + "2,Müller\n", {"encoding": "cp1252"}
    assert drop.load("a.csv", content.encode("cp1252"), format=format).values("name")[-1] == "Müller"
    error = drop.refuse("b.csv", content.encode(encoding), format=format)
    assert "b.csv is UTF-8 text, but `format.encoding` is cp1252" in error


@pytest.mark.parametrize("name", ["a.zip", "a.csv"])
def test_an_archive_is_named_as_such(drop, name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", CLEAN)
    assert "an archive" in drop.refuse(name, content.getvalue())


def test_one_column_of_decimal_commas_needs_a_separator(drop):
    assert 'separator: ";"' in drop.refuse("a.csv", "amount\n1\n2,5\n")
    drop.define(object="a.csv", format={"separator": ";"}).run()
    assert drop.rows("amount") == [(1,), (Decimal("2.5"),)]
