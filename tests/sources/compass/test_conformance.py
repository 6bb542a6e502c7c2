"""The conformance suite on Data Lake objects, with their own columns as watermarks."""

import re
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from lakemark.testing import Backend, Conformance, Unsupported
from lakemark.testing.cases.watermarks import REPEATED_WALL_TIME
from tests.sources.compass.stand_in import DataLake

TYPES = {
    "int": "INTEGER",
    "bigint": "BIGINT",
    "text": "VARCHAR",
    "float": "DOUBLE",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "bool": "BOOLEAN",
}


def declared(name, kind):
    if not re.fullmatch(r"[\w. ]+", name, re.ASCII):
        raise Unsupported(f"property named {name}")
    if not (
        native := kind if kind.startswith("decimal") else TYPES.get(re.sub(r"^text\(\d+\)", "text", kind))
    ):
        raise Unsupported(f"type {kind}")
    return f'"{name}" {native}'


class Objects(Backend):
    """Objects without a delete flag, from which records are purged."""

    shows_deletes = False
    speaks_sql = True

    def __init__(self, lake, folder):
        self.lake, self.ionapi = lake, lake.ionapi(folder / "tenant.ionapi")

    @property
    def source(self):
        return {"type": "compass", "ionapi": str(self.ionapi)}

    def create(self, table, columns, key):
        if not key or len({name.lower() for name in columns}) < len(columns):
            raise Unsupported("object without identifiers, or with names that differ only in case")
        self.lake.create(table, ", ".join(declared(*column) for column in columns.items()), key, None)

    def sync(self, table):
        return {"object": table, "drop_columns": ["variation"]}

    def insert(self, table, rows):
        cursor = self.lake.database.cursor()
        texts = [{name: None if value is None else str(value) for name, value in row.items()} for row in rows]
        cursor.register("sent", pa.Table.from_pylist(texts))
        own = 'epoch_us(now()) + row_number() OVER () AS variation, false AS "$archived"'
        cursor.execute(f'INSERT INTO "{table}$all" BY NAME SELECT *, {own} FROM sent')

    def delete(self, table, where):
        same = " AND ".join(f'"{name}" IS NOT DISTINCT FROM ?' for name in where) or "true"
        self.lake.database.execute(f'DELETE FROM "{table}$all" WHERE {same}', list(where.values()))

    def holds(self, kind, value):
        if isinstance(value, datetime):
            # Every time is in UTC, which repeats no hour.
            return value != REPEATED_WALL_TIME and not value.microsecond % 1000
        return super().holds(kind, value)

    def arrives_as(self, kind, value):
        return value.replace(tzinfo=UTC) if isinstance(value, datetime) else value

    def add_column(self, table, column, kind, default):
        self.lake.database.execute(f'ALTER TABLE "{table}$all" ADD {declared(column, kind)}')
        self.lake.database.execute(f'UPDATE "{table}$all" SET "{column}" = ?', [default])

    def drop_column(self, table, column):
        self.lake.database.execute(f'ALTER TABLE "{table}$all" DROP "{column}"')

    def drop(self, table):
        self.lake.database.execute(f'DROP TABLE "{table}$all"')


class TestCompass(Conformance):
    @pytest.fixture
    def backend(self, tmp_path):
        with DataLake() as lake:
            yield Objects(lake, tmp_path)
