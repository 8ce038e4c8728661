"""Who may reach what. The routes come from the application, so a new one is covered at once."""

import asyncio
import re
from types import SimpleNamespace

import httpx2
import pytest
from fastapi.routing import iter_route_contexts

from rowlift.io.store.database import Database
from rowlift.io.store.devices import Devices
from rowlift.server.access import Access
from rowlift.server.access_middleware import AccessMiddleware
from rowlift.server.app import create_api
from rowlift.server.credentials import Passes
from rowlift.server.errors import ApiError
from rowlift.server.hosts import Hosts
from rowlift.server.hub.settings import Settings
from rowlift.server.metrics import Traffic
from tests.server.support import Server, bearer

OPEN = {("GET", "/health"), ("GET", "/"), ("POST", "/api/session"), ("DELETE", "/api/session")}
FORWARDED = {"X-Forwarded-For": "192.0.2.1"}
LOOPBACK = (f"127.0.1.{number}" for number in range(1, 255))


def every_route():
    api = create_api()
    described = {(m.upper(), path) for path, it in api.openapi()["paths"].items() for m in it}
    served = {
        (method, route.path)
        for route in iter_route_contexts(api.routes)
        for method in (route.methods or {"GET"}) - {"HEAD"}
    }
    return sorted({(m, re.sub(r"\{.*?\}", "x", path)) for m, path in described | served})


GUARDED = [it for it in every_route() if it not in OPEN and not it[1].startswith("/static")]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("access")) as server:
        server.pipeline("all")
        yield server.start("--allow-host", "iot.example.com,*.internal")


@pytest.fixture(scope="module")
def key(server):
    return server.post("/api/devices", json={"id": "own"}).json()["key"]


@pytest.fixture
def cookie(server):
    answer = server.stranger.post("/api/session", json={"token": server.token})
    server.stranger.cookies.clear()
    return {"Cookie": answer.headers["Set-Cookie"].partition(";")[0]}


def verdict(server, method, path, headers):
    # Streamed, so that a feed which was wrongly opened fails the test rather than hanging it.
    with server.stranger.stream(method, path, headers=headers) as answer:
        return answer.status_code


def test_the_routes_are_found():
    known = {("POST", "/.s/x"), ("GET", "/openapi.json"), ("DELETE", "/api/devices/x")}
    assert known <= set(GUARDED)


@pytest.fixture
def newcomer(server):
    """Stands for `server` with a client of its own address, as one may err only so often."""
    transport = httpx2.HTTPTransport(local_address=next(LOOPBACK), verify=False)
    with httpx2.Client(base_url=server.url, transport=transport, trust_env=False) as client:
        yield SimpleNamespace(stranger=client)


@pytest.mark.parametrize(("method", "path"), GUARDED)
def test_every_route_is_guarded(server, newcomer, key, cookie, method, path):
    def status(headers):
        return verdict(newcomer, method, path, headers | FORWARDED)

    assert status({}) == 401
    for wrong in server.token[:-1], server.token + "x", key[:-1], cookie["Cookie"].split("=")[1]:
        assert status(bearer(wrong)) == 401
    assert status({"Authorization": server.token}) == 401
    assert status({"Cookie": f"{cookie['Cookie'].split('=')[0]}={server.token}"}) == 401
    assert status(bearer(key)) == (202 if path.startswith("/.s") else 403)
    assert status(bearer(server.token) | {"Host": "other.example.com"}) == 403
    assert status(bearer(server.token) | {"Origin": "http://other.example.com"}) == 403
    assert status(cookie | {"Sec-Fetch-Site": "same-site"}) == 403
    if method != "GET":
        assert status(cookie) == 403


@pytest.mark.parametrize("path", ["/nowhere", "/docs", "/redoc", "/health/", "/static", "/.sx"])
def test_an_unknown_address_is_denied_before_it_is_missed(server, path):
    assert server.stranger.get(path).status_code == 401
    assert server.get(path).json()["code"] == "not_found"


@pytest.mark.parametrize("path", ["/static/%2e%2e/api/status", "/sample/%2e%2e/api/status"])
def test_an_open_prefix_leads_nowhere_else(server, path):
    assert server.stranger.get(path).status_code == 404


def test_a_probe_needs_no_token_and_no_known_host(server):
    assert server.stranger.get("/health", headers={"Host": "10.1.2.3:9898"}).status_code == 200
    assert server.stranger.post("/health").status_code == 401


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("[::1]:9898", 200),
        ("IOT.example.com.", 200),
        ("a.b.internal:443", 200),
        ("iot.example.com.other.example", 403),
        ("127.0.0.1.other.example", 403),
        ("localhost@other.example", 403),
        ("10.1.2.3", 403),
        ("", 403),
    ],
)
def test_hosts(server, host, status):
    assert server.get("/api/status", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 400),
        ({"Sec-Fetch-Site": "none"}, 400),
        ({"Sec-Fetch-Site": "cross-site"}, 401),
        ({"Sec-Fetch-Site": "same-site"}, 401),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Forwarded": "for=192.0.2.1"}, 401),
        ({"X-Forwarded-Proto": "https"}, 401),
        ({"Via": "1.1 proxy"}, 401),
        ({"Host": "iot.example.com"}, 401),
    ],
)
def test_samples_are_open_only_to_this_machine(server, headers, status):
    """Past the middleware, a task that does not exist gets 400."""
    assert verdict(server, "GET", "/sample/tasks/absent", headers) == status


@pytest.fixture
def devices(tmp_path):
    database = Database(tmp_path)
    yield Devices(database)
    database.close()


