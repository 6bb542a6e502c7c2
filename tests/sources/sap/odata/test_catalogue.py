"""Finding entity sets by the names that users know."""

import pytest

from tests.sources.loopback import Answer
from tests.sources.sap.odata.simulator import CATALOGUE, EntitySet
from tests.sources.sap.odata.wire import Field


@pytest.fixture(autouse=True)
def services(gateway):
    for service, name, description in [
        ("ZSLT_1_SRV", "EntityOfMARA", "Materials from queue P40"),
        ("ZSLT_2_SRV", "EntityOfMARA", "Materials from queue Q40"),
        ("ZGL_SRV", "AttrOf0GL_ACCOUNT_ATTR", "General ledger accounts"),
        ("ZBIC_SRV", "EntityOf_BIC_AZQTY2", "Quantities"),
        ("API_PLANT_SRV", "A_Plant", "Plants"),
    ]:
        entity_set = EntitySet(name, [Field("ID")], ["ID"], images="after" if "Of" in name else None)
        gateway.publish(service, entity_set, description).put(ID=service)


@pytest.mark.parametrize(
    ("keys", "service"),
    [
        ({"kind": "slt", "object": "MARA", "context": "SLT~Q40"}, "ZSLT_2_SRV"),
        ({"kind": "extractor", "object": "0gl_account_attr"}, "ZGL_SRV"),
        ({"kind": "extractor", "object": "/BIC/AZQTY2"}, "ZBIC_SRV"),
        ({"kind": "slt", "object": "ZSLT_1_SRV/MARA"}, "ZSLT_1_SRV"),
        ({"kind": "odata", "object": "API_PLANT_SRV"}, "API_PLANT_SRV"),
        ({"kind": "odata", "object": "API_PLANT_SRV/a_plant"}, "API_PLANT_SRV"),
        ({"kind": "odata", "object": "/sap/opu/odata/sap/API_PLANT_SRV/A_Plant"}, "API_PLANT_SRV"),
    ],
)
def test_an_object_is_found_by_any_of_its_names(sync, keys, service):
    assert sync.define(**keys).project.preview("target")["ID"].to_pylist() == [service]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("MARA", "ZSLT_1_SRV/EntityOfMARA, ZSLT_2_SRV/EntityOfMARA"),
        ("0GL_ACOUNT_ATTR", "Did you mean `0GL_ACCOUNT_ATTR`?"),
        ("API_PLANT_SRV/A_Plants", "Did you mean `A_Plant`?"),
        ("API_NONE_SRV/A_Plant", "No service found"),
    ],
)
def test_a_name_that_fits_no_set_or_several_gets_advice(sync, name, advice):
    assert advice in sync.define(kind="slt", object=name).fail()


def test_the_source_may_point_at_one_service(gateway, sync):
    sync.source["url"] += "/sap/opu/odata/sap/ZSLT_2_SRV/"
    sync.define(kind="slt", object="MARA").run()
    assert sync.rows("ID") == [("ZSLT_2_SRV",)]


def test_the_catalogue_is_searched_once_and_past_broken_services(gateway, sync):
    gateway.interfere = lambda call: "ZBIC_SRV" in call.path and Answer(500)
    keys = {"incremental": {"type": "delta"}, "resource_check": "never"}
    sync.define(kind="extractor", object="0GL_ACCOUNT_ATTR", **keys).run()
    gateway.calls.clear()
    sync.run()
    assert len(gateway.calls) == 2
    assert CATALOGUE not in [call.path for call in gateway.calls]


@pytest.mark.parametrize(
    ("kind", "pattern", "names"),
    [
        ("slt", "mar", ["ZSLT_1_SRV/EntityOfMARA", "ZSLT_2_SRV/EntityOfMARA"]),
        ("extractor", "ledger", ["ZGL_SRV/AttrOf0GL_ACCOUNT_ATTR"]),
        ("extractor", "0*_ATTR", ["ZGL_SRV/AttrOf0GL_ACCOUNT_ATTR"]),
        ("odata", "api_", ["API_PLANT_SRV/A_Plant"]),
        ("odata", "API_PLANT_SRV/A", ["API_PLANT_SRV/A_Plant"]),
    ],
)
def test_discover_goes_by_prefix_wildcard_or_description(sync, kind, pattern, names):
    project = sync.define(kind=kind, object="any").project
    assert [found.name for found in project.discover("erp", pattern, kind)] == names
