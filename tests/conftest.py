import pytest

pytest.register_assert_rewrite("tests.lab")

from tests.lab import Lab  # noqa: E402

pytest_plugins = ["tests.servers"]


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
