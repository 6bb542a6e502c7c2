"""A small HTTP server on loopback, which the stand-ins for web APIs build on."""

import gzip
import json
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Call:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes


@dataclass
class Answer(Exception):
    """Returned or raised by a handler. A body that is not bytes is sent as JSON."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    #: Close the connection half way through the body.
    cut: bool = False


class Loopback:
    def __init__(self, answer=None, tls=None):
        self.calls = []
        #: Asked first. It returns an Answer to use in place of the real one, or None.
        self.interfere = lambda call: None
        if answer:
            self.answer = answer
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        target, owner = urlsplit(self.path), self.server.owner
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        call = Call(self.command, unquote(target.path), dict(parse_qsl(target.query)), self.headers, body)
        owner.calls.append(call)
        try:
            answer = owner.interfere(call) or owner.answer(call)
        except Answer as refusal:
            answer = refusal
        body, headers = answer.body, dict(answer.headers)
        if not isinstance(body, bytes):
            body, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
        if "gzip" in self.headers.get("Accept-Encoding", "") and "Content-Encoding" not in headers:
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
        self.send_response_only(answer.status)
        for name, value in {"Date": self.date_time_string(), "Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if answer.cut else body)
        self.close_connection = answer.cut

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass
