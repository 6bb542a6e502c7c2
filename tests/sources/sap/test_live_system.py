"""Reads a small standard table from a real system, and changes nothing there.

LAKEMARK_TEST_SAP='{url: "https://host:44300", client: "100", user: ..., password: ...}' pytest THIS_FILE
"""

import os

import pytest
import yaml

SOURCE = os.environ.get("LAKEMARK_TEST_SAP")


@pytest.mark.skipif(not SOURCE, reason="LAKEMARK_TEST_SAP names no real system")
def test_paged_and_filtered_reads_agree_with_a_whole_one(lake):
    source = {"type": "sap", **yaml.safe_load(SOURCE)}
    assert lake.define(source, "T005").run().inserted > 100
    assert "DE" in lake.rows("LAND1")
    assert lake.define(source, "T005", page_size=40).changes() == (0, 0, 0)
    assert "T005" in [each.name for each in lake.project.discover("sap", "T005")]
    lake.define(source, "T005", filter="LAND1=DE,FR,U*")
    assert {"DE", "FR", "US"} <= set(lake.project.preview("t")["LAND1"].to_pylist())
