"""Short ways to read from the simulated system: through a session, or through a whole project."""

import pickle
from datetime import date
from pathlib import Path

import pyarrow as pa
import yaml

import lakemark
from lakemark.columns.texts import parse_texts
from lakemark.config.sources import SapConfig
from lakemark.config.sync import SyncConfig
from lakemark.selection.filters import parse_filter
from lakemark.selection.relations import Relation
from lakemark.selection.tree import EVERYTHING, Read
from lakemark.sources.protocol import Memory, Notice
from lakemark.sources.registry import make_source


def _entry(system):
    return {name: value for name, value in getattr(system, "source", system).items() if value is not None}


def source(system):
    return make_source(SapConfig(**_entry(system)), Path())


def session(system, name, **sync):
    return source(system).open(SyncConfig(source="sap", object=name, **sync), Memory())


class Rows(list):
    notices = ()

    def column(self, name):
        return [row[name] for row in self]


def read(system, name, columns=None, where=None, **sync):
    """Typed rows. `where` is a filter, or a function from the description to a predicate."""
    with session(system, name, **sync) as opened:
        described = opened.describe(Relation(name))
        if isinstance(where, str):
            predicate = parse_filter(where, described, date.today())
        else:
            predicate = where(described) if where else EVERYTHING
        shown = [c for c in described.columns if not c.hidden and c.name not in sync.get("drop_columns", ())]
        wanted = tuple(map(described.column, columns.split()) if columns else shown)
        # As on a cluster, the reader has to work as a copy.
        reader = pickle.loads(pickle.dumps(opened.reader(Read(described.relation, wanted, predicate))))
        items = list(reader())
    rows = Rows()
    rows.notices = [item.text for item in items if isinstance(item, Notice)]
    for batch in (item for item in items if isinstance(item, pa.RecordBatch)):
        rows += pa.table({c.name: parse_texts(batch[c.name], c.type) for c in wanted}).to_pylist()
    return rows


class Lake:
    """A project with one sync, `t`."""

    def __init__(self, folder):
        self.path = folder / "lakemark.yaml"

    def define(self, system, name, **sync):
        sync = {"source": "sap", "object": name, "retry": {"count": 0, "delay": 0}, **sync}
        document = {"lake": "./lake", "sources": {"sap": _entry(system)}, "syncs": {"t": sync}}
        self.path.write_text(yaml.safe_dump(document))
        self.project = lakemark.Project.open(self.path)
        return self

    def run(self, **options):
        [result] = self.project.run("t", **options)
        assert not result.error, result.error
        return result

    def changes(self, **options):
        result = self.run(**options)
        return result.inserted, result.updated, result.deleted

    def failure(self):
        [result] = self.project.run("t")
        assert result.exit_status != 0
        return result.error

    def rows(self, columns):
        rows = self.project.table("t").read().read_all().select(columns.split()).to_pylist()
        return sorted((tuple(row.values()) if len(row) > 1 else row[columns] for row in rows), key=str)
