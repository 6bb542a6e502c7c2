import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from lakemark.cli.app import app
from lakemark.errors import LakemarkError

ORDERS = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, note TEXT, amount DECIMAL(15,2), updated_at TIMESTAMP NOT NULL);
INSERT INTO orders VALUES (1, 'a', 19.9, '2025-03-01 10:00:00'), (2, NULL, 5, '2025-03-02 10:00:00');
"""


class Shell:
    """A project folder with a SQLite source, and the command run in this process."""

    def configure(self, *syncs):
        Path("lakemark.yaml").write_text(
            "parameters: {least: 1, note: a}\n"
            "sources: {erp: 'sqlite:///erp.db', drop: {type: files, path: .}}\n"
            "defaults: {source: erp}\nsyncs:\n" + "".join(f"  {sync}\n" for sync in syncs)
        )

    def change(self, script):
        with closing(sqlite3.connect("erp.db")) as erp:
            erp.executescript(script)

    def __call__(self, *arguments, status=0, input=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)

    def refusal(self, *arguments):
        with pytest.raises(LakemarkError) as caught:
            self(*arguments)
        return caught.value

    def column(self, query):
        return [next(iter(row.values())) for row in self.json("sql", query)]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shell = Shell()
    shell.change(ORDERS)
    shell.configure("orders: {object: orders, incremental: updated_at}")
    return shell
