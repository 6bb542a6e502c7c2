import os

import pytest

pytest.register_assert_rewrite("tests.lab")

from tests.lab import Lab  # noqa: E402

pytest_plugins = ["tests.servers", "tests.conformance.turns"]


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def unsynced_disk():
    """These thousands of runs meet killed processes and no power cuts, so they need not wait for the disk."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield
