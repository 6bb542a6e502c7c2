import os

import pytest

from lakemark.sources.files import survey
from lakemark.sources.files.formats import lines
from tests.sources.syncing import Syncing


class Drop(Syncing):
    """A folder that files are dropped into, and one sync that reads it."""

    def __init__(self, folder):
        super().__init__(folder, {"type": "files", "path": "./incoming"})
        self.incoming = folder / "incoming"
        self.incoming.mkdir()
        self.clock = 1_700_000_000

    def put(self, name, content, modified=None):
        path = self.incoming / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        self.clock += 1
        os.utime(path, (modified or self.clock,) * 2)
        return self

    def load(self, name, content, **sync):
        self.put(name, content).define(object=name, **sync).run()
        return self

    def refuse(self, name, content, **sync):
        return self.put(name, content).define(object=name, **sync).fail()

    def values(self, column):
        rows = self.project.table("target").read().read_all()
        return rows.sort_by("id")[column].to_pylist()

    def type_of(self, column):
        return self.project.table("target").schema.field(column).type


@pytest.fixture
def drop(tmp_path):
    return Drop(tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a file of a few kilobytes a large one, which is surveyed by its start and read in blocks."""
    monkeypatch.setattr(lines, "BLOCK_BYTES", 256)
    monkeypatch.setattr(survey, "BLOCK_BYTES", 256)
