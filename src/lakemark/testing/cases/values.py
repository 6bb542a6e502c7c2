"""Values and names that are easily bent on the way."""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from lakemark.testing.backend import Odd
from lakemark.testing.case import cases
from lakemark.testing.trial import ITEMS, Ago, Trial

# fmt: off
_EXACT = {
    "integers": ("bigint", [0, -(2**63), 2**63 - 1, 2**53 + 1]),
    "decimals": ("decimal(15,2)", [Decimal("19.95"), Decimal("-0.01"), Decimal("9999999999999.99")]),
    "floats": ("float", [0.1, 1e-300, 1.7976931348623157e308, 0.30000000000000004]),
    "infinite floats": ("float", [1.0, math.inf, -math.inf]),
    "tiny number of no declared precision": ("number", [Decimal(3), Decimal("0.00000000000025")]),
    "number of forty digits": ("number", [Decimal(3), Decimal("1234567890" * 4), Odd("NaN")]),
    "one byte": ("byte", [1, 7, 200]),
    "money": ("money", [Decimal("19.95"), Decimal("-1234567.89")]),
    "truth": ("bool", [True, False]),
    "first and last date": ("date", [date(2025, 3, 4), date.min, date.max]),
    "first and last time": ("timestamp", [datetime(1969, 12, 31, 23, 59, 59, 999999), datetime.min, datetime.max]),
    "instants": ("instant", [datetime(2025, 10, 26, 0, 30, 0, 1, tzinfo=UTC)]),
    "end of the day": ("time", ["08:30:00", Odd("24:00:00")]),
    "negative time": ("time", ["08:30:00", Odd("-30:00:00")]),
    "month and days": ("interval", ["30 days", "1 month 2 days"]),
    "texts like NULL": ("text", ["NULL", "", "\\N", "null", "NaN"]),
    "texts with spaces": ("text", ["a", "a  ", " a", " "]),
    "texts with signs": ("text", ["😀", "Größe", 'a,"b";\'c\'\t\\', "one\r\ntwo\n", "\\.", "=1+1", "007"]),
    "text with a zero byte": ("text", ["a", Odd("a\0b")]),
    "bytes": ("binary", [b"", b"\0\xff\\x", b"NULL"]),
    "UUID": ("uuid", ["123e4567-e89b-12d3-a456-426614174000"]),
    "enum": ("enum", ["open", "closed"]),
    "JSON": ("json", ["null", '{"a": [1, null], "b": "NULL"}', '"text"', '{"n": 9007199254740993}']),
    "arrays": ("array", ["[]", "[1, null]", "[[1, 2], [3, 4]]"]),
}
# fmt: on


@cases(_EXACT)
def values_arrive_exactly(trial: Trial, kind: str, values: Sequence[Any]) -> None:
    """The first run meets only the first value, so a type that was guessed from it would show."""
    table = trial.table(ITEMS | {"qty": kind})
    rows = [(number, value, Ago(5)) for number, value in enumerate(values)]
    table.put(rows[0])
    table.sync()
    types = table.stored_types()
    table.put(*rows[1:], *([(-1, None, Ago(5))] if trial.backend.holds(kind, None) else []))
    table.sync()
    assert table.stored_types() == types


@cases()
def column_that_is_null_at_first_has_its_declared_type(trial: Trial) -> None:
    table = trial.table(ITEMS | {"price": "decimal(15,2)", "due": "date"})
    table.put((1, None, Ago(5), None, None))
    table.sync()
    types = table.stored_types()
    table.put((1, 1, Ago(5), Decimal("0.5"), date(2025, 3, 4)))
    table.sync()
    assert table.stored_types() == types


@cases({"date": ("date", "0000-00-00"), "time": ("timestamp", "0000-00-00 00:00:00")})
def zero_date_is_null(trial: Trial, kind: str, zero: str) -> None:
    table = trial.table(ITEMS | {"qty": kind})
    table.put((1, Odd(zero), Ago(5)))
    table.run()
    table.expect([(1, None, Ago(5))])


@cases({"month zero": "2024-00-12", "infinity": "infinity", "minus infinity": "-infinity"})
def impossible_date_follows_bad_values(trial: Trial, text: str) -> None:
    table = trial.table(ITEMS | {"due": "date"})
    table.put((1, 1, Ago(5), date.max), (4711, 1, Ago(5), Odd(text)), (4712, 1, Ago(5), Odd(text)))
    table.refused("due", text, "471")
    table.settings["bad_values"] = "nullify"
    [warning] = (text for text in table.run().warnings if "due" in text.lower())
    assert "2 " in warning
    table.expect([(1, 1, Ago(5), date.max), (4711, 1, Ago(5), None), (4712, 1, Ago(5), None)])


@cases(
    {
        "with signs": ["/ACME/QTY", "a.b", "x--y", "2nd", "Größe"],
        "that clash when cleaned": ["Net Value", "Net,Value", "net_value", "Net_Value_2"],
        "that are keywords": ["order", "select", "from"],
        "with quotes": ['a"b', "it's", "a`b", "a\\b", "a:b", "a?b"],
        "that differ in case": ["Ref", "ref", "REF"],
        "that Lakemark uses": ["_request", "_mode", "_record", "_sync", "_line", "_recency", "_watermark"],
        "that its side files use": ["_hash", "_file", "_change_type", "_stored_hash"],
    }
)
def column_names(trial: Trial, names: Sequence[str]) -> None:
    """The first is the key and the second the watermark. Each value tells its column."""
    deletes = "always" if trial.backend.shows_deletes else None
    table = trial.table(
        dict.fromkeys(names, "int"), names[:1], incremental={"fields": [names[1]]}, deletes=deletes
    )

    def row(number: int, version: int) -> tuple[int, ...]:
        return number, *(1000 * place + version for place in range(1, len(names)))

    table.put(row(1, 1), row(2, 1), row(3, 1))
    warnings = " ".join(table.run().warnings).lower()
    [first] = (stored for stored in table.stored_rows() if 1 in stored.values())
    table.renamed = {
        stored: names[value // 1000] for stored, value in first.items() if isinstance(value, int)
    }
    table.check()
    for stored, name in table.renamed.items():
        assert stored.lower() == name.lower() or stored.lower() in warnings
    table.put(row(1, 2))
    if deletes:
        table.remove(2)
    table.sync()
    assert table.project.verify(table.name).equal
