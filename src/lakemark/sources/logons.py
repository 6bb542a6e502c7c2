"""A few wrong passwords lock a user, and a run has many syncs. So a rejection holds for the whole process."""

import time
from collections.abc import Hashable

from lakemark.errors import SourceError

_REJECTION_SECONDS = 300
_rejected_until: dict[int, float] = {}


class LogonRejected(SourceError):
    """The credentials are wrong, and trying them again could lock the user."""


class Logon:
    def __init__(self, system: str, credentials: Hashable | None) -> None:
        """Without `credentials` no rejection is remembered, as for a token that can be renewed."""
        self._system = system
        self._key = None if credentials is None else hash(credentials)

    def check(self) -> None:
        if self._key is not None and time.monotonic() < _rejected_until.get(self._key, 0):
            raise self._error("")

    def rejected(self, reason: str = "") -> LogonRejected:
        """Keep this process from sending the credentials for a while, and return the error to raise."""
        if self._key is not None:
            _rejected_until[self._key] = time.monotonic() + _REJECTION_SECONDS
        return self._error(reason)

    def _error(self, reason: str) -> LogonRejected:
        return LogonRejected(
            f"{self._system} rejected the logon{f': {reason}' if reason else ''}.",
            "Check the credentials. Lakemark does not try them again, since that can lock the user.",
        )
