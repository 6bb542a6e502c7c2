"""A SQLite table of items and a project that syncs it, for tests of where and how the work is done."""

import json
import sqlite3
from contextlib import closing

import lakemark
from lakemark.store.staging import Sizing


class SmallErp:
    def __init__(self, folder, rows):
        self.folder, self._version = folder, 0
        self.execute(
            "CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, amount INTEGER, version INTEGER);"
            f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows}) "
            "INSERT INTO items SELECT i, 'item ' || i, i % 97, -i FROM n"
        )

    def execute(self, script):
        with closing(sqlite3.connect(self.folder / "erp.db")) as connection:
            connection.executescript(f"PRAGMA journal_mode = wal; PRAGMA synchronous = off; {script}")

    def change(self, where="id = 1"):
        self._version += 1
        self.execute(f"UPDATE items SET amount = amount + 1, version = {self._version} WHERE {where}")

    def rows(self):
        with closing(sqlite3.connect(self.folder / "erp.db")) as connection:
            return connection.execute("SELECT id, name, amount FROM items ORDER BY id").fetchall()

    def project(self, lake, source="sqlite:///erp.db", **sync):
        sync = {"source": "erp", "object": "items", "incremental": "version", "retry": {"count": 0}, **sync}
        sync = {key: value for key, value in sync.items() if value is not None}
        config = {"lake": str(lake), "sources": {"erp": source}, "syncs": {"items": sync}}
        (path := self.folder / "lakemark.yaml").write_text(json.dumps(config))
        return lakemark.Project.open(path)


def slice_finely(monkeypatch):
    """A thousand rows to a task, so that a small table takes several."""
    monkeypatch.setattr(Sizing.__init__, "__defaults__", (1000, *Sizing.__init__.__defaults__[1:]))


def run(project, **options):
    [result] = project.run(**options)
    assert (result.error, result.warnings) == (None, []), result
    return result


def tuples(reader, *columns):
    return [tuple(row[name] for name in columns) for row in reader.read_all().to_pylist()]


def stored(project):
    return sorted(tuples(project.table("items").read(), "id", "name", "amount"))
