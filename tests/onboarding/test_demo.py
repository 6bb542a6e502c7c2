from decimal import Decimal

import pytest
from typer.testing import CliRunner

from lakemark.cli.app import app
from lakemark.errors import Refused
from lakemark.onboarding.demo import run_demo
from lakemark.project import Project


def test_the_demo_shows_each_kind_of_change_and_can_run_again(tmp_path):
    demo = run_demo(tmp_path / "demo")
    log = [(row["id"], row["_mode"], row["amount"]) for row in demo.log.to_pylist()]
    assert [entry for entry in log if entry[0] == 4711] == [
        (4711, "X", Decimal(-10)),
        (4711, "", Decimal(30)),
    ]
    assert {mode for _, mode, _ in log} == {"N", "X", "", "R"}
    assert not [warning for result in demo.first + demo.second for warning in result.warnings]

    again = CliRunner().invoke(app, ["demo", str(tmp_path / "demo")], catch_exceptions=False)
    assert "from 30.00 to 50.00" in again.stdout
    project = Project.open(demo.config)
    assert all(project.verify(sync).equal for sync in project.config.syncs)


@pytest.mark.parametrize("name", ["lakemark.yaml", "erp.db", "lake"])
def test_the_demo_touches_nobody_elses_files(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(Refused, match="not the demo's"):
        run_demo(tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]
