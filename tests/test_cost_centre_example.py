import re
import shlex
import shutil
from decimal import Decimal
from pathlib import Path

from typer.testing import CliRunner

import lakemark
from lakemark.cli.app import app

EXAMPLE = Path(__file__).parents[1] / "examples" / "cost-centre-plan"


def test_the_readme_shows_what_its_commands_print(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns("lake")))
    steps = re.findall(r"(?m)^\$ (.*)\n((?:[^$`].*\n)*)", Path("README.md").read_text())
    for command, shown in steps:
        program, *arguments = shlex.split(command)
        if program == "cp":
            shutil.copy(*arguments)
            continue
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        if arguments[0] == "sql":
            assert result.stdout.split() == shown.split(), command

    project = lakemark.Project.open("lakemark.yaml")
    update = project.table("plan").changes(after=2).read_all()
    assert update["_mode"].to_pylist() == ["X", "", "X", "", "N", "N"]
    assert update["amount"].to_pylist() == [-12500, 14000, -8000, 7500, 3000, 3200]
    assert project.table("plan_by_currency").read().read_all().sort_by("currency").to_pylist() == [
        {"currency": "EUR", "amount": Decimal("41000.50")},
        {"currency": "USD", "amount": Decimal("6200.00")},
    ]
