from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest


def column(*values, first=0):
    return "id;v\n" + "".join(f"{number};{value}\n" for number, value in enumerate(values, first))


def decimals(*texts):
    return [Decimal(text) for text in texts]


@pytest.mark.parametrize(
    ("written", "expected", "sync"),
    [
        (["00815", "4711"], ["00815", "4711"], {}),
        (["1000", "A100", "12E3"], ["1000", "A100", "12E3"], {}),
        (["+4930123456", "4930123457"], ["+4930123456", "4930123457"], {}),
        (["9" * 20, "1"], ["9" * 20, "1"], {}),
        (["9007199254740993", "5-", ""], [9007199254740993, -5, None], {}),
        (["12345678901234567.89", "0.000000000001"], decimals("12345678901234567.89", "1e-12"), {}),
        (["1.234", "0,5", "1 234,5", "\u22122,5"], decimals("1234", "0.5", "1234.5", "-2.5"), {}),
        (["1'234.50", "1.5E+03", "1,23,456.7"], decimals("1234.5", "1500", "123456.7"), {}),
        (["1,234"], decimals("1.234"), {"format": {"decimal": ","}}),
        (["1,234"], [1234], {"format": {"thousands": ","}}),
        (["000012,50-"], decimals("-12.5"), {"measures": {"v": "overwrite"}, "key": ["id"]}),
        (["1.1", "1.10"], ["1.1", "1.10"], {"key": ["v"]}),
        ([" 1,50 "], [" 1,50 "], {"types": {"v": "string"}}),
        (["1.234,50"], decimals("1234.5"), {"types": {"V": "decimal(15,2)"}}),
        (["1.1", "1.2", "1.10"], ["1.1", "1.2", "1.10"], {}),
        (["1.1", "1.10", "2.05"], decimals("1.1", "1.1", "2.05"), {}),
        (["12.1", "12.10", "9.99"], decimals("12.1", "12.1", "9.99"), {}),
        (["2.5", "2.50", "1.10"], decimals("2.5", "2.5", "1.1"), {}),
        (["192.168.100.100"], ["192.168.100.100"], {}),
        (["192.168.100.100", "1.000.000.000"], [192168100100, 10**9], {}),
        (["TRUE", "false"], [True, False], {}),
        (["01/02/2024", "13/02/2024"], [date(2024, 2, 1), date(2024, 2, 13)], {}),
        (["31 Dec 2024", "1. Mai 2024", "00.00.0000"], [date(2024, 12, 31), date(2024, 5, 1), None], {}),
        (["01/02/2024"], [date(2024, 1, 2)], {"format": {"date_format": "%m/%d/%Y"}}),
        (["01.02.24 7:05"], [datetime(2024, 2, 1, 7, 5)], {"format": {"date_format": "DD.MM.YY"}}),
        (["20241231", "00000000"], [date(2024, 12, 31), None], {"format": {"date_format": "YYYYMMDD"}}),
        (["20241231", "00000000"], [date(2024, 12, 31), None], {"types": {"v": "date"}}),
        (["45657", "2958465"], [date(2024, 12, 31), date(9999, 12, 31)], {"types": {"v": "date"}}),
        (["45657,25"], [datetime(2024, 12, 31, 6)], {"types": {"v": "timestamp"}}),
        (["12/31/2024 12:05 AM", "1/1/2025"], [datetime(2024, 12, 31, 0, 5), datetime(2025, 1, 1)], {}),
        (["2024-06-01T10:00:00+02:00"], [datetime(2024, 6, 1, 8, tzinfo=UTC)], {}),
        (["2024-01-01 10:00:00.123456789"], ["2024-01-01 10:00:00.123456789"], {}),
        (["1234-56-78", "2024-99-01"], ["1234-56-78", "2024-99-01"], {}),
    ],
)
def test_values(drop, written, expected, sync):
    found = drop.load("a.csv", column(*written), **sync).values("v")
    assert found == expected
    assert type(found[0]) is type(expected[0])


