"""RFC_READ_TABLE, with the traps of the real one."""

import re
from decimal import Decimal

from tests.sources.sap.simulator.database import Dump, Raise

_WORD = re.compile(r"\(?'(?:[^']|'')*'[,)]?|[^\s']+|'")
_KEYWORDS = {
    "AND",
    "OR",
    "NOT",
    "IN",
    "IS",
    "NULL",
    "LIKE",
    "ESCAPE",
    "(",
    ")",
    "=",
    "<>",
    "<",
    "<=",
    ">",
    ">=",
}
_GERMAN = str.maketrans(",.", ".,")
_MOST_LITERALS = 2100


def read_table(sap, QUERY_TABLE, FIELDS=(), OPTIONS=(), ROWCOUNT=0, ROWSKIPS=0, DELIMITER="", **flags):
    if QUERY_TABLE not in sap.tables:
        raise Raise("TABLE_NOT_AVAILABLE")
    if QUERY_TABLE in sap.structures:
        raise Raise("TABLE_WITHOUT_DATA")
    if QUERY_TABLE in sap.forbidden:
        raise Raise("NOT_AUTHORIZED")
    every = sap.tables[QUERY_TABLE]
    names = [row["FIELDNAME"] for row in FIELDS] or list(every)
    if not set(names) <= every.keys():
        raise Raise("FIELD_NOT_VALID")
    delimited = flags.get("USE_ET_DATA_4_RETURN") == "X"
    fields = [every[name] for name in names if delimited or every[name].type != "SSTR"]
    if not sap.modern and any(field.type == "STRG" for field in every.values()):
        raise Dump("ASSIGN_CASTING_ILLEGAL_CAST")
    layout, offset = [], 0
    for field in fields:
        layout.append(
            {
                "FIELDNAME": field.name,
                "OFFSET": f"{offset:06}",
                "LENGTH": f"{field.length:06}",
                "TYPE": field.letter,
            }
        )
        offset += field.length + len(DELIMITER)
    if not delimited and offset - len(DELIMITER) > 512:
        raise Raise("DATA_BUFFER_EXCEEDED")
    key = ", ".join(f'"{field.name}"' for field in every.values() if field.key)
    order = key if flags.get("GET_SORTED") == "X" and key else sap.physical_order
    columns = ", ".join(f'"{field.name}"' for field in fields)
    rows = sap.sql(
        f'SELECT {columns} FROM "{QUERY_TABLE}" WHERE {_where(sap, QUERY_TABLE, OPTIONS)} '
        f"ORDER BY {order} LIMIT {int(ROWCOUNT) or -1} OFFSET {int(ROWSKIPS)}"
    )
    rows = [
        [(f, f.initial if value is None else str(value)) for f, value in zip(fields, row, strict=True)]
        for row in rows
    ]
    if delimited:
        lines = [{"LINE": DELIMITER.join(_displayed(*cell) for cell in row)} for row in rows]
        return {"FIELDS": layout, "DATA": [], "ET_DATA": lines}
    lines = [{"WA": DELIMITER.join(_in_slot(*cell) for cell in row).rstrip(" ")} for row in rows]
    return {"FIELDS": layout, "DATA": lines if sap.fills_data else []}


def _where(sap, table, options):
    fields = sap.tables[table]
    first = next(iter(fields.values()))
    client = first.name if first.type == "CLNT" and first.key and table != "T000" else None
    words = [word for row in options for word in _WORD.findall(_units(row["TEXT"], 72).rstrip())]
    if sum("'" in word for word in words) > _MOST_LITERALS:
        raise Dump("DBSQL_STMNT_TOO_LARGE")
    sql, field, previous = [], None, None
    for word in words:
        if word in fields:
            field = fields[word]
            if word == client or field.type in ("STRG", "LCHR"):
                raise Dump("SAPSQL_PARSE_ERROR")
            sql.append(f'"{word}"')
        elif word in _KEYWORDS:
            sql.append(word)
        elif literal := re.fullmatch(r"(\(?)'(.*)'([,)]?)", word):
            value = literal[2].replace("''", "'").rstrip(" ")
            value = value if previous in ("LIKE", "ESCAPE") else _converted(value, field)
            sql.append("{}'{}'{}".format(literal[1], value.replace("'", "''"), literal[3]))
        else:
            raise Raise("OPTION_NOT_VALID")
        previous = word
    own = f"\"{client}\" = '{sap.client}'" if client else "1"
    return f"{own} AND ({' '.join(sql) or 1})"


def _converted(value, field):
    """A literal takes the type of its field."""
    if field.letter in "PI":
        number = Decimal(value)
        if field.letter == "P" and abs(number) >= 10 ** (field.length - field.decimals):
            raise Dump("SAPSQL_DATA_LOSS")
        return f"{number:.{field.decimals}f}"
    if field.letter in "CNDT" and len(value) > field.length:
        raise Dump("SAPSQL_DATA_LOSS")
    if field.letter in "DT" and value and not re.fullmatch(rf"\d{{{field.length}}}", value):
        raise Dump("SAPSQL_DATA_LOSS")
    return re.sub(r"\D", "", value).zfill(field.length) if field.letter in "NDT" else value


def _units(text, count):
    """Cut or padded to a number of UTF-16 code units."""
    return text.ljust(count).encode("utf-16-le")[: 2 * count].decode("utf-16-le")


def _in_slot(field, value):
    if field.letter == "F":
        return f"{float(value):.9E}".rjust(field.length)
    if not field.is_number:
        return _units(value, field.length)
    text = _number(value, f".{field.decimals}f")
    text = text if len(text) <= field.length else text.rstrip()
    return text.rjust(field.length) if len(text) <= field.length else "*" + text[1 - field.length :]


def _number(value, form):
    try:
        return format(Decimal(value).copy_abs(), form) + ("-" if Decimal(value) < 0 else " ")
    except ArithmeticError:
        return value


def _displayed(field, value):
    """In the formats of a German user."""
    if field.letter in "PI":
        return _number(value, f",.{field.decimals}f").strip().translate(_GERMAN)
    if field.letter == "F":
        return f"{float(value):.16E}".replace(".", ",")
    if field.letter == "D" and value.strip():
        return f"{value[6:]}.{value[4:6]}.{value[:4]}"
    return f"{value[:2]}:{value[2:4]}:{value[4:]}" if field.letter == "T" and value.strip() else value
