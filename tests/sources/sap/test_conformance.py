import re
from contextlib import ExitStack
from datetime import UTC, date, datetime
from urllib.parse import urlsplit

import pytest

from lakemark.testing import Backend, Conformance, Odd, Unsupported
from lakemark.testing.cases.watermarks import REPEATED_WALL_TIME
from tests.sources.sap.simulator import SapSystem

TYPES = {
    "int": "INT4",
    "bigint": "INT8",
    "byte": "INT1",
    "text": "CHAR 60",
    "decimal(15,2)": "DEC 15.2",
    "float": "FLTP",
    "date": "DATS",
    "timestamp": "DEC 21.7 domain=TZNTSTMPL",
    "instant": "DEC 21.7 domain=TZNTSTMPL",
    "binary": "RSTR",
}


def spelt(value):
    match value:
        case Odd():
            return re.sub(r"[- :]", "", value)
        case datetime():
            moment = value.astimezone(UTC) if value.tzinfo else value
            return f"{moment.year:04}{moment:%m%d%H%M%S.%f}"
        case date():
            return value.isoformat().replace("-", "")
        case bytes():
            return value.hex().upper()
    return value


class SapTables(Backend):
    resumes = True

    def __init__(self, systems):
        self.systems, self.has_date_key = systems, False
        self.sap = systems.enter_context(SapSystem())

    @property
    def source(self):
        return self.sap.source

    def sync(self, table):
        return {"object": table, "resource_check": "never"}

    def create(self, table, columns, key):
        if not key:
            raise Unsupported("table without a key")
        self.has_date_key = "date" in map(columns.get, key)
        # Key fields lead an SAP table.
        names = [*key, *(name for name in columns if name not in key)]
        self.sap.create(
            table.upper(),
            ",".join(self._field(name, columns[name]) + " key" * (name in key) for name in names),
        )

    def _field(self, name, kind):
        if not re.fullmatch(r"[a-z/][\w/]*", name, re.ASCII | re.IGNORECASE) or name in ("Ref", "order"):
            raise Unsupported(f"field named {name}")
        sized = re.fullmatch(r"text\((\d+)\)", kind)
        if not sized and kind not in TYPES:
            raise Unsupported(f"type {kind}")
        return f"{name.upper()} {f'CHAR {sized[1]}' if sized else TYPES[kind]}"

    def holds(self, kind, value):
        """Only dates and time stamps can be without a value, and text is padded with blanks."""
        if kind in ("date", "timestamp", "instant"):
            # Stamps are in UTC, which repeats no hour. Malformed dates have SAP's spelling, and their own test.
            return value.startswith("0000") if isinstance(value, Odd) else value != REPEATED_WALL_TIME
        if isinstance(value, str):
            return not isinstance(value, Odd) and value == value.rstrip(" ") and len(value) <= 60
        return value is not None and (kind != "float" or abs(value) < float("inf"))

    def arrives_as(self, kind, value):
        if kind == "date" and self.has_date_key:
            return spelt(value)
        return value.replace(tzinfo=UTC) if kind == "timestamp" and isinstance(value, datetime) else value

    def insert(self, table, rows):
        self.sap.insert(
            table.upper(), *({name.upper(): spelt(value) for name, value in row.items()} for row in rows)
        )

    def delete(self, table, where):
        tests = "".join(f' AND "{name.upper()}" IS ?' for name in where)
        self.sap.sql(
            f'DELETE FROM "{table.upper()}" WHERE 1{tests}', [str(spelt(value)) for value in where.values()]
        )

    def add_column(self, table, column, kind, default):
        self.sap.add_field(table.upper(), self._field(column, kind))
        self.sap.update(table.upper(), "1", **{column.upper(): spelt(default)})

    def drop_column(self, table, column):
        del self.sap.tables[table.upper()][column.upper()]
        self.sap.sql(f'ALTER TABLE "{table.upper()}" DROP "{column.upper()}"')

    def drop(self, table):
        del self.sap.tables[table.upper()]

    def another(self):
        return SapTables(self.systems)

    def through(self, relay):
        return self.source | {
            "url": f"http://127.0.0.1:{relay.to('127.0.0.1', urlsplit(self.sap.http.url).port)}"
        }

    def set_password(self, password):
        self.sap.password = password

    def with_password(self, password):
        return self.source | {"password": password}


class TestSapTables(Conformance):
    @pytest.fixture
    def backend(self):
        with ExitStack() as systems:
            yield SapTables(systems)
