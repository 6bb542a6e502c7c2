"""Calls to a tenant's Data Fabric APIs: the token, and the limits on calls per minute."""

import threading
import time
from collections import deque
from contextlib import closing
from functools import cache
from typing import Any
from urllib.parse import quote, urlencode

from lakemark.errors import PassingFault, SourceError
from lakemark.redaction import register_secret
from lakemark.sources.compass.ionapi import Credentials
from lakemark.sources.http import HttpClient, Throttled
from lakemark.sources.logons import LogonRejected
from lakemark.sources.replies import Reply

CALLS_PER_MINUTE = {"submit": 100, "status": 1000, "result": 10_000, "cancel": 1000, "catalog": 1000}
#: Other programs share the tenant's limits, so a call may be turned away. These waits outlast a minute.
_WAITS = (1, 2, 4, 8, 16, 32)
#: Compass itself stops at 10 MB a page.
_MAX_REPLY_BYTES = 32 * 2**20


class Tenant:
    """Threads may share it, and it can be pickled."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._token = _token_for(credentials)
        self._base = f"{credentials.gateway_url}/{quote(credentials.tenant)}/DATAFABRIC"
        self.http = HttpClient(
            credentials.gateway_url, system="Infor Data Lake", timeout=120, max_bytes=_MAX_REPLY_BYTES
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Tenant, (self._credentials,)

    def call(self, kind: str, method: str, path: str, text: str | None = None) -> Reply:
        for wait in _WAITS:
            try:
                return self._call(kind, method, path, text)
            except Throttled as refusal:
                time.sleep(wait if refusal.retry_after is None else min(refusal.retry_after, 60))
        return self._call(kind, method, path, text)

    def _call(self, kind: str, method: str, path: str, text: str | None) -> Reply:
        def send(token: str) -> Reply:
            _pace_for(self._base, kind).wait()
            headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
            if text is None:
                return self.http.request(method, f"{self._base}/{path}", headers=headers)
            headers["Content-Type"] = "text/plain"
            return self.http.request(method, f"{self._base}/{path}", headers=headers, content=text.encode())

        token = self._token.get()
        try:
            return send(token)
        except LogonRejected:
            return send(self._token.get(instead_of=token))


class _Token:
    def __init__(self, credentials: Credentials) -> None:
        self._url = credentials.token_url
        self._form = {
            "client_id": credentials.client_id,
            "client_secret": credentials.client_secret,
            "username": credentials.access_key,
            "password": credentials.secret_key,
        }
        for secret in self._form.values():
            register_secret(secret)
        self._lock = threading.Lock()
        self._value, self._renew_at = "", 0.0

    def get(self, instead_of: str = "") -> str:
        with self._lock:
            if self._value == instead_of or time.monotonic() >= self._renew_at:
                self._renew()
            return self._value

    def _renew(self) -> None:
        http = HttpClient(
            self._url,
            system="Infor's logon service",
            logon=(*self._form.values(),),
            timeout=60,
            max_bytes=_MAX_REPLY_BYTES,
        )
        with closing(http):
            reply = http.request(
                "POST",
                self._url,
                headers={"Content-Type": "application/x-www-form-urlencoded"},
                content=urlencode({"grant_type": "password", **self._form}).encode(),
            )
        match reply.json():
            case {"access_token": str(token)} as grant if reply.ok:
                register_secret(token)
                self._value = token
                self._renew_at = time.monotonic() + 0.9 * float(grant.get("expires_in") or 3600)
            case _ if reply.status in (400, 403):
                raise http.logon.rejected()
            case _ if reply.status >= 500:
                raise PassingFault(f"{http.name} failed with HTTP {reply.status}.", "Run again later.")
            case _:
                raise SourceError(
                    f"{http.name} gave no token (HTTP {reply.status}).",
                    "Check `pu` and `ot` in the .ionapi file.",
                )


class _Pace:
    """Holds a call back while the last minute has had its fill."""

    def __init__(self, calls: int) -> None:
        self._times: deque[float] = deque(maxlen=calls)
        self._lock = threading.Lock()

    def wait(self) -> None:
        with self._lock:
            if len(self._times) == self._times.maxlen:
                time.sleep(max(0, self._times[0] + 60 - time.monotonic()))
            self._times.append(time.monotonic())


# All syncs of a process share one token and one count.
_token_for = cache(_Token)


@cache
def _pace_for(tenant: str, kind: str) -> _Pace:
    return _Pace(CALLS_PER_MINUTE[kind])