@pytest.mark.parametrize(
    ("value", "key"),
    [("1,234", "decimal"), ("1.234", "decimal"), ("01/02/2024", "date_format"), ("31.12.24", "date_format")],
)
def test_an_ambiguous_value_names_its_line_and_the_key(drop, value, key):
    error = drop.refuse("a.csv", column("", value))
    assert all(part in error for part in (f"`{value}`", "a.csv", "line 3", f"format: {{{key}:"))


def test_other_columns_and_earlier_files_settle_a_doubt(drop):
    drop.load("a.csv", "id;qty;price;day\n1;1,234;2,50;13/01/2024\n", key=["id"])
    drop.load("b.csv", "id;qty;price;day\n2;1.000;1,000;01/02/2024\n", key=["id"])
    assert drop.values("qty") == decimals("1.234", "1000")
    assert drop.values("day") == [date(2024, 1, 13), date(2024, 2, 1)]


def test_files_of_both_customs_settle_nothing(drop):
    drop.load("a.csv", column("2,50")).load("b.csv", column("1,000.5", "1,000", first=1))
    assert drop.values("v") == decimals("2.5", "1000.5", "1000")
    assert "ambiguous" in drop.refuse("c.csv", column("1,000", first=3))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("100", "100.5", decimals("100", "100.5")),
        ("100", "00815", ["100", "00815"]),
        ("100", "7.0", [100, 7]),
        ("00815", "4711", ["00815", "4711"]),
        ("1.5", "0.123456789", decimals("1.5", "0.123456789")),
        ("", "1.234,5", [None, Decimal("1234.5")]),
        ("31.12.2023", "45657", [date(2023, 12, 31), date(2024, 12, 31)]),
        ("2024-01-01", "2024-01-02 10:00", [datetime(2024, 1, 1), datetime(2024, 1, 2, 10)]),
    ],
)
@pytest.mark.parametrize("sync", [{}, {"key": ["id"]}])
def test_a_type_holds_or_widens_from_file_to_file(drop, first, second, expected, sync):
    drop.load("a.csv", column(first), **sync).load("b.csv", column(second, first=1), **sync)
    assert drop.values("v") == expected
    assert type(drop.values("v")[1]) is type(expected[1])


def test_a_word_in_a_number_column_meets_bad_values(drop):
    drop.load("a.csv", column("1,5"))
    assert "line 3" in drop.refuse("b.csv", column("2,5", "n/a", first=1))
    drop.define(object="b.csv", bad_values="nullify").run()
    assert drop.values("v") == [*decimals("1.5", "2.5"), None]


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("a.csv", column("4711"), {}),
        ("a.csv", column("31.01.2024", "31124"), {}),
        ("a.csv", column("31224"), {"date_format": "DDMMYY"}),
        ("a.jsonl", '{"v": 19000}', {}),
    ],
)
def test_other_numbers_among_dates_are_no_serials(drop, name, content, format):
    assert "no date" in drop.refuse(name, content, types={"v": "date"}, format=format)


def test_times_with_and_without_a_zone_do_not_mix(drop):
    drop.load("a.csv", column("2024-01-01 10:00"))
    assert "zone" in drop.refuse("b.csv", column("2024-01-01 10:00+02:00"))


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        ("100", "00815", "00815"),
        ("100", "A1", "A1"),
        ("00815", "n/a", "n/a"),
        ("100", "1.000,5", Decimal("1000.5")),
        ("", "31.12.2024", date(2024, 12, 31)),
        ("01/02/2024", "13/02/2024", date(2024, 2, 13)),
    ],
)
def test_a_late_value_in_a_large_file_counts_too(drop, small_blocks, early, late, expected):
    values = drop.load("a.csv", column(*[early] * 300, late)).values("v")
    assert (len(values), values[-1]) == (301, expected)


def test_a_late_value_that_contradicts_the_remembered_mark_stops_the_run(drop, small_blocks):
    drop.load("a.csv", column("1.5"))
    assert "ambiguous" in drop.refuse("b.csv", column(*["1.234"] * 300, "1,5"))


