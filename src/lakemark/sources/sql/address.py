"""A database URL taken apart, whether or not its password is percent-encoded."""

import re
from dataclasses import field
from urllib.parse import parse_qsl, unquote

from lakemark.errors import ConfigError
from lakemark.frozen import frozen
from lakemark.redaction import register_secret

_PLACE = (
    r"(?P<host>\[[0-9a-fA-F:.]+\]|[\w.%\\-]*)(?::(?P<port>\d{1,5}))?"
    r"(?:/(?P<database>[^?@]*))?(?:\?(?P<options>\w+=.*))?"
)
_WELL_FORMED = re.compile(rf"(?:(?P<user>[^:/?@]*)(?::(?P<password>[^/?@]*))?@)?{_PLACE}")
_TYPED_AS_IS = re.compile(rf"(?P<user>[^:/]*)(?::(?P<password>.*))?@{_PLACE}")
_NOT_ENCODED = re.compile(r"[@/?]|%(?![0-9a-fA-F]{2})")
_SECRET_OPTION = re.compile("password|passwd|pwd|secret|token|odbc_connect", re.IGNORECASE)


@frozen
class Address:
    scheme: str
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    host: str | None = None
    port: int | None = None
    database: str | None = None
    options: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def backend(self) -> str:
        """The scheme without its driver."""
        name = self.scheme.partition("+")[0]
        return {"postgres": "postgresql", "mariadb": "mysql"}.get(name, name)

    @property
    def odbc_settings(self) -> dict[str, str]:
        pairs = re.findall(r"([^=;]+)=(\{(?:[^}]|\}\})*\}|[^;]*)", self.options.get("odbc_connect", ""))
        return {name.strip().lower(): value for name, value in pairs}

    def __str__(self) -> str:
        host = self.host or self.options.get("host", "")
        return f"{self.backend}://{host}{f':{self.port}' if self.port else ''}/{self.database or ''}"

    def hide_secrets(self) -> None:
        register_secret(self.password or "")
        for name, value in self.options.items():
            if _SECRET_OPTION.search(name):
                register_secret(value)
        register_secret(self.odbc_settings.get("pwd", "").strip("{}"))


def parse_address(url: str) -> Address:
    scheme, _, rest = url.strip().partition("://")
    if scheme.lower().startswith("sqlite") and rest.startswith("/"):
        return Address(scheme.lower(), database=rest[1:].partition("?")[0])
    found = _WELL_FORMED.fullmatch(rest) or _TYPED_AS_IS.fullmatch(rest)
    if not re.fullmatch(r"\w+(\+\w+)?://.*", url.strip()) or not found or int(found["port"] or 0) > 65535:
        # No part of it is shown: there is no telling which part is the password.
        raise ConfigError(
            "The source's URL is malformed.",
            "Write it like postgresql://user:password@host:5432/database or sqlite:///path/to/file.db.",
        )
    password = found["password"]
    address = Address(
        scheme.lower(),
        unquote(found["user"] or "") or None,
        unquote(password) if password and not _NOT_ENCODED.search(password) else password,
        unquote(found["host"].strip("[]")) or None,
        int(found["port"]) if found["port"] else None,
        unquote(found["database"] or "") or None,
        dict(parse_qsl(found["options"] or "")),
    )
    register_secret(password or "")
    address.hide_secrets()
    return address
