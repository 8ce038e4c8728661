import gzip
import random
import socket
import ssl
import threading
import traceback
from datetime import UTC, datetime
from email.utils import formatdate
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from msgspec.structs import replace

from rowlift.io.net import http, posting
from rowlift.model.delivery import Outage
from rowlift.model.errors import PipelineError
from rowlift.model.messages import Message
from tests.io.net.stub import HANG_UP, Stub, answer, writer


def sent(*names):
    """A name such as b2 is the second message of device b."""
    return [Message(it.encode(), device=it[0], id=it, project="p", via="x/y") for it in names]


def verdicts(refusals):
    return [(it.position, it.problem.code, it.retry, it.after) for it in refusals]


@pytest.fixture
def hook(stub):
    opened = writer("webhook", url=stub.url + "/in?a=1")
    yield opened
    opened.close()


def test_a_request(stub):
    headers = {"x-team": 7, "content-type": "text/x-own"}
    (message,) = sent("a1")
    url = stub.url.replace("//", "//me:p%40ss@") + "/in?a=1"
    assert writer("webhook", url=url, headers=headers).send([message]) == []
    (request,) = stub.requests
    assert (request.path, request.body) == ("/in?a=1", b"a1")
    assert request.headers.get_all("Content-Type") == ["text/x-own"]
    expected = {
        "Ce-Specversion": "1.0",
        "Ce-Id": "a1",
        "Ce-Source": "a",
        "Ce-Subject": "p",
        "Ce-Type": "io.golioth.data.v1/.s/",
        "Ce-Time": "1970-01-01T00:00:00Z",
        "Idempotency-Key": message.key,
        "X-Team": "7",
        "Authorization": "Basic bWU6cEBzcw==",
    }
    assert {name: request.headers[name] for name in expected} == expected


def test_the_key_is_stable_and_differs_by_step(stub, hook):
    (message,) = sent("a1")
    hook.send([message, message, replace(message, via="x/z")])
    first, again, other = (it.headers["Idempotency-Key"] for it in stub.requests)
    assert first == again != other


@pytest.mark.parametrize("reply", [answer(204), answer(200, b"ok"), answer(400, b"no")])
def test_the_connection_is_kept(stub, hook, reply):
    stub.script(reply)
    for message in sent("a1", "a2", "a3"):
        hook.send([message])
    assert len({request.peer for request in stub.requests}) == 1


def test_devices_go_side_by_side_and_each_in_order(stub, hook):
    together = threading.Barrier(3, timeout=30)
    stub.respond = lambda request: (together.wait(), answer())[1]
    assert hook.send(sent(*(f"{device}{n}" for device in "abc" for n in range(4)))) == []
    for device in b"abc":
        assert [body[1:] for body in stub.bodies if body[0] == device] == [b"0", b"1", b"2", b"3"]


@pytest.mark.parametrize("status", [301, 307, 400, 404, 413, 422])
def test_a_refusal_for_good_lets_the_rest_go_on(stub, hook, status):
    stub.script(answer(status, Location=stub.url + "/elsewhere"), answer())
    assert verdicts(hook.send(sent("a1", "a2"))) == [(0, f"http_{status}", False, None)]
    assert stub.bodies == [b"a1", b"a2"]


@pytest.mark.parametrize("status", [408, 500, 502, 503, 504, HANG_UP])
def test_a_failure_for_now_holds_back_only_its_device(stub, hook, status):
    stub.respond = lambda it: (status and answer(status)) if it.body == b"a2" else answer()
    code = f"http_{status}" if status else "no_answer"
    refusals = hook.send(sent("a1", "a2", "b1", "a3", "b2"))
    assert verdicts(refusals) == [(1, code, True, None), (3, "not_sent", True, 0)]
    assert sorted(stub.bodies) == [b"a1", b"a2", b"b1", b"b2"]


@pytest.mark.parametrize(
    ("reply", "after", "denied"),
    [
        (answer(401), None, True),
        (answer(403), None, True),
        (answer(429), None, False),
        (answer(429, Retry_After=7), 7, False),
        (answer(503, Retry_After=7), 7, False),
    ],
)
def test_outages(stub, hook, reply, after, denied):
    stub.script(reply)
    with pytest.raises(Outage) as caught:
        hook.send(sent("a1", "a2"))
    assert (caught.value.after, caught.value.denied, stub.bodies) == (after, denied, [b"a1"])


def test_an_outage_midway_spares_those_that_arrived(stub, hook):
    stub.script(answer(), answer(429, Retry_After=7))
    refusals = hook.send(sent("a1", "a2", "a3"))
    assert verdicts(refusals) == [(1, "not_sent", True, 7), (2, "not_sent", True, 7)]


def test_a_call_that_runs_out_of_time_gives_the_rest_back(stub, hook, monkeypatch):
    monkeypatch.setattr(posting, "STARTING_SECONDS", -1)
    assert (verdicts(hook.send(sent("a1"))), stub.bodies) == ([(0, "not_sent", True, 0)], [])


def test_retry_after(monkeypatch):
    monkeypatch.setattr(http.time, "time", lambda: 1_700_000_000)
    dates = [formatdate(1_700_000_000 + ahead, usegmt=True) for ahead in (90, -90)]
    headers = [" 12", *dates, "Tue Nov 14 22:13:30 2023", "-1", "nan", "soon", "9" * 400, None]
    assert list(map(http.retry_after, headers)) == [12, 90, 0, 10, *[None] * 5]


