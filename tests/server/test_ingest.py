"""`POST /.s`: what is accepted, what is refused, and that a refusal stores nothing."""

import asyncio
import gzip
import http.client
import json
import select
import socket
import sqlite3
import uuid
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.store.database import StoreError
from rowlift.model.errors import Place
from rowlift.server.access import Access
from rowlift.server.access_middleware import AccessMiddleware
from rowlift.server.hub.errors import Backlogged
from rowlift.server.hub.settings import Settings
from rowlift.server.metrics import Traffic
from tests.server.support import TO_STREAM, Server

LIMIT = 256 * 1024


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("ingest")) as server:
        server.pipeline(
            "kept", "filter: {path: /kept, content_type: application/json}\n" + TO_STREAM
        )
        yield server.start(env={"ROWLIFT_MESSAGE_SIZE": "256KiB"})


def accepted(server):
    return server.get("/api/status").json()["accepted"]


@pytest.fixture
def stores_nothing(server):
    before = accepted(server)
    yield
    assert server.ingest({}, "/kept").status_code == 202
    assert accepted(server) == before + 1


@pytest.fixture
def wire(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        yield connection


def head(server, *lines, device="wire"):
    fixed = f"Authorization: Bearer {server.token}", f"X-Device-Id: {device}"
    start = "POST /.s/kept HTTP/1.1", "Host: localhost", "Content-Type: application/json"
    return "\r\n".join([*start, *fixed, *lines, "\r\n"]).encode()


def answer_on(wire):
    answer = http.client.HTTPResponse(wire)
    answer.begin()
    return answer.status, answer.read()


def of_size(size):
    return b'{"a":"%s"}' % (b"x" * (size - 8))


def test_a_message_gets_its_id_and_reaches_the_store(server):
    answer = server.ingest({"n": 1}, "/kept", "first", "Application/JSON; charset=UTF-8")
    assert answer.status_code == 202
    assert str(uuid.UUID(answer.json()["id"])) == answer.json()["id"]
    assert answer.headers["Date"].endswith("GMT")
    (item,) = server.wait_for_items("/api/stream", 1, device="first")
    assert item["data"] == {"n": 1}


@pytest.mark.parametrize(
    ("address", "path"), [("", "/"), ("/", "/"), ("/a/b/?q=1", "/a/b/"), ("/%C3%A9%20x", "/é x")]
)
def test_the_path_the_device_and_a_missing_type(server, address, path):
    device = f"gerät {len(address)}"
    sent = server.post(f"/.s{address}", content=b"\xff", headers={"X-Device-Id": device.encode()})
    (reject,) = server.wait_for_items("/api/rejects", 1, device=device)
    assert (reject["path"], reject["content_type"]) == (path, "application/octet-stream")
    assert (reject["event_id"], reject["data_base64"]) == (sent.json()["id"], "/w==")


@pytest.mark.parametrize(
    ("path", "headers", "status", "code"),
    [
        ("/a%00b", {}, 400, "bad_path"),
        ("/a%0Ab", {}, 400, "bad_path"),
        ("/%FF", {}, 400, "bad_path"),
        ("/a/%2E%2E/b", {}, 400, "bad_path"),
        pytest.param("/" + "a" * 1024, {}, 400, "bad_path", id="long-path"),
        ("/", {"X-Device-Id": ""}, 400, "bad_device_id"),
        ("/", {"X-Device-Id": "a/b"}, 400, "bad_device_id"),
        ("/", {"X-Device-Id": ".."}, 400, "bad_device_id"),
        ("/", {"X-Device-Id": b"\xff"}, 400, "bad_device_id"),
        ("/", {"X-Device-Id": "a" * 129}, 400, "bad_device_id"),
        ("/", {"Content-Type": "json"}, 400, "bad_content_type"),
        ("/", {"Idempotency-Key": ""}, 400, "bad_idempotency_key"),
        ("/", {"Idempotency-Key": "k" * 256}, 400, "bad_idempotency_key"),
        ("/", {"Content-Encoding": "br"}, 415, "unsupported_encoding"),
        ("/", {"Content-Encoding": "gzip"}, 400, "bad_encoding"),
    ],
)
def test_bad_requests_are_explained(server, stores_nothing, path, headers, status, code):
    answer = server.ingest({}, path, headers=headers)
    assert (answer.status_code, answer.json()["code"]) == (status, code)
    assert answer.json()["fix"]


def test_the_admin_names_one_device_and_posts(server, stores_nothing):
    assert server.post("/.s", json={}).json()["code"] == "no_device_id"
    twice = [("X-Device-Id", "a"), ("X-Device-Id", "b")]
    assert server.post("/.s", json={}, headers=twice).json()["code"] == "repeated_header"
    answer = server.get("/.s/a")
    assert (answer.status_code, answer.headers["Allow"]) == (405, "POST")


def test_an_idempotency_key_stores_once_for_each_device(server):
    before, key = accepted(server), {"Idempotency-Key": "k 1"}
    first, again, other = (server.ingest({}, "/kept", it, headers=key) for it in "aab")
    assert first.json() == again.json() != other.json()
    assert server.ingest({"n": 2}, "/kept", "a", headers=key).status_code == 409
    assert accepted(server) == before + 2


def test_the_size_limit_is_exact_in_every_form(server):
    for size, status in (LIMIT, 202), (LIMIT + 1, 413):
        body, named = of_size(size), {"X-Device-Id": "big", "Content-Type": "application/json"}
        packed = gzip.compress(body[:9]) + gzip.compress(body[9:])
        answers = (
            server.post("/.s/kept", content=body, headers=named),
            server.post("/.s/kept", content=iter([body[:9], body[9:]]), headers=named),
            server.post("/.s/kept", content=packed, headers=named | {"Content-Encoding": "GZIP"}),
        )
        assert [it.status_code for it in answers] == [status] * 3
    stored = server.wait_for_items("/api/stream", 3, device="big")
    assert [it["data"] for it in stored] == [json.loads(of_size(LIMIT))] * 3


@pytest.mark.parametrize(
    "packed",
    [gzip.compress(b"{}")[:-1], gzip.compress(b"{}") + b"x", gzip.compress(b"") * 1000, b""],
    ids=["cut", "trailing", "members", "empty"],
)
def test_damaged_gzip_is_refused(server, stores_nothing, packed):
    assert server.ingest(packed, headers={"Content-Encoding": "gzip"}).status_code == 400


def test_a_transfer_coding_that_would_stay_in_the_payload_is_refused(server, stores_nothing, wire):
    wire.sendall(head(server, "Transfer-Encoding: gzip, chunked") + b"2\r\n{}\r\n0\r\n\r\n")
    assert answer_on(wire)[0] == 415


def test_a_declared_size_is_refused_before_the_body(server, stores_nothing, wire):
    wire.sendall(head(server, f"Content-Length: {LIMIT + 1}", "Expect: 100-continue"))
    assert wire.recv(4096).startswith(b"HTTP/1.1 413")


def test_a_chunked_body_is_refused_before_its_end(server, stores_nothing, wire):
    chunk = b"%x\r\n%s\r\n" % (LIMIT + 1, of_size(LIMIT + 1))
    wire.sendall(head(server, "Transfer-Encoding: chunked") + chunk)
    status, body = answer_on(wire)
    assert (status, json.loads(body)["message"]) == (
        413,
        "the message is larger than 262,144 bytes",
    )


@pytest.mark.parametrize(
    ("framing", "part"),
    [("Content-Length: 9", b"{}"), ("Transfer-Encoding: chunked", b"2\r\n{}\r\n")],
)
def test_half_a_body_is_not_stored(server, stores_nothing, wire, framing, part):
    wire.sendall(head(server, framing, "Expect: 100-continue"))
    assert b"100 Continue" in wire.recv(4096)
    wire.sendall(part)
    wire.shutdown(socket.SHUT_WR)
    assert wire.recv(4096) == b""
    assert "Traceback" not in server.log


def test_pipelined_requests_are_answered_in_order_and_a_close_is_heeded(server, wire):
    requests = [
        head(server, "Content-Length: 7", device="piped") + b'{"n":1}',
        head(server, "Content-Length: 7", device="a/b") + b'{"n":2}',
        head(server, "Content-Length: 7", "Connection: close", device="piped") + b'{"n":3}',
    ]
    wire.sendall(b"".join(requests))
    answers = wire.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
    assert [it[:3] for it in answers] == [b"202", b"400", b"202"]
    stored = server.wait_for_items("/api/stream", 2, device="piped")
    assert [it["data"]["n"] for it in stored] == [1, 3]


def test_one_connection_mixes_ordinary_messages_with_all_else(server, wire):
    def ordinary(number, *more):
        return head(server, "Content-Length: 7", *more, device="mixed") + b'{"n":%d}' % number

    chunked = head(server, "Transfer-Encoding: chunked", device="mixed")
    exchanges = [
        (ordinary(1, "Idempotency-Key: k"), 202),
        (ordinary(0, "Idempotency-Key: k"), 409),
        (ordinary(2), 202),
        (b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n", 200),
        (ordinary(3), 202),
        (ordinary(0).replace(b"Bearer ", b"Bearer x"), 401),
        (chunked + b'7\r\n{"n":4}\r\n0\r\n\r\n', 202),
        (ordinary(5), 202),
    ]
    for request, status in exchanges:
        wire.sendall(request)
        assert answer_on(wire)[0] == status
    stored = server.wait_for_items("/api/stream", 5, device="mixed")
    assert [it["data"]["n"] for it in stored] == [1, 2, 3, 4, 5]


def test_a_message_may_be_cut_anywhere(server, wire):
    request = head(server, "Content-Length: 7", device="cut") + b'{"n":1}'
    wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    cuts = range(len(request) - 1, 0, -5)
    for cut in cuts:
        wire.sendall(request[:cut])
        # By its answer, the server has read the first piece.
        server.get("/health")
        wire.sendall(request[cut:])
        assert answer_on(wire)[0] == 202
    stored = server.wait_for_items("/api/stream", len(cuts), device="cut")
    assert [it["data"] for it in stored] == [{"n": 1}] * len(cuts)


def test_a_message_that_waits_for_the_store_outlasts_its_sender_and_a_stop(tmp_path):
    with Server(tmp_path) as server:
        server.pipeline("kept")
        address, file = ("127.0.0.1", server.port), tmp_path / ".rowlift/store.db"
        with closing(sqlite3.connect(file)) as store, socket.create_connection(address, 60) as wire:
            store.execute("BEGIN IMMEDIATE")
            with socket.create_connection(address) as leaver:
                leaver.sendall(head(server, "Content-Length: 2", device="leaves") + b"{}")
            wire.sendall(head(server, "Content-Length: 2", device="stays") + b"{}")
            with socket.create_connection(address, 60) as idle:
                server.get("/health")
                server.process.terminate()
                assert idle.recv(1) == b""
            assert not select.select([wire], [], [], 0)[0]
            store.rollback()
            answer = wire.makefile("rb").read()
        assert answer.startswith(b"HTTP/1.1 202")
        assert b"connection: close" in answer
        assert server.process.wait(90) == 0
        assert '"error"' not in server.log.lower()
        stored = server.restart().wait_for_items("/api/stream", 2)
        assert sorted(it["device_id"] for it in stored) == ["leaves", "stays"]


@pytest.mark.parametrize("early", [0, 3, 99])
@pytest.mark.parametrize(
    ("framing", "body"),
    [
        ("Content-Length: 7", b'{"n":1}'),
        ("Transfer-Encoding: chunked", b'7\r\n{"n":1}\r\n0\r\n\r\n'),
    ],
)
def test_an_offer_of_http2_does_not_lose_the_body(server, wire, framing, body, early):
    device = f"h2c {len(body)} {early}"
    offer = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "Expect: 100-continue"
    wire.sendall(head(server, framing, *offer, device=device) + body[:early])
    assert wire.recv(len(go_on := b"HTTP/1.1 100 Continue\r\n\r\n")) == go_on
    wire.sendall(body[early:])
    assert answer_on(wire)[0] == 202
    assert server.wait_for_items("/api/stream", 1, device=device)[0]["data"] == {"n": 1}


@pytest.mark.parametrize("trailer", [False, True])
def test_headers_have_a_limit(server, stores_nothing, wire, trailer):
    start = head(server, "Transfer-Encoding: chunked")
    # The server hangs up with some of it unread, which may cost the client the answer.
    with suppress(ConnectionError):
        wire.sendall((start + b"0\r\n" if trailer else start[:-2]) + b"X-Long: " + b"x" * 2**20)
        assert answer_on(wire)[0] == 400


def middleware_answer(accept, headers=(), body=b"{}", path="/.s"):
    """From the middleware alone, in front of a hub that does only `accept`."""
    hub = SimpleNamespace(accept=accept, settings=Settings(message_bytes=64))
    middleware, sent = AccessMiddleware(None, hub, Access("t", None), Traffic()), asyncio.Queue()
    fixed = {b"host": b"localhost", b"authorization": b"Bearer t", b"x-device-id": b"d"}
    pairs = list((fixed | dict(headers)).items())

    async def receive():
        return {"type": "http.request", "body": body}

    scope = {"type": "http", "method": "POST", "path": path, "headers": pairs}
    asyncio.run(middleware(scope, receive, sent.put))
    start, rest = sent.get_nowait(), sent.get_nowait()
    return start["status"], dict(start["headers"]), rest["body"]


@pytest.mark.parametrize(
    ("error", "status", "after"),
    [
        (Backlogged(7), 429, b"7"),
        (StoreError("the disk is full", "", Place("/private/store.db"), full=True), 507, b"10"),
        (StoreError("locked", "", Place("/private/store.db")), 503, b"10"),
        (ZeroDivisionError("private"), 500, None),
    ],
)
def test_the_hubs_failures_have_their_statuses(error, status, after):
    async def accept(message, key):
        raise error

    found, headers, body = middleware_answer(accept)
    assert (found, headers.get(b"retry-after")) == (status, after)
    assert b"private" not in body


NAMES = b"host origin x-device-id content-type content-encoding idempotency-key".split()
VALUES = st.binary(max_size=12) | st.sampled_from([b"gzip", b"a/b", b"localhost", b"[::1]", b"d"])
BODIES = st.binary(max_size=80)


@given(
    st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=2),
    BODIES | BODIES.map(gzip.compress),
    st.text(max_size=4),
)
def test_any_request_is_accepted_whole_or_refused_cleanly(headers, body, path):
    taken = []

    async def accept(message, key):
        taken.append(message.payload)
        return "id"

    status, _, _ = middleware_answer(accept, headers, body, f"/.s/{path}")
    if status == 202:
        packed = headers.get(b"content-encoding", b"").lower() in (b"gzip", b"x-gzip")
        assert taken == [gzip.decompress(body) if packed else body]
    else:
        assert (status in (400, 403, 413, 415), taken) == (True, [])
