from datetime import date, time
from decimal import Decimal

import pytest

from lakemark.errors import ConfigError, DataError, SourceError
from tests.sources.loopback import Answer
from tests.sources.sap.harness import read

NAME = "/ACME/ORDER_GETLIST"
ORDER = {
    "ID": "0000000007",
    "DAY": date(2025, 3, 4),
    "AT": time(10, 15),
    "NET": Decimal("-12.00"),
    "CUKY": "JPY",
    "GUID": b"\1\2",
}


@pytest.fixture
def reply(sap):
    """What the function returns."""
    row = (
        "ID CHAR 10 exit=ALPHA, DAY DATS, AT TIMS, NET CURR 13.2 currency=ZORDER-CUKY, CUKY CUKY, GUID RAW 2"
    )
    sap.create("ZORDER", row, structure=True)
    sap.create("ZRANGE", "SIGN CHAR 1, LOW DATS", structure=True)
    answer = {"ORDERS": [ORDER, ORDER | {"ID": "8", "DAY": "0000-00-00"}], "LAST": ORDER, "RETURN": []}
    interface = (
        "I CUSTOMER ZORDER-ID C, I MAX_ROWS SYST-TABIX I, E LAST ZORDER u, "
        "T DAYS ZRANGE u, T ORDERS ZORDER u, T RETURN BAPIRET2 u"
    )
    sap.define(NAME, interface, lambda **_: answer)
    return answer


def test_the_output_table_is_typed_by_the_dictionary(reply, either_transport):
    rows = read(either_transport, NAME, kind="function", output="orders")
    assert rows[0] == ORDER | {"AT": "101500", "NET": -1200}
    assert rows[1]["DAY"] is None
    assert len(read(either_transport, NAME, kind="function", output="LAST")) == 1
    assert read(either_transport, NAME, "ID", "DAY=20250304", kind="function", output="ORDERS") == [
        {"ID": ORDER["ID"]}
    ]


def test_an_amount_without_its_currency_is_not_guessed(sap, reply):
    sap.create("ZORDER", "ID CHAR 10, NET CURR 13.2 currency=SYST-WAERS", structure=True)
    with pytest.raises(DataError, match=r"currency of `NET`"):
        read(sap, NAME, kind="function", output="ORDERS")
    assert len(read(sap, NAME, kind="function", output="ORDERS", drop_columns=["NET"])) == 2


@pytest.mark.parametrize("days", [[{"sign": "I", "low": "20250304"}], '[{"SIGN": "I", "LOW": "2025-03-04"}]'])
def test_inputs_take_the_types_of_the_interface(sap, reply, native, days):
    inputs = {"customer": "42", "MAX_ROWS": "5", "DAYS": days}
    for source, day, most in ((sap, "2025-03-04", "5"), (native, date(2025, 3, 4), 5)):
        assert len(read(source, NAME, kind="function", inputs=inputs)) == 2
        sent = dict(sap.calls)[NAME]
        assert (sent["CUSTOMER"], sent["MAX_ROWS"], sent["DAYS"]) == (
            "0000000042",
            most,
            [{"SIGN": "I", "LOW": day}],
        )


@pytest.mark.parametrize(
    ("sync", "words"),
    [
        ({}, "Set `output` to one of: DAYS, ORDERS"),
        ({"output": "ORDER"}, "Did you mean `ORDERS`"),
        ({"output": "ORDERS", "inputs": {"MAXROWS": 1}}, "Did you mean `MAX_ROWS`"),
        ({"output": "ORDERS", "inputs": {"MAX_ROWS": "1.5"}}, "does not fit `MAX_ROWS`"),
        ({"output": "ORDERS", "inputs": {"CUSTOMER": "x" * 11}}, "does not fit `CUSTOMER`"),
        ({"inputs": {"DAYS": "20250304"}}, "a list of mappings with the fields SIGN, LOW"),
    ],
)
def test_a_wrong_definition_is_refused_before_the_call(sap, reply, sync, words):
    with pytest.raises(ConfigError, match=words):
        read(sap, NAME, kind="function", **sync)
    assert NAME not in dict(sap.calls)


@pytest.mark.parametrize(
    "shape", [lambda row: [{"TYPE": "S"}, row], lambda row: row], ids=["table", "structure"]
)
def test_return_fails_or_warns(reply, either_transport, shape):
    message = {"ID": "V1", "NUMBER": "302", "MESSAGE": "Order is locked"}
    reply["RETURN"] = shape(message | {"TYPE": "W"})
    assert "Order is locked" in read(either_transport, NAME, kind="function", output="ORDERS").notices[0]
    reply["RETURN"] = shape(message | {"TYPE": "E"})
    with pytest.raises(SourceError, match=r"Order is locked \(V1302\)"):
        read(either_transport, NAME, kind="function", output="ORDERS")


@pytest.mark.parametrize("name", ["BAPI_TRANSACTION_COMMIT", "RODPS_REPL_ODP_FETCH", "Z_MISSING"])
def test_some_modules_are_never_called(sap, name):
    with pytest.raises(ConfigError, match=name):
        read(sap, name, kind="function")
    assert name not in dict(sap.calls)


def test_a_run_calls_once_and_never_commits_and_a_plan_does_not_call(sap, reply, lake):
    lake.define(sap, NAME, kind="function", output="ORDERS").project.plan("t")
    lake.run()
    assert [name for name, _ in sap.calls if name == NAME or "COMMIT" in name] == [NAME]
    reply["RETURN"] = [{"TYPE": "A", "MESSAGE": "Stopped"}]
    assert "Stopped" in lake.failure()
    assert lake.rows("ID") == ["0000000007", "8"]


def test_a_reply_without_the_output_is_not_an_empty_table(sap):
    sap.create("ZROW", "NAME CHAR 10")
    sap.define("Z_SILENT", "T LIST ZROW", dict)
    silence = b"<Envelope><Body><Z_SILENT.Response/></Body></Envelope>"
    sap.http.interfere = lambda call: b"<rfc:Z_SILENT" in call.body and Answer(body=silence)
    with pytest.raises(SourceError, match="lacks LIST"):
        read(sap, "Z_SILENT", kind="function")
