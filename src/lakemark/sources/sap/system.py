"""One SAP system: its connections, and what has been learnt about it during a run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cached_property
from queue import Empty, SimpleQueue
from typing import Any
from weakref import finalize
from zoneinfo import ZoneInfo

from lakemark.config.sources import SapConfig
from lakemark.errors import ConfigError
from lakemark.sources.protocol import Clock
from lakemark.sources.sap.rfc.connection import Connection, Raised, Values, records

log = logging.getLogger(__name__)


class System:
    """Threads may share it. A pickled copy opens connections of its own."""

    def __init__(self, config: SapConfig) -> None:
        if not (config.rfc or config.url):
            raise ConfigError("The SAP source has no `url` or `rfc` of its own.", "Name one of its contexts.")
        self.__setstate__({"config": config})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_idle"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.config: SapConfig = state["config"]
        self._idle: SimpleQueue[Connection] = SimpleQueue()
        finalize(self, _close_all, self._idle)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """One connection for a sequence of calls."""
        try:
            connection = self._idle.get_nowait()
        except Empty:
            connection = self._connect()
        try:
            yield connection
        except BaseException as error:
            # A runtime error ends a native connection, whereas every SOAP call stands alone.
            if isinstance(error, Raised) and not self.config.rfc:
                self._idle.put(connection)
            else:
                _close(connection)
            raise
        self._idle.put(connection)

    def call(self, function: str, /, **parameters: Any) -> Values:
        log.debug("Calling %s", function)
        with self.connection() as connection:
            return connection.call(function, **parameters)

    def close(self) -> None:
        _close_all(self._idle)

    def interface(self, function: str) -> list[Values]:
        return records(self.call("RFC_GET_FUNCTION_INTERFACE", FUNCNAME=function, PARAMS=[]), "PARAMS")

    @cached_property
    def table_read_options(self) -> frozenset[str]:
        """The parameters of RFC_READ_TABLE, which gained some over the releases. None is essential."""
        try:
            return frozenset(row["PARAMETER"] for row in self.interface("RFC_READ_TABLE"))
        except Raised:
            return frozenset()

    @property
    def client(self) -> str | None:
        """The logon client, unless the system's default applies."""
        logon = {name.lower(): value for name, value in (self.config.rfc or {}).items()}
        client = logon.get("client", self.config.client)
        return None if client is None else str(client).zfill(3)

    def clock(self) -> Clock:
        """The system's own time and zone; this machine's time and UTC where it does not tell."""
        now, zone = datetime.now(UTC), self._zone()
        with suppress(Raised, KeyError, ValueError):
            reply = self.call("BDL_GET_CENTRAL_TIMESTAMP")
            wall = datetime.fromisoformat(f"{reply['TAG']}T{reply['UHRZEIT']}")
            quarters = round((wall.replace(tzinfo=UTC) - now) / timedelta(minutes=15))
            zone = zone or timezone(timedelta(minutes=15 * quarters))
            theirs = wall.replace(tzinfo=zone).astimezone(UTC)
            # SAP tells whole seconds, which would put the rows of this very second in the future.
            now = now if theirs <= now < theirs + timedelta(seconds=1) else theirs
        return Clock(now, zone or UTC)

    def _zone(self) -> tzinfo | None:
        if self.config.time_zone:
            return ZoneInfo(self.config.time_zone)
        with suppress(Raised, KeyError, ValueError):
            [info] = records(self.call("RFC_SYSTEM_INFO"), "RFCSI_EXPORT")
            summer = 3600 if info.get("RFCDAYST") == "X" else 0
            offset = info["RFCTZONE"].strip()
            return timezone(timedelta(seconds=int(offset.strip("-")) * (-1 if "-" in offset else 1) + summer))
        return None

    def _connect(self) -> Connection:
        if self.config.rfc:
            from lakemark.sources.sap.rfc.native import NativeConnection

            return NativeConnection(self.config)
        from lakemark.sources.sap.rfc.soap import SoapConnection

        return SoapConnection(self.config)


def _close(connection: Connection) -> None:
    with suppress(Exception):
        connection.close()


def _close_all(idle: SimpleQueue[Connection]) -> None:
    with suppress(Empty):
        while True:
            _close(idle.get_nowait())
