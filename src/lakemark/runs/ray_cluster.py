"""Joins a Ray cluster, or starts Ray on this machine in a way that contacts no other."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from lakemark.errors import ConfigError, LakemarkError, missing_extra

_CONNECT_SECONDS = 10
_connecting = threading.Lock()


def connect() -> Any:
    """The `ray` module, connected as the caller has left it, or to RAY_ADDRESS, or to an instance of its own."""
    if not find_spec("ray"):
        raise missing_extra("`--engine ray`", "ray")
    import ray

    with _connecting, _keeping_sigterm():
        if ray.is_initialized():
            return ray
        address = os.environ.get("RAY_ADDRESS") or "local"
        quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        # Ray would print a worker's death to stdout, in the midst of the results.
        ray._private.worker._worker_logs_enabled = False
        try:
            if address == "local":
                with on_loopback():
                    ray.init(address, include_dashboard=False, **quiet)
            else:
                if address != "auto":
                    _check_answers(address)
                ray.init(address, **quiet)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise LakemarkError(
                f"Ray at `{address}` cannot be used: {str(error).strip().rstrip('.')}.",
                "Check RAY_ADDRESS, and that the cluster runs the same Python and Ray. Nothing was run.",
            ) from None
    return ray


@contextmanager
def on_loopback() -> Iterator[None]:
    """Ray processes that start in here listen on loopback alone, and look nothing up."""
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        patch.dict(os.environ, settings),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage reports off, this server asks three clouds' metadata services where
        # it runs. Ray has no setting for that, and tasks do not need the server.
        patch("ray._private.services.start_api_server", return_value=("", None)),
    ):
        yield


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray puts its own handler in the place of the one that stops a run cleanly."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _check_answers(address: str) -> None:
    """Ray itself would try for minutes."""
    url = urlsplit(f"//{address}")
    if "://" in address or not url.port:
        raise ConfigError(
            "RAY_ADDRESS must be `auto` or the head node's host:port; Ray Client (ray://) is not supported.",
            "Run Lakemark on a node of the cluster, for instance with `ray job submit`. Nothing was run.",
        )
    socket.create_connection((url.hostname, url.port), _CONNECT_SECONDS).close()
