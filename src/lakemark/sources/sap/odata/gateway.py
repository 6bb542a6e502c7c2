"""GET requests to SAP Gateway, and what its refusals mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote, urlencode, urlsplit

from httpx import URL

from lakemark.config.sources import SapConfig
from lakemark.errors import ConfigError, SourceError
from lakemark.sources.http import HttpClient, Reply


class NotServed(SourceError):
    """Gateway understood the request and will not answer it: no such thing, or no longer."""


@dataclass(frozen=True)
class Gateway:
    http: HttpClient
    #: The path in the configured `url`, without a closing slash.
    path: str
    compressed: bool = True

    @classmethod
    def of(cls, config: SapConfig, compressed: bool = True) -> Self:
        if not config.url:
            raise ConfigError(
                "SLT, extractors and OData services are read over HTTP, but the SAP source has no `url`.",
                "Add the address of SAP Gateway, such as `url: https://ecc.example.com:44300`.",
            )
        password = config.password.get_secret_value() if config.password else ""
        http = HttpClient(
            config.url,
            system="SAP",
            basic=(config.user, password) if config.user else None,
            params={"sap-client": config.client} if config.client else None,
        )
        return cls(http, urlsplit(config.url).path.rstrip("/"), compressed)

    def get(self, link: str, accept: str = "application/json", prefer: str = "") -> Reply:
        headers = {"Accept": accept, "Accept-Encoding": "gzip" if self.compressed else "identity"}
        reply = self.http.request("GET", link, headers=headers | ({"Prefer": prefer} if prefer else {}))
        if reply.ok:
            return reply
        problem = (
            f"{self.http.name} answered {urlsplit(link).path} with HTTP {reply.status}: {_reason(reply)}."
        )
        if reply.status == 403:
            raise NotServed(
                problem, "Check that the service is active and that the user has S_SERVICE for it."
            )
        if reply.status in (400, 404, 410):
            raise NotServed(problem, "Check the sync's `object` and `filter`.")
        raise SourceError(problem, "SAP's transaction /IWFND/ERROR_LOG has the details.")

    def listing(self, link: str) -> list[dict[str, Any]]:
        """All entries of a small V2 collection."""
        entries: list[dict[str, Any]] = []
        following: str | None = link
        while following:
            reply = self.get(following)
            match reply.json():
                case {"d": {"results": list(found)} as page}:
                    entries += found
                    following = resolved(reply, page.get("__next")) if found else None
                case _:
                    raise not_odata(reply)
        return entries


def link_to(path: str, options: Mapping[str, str]) -> str:
    return f"{path}?{urlencode(options, safe='$!,/', quote_via=quote)}" if options else path


def resolved(reply: Reply, link: str | None) -> str | None:
    """A link in a reply as path and query, which stay valid when the system's address changes."""
    if not link:
        return None
    return URL(reply.url).join(link).raw_path.decode()


def not_odata(reply: Reply) -> SourceError:
    # The body is not quoted: it may hold values of protected columns.
    return SourceError(
        f"The reply to {urlsplit(reply.url).path} is cut short or is not OData "
        f"({reply.headers.get('content-type', 'no content type')}, {len(reply.body)} bytes).",
        "Check that `url` leads to SAP Gateway and not to a logon page, then run again.",
    )


def _reason(reply: Reply) -> str:
    match reply.json():
        case {"error": {"code": code, "message": {"value": text} | str(text)}}:
            return f"{str(text).rstrip('.')} ({code})"
    return reply.excerpt.rstrip(".") or "no reason given"
