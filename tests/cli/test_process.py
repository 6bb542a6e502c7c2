"""The command as a process of its own: streams, signals, terminals and what it imports."""

import json
import os
import pty
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

COMMAND = [sys.executable, "-m", "lakemark"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def lakemark(*arguments, stdin=subprocess.DEVNULL, **environment):
    return subprocess.run(
        [*COMMAND, *arguments], stdin=stdin, env=os.environ | environment, timeout=60, **PIPES
    )


def imported(*arguments):
    timings = lakemark(*arguments, PYTHONPROFILEIMPORTTIME="1")
    assert timings.returncode == 0
    return {line.rpartition("|")[2].strip() for line in timings.stderr.splitlines()}


def test_imports_follow_the_work(shell):
    assert not imported("--help") & {"pyarrow", "pydantic", "rich"}
    assert not imported("run") & {"rich", "httpx", "sqlalchemy", "duckdb"}


def test_version():
    assert lakemark("--version").stdout == f"lakemark {version('lakemark')}\n"


def test_results_and_progress_keep_to_their_streams(shell):
    done = lakemark("run", "--json")
    assert json.loads(done.stdout)[0]["inserted"] == 2
    assert done.stderr.startswith("orders: ")
    assert "\x1b" not in done.stderr


@pytest.mark.parametrize(
    "arguments", [["run", "--ful"], ["run", "--config", "none.yaml"], ["sql", "SELEC 1"]]
)
def test_a_wrong_call_exits_with_2_and_no_traceback(shell, arguments):
    done = lakemark(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Error: " in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_cleanly(shell, number):
    with subprocess.Popen([*COMMAND, "sql", "--csv", "SELECT * FROM range(10000000000)"], **PIPES) as process:
        process.stdout.readline()
        process.send_signal(number)
        _, errors = process.communicate(timeout=30)
    assert process.returncode == 128 + number
    assert errors.startswith("Stopped.")


def test_a_closed_pipe_ends_it_quietly(shell):
    with subprocess.Popen(
        [*COMMAND, "sql", "--json", "SELECT * FROM range(10000000000)"], **PIPES
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait(30)) == ("", 1)


def test_a_run_outlives_the_reader_of_its_log(shell):
    shell.configure("orders: {object: orders, log: debug}")
    with subprocess.Popen([*COMMAND, "run", "--json"], **PIPES) as process:
        process.stderr.close()
        assert (json.load(process.stdout)[0]["inserted"], process.wait(30)) == (2, 0)


@pytest.mark.parametrize(("answer", "status", "rows"), [(b"\n", 1, 2), (b"y\n", 0, 0)])
def test_rollback_asks_on_a_terminal(shell, answer, status, rows):
    shell("run")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    done = lakemark("rollback", "orders", "1", stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert done.returncode == status
    assert "activation" in done.stderr
    assert shell.column("SELECT count(*) FROM orders") == [rows]


def test_completion_offers_the_projects_syncs(shell):
    typed = {"_LAKEMARK_COMPLETE": "complete_bash", "COMP_WORDS": "lakemark run or", "COMP_CWORD": "2"}
    assert lakemark(**typed).stdout.split() == ["orders"]
