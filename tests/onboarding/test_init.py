import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from lakemark.cli.app import app
from lakemark.errors import LakemarkError, Refused
from lakemark.onboarding.init import write_project
from lakemark.project import Project

URL = "sqlite:///erp.db"


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create(script):
    with closing(sqlite3.connect("erp.db")) as erp:
        erp.executescript(script)


@pytest.mark.parametrize(
    ("columns", "row", "fields"),
    [
        ("created_at TIMESTAMP, updated_at TIMESTAMP NOT NULL", None, ("updated_at",)),
        ("CreatedOn DATE, LastModifiedDate DATE", None, ("CreatedOn", "LastModifiedDate")),
        ("erdat TEXT NOT NULL, aedat TEXT NOT NULL", "'20250101', '00000000'", ("erdat", "aedat")),
        ("modified TEXT", "'2025-01-01 10:00:00'", ("modified",)),
        ("modified TEXT", "'31.12.2024'", ()),
        ("updated INTEGER", "1", ()),
        ("aedat DATE", None, ()),
        ("created_at TIMESTAMP", None, ()),
        ("password_changed_at TIMESTAMP", None, ()),
    ],
)
def test_only_safe_increments_are_proposed(columns, row, fields):
    create(
        f"CREATE TABLE t (id INTEGER PRIMARY KEY, {columns});"
        + (f"INSERT INTO t VALUES (1, {row})" if row else "")
    )
    [sync] = write_project(URL).syncs
    assert (sync.key, sync.fields) == (("id",), fields)


def test_the_file_runs_as_written_whatever_the_names():
    create("""
        CREATE TABLE "Net Value" ("a: b" TEXT, "${HOME}" INT, "null" INT,
                                  PRIMARY KEY ("a: b", "${HOME}", "null"));
        CREATE TABLE net_value (updated_at TIMESTAMP);
        CREATE TABLE "_x__inbound" (id INTEGER PRIMARY KEY, updated_at TIMESTAMP);
        CREATE VIEW seen AS SELECT * FROM net_value;
    """)
    printed = CliRunner().invoke(app, ["init", URL, "--config", "deep/p.yaml"], catch_exceptions=False).stdout
    assert "lakemark run --config deep/p.yaml" in printed
    project = Project.open("deep/p.yaml")
    assert {result.sync: result.status for result in project.run()} == dict.fromkeys(
        ["net_value", "net_value_2", "x_inbound"], "ok"
    )
    assert project.config.syncs["net_value_2"].incremental is None


def test_no_password_is_written():
    create("CREATE TABLE t (id INTEGER PRIMARY KEY)")
    assert write_project(f"{URL}?password=medlar-8812").variable == "ERP_URL"
    assert "medlar" not in Path("lakemark.yaml").read_text()


def test_nothing_is_overwritten_or_left_behind():
    with pytest.raises(LakemarkError):
        write_project(URL)
    assert not list(Path().iterdir())
    Path("lakemark.yaml").write_text("mine")
    with pytest.raises(Refused, match="exists already"):
        write_project(URL)
    assert Path("lakemark.yaml").read_text() == "mine"
