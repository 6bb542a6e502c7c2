import pytest

from tests.sources.compass.stand_in import DataLake
from tests.sources.syncing import Syncing


@pytest.fixture
def lake():
    with DataLake() as server:
        server.create("items", "item VARCHAR, price DECIMAL(25,6), deleted BOOLEAN", ["item"])
        yield server


@pytest.fixture
def sync(lake, tmp_path):
    lake.ionapi(tmp_path / "tenant.ionapi")
    return Syncing(tmp_path, {"type": "compass", "ionapi": "tenant.ionapi"})
