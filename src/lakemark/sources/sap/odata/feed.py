"""Asking one entity set for pages."""

import logging
from collections.abc import Callable, Iterable

from lakemark.frozen import frozen
from lakemark.names import TRACE
from lakemark.sources.protocol import Notice
from lakemark.sources.replies import Reply
from lakemark.sources.sap.odata.filters import Filter
from lakemark.sources.sap.odata.gateway import Gateway, link_to
from lakemark.sources.sap.odata.metadata import EntitySet, Property
from lakemark.sources.sap.odata.pages import Page, read_page

log = logging.getLogger(__name__)

#: Called with the page's number, from 0, before it is asked for. It raises if SAP is short of resources.
BeforePage = Callable[[int], Iterable[Notice]]


@frozen
class Feed:
    gateway: Gateway
    entity_set: EntitySet
    properties: tuple[Property, ...]
    filter: Filter
    page_size: int
    before_page: BeforePage | None = None

    def link(self, options: dict[str, str] | None = None, also: str = "") -> str:
        """The request for the chosen rows and columns; `also` is a further condition."""
        query = {}
        if len(self.properties) < len(self.entity_set.properties):
            query["$select"] = self.selected
        if conditions := " and ".join(filter(None, (self.filter.text, also))):
            query["$filter"] = conditions
        return link_to(self.entity_set.path, query | (options or {}))

    @property
    def selected(self) -> str:
        # V2 selects a complex value only as a whole.
        return ",".join(dict.fromkeys(p.name if self.entity_set.v4 else p.path[0] for p in self.properties))

    def check(self, page_number: int) -> Iterable[Notice]:
        return self.before_page(page_number) if self.before_page else ()

    def get(self, link: str, track: bool = False) -> Reply:
        return self.gateway.get(
            link,
            accept="application/json;IEEE754Compatible=true" if self.entity_set.v4 else "application/json",
            prefer=f"{'odata.track-changes,' if track else ''}odata.maxpagesize={self.page_size}",
        )

    def page(self, reply: Reply) -> Page:
        page = read_page(reply, self.properties, self.entity_set.v4)
        log.log(TRACE, "%s: %d rows in %d bytes", self.entity_set.name, len(page.rows), len(reply.body))
        return page
