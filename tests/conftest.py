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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A log line may name a file that is not UTF-8, and xdist's worker would die of sending it."""
    report = yield
    report.sections = [
        (name, text.encode(errors="backslashreplace").decode()) for name, text in report.sections
    ]
    return report
