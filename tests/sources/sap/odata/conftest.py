import pytest

from tests.sources.sap.odata.simulator import Gateway
from tests.sources.syncing import Syncing


@pytest.fixture
def gateway():
    with Gateway() as server:
        yield server


@pytest.fixture
def sync(gateway, tmp_path):
    return Syncing(tmp_path, gateway.source)


@pytest.fixture(params=[False, True], ids=["v2", "v4"])
def v4(request):
    return request.param
