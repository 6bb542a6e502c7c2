"""A session's connections to a server."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Condition
from typing import Any, Generic, Protocol, TypeVar

from lakemark.errors import PassingFault, SourceError
from lakemark.sources.sql.address import Address


class _Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)
#: A thread that waits for a connection may be the very one that holds it.
_LONGEST_WAIT = 120


class Pool(ABC, Generic[C]):
    """Lends connections, and opens another only when all are in use.

    A pickled copy has no session to close it, so it keeps a connection only while that is lent.
    """

    driver_errors: tuple[type[Exception], ...]
    #: Whether a connection whose use failed or was given up stays open, unused, until the session ends.
    keeps_spoiled = False

    def __init__(self, address: Address) -> None:
        self.address = address
        self._is_copy = False
        self._start_empty()

    def _start_empty(self) -> None:
        self._idle: list[C] = []
        self._lent: list[C] = []
        self._spoiled: list[C] = []
        self._returned = Condition()

    def __getstate__(self) -> dict[str, Any]:
        return {
            **self.__dict__,
            "_is_copy": True,
            "_idle": [],
            "_lent": [],
            "_spoiled": [],
            "_returned": None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._start_empty()

    @abstractmethod
    def _open(self) -> C: ...

    @abstractmethod
    def _diagnose(self, error: Any, *, connected: bool) -> tuple[str, bool]:
        """The reason in one line, and whether it may pass."""

    def _interrupt(self, connection: C) -> None:
        """Make the thread that is using the connection fail soon, if the driver allows."""

    @property
    def size(self) -> int:
        return len(self._idle) + len(self._lent) + len(self._spoiled)

    @contextmanager
    def borrow(self) -> Iterator[C]:
        connection = self._take()
        is_sound = False
        try:
            yield connection
            is_sound = True
        except self.driver_errors as error:
            raise self._failure(*self._diagnose(error, connected=True)) from None
        finally:
            self._give_back(connection, is_sound)

    def close(self) -> None:
        """A connection that is in use is closed when it comes back: closing it now could crash its driver."""
        with self._returned:
            for connection in self._lent:
                with suppress(*self.driver_errors):
                    self._interrupt(connection)
            unused = self._idle + self._spoiled
            self._idle, self._lent, self._spoiled = [], [], []
            self._returned.notify_all()
        for connection in unused:
            self._close(connection)

    def _take(self) -> C:
        if connection := self._take_idle(0):
            return connection
        self.address.hide_secrets()
        try:
            connection = self._open()
        except self.driver_errors as error:
            reason, passing = self._diagnose(error, connected=False)
            # Where the user may have only a few connections, readers take turns.
            if passing and (connection := self._take_idle(_LONGEST_WAIT)):
                return connection
            raise (PassingFault if passing else SourceError)(
                f"Cannot connect to {self.address}: {reason.rstrip('.')}.",
                "Check the source's URL, and that the server is up.",
            ) from None
        with self._returned:
            self._lent.append(connection)
        return connection

    def _take_idle(self, patience: float) -> C | None:
        with self._returned:
            self._returned.wait_for(lambda: self._idle or not self._lent, patience)
            if not self._idle:
                return None
            self._lent.append(self._idle.pop())
            return self._lent[-1]

    def _give_back(self, connection: C, is_sound: bool) -> None:
        with self._returned:
            self._returned.notify_all()
            if connection in self._lent:
                self._lent.remove(connection)
                if not self._is_copy and (is_sound or self.keeps_spoiled):
                    (self._idle if is_sound else self._spoiled).append(connection)
                    return
        self._close(connection)

    def _close(self, connection: C) -> None:
        with suppress(*self.driver_errors):
            connection.close()

    def _failure(self, reason: str, passing: bool) -> SourceError:
        if passing:
            return PassingFault(f"Reading from {self.address} broke off: {reason.rstrip('.')}.", "Run again.")
        return SourceError(
            f"{self.address} refused a query: {reason.rstrip('.')}.",
            "Check the sync's definition, and what the user may read.",
        )
