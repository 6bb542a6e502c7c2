"""Throwaway database servers: context managers for benchmarks, and a pytest plugin on top of them."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import pytest

# Neither server runs as root.
_USER = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
_CONTROLS = {}


class NotInstalled(Exception):
    pass


@contextmanager
def start_postgres(*settings):
    """Yield the URL of a new PostgreSQL server's superuser. `settings` read like `shared_buffers=1GB`."""
    _need("psycopg2")
    initdb = postgres_program("initdb")
    with _folder() as folder:
        data = folder / "data"
        _run([initdb, "-D", data, "-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync"], folder)
        (data / "pg_hba.conf").write_text(
            "host all,replication postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        with _serving_postgres(folder, "postgres", settings) as url:
            yield url


@contextmanager
def start_standby(primary_url):
    """Yield the URL of the same database on a new standby of that PostgreSQL server."""
    with _folder() as folder:
        copy = [postgres_program("pg_basebackup"), "-d", primary_url, "-D", folder / "data"]
        _run([*copy, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"], folder)
        with _serving_postgres(folder, primary_url.rpartition("/")[2], ()) as url:
            yield url


@contextmanager
def start_mariadb(*settings):
    """Yield the URL of a new MariaDB server's root. `settings` read like `innodb_buffer_pool_size=1G`."""
    _need("pymysql")
    install, server = (_program(name, ["/usr/sbin"]) for name in ("mariadb-install-db", "mariadbd"))
    with _folder() as folder:
        # A server that starts deletes all temporary tables in its `tmpdir`, those of other servers too.
        places = [f"--datadir={folder / 'data'}", f"--tmpdir={folder}"]
        common = ["--no-defaults", *places, "--innodb-flush-log-at-trx-commit=0"]
        _run([install, *common, "--auth-root-authentication-method=normal", "--skip-test-db"], folder)
        port = free_port()
        url = f"mysql://root@127.0.0.1:{port}/mysql"
        defaults = ["bind-address=127.0.0.1", f"port={port}", f"socket={folder / 'socket'}"]
        options = [f"--{setting}" for setting in (*defaults, "character-set-server=utf8mb4", *settings)]
        with _serving([server, *common, *options], folder, url, signal.SIGKILL):
            yield url


def connect(url):
    """A DB-API connection in autocommit mode to a URL that this module gave out."""
    if url.startswith("postgresql"):
        import psycopg2

        connection = psycopg2.connect(url)
        connection.autocommit = True
        return connection
    import pymysql
    from pymysql.constants.CLIENT import MULTI_STATEMENTS

    parts = urlsplit(url)
    return pymysql.connect(
        host=parts.hostname,
        port=parts.port,
        user=parts.username,
        database=parts.path[1:],
        autocommit=True,
        client_flag=MULTI_STATEMENTS,
        ssl_disabled=True,
    )


def execute(url, *statements):
    """Run statements on a connection of their own, and return the rows of the last."""
    with closing(connect(url)) as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        return list(cursor.fetchall()) if cursor.description else []


def new_database(server_url):
    name = f"test_{uuid.uuid4().hex[:12]}"
    execute(server_url, f"CREATE DATABASE {name}")
    return f"{server_url.rpartition('/')[0]}/{name}"


def restart(url):
    """Shut that server down as its administrator would, ending all connections, and start it again."""
    stop, start = _CONTROLS[urlsplit(url).port]
    stop(signal.SIGINT if url.startswith("postgresql") else signal.SIGTERM)
    start()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="session")
def postgres_server():
    yield from _or_skip(start_postgres())


@pytest.fixture(scope="session")
def mariadb_server():
    yield from _or_skip(start_mariadb())


@pytest.fixture
def postgres_url(postgres_server):
    url = new_database(postgres_server)
    yield url
    execute(postgres_server, f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture
def mariadb_url(mariadb_server):
    return new_database(mariadb_server)


def _or_skip(server):
    with ExitStack() as stack:
        try:
            url = stack.enter_context(server)
        except NotInstalled as missing:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))
        yield url


def _need(driver):
    if not find_spec(driver):
        raise NotInstalled(f"the Python package {driver} is not installed")


def _program(name, folders):
    path = os.pathsep.join([os.environ.get("PATH", ""), *map(str, folders)])
    if not (found := shutil.which(name, path=path)):
        raise NotInstalled(f"the database server's program {name} is not installed")
    return Path(found)


def postgres_program(name):
    """Of the installation that has the server: PATH may hold another version's client programs."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return _program("initdb", folders).resolve().with_name(name)


@contextmanager
def _serving_postgres(folder, database, settings):
    port = free_port()
    url = f"postgresql://postgres@127.0.0.1:{port}/{database}"
    defaults = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "timezone=UTC"]
    options = [f"--{setting}" for setting in (*defaults, "max_prepared_transactions=2", *settings)]
    command = [postgres_program("postgres"), "-D", folder / "data", "-p", port, *options]
    with _serving(command, folder, url, signal.SIGQUIT):
        yield url


@contextmanager
def _folder():
    with tempfile.TemporaryDirectory(prefix="lakemark-server-", ignore_cleanup_errors=True) as name:
        if _USER:
            shutil.chown(name, _USER["user"])
        yield Path(name)


def _run(command, folder):
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True, **_USER)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


@contextmanager
def _serving(command, folder, url, stop_signal):
    def start():
        with (folder / "log").open("a") as log:
            started.append(
                subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log, **_USER)
            )
        deadline = time.monotonic() + 60
        while not _answers(url):
            if started[-1].poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{(folder / 'log').read_text()}")
            time.sleep(0.05)

    def stop(number):
        for process in started[-1:]:
            process.send_signal(number)
            process.wait()

    started = []
    _CONTROLS[urlsplit(url).port] = stop, start
    try:
        start()
        yield
    finally:
        stop(stop_signal)


def _answers(url):
    try:
        connect(url).close()
    except Exception:
        return False
    return True
