"""Runs the code of docs/sources/writing-a-source.md as it stands, the conformance suite included."""

import re
import tomllib
from datetime import datetime
from pathlib import Path

import pytest

import lakemark
from lakemark.testing import lake

PAGE = Path(__file__).parents[2] / "docs/sources/writing-a-source.md"
SOURCE, PACKAGING, CONFIGURATION, TESTS = re.findall(r"```\w+\n(.*?)```", PAGE.read_text(), re.DOTALL)

documented = {"__name__": __name__}
exec(compile(TESTS, "test_feather.py", "exec"), documented)
TestFeather = documented["TestFeather"]


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    """What installing the page's package would leave."""
    site = tmp_path_factory.mktemp("site")
    (site / "lakemark_feather.py").write_text(SOURCE)
    [(group, points)] = tomllib.loads(PACKAGING)["project"]["entry-points"].items()
    info = site / "lakemark_feather-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: lakemark-feather\nVersion: 1.0\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        yield


def test_the_configuration_finds_the_source_through_its_entry_point(tmp_path):
    (tmp_path / "lakemark.yaml").write_text(CONFIGURATION)
    project = lakemark.Project.open(tmp_path / "lakemark.yaml")
    assert "There is no file" in project.run()[0].error

    (tmp_path / "exports").mkdir()
    backend = documented["FeatherBackend"](tmp_path / "exports")
    backend.create("orders", {"id": "int", "changed": "timestamp"}, ["id"])
    rows = [{"id": 1, "changed": datetime(2025, 3, 4)}]
    backend.insert("orders", rows)
    assert project.run(check=True)[0].inserted == 1
    assert lake.read_delta(tmp_path / "lake/orders") == rows
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lake, "find_spec", lambda name: None)
        assert lake.read_delta(tmp_path / "lake/orders") == rows
