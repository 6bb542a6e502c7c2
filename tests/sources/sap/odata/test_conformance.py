"""The conformance suite on an ordinary V2 service, with watermark columns."""

import re
from datetime import datetime

import pytest

from lakemark.testing import Backend, Conformance, Unsupported
from tests.sources.sap.odata.simulator import EntitySet
from tests.sources.sap.odata.wire import Field

TYPES = {
    "int": "Int32",
    "bigint": "Int64",
    "text": "String",
    "float": "Double",
    "date": "Date",
    "timestamp": "DateTime",
    "instant": "DateTimeOffset",
    "bool": "Boolean",
    "binary": "Binary",
    "uuid": "Guid",
}


def field(name, kind):
    if not re.fullmatch(r"[^\W\d]\w*", name):
        raise Unsupported(f"property named {name}")
    if sized := re.fullmatch(r"decimal\((\d+),(\d+)\)", kind):
        return Field(name, "Decimal", {"Precision": sized[1], "Scale": sized[2]})
    if sized := re.fullmatch(r"text\((\d+)\)", kind):
        return Field(name, "String", {"MaxLength": sized[1]})
    if kind not in TYPES:
        raise Unsupported(f"type {kind}")
    return Field(name, TYPES[kind])


class Service(Backend):
    def __init__(self, gateway):
        self.gateway, self.sets = gateway, {}

    @property
    def source(self):
        return self.gateway.source

    def sync(self, table):
        return {"kind": "odata", "object": f"Z_SRV/{table}", "resource_check": "never"}

    def create(self, table, columns, key):
        if table == "CDHDR":
            raise Unsupported("change documents")
        if not key:
            raise Unsupported("entity set without a key")
        fields = [field(name, kind) for name, kind in columns.items()]
        self.sets[table] = self.gateway.publish("Z_SRV", EntitySet(table, fields, list(key)))

    def insert(self, table, rows):
        for row in rows:
            self.sets[table].put(**row)

    def delete(self, table, where):
        found = self.sets[table]
        for key in [key for key, row in found.rows.items() if where.items() <= row.items()]:
            found.delete(*key)

    def holds(self, kind, value):
        return super().holds(kind, value) and not (isinstance(value, datetime) and value.microsecond % 1000)

    def add_column(self, table, column, kind, default):
        self.sets[table].fields.append(field(column, kind))
        for row in self.sets[table].rows.values():
            row[column] = default

    def drop_column(self, table, column):
        self.sets[table].fields = [each for each in self.sets[table].fields if each.name != column]

    def drop(self, table):
        del self.sets[table]

    def through(self, relay):
        port = relay.to("127.0.0.1", int(self.gateway.url.rpartition(":")[2]))
        return self.source | {"url": f"http://127.0.0.1:{port}"}


class TestOData(Conformance):
    @pytest.fixture
    def backend(self, gateway):
        return Service(gateway)
