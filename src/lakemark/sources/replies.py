"""An HTTP reply, and its body as JSON or XML within limits on what parsing may cost."""

import json
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import Element, ParseError, iterparse
from xml.parsers import expat

import httpx
import pyarrow as pa

from lakemark.errors import DataError, SourceError
from lakemark.frozen import frozen
from lakemark.redaction import redact
from lakemark.sources.json_text import MAX_NESTING, Number, json_text

#: JSON values or XML tags. Each takes some hundred bytes once parsed, however few it took to send.
MAX_PARTS = 10_000_000


class ReplyTooLarge(SourceError):
    """The reply, as sent, decompressed or parsed, is over a limit."""


@frozen
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes
    #: The address that answered, against which relative links are resolved.
    url: str

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def excerpt(self) -> str:
        """The start of the body on one line, for messages."""
        return " ".join(redact(self.body[:20_000].decode(errors="replace")).split())[:300]

    def resolved(self, link: object) -> httpx.URL:
        try:
            return httpx.URL(self.url).join(str(link))
        except (httpx.InvalidURL, ValueError):
            raise SourceError(f"The reply to {self._path} holds a link that is no URL.") from None

    def json(self) -> Any:
        """The body with every number as its text. None if it is not JSON."""
        self._limit_parts(b",", "values")
        try:
            return json.loads(self.body, parse_float=Number, parse_int=Number, parse_constant=Number)
        except ValueError:
            return None
        except RecursionError:
            raise _too_deep() from None

    def xml(self) -> Element | None:
        """None if the body is not XML, or has a document type: no service sends one, and it defines entities."""
        self._limit_parts(b"<", "tags")
        depth = 0
        with suppress(ParseError, expat.ExpatError, LookupError, ValueError):
            if not _has_document_type(self.body):
                for event, element in iterparse(BytesIO(self.body), ("start", "end")):
                    depth += 1 if event == "start" else -1
                    if depth > MAX_NESTING:
                        raise _too_deep()
                    root: Element = element
                return root
        return None

    @property
    def _path(self) -> str:
        return httpx.URL(self.url).path

    def _limit_parts(self, sign: bytes, parts: str) -> None:
        if len(self.body) > MAX_PARTS and self.body.count(sign) > MAX_PARTS:
            raise ReplyTooLarge(
                f"The reply to {self._path} has more than {MAX_PARTS:,} {parts}.",
                "Set a smaller `page_size`, or ask for fewer rows.",
            )


def text_column(values: Sequence[Any], name: str) -> pa.Array:
    """Values from `Reply.json`. Booleans, lists and objects become their JSON."""
    try:
        with suppress(pa.ArrowTypeError):
            return pa.array(values, pa.string())
        return pa.array(
            [v if v is None or isinstance(v, str) else json_text(v, _too_deep) for v in values], pa.string()
        )
    except UnicodeError:
        raise DataError(
            f"A value of `{name}` holds half a character, as when text is cut in the middle of an emoji.",
            "Correct the value at the source, or leave the column out with `drop_columns`.",
        ) from None


def _has_document_type(body: bytes) -> bool:
    """Parses only as far as the first tag, before which no entity is expanded."""

    def stop(found: bool) -> None:
        raise StopIteration(found)

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = lambda *_: stop(True)
    parser.StartElementHandler = lambda *_: stop(False)
    try:
        parser.Parse(body, True)
    except StopIteration as stopped:
        return bool(stopped.value)
    return False


def _too_deep() -> SourceError:
    return SourceError(
        f"The source sent a reply that is nested more than {MAX_NESTING} levels deep.",
        "Check the source's address and the sync's `object`.",
    )