def test_a_header_only_first_file_fixes_no_type(drop):
    drop.load("a.csv", "id;v\n", key=["id"]).load("b.csv", column("1,5"), key=["id"])
    assert (drop.type_of("id"), drop.values("v")) == (pa.int64(), decimals("1.5"))


def test_headers_match_whatever_their_case_spacing_and_order(drop):
    drop.load("a.csv", "Cost Center,amount\nA,1\n", key=["cost_center"])
    drop.load("b.csv", "AMOUNT ,COST_CENTER,note\n2,B,new\n", key=["cost_center"])
    assert drop.rows("cost_center", "amount", "note") == [("A", 1, None), ("B", 2, "new")]


def test_a_missing_column_keeps_its_values_and_its_type(drop):
    drop.load("a.csv", "id,v,code\n1,a,007\n", key=["id"])
    [warning] = drop.put("b.csv", "id,v\n1,b\n2,c\n").define(object="*.csv", key=["id"]).run().warnings
    assert "code" in warning
    assert not drop.run().warnings
    drop.put("c.csv", "id,v,code\n3,d,1.10\n").run()
    assert drop.rows("v", "code") == [("b", "007"), ("c", None), ("d", "1.10")]


@pytest.mark.parametrize("files", [["id,remark\n1,renamed\n"], ["id\n1\n", "id,note\n2,b\n"]])
def test_a_missing_column_that_cannot_be_kept_stops_the_run(drop, files):
    drop.load("a.csv", "id,note\n1,kept\n", key=["id"])
    for number, content in enumerate(files):
        drop.put(f"{number}.csv", content)
    assert "0.csv has no column note" in drop.define(object="*.csv", key=["id"]).fail()
    assert drop.values("note") == ["kept"]


def test_appended_rows_hold_null_for_a_missing_column(drop):
    drop.load("a.csv", "id,note\n1,kept\n")
    [warning] = drop.put("b.csv", "id\n2\n").define(object="b.csv").run().warnings
    assert "no column note" in warning
    assert drop.values("note") == ["kept", None]


def test_a_diverted_record_keeps_its_file_and_line(drop):
    drop.load("a.csv", "Title\n" + column("1,5", "2,5") + "\n2;oops\n", key=["id"], bad_values="divert")
    assert drop.values("v") == decimals("1.5", "2.5")
    [record] = drop.project.table("target").errors().to_pylist()
    assert (record["_position"], record["v"]) == ("a.csv:6", "oops")


def test_a_renamed_column_is_read_as_the_type_of_its_new_name(drop):
    drop.load("a.csv", "id;KOSTL\n1;1.000\n", columns={"centre": "KOSTL"}, types={"centre": "string"})
    assert drop.values("centre") == ["1.000"]


def test_awkward_names_stay_apart(drop):
    drop.load("a.csv", "id,Net Value,net_value,Ref,ref,_line,_file\n1,a,b,c,d,e,f\n")
    drop.load("b.csv", "_file,_line,ref,Ref,net_value,Net Value,id\nf,e,d,c,b,a,2\n")
    assert [row[1:] for row in drop.rows(*drop.columns[:7])] == [tuple("abcdef")] * 2


@pytest.mark.parametrize(("day", "sync"), [("2024-01-05", {}), ("20240105", {"types": {"v": "date"}})])
def test_a_file_of_serials_may_come_with_a_file_of_dates(drop, day, sync):
    drop.put("a.csv", column("45657", "45658")).put("b.csv", column(day, first=2))
    drop.define(object="*.csv", **sync).run()
    assert drop.values("v") == [date(2024, 12, 31), date(2025, 1, 1), date(2024, 1, 5)]


def test_zero_dates_may_stand_among_serials(drop):
    drop.load("a.csv", column("45657", "00.00.0000"), types={"v": "date"})
    assert drop.values("v") == [date(2024, 12, 31), None]


def test_a_block_of_serials_in_a_file_of_dates_is_not_alone(drop, small_blocks):
    drop.load("a.csv", column(*["2024-01-05"] * 200, *["45657"] * 100), bad_values="nullify")
    assert set(drop.values("v")[200:]) == {None}
