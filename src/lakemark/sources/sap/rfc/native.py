"""Function calls through whichever client is installed under the name `pyrfc`."""

import re
from importlib import import_module
from threading import Lock
from typing import Any

from lakemark.config.sources import SapConfig
from lakemark.errors import PassingFault, SourceError
from lakemark.redaction import register_secret
from lakemark.sources.logons import Logon
from lakemark.sources.sap.rfc.connection import Connection, Values, raised

_logging_on = Lock()
# Some clients report a refused logon as a communication failure.
_ABOUT_LOGON = re.compile(r"password|logon|locked", re.IGNORECASE)


class NativeConnection(Connection):
    def __init__(self, config: SapConfig) -> None:
        try:
            pyrfc = import_module("pyrfc")
        except ImportError as error:
            raise SourceError(
                f"Connecting with `rfc` needs a client that imports as `pyrfc`: {error}.",
                "Install one, such as `pyrfcx` with SAP's NetWeaver RFC SDK, or use `url`, which needs none.",
            ) from None
        parameters = logon_parameters(config)
        logon = Logon("SAP", tuple(parameters.items()))
        with _logging_on:
            logon.check()
            try:
                self._client = pyrfc.Connection(**parameters)
            except Exception as error:
                if _is(error, "LogonError") or _ABOUT_LOGON.search(_message(error)):
                    raise logon.rejected(_message(error)) from None
                fault = PassingFault if _is_broken_line(error) else SourceError
                raise fault(f"Cannot reach SAP: {_message(error)}.", "Check the `rfc` parameters.") from None

    def call(self, function: str, /, **parameters: Any) -> Values:
        try:
            return dict(self._client.call(function, **parameters))
        except Exception as error:
            if _is_broken_line(error):
                raise PassingFault(
                    f"Lost the connection to SAP during {function}: {_message(error)}.", "Run again."
                ) from None
            raise raised(function, str(getattr(error, "key", "") or ""), _message(error)) from None

    def close(self) -> None:
        self._client.close()


def logon_parameters(config: SapConfig) -> dict[str, str]:
    """Whatever is under `rfc` passes through: message server, SAProuter and SNC alike."""
    password = config.password.get_secret_value() if config.password else None
    given = {"client": config.client, "user": config.user, "passwd": password}
    given |= {name.lower(): value for name, value in (config.rfc or {}).items()}
    logon = {name: str(value) for name, value in given.items() if value is not None}
    for secret in (logon.get("passwd", ""), *re.findall(r"/[PW]/([^/]+)", " ".join(logon.values()))):
        register_secret(secret)
    return logon


def _is(error: Exception, class_name: str) -> bool:
    return any(each.__name__ == class_name for each in type(error).__mro__)


def _is_broken_line(error: Exception) -> bool:
    return _is(error, "CommunicationError") or isinstance(error, OSError)


def _message(error: Exception) -> str:
    return " ".join(str(getattr(error, "message", "") or error).split()).rstrip(".")
