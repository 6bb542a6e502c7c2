"""The `.ionapi` file that ION API issues for a backend service."""

import json
from dataclasses import field
from pathlib import Path
from typing import Self

from lakemark.errors import ConfigError
from lakemark.frozen import frozen

_ADVICE = (
    "In ION API, download the credentials of an authorized app of type Backend Service, "
    "with Create Service Account switched on."
)


@frozen
class Credentials:
    tenant: str
    gateway_url: str
    token_url: str
    client_id: str = field(repr=False)
    client_secret: str = field(repr=False)
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            found = json.loads(path.read_bytes())
        except OSError as error:
            raise ConfigError(f"Cannot read {path}: {error.strerror}.", "Check `ionapi`.") from None
        except ValueError:
            found = None
        if not isinstance(found, dict):
            raise ConfigError(f"{path} is not an .ionapi file, which holds one JSON object.", _ADVICE)
        names = ("ti", "iu", "pu", "ot", "ci", "cs", "saak", "sask")
        if missing := [name for name in names if not (isinstance(found.get(name), str) and found[name])]:
            raise ConfigError(f"{path} lacks {', '.join(f'`{name}`' for name in missing)}.", _ADVICE)
        tenant, gateway, provider, token_path, *keys = (found[name].strip() for name in names)
        return cls(tenant, gateway.rstrip("/"), f"{provider.rstrip('/')}/{token_path.lstrip('/')}", *keys)
