"""An HTTP client bound to one origin, for sources that log on with every call."""

import logging
import os
import ssl
import zlib
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cache, partial
from io import BytesIO
from typing import Any

import httpx

from lakemark.errors import ConfigError, PassingFault, SourceError
from lakemark.redaction import register_secret
from lakemark.sources.logons import Logon
from lakemark.sources.replies import Reply, ReplyTooLarge

log = logging.getLogger(__name__)

MAX_REPLY_BYTES = 256 * 2**20
_INFLATE_STEP = 4 * 2**20
_MAX_REDIRECTS = 5
_BUSY = {408, 502, 503, 504}


class Throttled(PassingFault):
    """HTTP 429, with the seconds to wait if the server names them."""

    def __init__(self, problem: str, advice: str = "", retry_after: float | None = None) -> None:
        super().__init__(problem, advice)
        self.retry_after = retry_after


class HttpClient:
    """Calls `url`'s scheme, host and port and no other. Threads may share it, and it can be pickled.

    `system` names the other side in messages. `params` are added to every call that lacks them.
    `logon` stands for credentials that the caller sends itself, so that a rejection is remembered.
    Certificates are always verified; `SSL_CERT_FILE` names a company's own authority.
    """

    def __init__(
        self,
        url: str,
        *,
        system: str,
        basic: tuple[str, str] | None = None,
        logon: tuple[str, ...] | None = None,
        params: Mapping[str, str] | None = None,
        timeout: float = 600,
        max_bytes: int = MAX_REPLY_BYTES,
    ) -> None:
        self._settings: dict[str, Any] = {
            "url": url,
            "system": system,
            "basic": basic,
            "logon": logon,
            "params": params,
            "timeout": timeout,
            "max_bytes": max_bytes,
        }
        address = _address(url, system)
        if basic is None and address.username:
            basic = address.username, address.password
        self._base = address.copy_with(userinfo=b"")
        self._params = {**address.params, **(params or {})}
        self._max_bytes = max_bytes
        self._skew = timedelta()
        self.origin = f"{address.scheme}://{address.netloc.decode()}"
        self.name = f"{system} at {self.origin}"
        credentials = (self.origin, basic, logon, *self._params.items())
        self.logon = Logon(self.name, credentials if basic or logon else None)
        headers = {"Accept-Encoding": "gzip", "User-Agent": "lakemark"}
        if basic:
            encoded = b64encode(":".join(basic).encode()).decode()
            register_secret(basic[1])
            register_secret(encoded)
            headers["Authorization"] = f"Basic {encoded}"
        try:
            self._client = httpx.Client(
                headers=headers,
                timeout=httpx.Timeout(timeout, connect=min(timeout, 20)),
                verify=_tls(address.scheme, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")),
            )
        except OSError as error:
            raise ConfigError(
                f"The certificate authorities cannot be read: {error.strerror}.",
                "Set SSL_CERT_FILE to a PEM file, or unset it.",
            ) from None
        except (ImportError, ValueError, httpx.InvalidURL):
            # Not quoted: a proxy's address may hold a password.
            raise ConfigError(
                "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used.",
                "Write it as http://HOST:PORT. A SOCKS proxy needs `pip install httpx[socks]`.",
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(HttpClient, **self._settings), ()

    def close(self) -> None:
        self._client.close()

    def now(self) -> datetime:
        """The server's time, as far as its replies have shown it."""
        return datetime.now(UTC) + self._skew

    def request(
        self,
        method: str,
        link: str,
        *,
        headers: Mapping[str, str] | None = None,
        content: bytes | None = None,
    ) -> Reply:
        """Send one call. Raises for a rejected logon and a busy server; other statuses are the caller's.

        Only the path and query of `link` count: a server behind a proxy writes its inner name in links.
        """
        self.logon.check()
        for _ in range(_MAX_REDIRECTS + 1):
            reply = self._send(method, self._on_origin(link), headers, content)
            if reply.status not in (301, 302, 303, 307, 308):
                return self._checked(reply)
            target = reply.resolved(reply.headers.get("location", ""))
            if (target.scheme, target.netloc) != (self._base.scheme, self._base.netloc):
                raise SourceError(
                    f"{self.name} redirects to {target.scheme}://{target.netloc.decode()}, "
                    "where Lakemark does not send credentials.",
                    "If that is the right system, configure its address. If it is a single sign-on page, "
                    "ask for a technical user that may log on directly.",
                )
            link = str(target)
            if reply.status == 303:
                # The call has been carried out, and must not be again.
                method, content = "GET", None
        raise SourceError(f"{self.name} redirects in a circle.", "Check the address.")

    def _on_origin(self, link: str) -> httpx.URL:
        try:
            path = self._base.join(link).raw_path
        except (httpx.InvalidURL, ValueError) as error:
            raise SourceError(f"A call to {self.name} cannot be sent: {error}.") from None
        # Appended as text, since a server's own links must keep their spelling.
        present = httpx.QueryParams(path.partition(b"?")[2])
        if missing := {name: value for name, value in self._params.items() if name not in present}:
            path += (b"&" if b"?" in path else b"?") + str(httpx.QueryParams(missing)).encode()
        return self._base.copy_with(raw_path=path)

    def _send(
        self, method: str, url: httpx.URL, headers: Mapping[str, str] | None, content: bytes | None
    ) -> Reply:
        log.debug("%s %s", method, url)
        try:
            with self._client.stream(method, url, headers=headers, content=content) as response:
                self._note_clock(response)
                return Reply(response.status_code, response.headers, self._body(response), str(url))
        except httpx.TransportError as error:
            if _is_about_tls(error):
                raise SourceError(
                    f"No trusted TLS connection to {self.name}: {error}.",
                    "Check the scheme and port. For a company's own certificate authority, "
                    "set SSL_CERT_FILE to its PEM file.",
                ) from None
            unreached = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise PassingFault(
                f"{'Cannot reach' if unreached else 'Lost the connection to'} {self.name}: "
                f"{str(error).rstrip('.') or type(error).__name__}.",
                "Check the address and the network, then run again.",
            ) from None

    def _note_clock(self, response: httpx.Response) -> None:
        with suppress(ValueError, TypeError):
            skew = parsedate_to_datetime(response.headers.get("date", "")) - datetime.now(UTC)
            # The header is cut to whole seconds, so a small difference says nothing.
            self._skew = skew if abs(skew) > timedelta(seconds=2) else timedelta()

    def _body(self, response: httpx.Response) -> bytes:
        # httpx would inflate each chunk without limit.
        zipped = response.headers.get("content-encoding", "").lower() == "gzip"
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
        body = BytesIO()
        announced = response.headers.get("content-length", "")
        if announced.isdecimal() and int(announced) > self._max_bytes:
            raise self._too_large()
        for chunk in response.iter_raw():
            try:
                # In steps, so that no more than the limit is ever held.
                while chunk:
                    body.write(inflater.decompress(chunk, _INFLATE_STEP) if zipped else chunk)
                    if body.tell() > self._max_bytes:
                        raise self._too_large()
                    chunk = b"" if inflater.eof else inflater.unconsumed_tail
            except zlib.error:
                raise PassingFault(f"{self.name} sent a damaged compressed reply.", "Run again.") from None
            if inflater.unused_data:
                raise SourceError(f"{self.name} sent bytes after the end of a compressed reply.")
        if zipped and response.num_bytes_downloaded and not inflater.eof:
            raise PassingFault(f"{self.name} sent a compressed reply that ends too early.", "Run again.")
        return body.getvalue()

    def _too_large(self) -> ReplyTooLarge:
        return ReplyTooLarge(
            f"{self.name} sent a reply of more than {self._max_bytes / 2**20:g} MB.",
            "Set a smaller `page_size`, or ask for fewer rows.",
        )

    def _checked(self, reply: Reply) -> Reply:
        advice = "Run again later, or raise `retry`."
        if reply.status == 401:
            raise self.logon.rejected()
        if reply.status == 429:
            wait = reply.headers.get("retry-after", "")
            problem = f"{self.name} is getting too many calls (HTTP 429)."
            raise Throttled(problem, advice, float(wait) if wait.isdecimal() else None)
        if reply.status in _BUSY:
            raise PassingFault(f"{self.name} is busy or unavailable (HTTP {reply.status}).", advice)
        return reply


def _address(url: str, system: str) -> httpx.URL:
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        # Not quoted: a malformed address may hold a password where redaction cannot find it.
        raise ConfigError(f"The address of {system} is not a URL.", "Write it as https://HOST:PORT.")
    return address


@cache
def _tls(scheme: str, *_authorities: str | None) -> ssl.SSLContext:
    """Loading the authorities takes longer than most calls. Plain HTTP needs none."""
    return httpx.create_ssl_context() if scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _is_about_tls(error: BaseException | None) -> bool:
    """A failed handshake. A connection that merely broke is a passing fault."""
    if not isinstance(error, httpx.ConnectError):
        return False
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error is not None and not isinstance(error, ssl.SSLEOFError)
