import sys
from datetime import UTC, datetime, timedelta

import pytest

from lakemark.config.sync import SyncConfig
from lakemark.errors import ConfigError, PassingFault, SourceError
from lakemark.sources.sap.rfc.soap import lift_lines
from tests.sources.loopback import Answer
from tests.sources.sap.harness import read, session, source
from tests.sources.sap.simulator import Dump, SapSystem

CHECKS = ("TH_WPINFO", "GET_CPU_ALL", "GET_MEM_ALL")


@pytest.fixture(autouse=True)
def plants(sap):
    sap.create("T001W", "MANDT CLNT key, WERKS CHAR 4 key")
    sap.insert("T001W", *({"WERKS": f"P{n}"} for n in range(9)))


def count(sap, function):
    return sum(name == function for name, _ in sap.calls)


def test_a_rejected_logon_is_tried_once_and_shows_no_password(sap, either_transport, lake, caplog):
    caplog.set_level(1)
    lake.define(
        either_transport | {"password": "wr0ng@/%word"}, "T001W", retry={"count": 3, "delay": 0}, log="trace"
    )
    errors = lake.failure() + lake.failure()
    assert "rejected the logon" in errors
    assert sap.failed_logons == 1
    assert "wr0ng" not in errors + caplog.text


def test_logon_parameters_pass_through_and_router_passwords_are_hidden(sap, native):
    route = {"mshost": "ms", "group": "PUBLIC", "saprouter": "/H/gate/P/r0uterpass/H/", "snc_qop": 9}
    assert len(read(native | {"rfc": route}, "T001W")) == 9
    assert sys.modules["pyrfc"].logons[0] == {
        "client": "100",
        "user": sap.user,
        "passwd": sap.password,
        **route,
        "snc_qop": "9",
    }
    assert "r0uterpass" not in str(SourceError(f"No route through {route['saprouter']}"))


