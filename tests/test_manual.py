"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
import yaml

import lakemark
from lakemark.config.loading import parse_config
from lakemark.onboarding.demo import run_demo

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def demo(tmp_path, monkeypatch):
    run_demo(tmp_path)
    monkeypatch.chdir(tmp_path)
    return lakemark.Project.open()


def test_the_python_examples_run_on_the_demo(demo):
    exec("\n".join(blocks("docs/python.md", "python")), {})
    assert [info.kind for info in demo.table("orders").requests()][-3:] == ["load", "activation", "rollback"]
    assert demo.table("rates").rows == 1


@pytest.mark.parametrize("page", ["docs/datastore.md", "docs/operating.md"])
def test_the_queries_run_on_the_demo(demo, page):
    queries = [line for block in blocks(page, "sql") for line in block.splitlines()]
    assert sum(len(demo.sql(query).read_all()) for query in queries) > 0


@pytest.mark.parametrize("page", ["README.md", "docs/increments.md", "docs/datastore.md"])
def test_the_sync_definitions_are_valid(page, tmp_path, monkeypatch):
    monkeypatch.setenv("ERP_URL", "sqlite:///erp.db")
    monkeypatch.setenv("PROTECT_KEY", "a long enough secret")
    for block in blocks(page, "yaml"):
        text = (
            block
            if "sources:" in block
            else f"sources: {{erp: 'sqlite:///erp.db'}}\ndefaults: {{source: erp}}\n{block}"
        )
        assert list(parse_config(text, tmp_path, page).syncs) == list(yaml.safe_load(block)["syncs"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