def test_a_server_that_says_nothing(stub):
    done = threading.Event()
    stub.respond = lambda request: done.wait(30) and HANG_UP
    with pytest.raises(http.Interrupted, match="did not answer"):
        http.Client(stub.url, timeout=0.05).post(b"", {})
    done.set()


def test_a_huge_answer_is_left_unread_and_spoils_no_later_request(stub, hook):
    stub.script(answer(200, gzip.compress(bytes(20_000_000)), Content_Encoding="gzip"))
    reply = http.Client(stub.url).post(b"", {})
    assert not reply.whole and len(reply.body) <= 128 * 1024
    stub.script(answer(200, bytes(3_000_000)))
    assert hook.send(sent("a1", "a2")) == []


def test_no_error_has_the_address(monkeypatch, stub):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        cases = [(f"http://127.0.0.1:{port}", "refused"), (f"https://127.0.0.1:{stub.port}", "TLS")]
        for url, cause in cases:
            monkeypatch.setenv("HOOK", url + "/tok3n")
            with pytest.raises(Outage, match=cause) as caught:
                writer("webhook", url="$HOOK").send(sent("a1"))
            shown = "".join(traceback.format_exception(caught.value))
            assert "tok3n" not in shown and "127.0.0.1" not in shown


def test_an_answer_that_echoes_an_address_that_is_written_out(stub):
    stub.script(answer(404, b"Cannot POST /services/a1B2c3D4e5F6g7H8"))
    (refusal,) = writer("webhook", url=stub.url + "/services/a1B2c3D4e5F6g7H8").send(sent("a1"))
    assert refusal.problem.message == "the server answered 404: Cannot POST /services/***"


def test_an_answer_that_echoes_a_secret(monkeypatch, stub):
    monkeypatch.setenv("HOOK", stub.url + "/in/p4th")
    monkeypatch.setenv("AUTH", "Bearer t0ken")
    monkeypatch.setenv("KEY", "k3y/with+signs")
    stub.script(answer(400, b"no p4th, t0ken,\n\x1b[2J k3y%2Fwith%2Bsigns " + b"x" * 999))
    hook = writer("webhook", url="$HOOK", headers={"Authorization": "$AUTH", "Key": "$KEY"})
    (refusal,) = hook.send(sent("a1"))
    assert refusal.problem.message.startswith(r"the server answered 400: no ***, ***, \x1b[2J *** ")
    assert len(refusal.problem.message) < 400


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"url": "example.test/in"}, "starts with http"),
        ({"url": "file:///in"}, "starts with http"),
        ({"url": "http://a..b/"}, "valid host"),
        ({"url": None}, 'needs the parameter "url"'),
        ({"url": "$BROKEN"}, "starts with http"),
        ({"headers": {"A": "$BROKEN"}}, "has A, whose value must be printable ASCII"),
        ({"headers": {"A: b\r\nC": "d"}}, "not the name of a header"),
        ({"headers": {"Content-Length": "1"}}, "cannot set Content-Length"),
        ({"headers": ["A"]}, "must be a map"),
    ],
)
def test_bad_parameters(monkeypatch, parameters, cause):
    monkeypatch.setenv("BROKEN", "s3cr\r\nB: c")
    with pytest.raises(PipelineError, match=cause) as caught:
        writer("webhook", **{"url": "http://localhost/"} | parameters)
    assert "s3cr" not in str(caught.value)


def test_a_proxy_serves_all_but_loopback(monkeypatch, stub):
    with Stub() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:pw@"))
        monkeypatch.setenv("no_proxy", "")
        writer("webhook", url=stub.url).send(sent("a1"))
        writer("webhook", url="http://hooks.invalid/in").send(sent("a2"))
    (request,) = proxy.requests
    assert (stub.bodies, request.path) == ([b"a1"], "http://hooks.invalid/in")
    assert request.headers["Proxy-Authorization"] == "Basic bWU6cHc="


@pytest.mark.parametrize("proxy", ["socks5://me:pw@127.0.0.1:1", "http://me:pw@127.0.0.1:x"])
def test_a_proxy_that_cannot_be_used(monkeypatch, proxy):
    monkeypatch.setenv("https_proxy", proxy)
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(PipelineError, match="https_proxy is not") as caught:
        writer("webhook", url="https://hooks.invalid/in")
    assert "pw" not in str(caught.value)


@pytest.mark.parametrize("size", [0, 200_001])
def test_a_body_of_any_size(stub, hook, size):
    payload = random.Random(1).randbytes(size)
    assert (hook.send([Message(payload, id="e")]), stub.bodies) == ([], [payload])


def test_a_certificate_must_be_trusted(monkeypatch, tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=stub")
    years = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, *years)
    certificate = draft.add_extension(names, critical=False).sign(key, SHA256())
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (file := tmp_path / "stub.pem").write_bytes(certificate.public_bytes(Encoding.PEM) + private)
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Stub()
    context.load_cert_chain(file)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        url = server.url.replace("http", "https")
        with pytest.raises(Outage, match="certificate verify failed"):
            writer("webhook", url=url).send(sent("a1"))
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        assert (writer("webhook", url=url).send(sent("a2")), server.bodies) == ([], [b"a2"])
