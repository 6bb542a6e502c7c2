"""GET requests to SAP Gateway, and what its refusals mean."""

from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import quote, urlencode, urlsplit

from lakemark.config.sources import SapConfig
from lakemark.errors import ConfigError, SourceError
from lakemark.frozen import frozen
from lakemark.sources.http import HttpClient
from lakemark.sources.replies import Reply
from lakemark.sources.sap.web import client_for


class NotServed(SourceError):
    """Gateway understood the request and will not answer it: no such thing, or no longer."""


@frozen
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
        return cls(client_for(config), urlsplit(config.url).path.rstrip("/"), compressed)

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
        trail = Trail()
        while following:
            trail.add(following)
            reply = self.get(following)
            match reply.json():
                case {"d": {"results": list(found)} as page}:
                    entries += found
                    following = resolved(reply, page.get("__next")) if found else None
                case _:
                    raise not_odata(reply)
        return entries


class Trail:
    """The links followed so far. A service that repeats one would be read for ever."""

    def __init__(self) -> None:
        self._links: set[str] = set()

    def __len__(self) -> int:
        return len(self._links)

    def add(self, link: str) -> None:
        if link in self._links:
            raise SourceError(
                f"The pages of {link.partition('?')[0]} lead in a circle.",
                "Set a `page_size` above the number of rows, or have the service's paging mended.",
            )
        self._links.add(link)


def link_to(path: str, options: Mapping[str, str]) -> str:
    return f"{path}?{urlencode(options, safe='$!,/', quote_via=quote)}" if options else path


def resolved(reply: Reply, link: str | None) -> str | None:
    """A link in a reply as path and query, which stay valid when the system's address changes."""
    return reply.resolved(link).raw_path.decode() if link else None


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
