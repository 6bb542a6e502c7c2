import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from docs.generate import DOCS, pages
from lakemark.config.loading import parse_config

EXAMPLES = [
    example
    for page in ("configuration.md", "filters.md")
    for example in re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
]
SCHEMA = Draft202012Validator(json.loads((DOCS / "lakemark.schema.json").read_text()))


def test_the_reference_is_current():
    outdated = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert not outdated, "Run: python docs/generate.py"


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_examples_load_and_fit_the_schema(example, monkeypatch):
    monkeypatch.setenv("ERP_URL", "sqlite:///erp.db")
    monkeypatch.setenv("SAP_USER", "reader")
    monkeypatch.setenv("SAP_PASSWORD", "quince-5521")
    assert parse_config(example, Path()).sources
    SCHEMA.validate(yaml.safe_load(example))


@pytest.mark.parametrize(
    "text", ["sync: {}", "syncs: {a: {mode: merg}}", "defaults: {max_lag: 5}", "sources: {a: {type: files}}"]
)
def test_the_schema_rejects_mistakes(text):
    assert not SCHEMA.is_valid(yaml.safe_load(text))
