import gzip
import ipaddress
import pickle
import secrets
import ssl
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lakemark.errors import ConfigError, PassingFault, SourceError
from lakemark.sources.http import HttpClient
from lakemark.sources.logons import LogonRejected
from lakemark.sources.replies import ReplyTooLarge
from tests.sources.loopback import Answer, Loopback


def client(server, **settings):
    return HttpClient(server.url, system="SAP", **{"basic": ("reader", secrets.token_hex()), **settings})


def ok(call):
    return Answer(body=b"fine")


def test_a_link_to_another_host_is_asked_of_the_configured_one():
    with Loopback(ok) as ours, Loopback(ok) as other:
        client(ours, params={"sap-client": "100"}).request("GET", f"{other.url}/Set?$skiptoken=a%20b")
    assert other.calls == []
    assert (ours.calls[0].path, ours.calls[0].query) == ("/Set", {"$skiptoken": "a b", "sap-client": "100"})


def test_a_redirect_to_another_host_is_refused():
    with (
        Loopback(ok) as other,
        Loopback(lambda call: Answer(302, headers={"Location": other.url})) as ours,
        pytest.raises(SourceError, match="does not send credentials"),
    ):
        client(ours).request("GET", "/")
    assert other.calls == []


def test_redirects_within_the_host_are_followed_but_not_for_ever():
    def moved(call):
        return ok(call) if call.path == "/new" else Answer(307, headers={"Location": call.query["to"]})

    with Loopback(moved) as server:
        assert client(server).request("POST", "/old?to=/new", content=b"text").body == b"fine"
        assert server.calls[1].body == b"text"
        server.interfere = lambda call: Answer(302, headers={"Location": "/again"})
        with pytest.raises(SourceError, match="circle"):
            client(server).request("GET", "/")


def test_a_rejected_password_is_sent_once_however_many_syncs_use_it():
    wrong = ("reader", secrets.token_hex())
    with Loopback(lambda call: Answer(401)) as server:
        for _ in range(3):
            with pytest.raises(LogonRejected) as caught:
                client(server, basic=wrong).request("GET", "/")
        assert len(server.calls) == 1
        assert not isinstance(caught.value, PassingFault)
        server.interfere = ok
        assert client(server).request("GET", "/").ok


@pytest.mark.parametrize(
    "answer",
    [
        Answer(503),
        Answer(429),
        Answer(body=secrets.token_bytes(1000), cut=True),
        Answer(body=gzip.compress(b"rows" * 100)[:-9], headers={"Content-Encoding": "gzip"}),
        Answer(body=b"not gzip", headers={"Content-Encoding": "gzip"}),
    ],
    ids=["unavailable", "throttled", "cut", "short gzip", "damaged gzip"],
)
def test_busy_and_broken_replies_are_passing_faults(answer):
    with Loopback(lambda call: answer) as server, pytest.raises(PassingFault):
        client(server).request("GET", "/")


def test_a_server_that_has_stopped_is_named():
    with Loopback(ok) as server:
        pass
    with pytest.raises(PassingFault, match=f"Cannot reach SAP at {server.url}"):
        client(server).request("GET", "/")


def test_a_reply_over_the_limit_is_refused_before_it_is_inflated():
    bomb = Answer(body=gzip.compress(bytes(50 * 2**20)), headers={"Content-Encoding": "gzip"})
    with Loopback(lambda call: bomb) as server:
        http = client(server, max_bytes=2**20)
        tracemalloc.start()
        with pytest.raises(ReplyTooLarge, match="page_size"):
            http.request("GET", "/")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 10 * 2**20
        server.interfere = lambda call: Answer(body=bytes(2**20 + 1))
        with pytest.raises(ReplyTooLarge):
            http.request("GET", "/", headers={"Accept-Encoding": "identity"})


def test_a_certificate_counts_only_once_its_authority_is_named(tmp_path, monkeypatch):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=stand-in")
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, as_pem = tmp_path / "server.pem", serialization.Encoding.PEM
    private = key.private_bytes(as_pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    pem.write_bytes(certificate.public_bytes(as_pem) + private)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with Loopback(ok, tls) as server:
        with pytest.raises(SourceError, match="SSL_CERT_FILE") as caught:
            client(server).request("GET", "/")
        assert server.calls == []
        assert not isinstance(caught.value, PassingFault)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert client(server).request("GET", "/").ok


def test_secrets_stay_out_of_messages_and_logs(caplog):
    caplog.set_level(1)
    password = "p@ss/w%rd-of-http"
    with Loopback(lambda call: Answer(500, f"{password} {call.headers['Authorization']}".encode())) as server:
        assert client(server, basic=("reader", password)).request("GET", "/").excerpt == "*** Basic ***"
    with pytest.raises(ConfigError) as caught:
        HttpClient("reader:hunter2 at host", system="SAP")
    assert "hunter2" not in str(caught.value)
    assert password not in caplog.text


def test_a_copy_in_another_process_logs_on_and_learns_the_servers_time():
    with Loopback(lambda call: Answer(headers={"Date": "Mon, 05 May 2025 10:00:00 GMT"})) as server:
        copy = pickle.loads(pickle.dumps(client(server)))
        copy.request("GET", "/")
    assert server.calls[0].headers["Authorization"].startswith("Basic ")
    assert abs(copy.now() - datetime(2025, 5, 5, 10, tzinfo=UTC)) < timedelta(minutes=1)


def test_a_call_that_is_answered_with_see_other_is_not_sent_twice():
    with Loopback(
        lambda call: ok(call) if call.path == "/job" else Answer(303, headers={"Location": "/job"})
    ) as server:
        client(server).request("POST", "/jobs", content=b"SELECT 1")
    assert [(call.method, call.body) for call in server.calls] == [("POST", b"SELECT 1"), ("GET", b"")]


def test_a_reply_that_inflates_in_several_steps_is_whole():
    body = bytes(9 * 2**20)
    with Loopback(lambda call: Answer(body=body)) as server:
        assert client(server).request("GET", "/").body == body


@pytest.mark.parametrize(
    ("name", "value"), [("SSL_CERT_FILE", "no-such.pem"), ("HTTPS_PROXY", "ftp://me:hunter2@proxy")]
)
def test_a_wrong_setting_in_the_environment_is_named(monkeypatch, name, value):
    monkeypatch.delenv(name.lower(), raising=False)
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=name) as caught:
        HttpClient("https://never-called.invalid", system="SAP")
    assert "hunter2" not in str(caught.value)
