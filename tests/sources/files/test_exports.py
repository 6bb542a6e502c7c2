"""Files as SAP lists and Excel really write them."""

from decimal import Decimal

import pytest

LIST = "\tid\ttext\tamount\tunit\n\t1\ta\t10,00\tEUR\n\t2\tb\t20,00\t{}\n"
SUBTOTALS = {
    "margin": LIST.format("EUR") + "*\t\t\t30,00\tEUR\n\t3\tc\t5,00\tEUR\n**\t\t\t35,00\tEUR\n",
    "currencies": LIST.format("USD") + "*\t\t\t10,00\tEUR\n\t\t\t20,00\tUSD\n",
    "bars": "|id|text|amount|\n|1|a|1,50|\n|2|b|2,50|\n|* 1000||4,00|\n|3|c|5,00|\n",
    "excel": "plant;text;amount\n1000;a;1,5\n1000;b;2,5\n1000 Ergebnis;;4\n2000;c;1\n",
}


@pytest.mark.parametrize("content", SUBTOTALS.values(), ids=SUBTOTALS)
def test_subtotals_are_not_loaded_as_records(drop, content):
    assert "has subtotals" in drop.refuse("a.txt", content)


def test_a_star_that_is_no_sum_is_a_value(drop):
    drop.load("a.csv", "plant,text,id\n1000,a,1\n2000,b,2\n*,,7\n3000,c,8\n")
    assert drop.values("plant") == ["1000", "2000", "*", "3000"]


def test_totals_without_a_label_are_left_out(drop):
    result = (
        drop.put("a.csv", "id;amount;unit\n1;1,5;EUR\n2;2,5;EUR\n;4,0;EUR\n").define(object="a.csv").run()
    )
    assert drop.values("id") == [1, 2]
    assert "row of totals on line 4" in result.warnings[0]


def test_totals_are_found_without_a_last_line_end(drop):
    assert drop.load("a.csv", "id;amount\n1;1,5\n2;2,5\n;4,0").values("id") == [1, 2]


def test_totals_without_a_label_stop_a_large_file(drop, small_blocks):
    assert "totals on line 202" in drop.refuse("a.csv", "id;amount\n" + "1;1,5\n" * 200 + ";300,0\n")


def test_small_whole_numbers_add_up_by_chance(drop):
    assert drop.load("a.csv", "name,id\na,1\nb,2\n,3\n").values("id") == [1, 2, 3]


def test_text_under_the_name_of_a_workbook(drop):
    assert drop.load("a.xls", LIST.format("EUR")).values("amount") == [10, 20]


@pytest.mark.parametrize("content", ["MIME-Version: 1.0\n<html>", '<?xml version="1.0"?>\n<a>\n</a>\n'])
@pytest.mark.parametrize("name", ["a.xls", "a.xml"])
def test_markup_is_named_as_such(drop, name, content):
    assert "web page or XML" in drop.refuse(name, content)


def test_a_month_is_no_amount_and_proves_no_decimal_mark(drop):
    content = "id;month;amount\n1;10.2024;1.000\n2;12.2020;2.000\n"
    assert "ambiguous" in drop.refuse("a.csv", content)
    drop.load("a.csv", content, format={"decimal": ","})
    assert drop.rows("month", "amount") == [("10.2024", 1000), ("12.2020", 2000)]


def test_keys_that_excel_has_rounded_do_not_merge(drop):
    content = "ean;id\n4,00638E+12;1\n4,00638E+12;2\n"
    assert "`4,00638E+12` on line 2" in drop.refuse("a.csv", content, key=["ean"])
    assert "Excel rounds" in drop.define(object="a.csv", key=["id"]).fail()
    drop.define(object="a.csv", key=["id"], types={"ean": "double"}).run()
    assert drop.values("ean") == [4.00638e12] * 2


def test_a_rounded_number_is_noticed_late_in_a_column_of_text(drop, small_blocks):
    drop.load("a.csv", "ean,id\n007,1\n", key=["ean"])
    assert "on line 202" in drop.refuse(
        "b.csv", "ean,id\n" + "008,1\n" * 200 + "4.00638E+12,2\n", key=["ean"]
    )


def test_a_file_of_deletes_needs_only_the_key(drop):
    drop.put("a.csv", "id,n,mode\n1,5,\n2,6,\n")
    drop.define(object="*.csv", key=["id"], record_mode="mode", measures={"n": "overwrite"}).run()
    assert "blank the stored values" in drop.put("b.csv", "id,mode\n1,D\n2,\n").fail()
    drop.put("b.csv", "id,mode\n1,D\n").run()
    assert drop.rows("id", "n") == [(2, 6)]


def test_a_file_that_has_grown_is_not_summed_twice(drop):
    drop.load("a.csv", "id,n\n1,5\n", key=["id"], measures={"n": "sum"})
    assert "summed twice" in drop.put("a.csv", "id,n\n1,5\n2,1.5\n").fail()
    drop.project.table("target").rollback(1)
    assert not drop.run().warnings
    assert drop.values("n") == [5, Decimal("1.5")]


def test_a_corrected_file_is_not_summed_twice_and_other_postings_are_added(drop):
    drop.load("a.csv", "id,doc,n\n1,10,5\n2,11,6\n3,12,7\n", key=["id"], measures={"n": "sum"})
    drop.put("a.csv", "id,doc,n\n1,10,5\n2,11,6\n3,12,7\n").run()
    saved_again = "id;doc;n;note\n3;12;7,00;\n2;11,5;9,00;corrected\n1;10;5,00;\n"
    assert "summed twice" in drop.put("a.csv", saved_again).fail()
    assert not drop.put("a.csv", "id,doc,n\n1,13,5\n2,14,6\n").run().warnings
    assert drop.values("n") == [10, 12, 7]