def test_a_server_on_a_network_answers_to_addresses_and_closes_its_samples(devices):
    access = Access("token", devices, Hosts(loopback=False))
    access.admit(
        "GET",
        "/metrics",
        {b"host": b"10.1.2.3:9898", b"authorization": b"bearer token"},
        "127.0.0.1",
    )
    with pytest.raises(ApiError, match="needs a token"):
        access.admit("GET", "/sample/tasks/a", {b"host": b"localhost"}, "127.0.0.1")
    with pytest.raises(ApiError, match="Host"):
        access.admit("GET", "/", {b"host": b"other.example"}, "127.0.0.1")


def test_signing_in_and_out(server):
    browser, own = server.stranger, {"Origin": server.url}
    for wrong in "x", "", server.token[:-1]:
        refused = browser.post("/api/session", json={"token": wrong})
        assert (refused.status_code, refused.headers.get("Set-Cookie")) == (401, None)
    token = {"token": server.token}
    assert browser.post("/api/session", json=token, headers={"Origin": "null"}).status_code == 403

    written = browser.post("/api/session", json=token, headers=own).headers["Set-Cookie"]
    assert {"httponly", "samesite=strict"} <= set(written.lower().split("; "))
    assert "secure" not in written.lower().split("; ")
    assert server.token not in written
    assert browser.get("/api/session").status_code == 204
    assert browser.post("/api/rejects/replay", headers=own).status_code == 200

    assert browser.delete("/api/session", headers=own).status_code == 204
    assert not browser.cookies
    assert verdict(server, "GET", "/api/session", {"Cookie": written.partition(";")[0]}) == 401


def test_cookies_of_two_ports_do_not_clash_and_are_secure_behind_a_proxy(server):
    written = [
        server.stranger.post(
            "/api/session",
            json={"token": server.token},
            headers={"Host": host, "Origin": f"https://{host}"},
        ).headers["Set-Cookie"]
        for host in ("iot.example.com", "iot.example.com:8443")
    ]
    server.stranger.cookies.clear()
    assert len({it.partition("=")[0] for it in written}) == 2
    assert all("Secure" in it.split("; ") for it in written)


def test_a_pass_expires_and_ends_once():
    lasting, spent = Passes(60), Passes(0)
    assert not spent.holds(spent.issue())
    text = lasting.issue()
    assert [lasting.holds(text), lasting.end(text), lasting.end(text)] == [True, True, False]


def test_websockets_are_guarded(devices):
    access = Access("token", devices)
    cookie = f"rowlift_session={access.sessions.issue()}"

    async def accepting(scope, receive, send):
        await send({"type": "websocket.accept"})

    middleware = AccessMiddleware(
        accepting, SimpleNamespace(accept=None, settings=Settings()), access, Traffic()
    )

    def accepted(path="/feed", **headers):
        sent = asyncio.Queue()
        pairs = [(k.encode(), v.encode()) for k, v in {"host": "localhost", **headers}.items()]
        asyncio.run(
            middleware({"type": "websocket", "path": path, "headers": pairs}, None, sent.put)
        )
        return sent.get_nowait()["type"] == "websocket.accept"

    assert accepted(authorization="Bearer token")
    assert accepted(cookie=cookie, origin="http://localhost")
    assert not any(accepted(path) for path in ("/feed", "/", "/sample/x"))
    assert not accepted(authorization=f"Bearer {devices.add('d1')}")
    assert not accepted(cookie=cookie)
    assert not accepted(cookie=cookie, origin="http://localhost:8000")
    assert not accepted(authorization="Bearer token", host="other.example")


@pytest.mark.parametrize("path", ["/health", "/api/status", "/nowhere", "/.s"])
def test_answers_carry_security_headers(server, path):
    headers = server.stranger.get(path).headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Cache-Control"] == "no-store"
    assert "server" not in headers


def test_a_key_holds_from_its_adding_to_its_removal(server):
    def send(key, **named):
        return server.stranger.post("/.s", json={}, headers=bearer(key) | named).status_code

    key = server.folder.command("device add pump").stdout.strip()
    assert send(key) == send(key, **{"X-Device-Id": "pump"}) == 202
    assert send(key, **{"X-Device-Id": "valve"}) == 403
    assert len(server.wait_for_items("/api/stream", 2, device="pump")) == 2
    assert "pump\t" in server.folder.command("device list").stdout
    assert server.post("/api/devices", json={"id": "pump"}).status_code == 409

    assert server.folder.command("device remove pump").returncode == 0
    assert send(key) == 401
    second = server.post("/api/devices", json={"id": "pump"}).json()["key"]
    assert (send(second), send(key)) == (202, 401)
    assert server.delete("/api/devices/pump").status_code == 204
    assert send(second) == 401
    assert server.delete("/api/devices/pump").status_code == 404


def test_devices_are_listed_in_pages_without_keys(server):
    names = ["b 1", "é<i>", "aa:bb"]
    for name in names:
        assert server.post("/api/devices", json={"id": name}).status_code == 201
    listed = server.items("/api/devices", limit=1)
    assert [it["id"] for it in listed][-3:] == names
    assert {key for it in listed for key in it} == {"id", "added"}
    assert server.get("/api/devices?cursor=é").json()["code"] == "bad_cursor"


def test_the_device_command_explains_its_failures(folder):
    assert folder.command("device add d1").returncode == 0
    for line, words in ("add d1", "already has"), ("remove d2", "no key"), ("add a/b", "not a"):
        done = folder.command(f"device {line}")
        assert (done.returncode, done.stdout) == (2, "")
        assert words in done.stderr
