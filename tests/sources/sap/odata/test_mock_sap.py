"""The same source against `mock-sap`, a Gateway that other people wrote."""

import threading
import time

import httpx
import pytest
from mocksap import Config, make_server

from tests.sources.syncing import Syncing

V2 = "/sap/opu/odata/sap/API_SALES_ORDER_SRV/A_SalesOrder"
V4 = "/sap/opu/odata4/sap/api_salesorder/srvd_a2x/sap/api_salesorder/0001/SalesOrder"


@pytest.fixture
def sap():
    server = make_server(Config(port=0, basic_auth="READER:mock-password", csrf=False, quiet=True))
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    url, logon = f"http://127.0.0.1:{server.server_port}", ("READER", "mock-password")
    with httpx.Client(base_url=url, auth=logon, headers={"Accept": "application/json"}) as client:
        yield client
    server.shutdown()
    server.server_close()


@pytest.fixture
def sync(sap, tmp_path):
    logon = {"client": "100", "user": "READER", "password": "mock-password"}
    return Syncing(tmp_path, {"type": "sap", "url": str(sap.base_url), **logon})


def orders(sap, query=""):
    found = sap.get(V2 + query).json()["d"]["results"]
    return sorted((order["SalesOrder"], order["PurchaseOrderByCustomer"]) for order in found)


@pytest.mark.parametrize("path", [V2, V4], ids=["v2", "v4"])
def test_updates_deletes_and_a_reused_key_arrive_by_token(sap, sync, path):
    sync.define(kind="odata", object=path, incremental={"type": "delta"}).run()
    assert sync.rows("SalesOrder", "PurchaseOrderByCustomer") == orders(sap)
    changed, deleted, reused = (number for number, _ in orders(sap)[:3])
    sap.patch(f"{V2}('{changed}')", json={"PurchaseOrderByCustomer": "changed"}).raise_for_status()
    for number in (deleted, reused):
        sap.delete(f"{V2}('{number}')").raise_for_status()
    again = {"SalesOrder": reused, "SalesOrderType": "OR", "PurchaseOrderByCustomer": "again"}
    sap.post(V2, json=again).raise_for_status()
    # Its tokens count in milliseconds, and repeat the changes of their own.
    time.sleep(0.002)
    result = sync.run()
    assert (result.updated, result.deleted) == (2, 1)
    assert sync.rows("SalesOrder", "PurchaseOrderByCustomer") == orders(sap)
    assert sync.run().read == 0


@pytest.mark.parametrize("path", [V2, V4], ids=["v2", "v4"])
def test_filters_and_key_ranges_select_what_the_service_itself_selects(sap, sync, path):
    text = "TotalNetAmount>=5000;CreationDate>=20000101;SalesOrder=0*"
    sync.define(kind="odata", object=path, filter=text, page_size=4).run()
    expected = orders(sap, "?$filter=TotalNetAmount ge 5000M")
    assert 4 < len(expected) < len(orders(sap))
    assert sync.rows("SalesOrder", "PurchaseOrderByCustomer") == expected


def test_every_entity_set_in_its_catalogue_can_be_read(sap, sync):
    project = sync.define(kind="odata", object=V2).project
    names = [found.name for found in project.discover("erp", kind="odata")]
    assert len(names) > 10
    for name in names:
        root = (
            "" if name.startswith("/sap/") else "/sap/opu/odata" if name[0] == "/" else "/sap/opu/odata/sap/"
        )
        count = int(sap.get(f"{root}{name}/$count").text)
        project = sync.define(kind="odata", object=name, page_size=200, resource_check="never").project
        assert len(project.preview("target", rows=10_000)) == count, name
