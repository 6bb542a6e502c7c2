"""Fixtures round the simulated SAP system. Other tests import them, or `SapSystem` itself."""

import sys

import pytest

from tests.sources.sap.harness import Lake
from tests.sources.sap.simulator import SapSystem


@pytest.fixture
def sap():
    with SapSystem() as system:
        yield system


@pytest.fixture(params=["modern", "classic"])
def any_sap(request):
    """A system with GET_SORTED and ET_DATA, and one without."""
    with SapSystem(modern=request.param == "modern") as system:
        yield system


@pytest.fixture
def old_sap():
    with SapSystem(modern=False) as system:
        yield system


@pytest.fixture
def native(sap, monkeypatch):
    """The source entry that reaches `sap` through a `pyrfc` client."""
    monkeypatch.setitem(sys.modules, "pyrfc", sap.pyrfc())
    return sap.source | {"url": None, "rfc": {"ashost": f"sap{id(sap)}", "sysnr": "00"}}


@pytest.fixture(params=["soap", "native"])
def either_transport(request, sap):
    return sap.source if request.param == "soap" else request.getfixturevalue("native")


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path)
