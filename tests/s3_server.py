"""An S3 server on loopback: moto, behind a front that counts requests and lets a test step in."""

import logging
import os
import threading
from contextlib import contextmanager

from moto.core import DEFAULT_ACCOUNT_ID
from moto.moto_server.werkzeug_app import MotoRequestHandler, create_backend_app
from moto.s3.models import s3_backends
from werkzeug.serving import make_server
from werkzeug.test import Client
from werkzeug.wrappers import Request, Response

SECRET = "not/a+real/secret-key"


class S3Server:
    def __init__(self):
        self._moto = create_backend_app("s3")
        # moto checks a condition and then writes, which is atomic only if requests take turns.
        self._turn = threading.Lock()
        self._server = make_server("127.0.0.1", 0, self._answer, True, request_handler=MotoRequestHandler)
        self.url = f"http://127.0.0.1:{self._server.port}"
        #: The method and path of each request.
        self.requests = []
        #: Sees each request first. It may wait, change the request, or return a Response in moto's place.
        self.intercept = None

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            # obstore has no switch for the look-up, so it would come here.
            "AWS_METADATA_ENDPOINT": self.url,
            "AWS_SHARED_CREDENTIALS_FILE": "/nonexistent/credentials",
            "AWS_CONFIG_FILE": "/nonexistent/config",
        }

    def use(self, monkeypatch):
        """Point this process at the server and nowhere else. Gives the address of a new bucket."""
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)
        self.intercept = None
        self.put(bucket := f"bucket-{os.urandom(4).hex()}")
        return f"s3://{bucket}"

    def put(self, path, data=b""):
        assert (
            Client(self._moto).put(f"{self.url}/{path.removeprefix('s3://')}", data=data).status_code == 200
        )

    def age(self, address, span):
        for key in s3_backends[DEFAULT_ACCOUNT_ID]["aws"].get_bucket(address.split("/")[2]).keys.values():
            key.last_modified -= span

    def forward(self, request):
        with self._turn:
            return Response.from_app(self._moto, request.environ, buffered=True)

    def _answer(self, environ, start_response):
        request = Request(environ)
        self.requests.append((request.method, request.full_path))
        response = self.intercept and self.intercept(request)
        return (response or self.forward(request))(environ, start_response)


@contextmanager
def start_s3():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = S3Server()
    threading.Thread(target=server._server.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server._server.shutdown()
