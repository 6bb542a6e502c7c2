"""A session's connections to a server."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, Protocol, TypeVar

from lakemark.errors import PassingFault, SourceError
from lakemark.sources.sql.address import Address


class _Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)


class Pool(ABC, Generic[C]):
    """Lends connections, and opens another only when all are in use.

    A pickled copy has no session to close it, so it keeps a connection only while that is lent.
    """

    driver_errors: tuple[type[Exception], ...]

    def __init__(self, address: Address) -> None:
        self.address = address
        self._is_copy = False
        self._idle: list[C] = []
        self._opened: list[C] = []

    @abstractmethod
    def _open(self) -> C: ...

    @abstractmethod
    def _diagnose(self, error: Any, *, connected: bool) -> tuple[str, bool]:
        """The reason in one line, and whether it may pass."""

    def _retire(self, connection: C) -> None:
        """Its use failed or was given up, so it may be in the middle of a result."""
        with suppress(*self.driver_errors):
            connection.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_is_copy": True, "_idle": [], "_opened": []}

    @contextmanager
    def borrow(self) -> Iterator[C]:
        connection = self._idle_or_new()
        try:
            yield connection
        except self.driver_errors as error:
            self._retire(connection)
            raise self._failure(*self._diagnose(error, connected=True)) from None
        except BaseException:
            self._retire(connection)
            raise
        else:
            self._idle.append(connection)
        finally:
            if self._is_copy:
                self.close()

    def close(self) -> None:
        self._idle.clear()
        while self._opened:
            Pool._retire(self, self._opened.pop())

    def _idle_or_new(self) -> C:
        with suppress(IndexError):
            return self._idle.pop()
        self.address.hide_secrets()
        try:
            connection = self._open()
        except self.driver_errors as error:
            reason, passing = self._diagnose(error, connected=False)
            raise (PassingFault if passing else SourceError)(
                f"Cannot connect to {self.address}: {reason.rstrip('.')}.",
                "Check the source's URL, and that the server is up.",
            ) from None
        self._opened.append(connection)
        return connection

    def _failure(self, reason: str, passing: bool) -> SourceError:
        if passing:
            return PassingFault(f"Reading from {self.address} broke off: {reason.rstrip('.')}.", "Run again.")
        return SourceError(
            f"{self.address} refused a query: {reason.rstrip('.')}.",
            "Check the sync's definition, and what the user may read.",
        )
