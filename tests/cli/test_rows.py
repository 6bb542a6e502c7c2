import csv
import io
import json
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lakemark.cli import error_file
from lakemark.errors import ConfigError

EVERY_ASCII_SIGN = "".join(map(chr, range(128)))


def test_json_is_exact(shell):
    expected = {
        "9007199254740993": 9007199254740993,
        "sum(2)": 2,
        "12345678901234567890.10": "12345678901234567890.10",
        "0::DECIMAL(20,10)": "0.0000000000",
        "0.1::DOUBLE": 0.1,
        "'nan'::DOUBLE": "nan",
        "DATE '9999-12-31'": "9999-12-31",
        "TIMESTAMP '2025-03-04 10:00:00'": "2025-03-04T10:00:00",
        "TIMESTAMPTZ '2025-03-04 10:00:00.25+02'": "2025-03-04T08:00:00.250000+00:00",
        "unhex('00ff')": "00ff",
        "[1.50, NULL]": ["1.50", None],
        "false": False,
        "NULL::TEXT": None,
        "(SELECT string_agg(chr(i::INT), '' ORDER BY i) || 'ö😀' FROM range(128) t(i))": EVERY_ASCII_SIGN
        + "ö😀",
    }
    [row] = shell.json("sql", "SELECT " + ", ".join(f"{value} AS same" for value in expected))
    assert list(row.values()) == list(expected.values())


def test_results_of_any_size(shell):
    assert shell.json("sql", "SELECT 1 WHERE false") == []
    assert shell.column("SELECT * FROM range(20000)") == list(range(20000))
    assert shell("sql", "-", input="SELECT * FROM range(20000)").stdout.split()[2:] == list(
        map(str, range(20000))
    )


def test_a_table_shows_control_characters_and_does_not_obey_them(shell):
    printed = shell("sql", "SELECT chr(27) || '[2J' || chr(10) || '[red]' AS a, NULL AS b").stdout
    assert printed.splitlines()[2].split() == [r"\x1b[2J\n[red]", "NULL"]


def test_csv(shell):
    query = """SELECT '=1+1' AS "@a", -5 AS b, '-5' AS c, '' AS d, NULL AS e, 'x,"y"' AS f"""
    guarded = shell("sql", "--csv", query)
    assert guarded.stdout == '\'@a,b,c,d,e,f\n\'=1+1,-5,-5,"",,"x,""y"""\n'
    assert "--raw" in guarded.stderr
    assert shell("sql", "--raw", query).stdout == guarded.stdout.replace("'", "")


CELLS = st.none() | st.lists(st.sampled_from([*"'\"=+-@,;\t\r\n 01eö"]), max_size=4).map("".join)


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(CELLS, min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_an_error_file_survives_a_spreadsheet(tmp_path, cells, separator):
    stack = pa.table({"_sync": ["s"] * len(cells), "=odd": pa.array(cells, pa.string())})
    path = tmp_path / "errors.csv"
    path.unlink(missing_ok=True)
    error_file.export(stack, path)
    assert error_file.load(path, stack.column_names) == stack

    sheet = list(csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")))
    assert not any(cell.startswith(("=", "@", "+", "\t", "\r")) for row in sheet for cell in row)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([*sheet, ["", ""]])
    assert error_file.load(path, stack.column_names) == stack


@pytest.mark.parametrize(
    "content",
    [b"", b"a,b\n1,2\n", b"_sync,b\ns,1\n", b"_sync,a\ns,1,2\n", b"_sync,a\ns,\xf6\n", b'_sync,a\ns,"cut'],
)
def test_a_damaged_error_file_is_refused(tmp_path, content):
    (tmp_path / "errors.csv").write_bytes(content)
    with pytest.raises(ConfigError, match="Nothing was changed"):
        error_file.load(tmp_path / "errors.csv", ["_sync", "a"])


def test_an_error_file_may_have_notes_and_a_retyped_header(tmp_path):
    (tmp_path / "errors.csv").write_text("_sync; A ;notes;\ns;1;asked Finance;\n  \n")
    assert error_file.load(tmp_path / "errors.csv", ["_sync", "a"]).to_pylist() == [{"_sync": "s", "a": "1"}]


def test_correcting_the_error_stack(shell):
    Path("plan.csv").write_text("id,code,amount\n1,007,10.50\n2,008,=oops\n")
    shell.configure(
        "plan: {source: drop, object: plan.csv, key: id, bad_values: divert, types: {amount: 'decimal(9,2)'}}"
    )
    shell("run")
    assert [row["amount"] for row in shell.json("errors", "plan")] == ["=oops"]

    shell("errors", "plan", "--export", "fix.csv")
    assert "may hold corrections" in str(shell.refusal("errors", "plan", "--export", "fix.csv"))
    Path("fix.csv").write_text(Path("fix.csv").read_text().replace("'=oops", "20.25"))
    assert json.loads(shell("errors", "plan", "--load", "fix.csv", "--json").stdout)["left"] == 0
    assert shell.json("sql", "SELECT code, amount FROM plan WHERE id = 2") == [
        {"code": "008", "amount": "20.25"}
    ]
    assert "is empty" in str(shell.refusal("errors", "plan", "--load", "fix.csv"))
