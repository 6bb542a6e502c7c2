"""Reads an entity set of a real system. It starts no subscription, and changes nothing there.

LAKEMARK_TEST_SAP is as for the live table test. LAKEMARK_TEST_SAP_ODATA names a small set that nobody is
changing, as `SERVICE/EntitySet`.
"""

import os

import pytest
import yaml

from tests.sources.syncing import Syncing

SOURCE, ENTITY_SET = os.environ.get("LAKEMARK_TEST_SAP"), os.environ.get("LAKEMARK_TEST_SAP_ODATA")


@pytest.mark.skipif(not (SOURCE and ENTITY_SET), reason="LAKEMARK_TEST_SAP_ODATA names no real entity set")
def test_a_paged_read_agrees_with_a_whole_one(tmp_path):
    sync = Syncing(tmp_path, {"type": "sap", **yaml.safe_load(SOURCE)})
    count = sync.define(kind="odata", object=ENTITY_SET).run().read
    rows = sync.rows(*sync.columns)
    assert count == len(rows) > 0
    assert sync.define(kind="odata", object=ENTITY_SET, page_size=count // 3 + 2).run().read == count
    assert sync.rows(*sync.columns) == rows
