"""`lakemark serve`: the console and the scheduler in one process."""

import logging
import os
import secrets
import socket
import sys
from importlib.util import find_spec

from lakemark.errors import ConfigError, LakemarkError, missing_extra
from lakemark.project import Project
from lakemark.redaction import register_secret

TOKEN_VARIABLE = "LAKEMARK_TOKEN"
_SHORTEST_TOKEN = 16
_LIBRARIES = ("starlette", "uvicorn", "apscheduler", "cronsim", "prometheus_client")


def serve(project: Project, port: int) -> None:
    """Serve on loopback until SIGINT or SIGTERM."""
    if not all(map(find_spec, _LIBRARIES)):
        raise missing_extra("`lakemark serve`", "console")
    import uvicorn

    from lakemark.console.app import make_app
    from lakemark.scheduling.scheduler import Scheduler

    chosen = _chosen_token()
    token = chosen or secrets.token_urlsafe(24)
    scheduler = Scheduler(project)
    # There is no access log, since the first address holds the token.
    settings = uvicorn.Config(
        make_app(scheduler, token),
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    with _listening(port) as listener:
        _log_to_stderr()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        try:
            scheduler.start()
            way_in = f"{address} (sign in with {TOKEN_VARIABLE})" if chosen else f"{address}?token={token}"
            print(f"The console is at {way_in}", flush=True)
            print(f"{len(scheduler.outline.schedules)} schedule(s) are set. Ctrl-C stops.", file=sys.stderr)
            uvicorn.Server(settings).run([listener])
        finally:
            ended = False
            try:
                ended = scheduler.stop()
            finally:
                print("Stopped. What was committed stays.", file=sys.stderr, flush=True)
                if not ended:
                    # Python would wait for a read that hangs. A run may be killed at any point.
                    os._exit(0)


def _chosen_token() -> str | None:
    if token := os.environ.get(TOKEN_VARIABLE, "").strip():
        if len(token) < _SHORTEST_TOKEN or not token.isascii():
            raise ConfigError(
                f"{TOKEN_VARIABLE} needs at least {_SHORTEST_TOKEN} ASCII characters.",
                "Set a longer one, or unset it to get a random token.",
            )
        register_secret(token)
    return token or None


def _listening(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise LakemarkError(
            f"The console cannot listen on port {port}: {os.strerror(error.errno or 0)}. Nothing was run.",
            "Choose another with --port.",
        ) from None
    # Connections inherit this. Without it, a reply's body waits for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    handler.addFilter(lambda record: record.levelno >= logging.INFO)
    runs = logging.getLogger("lakemark_runs")
    runs.setLevel(min(runs.level or logging.INFO, logging.INFO))
    runs.addHandler(handler)
