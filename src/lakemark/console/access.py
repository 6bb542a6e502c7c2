"""Who may ask, and what a browser may do with the answer."""

import re
from hmac import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_BODY = 500_000

# Any port, since an SSH tunnel may end on another one.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_token(given: str, token: str) -> bool:
    return compare_digest(given.encode(), token.encode())


class Gate:
    """The token travels in a header. A cookie would also go to every other port of this machine."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(Request(scope))
        app = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return 403, "The console answers only as 127.0.0.1 or localhost."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "The console answers only its own pages."
        # The empty page and its scripts hold nothing of the project.
        if path == "/" or path.startswith("/static/"):
            return None
        if not is_token(headers.get("authorization", ""), f"Bearer {self._token}"):
            return 401, "This needs the token that `lakemark serve` printed."
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > LARGEST_BODY:
            return 413, f"A request must state its length, which is at most {LARGEST_BODY:,} bytes."
        return None
