from pathlib import Path

import pytest

from lakemark.config.sync import Kind

RAISE_FIRST = "UPDATE orders SET amount = 30, updated_at = '2025-03-03 10:00:00' WHERE id = 1"


def test_plan_run_and_status(shell):
    assert "first load" in shell("plan").stdout
    assert shell.json("status")[0]["status"] == "never"
    assert not Path("lake/orders").exists()

    [result] = shell.json("run")
    fields = {"sync", "status", "request", "read", "inserted", "updated", "deleted", "watermark", "warnings"}
    assert result.keys() > fields | {"seconds"}
    assert (result["status"], result["inserted"]) == ("ok", 2)

    shell.change(RAISE_FIRST)
    assert shell("run").stdout.splitlines()[2].split()[:6] == ["orders", "ok", "1", "0", "1", "0"]
    assert "2025-03-03" in shell("status", "--check").stdout
    assert shell.json("plan", "--full")[0]["action"] == "reload"


def test_a_failure_skips_only_its_dependants(shell):
    shell.configure("bad: {object: gone}", "later: {object: orders, after: bad}", "orders: {object: orders}")
    results = {result["sync"]: result["status"] for result in shell.json("run", status=1)}
    assert results == {"bad": "failed", "later": "skipped", "orders": "ok"}
    shell("status")
    assert "gone" in shell("status", "--check", status=1).stderr


def test_config_stands_before_or_after_the_command(shell):
    Path("lakemark.yaml").rename("other.yaml")
    assert shell.json("--config", "other.yaml", "status") == shell.json("status", "--config", "other.yaml")
    assert shell.json("-c", "other.yaml", "watermark", "history", "orders") == []


def test_statements_are_logged_only_on_request(shell):
    assert "SELECT" not in shell("run").stderr
    shell.configure("orders: {object: orders, incremental: updated_at, log: debug}")
    assert "debug: SELECT" in shell("run").stderr


def test_param(shell):
    shell.configure("q: {query: 'SELECT id FROM orders WHERE id >= %least% AND note IS NOT %note%'}")
    shell("run", "--param", "LEAST=2", "--param", "note=' OR 1=1 --")
    assert shell.column("SELECT id::INT FROM q") == [2]
    assert shell.refusal("run", "--param", "least").exit_status == 2


def test_watermark(shell):
    assert shell.json("watermark", "show", "orders")["watermark"] is None
    shell("watermark", "set", "orders", "2025-03-02")
    shell("run")
    assert shell.column("SELECT id FROM orders") == [2]
    assert shell("watermark", "show", "orders").stdout.startswith("2025-03-02")
    shell("watermark", "set", "orders", "updated_at=2025-03-02 09:00")
    shell("watermark", "reset", "orders")
    shell("run")
    assert shell.column("SELECT id FROM orders ORDER BY id") == [1, 2]
    causes = [entry["cause"] for entry in shell.json("watermark", "history", "orders")]
    assert causes == ["set", "load", "set", "reset", "load"]
    assert shell.refusal("watermark", "set", "orders", "soon").exit_status == 2


def test_requests_activate_and_rollback(shell):
    shell.configure("orders: {object: orders, incremental: updated_at, activate: manual}")
    shell("run")
    shell.change(RAISE_FIRST)
    shell("run")
    assert [(r["kind"], r["status"]) for r in shell.json("requests", "orders")] == [("load", "waiting")] * 2
    _, second = shell.json("activate", "orders", "--each")
    assert "is waiting" in shell("activate", "orders").stdout

    assert "--yes" in str(shell.refusal("rollback", "orders", second["request"]))
    assert shell.column("SELECT amount FROM orders WHERE id = 1") == ["30.00"]
    shell("rollback", "orders", second["request"], "--yes")
    assert shell.column("SELECT amount FROM orders WHERE id = 1") == ["19.90"]
    assert "rollback" in shell("requests", "orders").stdout


def test_verify_and_maintain(shell):
    shell("run")
    assert shell.json("verify", "orders")["equal"]
    shell.change("UPDATE orders SET note = 'unstamped' WHERE id = 1")
    assert shell("verify", "orders", status=3).stdout.count("note") == 2
    shell("verify", "orders", "--repair")
    assert "equals its source" in shell("verify", "orders").stdout
    assert [upkeep["table"] for upkeep in shell.json("maintain", "--purge", "orders")] == ["orders"]
    assert "needs a table" in str(shell.refusal("maintain", "--purge"))


def test_discover(shell):
    assert [found["name"] for found in shell.json("discover", "erp", "ord")] == ["orders"]
    described = shell.json("discover", "erp", "ORDERS")
    assert (described["key"], described["columns"][2]["type"]) == (["id"], "decimal(15,2)")
    assert "key id" in shell("discover", "erp", "orders").stdout


def test_discover_offers_the_kinds_of_the_configuration():
    from lakemark.cli.starting import Kind as Offered

    assert Offered == Kind


@pytest.mark.parametrize("command", ["run", "plan", "status", "verify", "requests", "errors", "maintain"])
def test_a_mistyped_name_gets_a_suggestion(shell, command):
    error = shell.refusal(command, "ordres")
    assert (error.exit_status, error.advice) == (2, "Did you mean `orders`?")


def test_foundrys_reset_procedure(shell):
    def define(settings):
        shell.configure(
            "orders: {type: magritte-sap-source-adapter, sapType: table, obj: orders, timestamp: ON, "
            f"incrementalField: updated_at, {settings}}}"
        )

    def amounts():
        return shell.column('SELECT amount FROM orders ORDER BY id, "/PALANTIR/TIMESTAMP", "/PALANTIR/ROWNO"')

    define("transactionType: APPEND")
    shell("run")
    shell.change(RAISE_FIRST)
    shell("run")
    assert amounts() == ["19.90", "30.00", "5.00"]

    define("transactionType: SNAPSHOT, resetIncrementalState: true")
    shell("run")
    assert amounts() == ["30.00", "5.00"]

    define("transactionType: APPEND")
    assert shell.json("plan")[0]["action"] == "incremental"
    assert shell.json("run")[0]["inserted"] == 0
    shell.change("INSERT INTO orders VALUES (3, NULL, 7, '2025-03-04 10:00:00')")
    shell("run")
    assert amounts() == ["30.00", "5.00", "7.00"]
