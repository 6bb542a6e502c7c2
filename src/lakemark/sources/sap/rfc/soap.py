"""Function calls as SOAP messages to /sap/bc/soap/rfc, which needs no SDK."""

import re
from base64 import b64encode
from contextlib import suppress
from dataclasses import replace
from datetime import date, time
from decimal import Decimal
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

import pyarrow as pa

from lakemark.config.sources import SapConfig
from lakemark.errors import ConfigError, PassingFault, SourceError
from lakemark.sources.replies import Reply
from lakemark.sources.sap.rfc.connection import Connection, Values, raised, take_lines
from lakemark.sources.sap.web import client_for

_ENVELOPE = "http://schemas.xmlsoap.org/soap/envelope/"
_FUNCTIONS = "urn:sap-com:document:sap:rfc:functions"
_PATH = "/sap/bc/soap/rfc"
_AMPERSAND, _REFERENCE = ord("&"), re.compile(rb"&[#\w]*;?")
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})


class SoapConnection(Connection):
    def __init__(self, config: SapConfig) -> None:
        self._http = client_for(config)

    def call(self, function: str, /, **parameters: Any) -> Values:
        return self._values(function, self._send(function, parameters))

    def call_for_lines(self, function: str, table: str, /, **parameters: Any) -> tuple[Values, pa.Array]:
        reply = self._send(function, parameters)
        if reply.ok and (lifted := lift_lines(reply.body, table)):
            rest, lines = lifted
            return self._values(function, replace(reply, body=rest)), lines
        return take_lines(self._values(function, reply), function, table)

    def exchange(self, path: str, action: str, name: str, message: str) -> Element:
        """Send any SOAP message, and return the element that answers it."""
        return self._answer(name, self._post(path, action, message))

    def close(self) -> None:
        self._http.close()

    def _send(self, function: str, parameters: Values) -> Reply:
        tag = f"rfc:{_tag(function)}"
        return self._post(_PATH, _FUNCTIONS, f'<{tag} xmlns:rfc="{_FUNCTIONS}">{to_xml(parameters)}</{tag}>')

    def _post(self, path: str, action: str, message: str) -> Reply:
        envelope = (
            '<?xml version="1.0" encoding="UTF-8"?>'
            f'<env:Envelope xmlns:env="{_ENVELOPE}"><env:Body>{message}</env:Body></env:Envelope>'
        )
        headers = {"Content-Type": "text/xml; charset=utf-8", "SOAPAction": f'"{action}"'}
        reply = self._http.request("POST", path, headers=headers, content=envelope.encode())
        if reply.status in (403, 404):
            raise SourceError(
                f"{self._http.name} does not serve {path} (HTTP {reply.status}).",
                "Have the service activated in transaction SICF, or connect with `rfc`.",
            )
        return reply

    def _values(self, function: str, reply: Reply) -> Values:
        return {_name(child): _from_xml(child) for child in self._answer(function, reply)}

    def _answer(self, function: str, reply: Reply) -> Element:
        answer = None if (envelope := reply.xml()) is None else envelope.find("{*}Body/*")
        if answer is not None and _name(answer).endswith(("Fault", ".Exception")):
            texts = {_name(part).lower(): (part.text or "").strip() for part in answer.iter()}
            reason = texts.get("faultstring", "")
            named = re.match(r"[A-Z]+(_[A-Z]+)+\b", reason)
            key = texts.get("name") or texts.get("type") or (named[0] if named else "")
            message = texts.get("text") or texts.get("message") or reason
            raise raised(function, key, message)
        if answer is None or not reply.ok:
            fault = PassingFault if reply.status >= 500 else SourceError
            raise fault(
                f"{self._http.name} did not answer {function} in SOAP (HTTP {reply.status}): {reply.excerpt}",
                "Check that `url` is the address of an ABAP system.",
            )
        return answer


def lift_lines(body: bytes, table: str) -> tuple[bytes, pa.Array] | None:
    """The reply without `table`, and that table's lines, split off with no XML parser: they are its bulk.

    None unless the table is spelt in the one plain way that SAP writes it.
    """
    start, end = body.find(f"<{table}>".encode()), body.rfind(f"</{table}>".encode())
    first = re.compile(rb"<\w+><item><(\w+)>").match(body, start, end) if 0 <= start < end else None
    if first is None or not body.endswith(closing := b"</%s></item>" % first[1], 0, end):
        return None
    lines = body[first.end() : end - len(closing)].split(b"%s<item><%s>" % (closing, first[1]))
    if body.count(b"<", first.end(), end) != 4 * len(lines) - 2:
        return None
    with suppress(ParseError, ValueError):
        lines = [_REFERENCE.sub(_referred_to, line) if _AMPERSAND in line else line for line in lines]
        return body[:start] + body[end + len(table) + 3 :], pa.array(lines, pa.binary()).cast(pa.string())
    return None


def _referred_to(reference: re.Match[bytes]) -> bytes:
    return _unescaped(reference[0])


@lru_cache(maxsize=1024)
def _unescaped(reference: bytes) -> bytes:
    # Fields can hold control characters, which no XML parser takes.
    if number := re.fullmatch(rb"&#(?:x([0-9a-fA-F]{1,6})|(\d{1,7}));", reference):
        return chr(int(number[1], 16) if number[1] else int(number[2])).encode()
    return (fromstring(b"<_>%s</_>" % reference).text or "").encode()


def to_xml(value: Any) -> str:
    match value:
        case dict():
            return "".join(f"<{_tag(name)}>{to_xml(part)}</{_tag(name)}>" for name, part in value.items())
        case list():
            return "".join(f"<item>{to_xml(row)}</item>" for row in value)
        case bytes():
            return b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case Decimal():
            return f"{value:f}"
    return str(value).translate(_ESCAPES)


def _from_xml(element: Element) -> Any:
    if len(element) == 0:
        return (element.text or "").rstrip(" \n")
    if _name(element[0]) == "item":
        return [_from_xml(row) for row in element]
    return {_name(child): _from_xml(child) for child in element}


def _tag(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_/][\w/]*", name, re.ASCII):
        raise ConfigError(f"`{name}` cannot be the name of a function module, parameter or field.")
    return name.replace("/", "_-")


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2].replace("_-", "/")
