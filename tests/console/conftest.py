import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import httpx
import pytest

CONFIG = """\
# The project
sources: {erp: "sqlite:///erp.db"}
parameters: {hidden: "${HIDDEN}"}
defaults: {source: erp}
syncs:
  orders:   # the main one
    object: orders  # in the ERP
    on_failure: echo hush
    incremental: version
    measures: {amount: overwrite}
  copy: {object: orders, after: [orders], activate: manual}  # später
"""


class Served:
    """`lakemark serve` in a process of its own."""

    def __init__(self, folder):
        self.folder, self.file = folder, folder / "lakemark.yaml"
        self.file.write_text(CONFIG, "utf-8")
        self.sql(
            "CREATE TABLE orders (id INTEGER PRIMARY KEY, note TEXT, amount DECIMAL(15,2), version INTEGER);"
            "INSERT INTO orders VALUES (9007199254740993, '<img src=x>', 10.5, 1), (2, 'b', 1, 1)"
        )
        command = [sys.executable, "-m", "lakemark", "serve", "--port", "0"]
        self.process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().split()[-1]
        self.base, token = self.url.split("?token=")
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=self.base, headers=headers, trust_env=False, timeout=30)

    def sql(self, script):
        with closing(sqlite3.connect(self.folder / "erp.db")) as database:
            database.executescript(script)

    def get(self, path, **query):
        return self.http.get(f"api/{path}", params=query).json()

    def add(self, syncs, **sources):
        entries = "".join(f"{name}: {json.dumps(source)}, " for name, source in sources.items())
        self.file.write_text(CONFIG.replace("sources: {", "sources: {" + entries) + syncs, "utf-8")
        # Opening the editor takes up the file at once.
        self.get("editor")

    def run(self, name):
        self.http.post("api/sync/run", json={"name": name}).raise_for_status()
        self.wait_for(lambda: not any(sync["job"] for sync in self.get("overview")["syncs"]))

    def wait_for(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setenv("HIDDEN", "not-for-the-page")
    server = Served(tmp_path)
    with server.process, closing(server.http):
        yield server
        server.process.kill()
