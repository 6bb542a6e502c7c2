"""Join conditions as SAP writes them: `VBAP-VBELN=VBAK-VBELN;VBAP-MANDT=VBAK-MANDT`."""

from lakemark.errors import ConfigError


def parse_mapping(text: str, other_table: str) -> tuple[tuple[str, str], ...]:
    """Pairs of (own column, column of `other_table`), whichever side each was written on.

    A dot serves as well as the hyphen. Where no table is named, the own column stands on the left.
    """
    conditions = [condition for condition in text.split(";") if condition.strip()] or [text]
    return tuple(_pair(condition.strip(), other_table) for condition in conditions)


def _pair(condition: str, other_table: str) -> tuple[str, str]:
    sides = [side.strip() for side in condition.split("=")]
    problem = "is not of the form TABLE-FIELD=TABLE-FIELD"
    if len(sides) == 2:
        left, right = sides
        if other := _column_of(other_table, right):
            own = _column_of(other_table, left) or _column(left)
        elif other := _column_of(other_table, left):
            own = _column(right)
        elif _column(right) == right:
            own, other = _column(left), right
        else:
            own, problem = "", f"names no field of `{other_table}`"
        if own and other:
            return own, other
    raise ConfigError(
        f"The mapping `{condition[:200]}` {problem}.",
        f"Write it like `ITEMS-ID={other_table}-ID`, with `;` between several conditions.",
    )


def _column_of(table: str, side: str) -> str:
    """The column, if `side` begins with that table's name, with or without its schema."""
    for written in (side, side.partition(".")[2]):
        for name in (table, table.rpartition(".")[2]):
            if written[: len(name) + 1].casefold() in (f"{name}-".casefold(), f"{name}.".casefold()):
                return written[len(name) + 1 :].strip()
    return ""


def _column(side: str) -> str:
    return (side.partition("-") if "-" in side else side.rpartition("."))[2].strip()
