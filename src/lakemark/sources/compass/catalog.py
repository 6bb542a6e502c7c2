"""What the Data Catalog says about an object. An account that may not read it can still query."""

import re
from dataclasses import field
from typing import Any
from urllib.parse import quote

from lakemark.errors import PassingFault, SourceError
from lakemark.frozen import frozen
from lakemark.sources.compass.tenant import Tenant
from lakemark.sources.patterns import fits
from lakemark.sources.protocol import SourceObject

_OBJECTS = "datacatalog/v1/object"


@frozen
class DeleteFlag:
    column: str
    #: The texts, in lower case, that mark a variation as deleted.
    values: tuple[str, ...]


@frozen
class Metadata:
    identifiers: tuple[str, ...] = ()
    #: Without the catalogue: the property that M3, LN and CloudSuite Distribution all use.
    delete_flag: DeleteFlag | None = DeleteFlag("deleted", ("true", "1"))
    #: Type names by property name in lower case.
    types: dict[str, str] = field(default_factory=dict)
    #: The property that numbers a record's variations.
    variation: str = ""


def metadata_of(tenant: Tenant, name: str) -> Metadata:
    reply = tenant.call("catalog", "GET", f"{_OBJECTS}/{quote(name, safe='')}")
    if reply.status >= 500:
        # Going on without the key and the flag would change the meaning of the sync for one run.
        raise PassingFault(f"The Data Catalog failed with HTTP {reply.status}.", "Run again later.")
    match reply.json():
        case {"schema": dict(schema)} as entry if reply.ok:
            extra = entry.get("properties") or {}
            return Metadata(
                tuple(map(_property_at, extra.get("IdentifierPaths", ()))),
                _flag(extra.get("DeleteIndicator")),
                {key.casefold(): _type_name(spec) for key, spec in schema.get("properties", {}).items()},
                _property_at(extra.get("VariationPath") or ""),
            )
    return Metadata()


def list_objects(tenant: Tenant, pattern: str | None) -> list[SourceObject]:
    reply = tenant.call("catalog", "GET", f"{_OBJECTS}/list")
    match reply.json():
        case {"objects": list(entries)} if reply.ok:
            # Compass queries flat objects only, and not documents.
            names = sorted(each["name"] for each in entries if each.get("type") not in ("BOD", "ANY"))
            return [SourceObject(name) for name in names if fits(pattern, name)]
    raise SourceError(
        f"The Data Catalog did not list its objects (HTTP {reply.status}).",
        "Ask for access to the Data Catalog API. Syncs run without it.",
    )


def _property_at(path: str) -> str:
    """`$.item`, `$['item']` or `$.[*].item`."""
    return re.sub(r"^\$(\.?\[\*\])?(\.|\[['\"])|['\"]\]$", "", path)


def _flag(indicator: dict[str, Any] | None) -> DeleteFlag | None:
    if not indicator:
        return None
    value = str(indicator["value"]).casefold()
    return DeleteFlag(_property_at(indicator["path"]), ("true", "1") if value in ("true", "1") else (value,))


def _type_name(spec: dict[str, Any]) -> str:
    if spec.get("format") in ("date", "date-time"):
        return str(spec["format"])
    kinds = spec.get("type", [])
    kinds = [kind for kind in ([kinds] if isinstance(kinds, str) else kinds) if kind != "null"]
    return str(kinds[0]) if len(kinds) == 1 else ""
