"""A project on a SQLite database in a temporary folder, and checks that use an independent Delta reader."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta

import polars as pl

import lakemark


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).strftime("%Y-%m-%d %H:%M:%S")


class Lab:
    def __init__(self, folder):
        self.folder = folder
        self.lake = folder / "lake"
        self.settings = {
            "lake": "./lake",
            "sources": {"erp": "sqlite:///erp.db"},
            "defaults": {"source": "erp"},
        }
        self.syncs = {}
        self.execute("select 1")

    def execute(self, script):
        with closing(sqlite3.connect(self.folder / "erp.db")) as connection:
            connection.executescript(f"pragma synchronous = off; {script}")

    def select(self, query):
        with closing(sqlite3.connect(self.folder / "erp.db")) as connection:
            return connection.execute(query).fetchall()

    def define(self, name, **keys):
        """Add a sync, or change keys of one. None removes a key."""
        known = self.syncs.get(name, {} if "query" in keys else {"object": name})
        self.syncs[name] = {key: value for key, value in (known | keys).items() if value is not None}

    @property
    def project(self):
        path = self.folder / "lakemark.yaml"
        path.write_text(json.dumps(self.settings | {"syncs": self.syncs}))
        return lakemark.Project.open(path)

    def run(self, *names, **options):
        """The last sync's result. All must succeed."""
        return self.project.run(*names, check=True, **options)[-1]

    def refusal(self, name, **options):
        """The message of a run that must fail and leave the table as it was."""
        table = self.project.config.table_of(name)
        before = self.state(table)
        [result] = self.project.run(name, **options)
        assert result.status == "failed"
        assert self.state(table) == before
        return result.error

    def state(self, table):
        return sorted(path.name for path in (self.lake / table / "_delta_log").glob("*.json"))

    def frame(self, table):
        return pl.read_delta(str(self.lake / table))

    def rows(self, table, *columns):
        frame = self.frame(table)
        return sorted((frame.select(columns) if columns else frame).rows(), key=repr)

    def log(self, table, *columns, after=0):
        images = (
            self.frame(f"{table}__changelog").filter(pl.col("_request") > after).sort("_request", "_record")
        )
        return images.select("_mode", *columns).rows()

    def query(self, sql):
        return [tuple(row.values()) for row in self.project.sql(sql).read_all().to_pylist()]

    def assert_log_replays(self, table, negated=()):
        rows, replayed = self.frame(table), Counter()
        for mode, *values in self.log(table, *rows.columns):
            withdrawn = mode in ("X", "R")
            row = tuple(
                -value if withdrawn and name in negated and value is not None else value
                for name, value in zip(rows.columns, values, strict=True)
            )
            replayed[row] += -1 if withdrawn else 1
            assert replayed[row] in (0, 1)
        assert +replayed == Counter(rows.rows())

    def assert_idle(self, *names):
        """Running again with the source untouched changes no row and logs nothing."""
        for result in self.project.run(*names, check=True):
            assert (result.inserted, result.updated, result.deleted) == (0, 0, 0)
