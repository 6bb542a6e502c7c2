"""One sync on one stand-in, driven through the public API."""

import json

import lakemark


class Syncing:
    def __init__(self, folder, source):
        self.folder, self.source = folder, source

    def define(self, parameters=None, **sync):
        config = {
            "lake": "./lake",
            "parameters": parameters or {},
            "sources": {"erp": self.source},
            "syncs": {"target": {"source": "erp", "retry": {"count": 0}, **sync}},
        }
        (path := self.folder / "lakemark.yaml").write_text(json.dumps(config))
        self.project = lakemark.Project.open(path)
        return self

    def run(self, **options):
        [result] = self.project.run("target", **options)
        assert not result.error, result.error
        return result

    def fail(self, **options):
        [result] = self.project.run("target", **options)
        assert result.exit_status
        return result.error

    def rows(self, *columns):
        return sorted(_tuples(self.project.table("target").read(), columns), key=str)

    def log(self, *columns, after=None):
        return _tuples(self.project.table("target").changes(after=after), ["_mode", *columns])

    @property
    def columns(self):
        return self.project.table("target").schema.names


def _tuples(reader, columns):
    return [tuple(row[name] for name in columns) for row in reader.read_all().to_pylist()]
