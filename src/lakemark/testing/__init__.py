"""The conformance suite: the ways in which incremental syncs lose or double rows, as cases for any source.

Write a `Backend` that can fill your source, and subclass `Conformance` in a pytest module:

    class TestMySource(Conformance):
        @pytest.fixture
        def backend(self, tmp_path):
            return MyBackend(tmp_path)
"""

from lakemark.errors import missing_extra

try:
    import pytest
except ImportError:
    raise ImportError(str(missing_extra("`lakemark.testing`", "testing"))) from None

pytest.register_assert_rewrite("lakemark.testing.cases", "lakemark.testing.trial", "lakemark.testing.lake")

from lakemark.testing.backend import Backend, Odd, Row, SourceEntry, Unsupported  # noqa: E402
from lakemark.testing.relay import Relay  # noqa: E402
from lakemark.testing.suite import Conformance  # noqa: E402

__all__ = ["Backend", "Conformance", "Odd", "Relay", "Row", "SourceEntry", "Unsupported"]
