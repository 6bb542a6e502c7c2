"""The dictionary and the rows."""

import sqlite3
import threading
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

PACKED = ("DEC", "CURR", "QUAN")
INTEGERS = ("INT1", "INT2", "INT4", "INT8")
_LENGTHS = {"DATS": 8, "TIMS": 6, "CLNT": 3, "CUKY": 5, "UNIT": 3, "LANG": 1, "FLTP": 16, "UTCL": 27}
_LENGTHS |= {"INT1": 3, "INT2": 5, "INT4": 10, "INT8": 19}
_LETTERS = {
    "NUMC": "N",
    "DATS": "D",
    "TIMS": "T",
    "FLTP": "F",
    "RAW": "X",
    "STRG": "g",
    "SSTR": "g",
    "RSTR": "y",
}
_LETTERS |= dict.fromkeys(PACKED, "P") | dict.fromkeys(INTEGERS, "I")


class Raise(Exception):
    """An exception that a function module declares."""


class Dump(Exception):
    """A runtime error."""


@dataclass
class Field:
    name: str
    type: str
    length: int = 0
    decimals: int = 0
    key: bool = False
    domain: str = ""
    exit: str = ""
    currency: str = ""

    @classmethod
    def parse(cls, text):
        """`NETWR CURR 15.2 currency=VBAK-WAERK`, `VBELN CHAR 10 key exit=ALPHA`."""
        name, datatype, *words = text.split()
        field = cls(name, datatype, _LENGTHS.get(datatype, 0), key="key" in words)
        for word in words:
            if word[0].isdigit():
                field.length, field.decimals = map(int, f"{word}.0".split(".")[:2])
            elif "=" in word:
                setattr(field, *word.split("="))
        return field

    @cached_property
    def letter(self):
        return _LETTERS.get(self.type, "C")

    @property
    def is_number(self):
        return self.letter in "PIF"

    @property
    def definition(self):
        storage = "INTEGER" if self.letter == "I" else "TEXT COLLATE number" if self.is_number else "TEXT"
        return f'"{self.name}" {storage}'

    @property
    def initial(self):
        if self.type == "RAW":
            return "00" * self.length
        return "0" if self.is_number else "0" * self.length if self.letter in "NDT" else ""


def _by_value(left, right):
    try:
        return int(Decimal(left).compare(Decimal(right)))
    except ArithmeticError:
        return (left > right) - (left < right)


class Database:
    """Values are kept in their stored spelling, so that malformed ones can be planted."""

    def __init__(self, client):
        self.client = client
        self.tables = {}
        self.structures = set()
        self._lock = threading.Lock()
        self._sqlite = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
        self._sqlite.create_collation("number", _by_value)
        self._sqlite.execute("PRAGMA case_sensitive_like = ON")

    def sql(self, statement, values=()):
        with self._lock:
            return self._sqlite.execute(statement, values).fetchall()

    def create(self, name, fields, *, unique=True, structure=False):
        if isinstance(fields, str):
            fields = [Field.parse(text) for text in fields.split(",")]
        self.tables[name] = {field.name: field for field in fields}
        if structure:
            self.structures.add(name)
        columns = ", ".join(field.definition for field in fields)
        self.sql(f'DROP TABLE IF EXISTS "{name}"')
        self.sql(f'CREATE TABLE "{name}" ({columns})')
        if key := ", ".join(f'"{field.name}"' for field in fields if field.key):
            self.sql(f'CREATE {"UNIQUE" * unique} INDEX "{name}~0" ON "{name}" ({key})')

    def add_field(self, table, field):
        """As in a real database, the rows that exist get NULL."""
        field = Field.parse(field) if isinstance(field, str) else field
        self.tables[table][field.name] = field
        self.sql(f'ALTER TABLE "{table}" ADD {field.definition}')

    def insert(self, table, *rows, **row):
        """Inserts or replaces. Fields that are left out get their initial value, or the logon client."""
        fields = self.tables[table].values()
        for each in (*rows, *([row] if row else [])):
            assert each.keys() <= self.tables[table].keys(), each
            values = [each.get(f.name, self.client if f.type == "CLNT" else f.initial) for f in fields]
            marks = ", ".join("?" * len(values))
            self.sql(
                f'REPLACE INTO "{table}" VALUES ({marks})', [None if v is None else str(v) for v in values]
            )

    def update(self, table, where, **values):
        settings = ", ".join(f'"{name}" = ?' for name in values)
        self.sql(f'UPDATE "{table}" SET {settings} WHERE {where}', [str(value) for value in values.values()])

    def delete(self, table, where="1"):
        self.sql(f'DELETE FROM "{table}" WHERE {where}')

    def rows(self, table):
        return [
            dict(zip(self.tables[table], row, strict=True)) for row in self.sql(f'SELECT * FROM "{table}"')
        ]