def test_rfc_without_a_client_names_the_ways_out(sap, native, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyrfc", None)
    with pytest.raises(SourceError, match=r"imports as `pyrfc`.*use `url`"):
        read(native, "T001W")


@pytest.mark.parametrize(
    ("answer", "error", "words"),
    [
        (Answer(403), SourceError, "SICF"),
        (Answer(200, b"<html>Welcome</html>"), SourceError, "did not answer DDIF_FIELDINFO_GET in SOAP"),
        (Answer(503), PassingFault, "busy"),
    ],
)
def test_what_is_no_soap_reply_is_an_error(sap, answer, error, words):
    sap.http.interfere = lambda call: answer
    with pytest.raises(error, match=words):
        read(sap, "T001W")


def test_errors_of_the_module_come_with_advice(sap, either_transport):
    with pytest.raises(ConfigError, match="no table or view named `NOPE`"):
        read(either_transport, "NOPE")
    sap.forbidden.add("T001W")
    with pytest.raises(SourceError, match=r"T001W.*NOT_AUTHORIZED.*S_TABU_NAM"):
        read(either_transport, "T001W")


def test_a_busy_system_is_tried_again(sap, lake):
    troubles = [Answer(503), Dump("RESOURCE_FAILURE")]

    def trouble(function, _):
        if function == "RFC_READ_TABLE" and troubles:
            raise troubles.pop()

    sap.before_call = trouble
    assert lake.define(sap, "T001W", retry={"count": 2, "delay": 0}).changes() == (9, 0, 0)


def test_a_system_that_hides_its_interfaces_is_read_as_a_classic_one(sap, either_transport):
    sap.forbidden.add("RFC_GET_FUNCTION_INTERFACE")
    assert len(read(either_transport, "T001W", page_size=4)) == 9
    assert all("GET_SORTED" not in call for call in sap.reads("T001W"))


@pytest.mark.parametrize(
    "table",
    [
        b"<item><WA>a</WA></item><item><WA/></item><item><WA>b</WA></item>",
        b"<item><WA>a</WA></item>\n<item><WA>b</WA></item>",
        b"<item><WA><![CDATA[a]]></WA></item>",
        b"<item><WA>\xe4</WA></item>",
    ],
)
def test_unusual_xml_is_left_to_the_parser(table):
    assert lift_lines(b"<DATA>%s</DATA>" % table, "DATA") is None


def test_the_clock_is_the_systems_own(sap, either_transport):
    sap.utc_offset = timedelta(hours=-5)
    for forbidden in ("", "RFC_SYSTEM_INFO"):
        sap.forbidden.add(forbidden)
        with session(either_transport, "T001W") as opened:
            clock = opened.clock()
        assert clock.zone.utcoffset(None) == timedelta(hours=-5)
        assert abs(clock.now - datetime.now(UTC)) < timedelta(minutes=1)
    sap.forbidden.add("BDL_GET_CENTRAL_TIMESTAMP")
    with session(either_transport | {"time_zone": "Asia/Tokyo"}, "T001W") as opened:
        assert opened.clock().zone.key == "Asia/Tokyo"


def test_a_context_is_another_system(sap, native):
    with SapSystem(client="200", password="other-password") as remote:
        remote.create("T001W", "MANDT CLNT key, WERKS CHAR 4 key")
        remote.insert("T001W", WERKS="FAR")
        both = native | {
            "contexts": {"T50": {"url": remote.http.url, "client": "200", "password": remote.password}}
        }
        assert read(both, "T001W", context="t50") == [{"MANDT": "200", "WERKS": "FAR"}]
    assert not sap.calls
    near, far = (
        source(both).identity(SyncConfig(source="sap", object="T001W", context=name))
        for name in (None, "T50")
    )
    assert near != far and remote.password not in far
    with pytest.raises(ConfigError, match="Did you mean `T50`"):
        read(both, "T001W", context="T5O")


@pytest.mark.parametrize(
    ("key", "value"), [("inputs", {"A": "1"}), ("output", "LIST"), ("depth", 2), ("bex", {"paging": True})]
)
def test_keys_of_other_kinds_are_refused(sap, key, value):
    with pytest.raises(ConfigError, match=key):
        session(sap, "T001W", **{key: value})


@pytest.mark.parametrize(("when", "checks"), [("every_page", 3), ("first_page", 1), ("never", 0)])
def test_resources_are_checked_as_often_as_asked(sap, when, checks):
    read(sap, "T001W", page_size=4, resource_check=when)
    assert [count(sap, function) for function in CHECKS] == [checks] * 3


@pytest.mark.parametrize(
    ("gauge", "value", "words"),
    [
        ("cpu", 95, "CPU load is 95%"),
        ("free_memory", 2, "2% of memory"),
        ("free_processes", 0, "0 dialog work"),
    ],
)
def test_a_shortage_fails_the_run_after_its_retries(sap, lake, gauge, value, words):
    setattr(sap.load, gauge, value)
    assert words in lake.define(sap, "T001W", retry={"count": 2, "delay": 0}).failure()
    assert count(sap, "TH_WPINFO") == 3 and not sap.reads("T001W")


def test_reading_goes_on_when_the_load_falls(sap):
    loads = iter([10, 95, 95])
    sap.before_call = lambda function, _: (
        function == "GET_CPU_ALL" and setattr(sap.load, "cpu", next(loads, 10))
    )
    assert len(read(sap, "T001W", page_size=4, retry={"count": 2, "delay": 0.01})) == 9
    assert count(sap, "GET_CPU_ALL") == 3 + 2


def test_a_system_that_forbids_the_checks_gives_one_warning(sap, lake):
    sap.forbidden.add("TH_WPINFO")
    del sap.modules["GET_MEM_ALL"]
    [warning] = lake.define(sap, "T001W", page_size=4).run().warnings
    assert "resource check" in warning
    assert count(sap, "TH_WPINFO") == 1
