"""The limit on wrong tokens and keys. Each test is another client, behind an imagined proxy."""

import time
from itertools import count

import pytest

from rowlift.server import attempts
from rowlift.server.attempts import Attempts, ClientAddress
from rowlift.server.errors import ApiError
from tests.server.support import Server, bearer

CLIENTS = (f"192.0.2.{number}" for number in count(1))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("attempts")) as server:
        server.pipeline("all")
        yield server


def present(server, way, token, client):
    headers = {"X-Forwarded-For": client}
    if way == "sign-in":
        answer = server.stranger.post("/api/session", json={"token": token}, headers=headers)
        server.stranger.cookies.clear()
        return answer
    headers |= bearer(token) | {"X-Device-Id": "d1"}
    if way == "api":
        return server.stranger.get("/api/status", headers=headers)
    # An address that needs decoding takes a message the general way.
    path = {"message": "/.s/a", "unusual message": "/.s/a%20b"}[way]
    return server.stranger.post(path, content=b"{}", headers=headers)


WAYS = ["sign-in", "api", "message", "unusual message"]


@pytest.mark.parametrize("way", WAYS)
def test_ten_wrong_tokens_hold_back_their_sender_on_every_way_and_nobody_else(server, way):
    guesser = next(CLIENTS)
    answers = [present(server, way, f"guess{n}", f"10.0.0.{n}, {guesser}") for n in range(120)]
    assert [it.status_code for it in answers] == [401] * 10 + [429] * 110
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 60
    for other_way in WAYS:
        assert present(server, other_way, server.token, guesser).status_code == 429
        assert present(server, other_way, server.token, next(CLIENTS)).is_success
    assert guesser in server.log


def test_keys_and_sessions_work_on_at_an_address_that_is_held_back(server):
    key, client = server.post("/api/devices", json={"id": "d1"}).json()["key"], next(CLIENTS)
    cookie = present(server, "sign-in", server.token, client).headers["Set-Cookie"].split(";")[0]
    removed = [present(server, "message", "rlk_removed", client).status_code for _ in range(12)]
    assert removed == [401] * 10 + [429] * 2
    assert present(server, "api", server.token, client).is_success
    for _ in range(10):
        present(server, "api", "guess", client)
    assert present(server, "api", server.token, client).status_code == 429
    assert present(server, "message", key, client).status_code == 202
    headers = {"Cookie": cookie, "X-Forwarded-For": client}
    assert server.stranger.get("/api/status", headers=headers).is_success


def guess(limit, peer, forwarded_for=""):
    client = ClientAddress.of(peer, forwarded_for.encode())
    try:
        limit.require_room(client)
    except ApiError:
        return False
    limit.note_wrong(client)
    return True


def test_a_made_up_header_gains_a_bounded_number_of_guesses_until_the_minute_ends(monkeypatch):
    limit, start = Attempts("tokens"), time.monotonic()
    assert sum(guess(limit, "192.0.2.1", f"10.0.0.{n}") for n in range(250)) == 100
    assert guess(limit, "192.0.2.2")
    monkeypatch.setattr(time, "monotonic", lambda: start + 600)
    assert guess(limit, "192.0.2.1") and len(limit.windows) == 2


@pytest.mark.parametrize(
    ("peer", "forwarded_for"),
    [("2001:db8::{}", ""), ("::ffff:192.0.2.1", "text{}"), ("192.0.2.1", "192.0.2.9:{}")],
)
def test_one_client_is_one_however_its_address_is_written(peer, forwarded_for):
    limit = Attempts("tokens")
    assert sum(guess(limit, peer.format(n), forwarded_for.format(n)) for n in range(1, 30)) == 10


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(attempts, "_MOST_REMEMBERED", 50)
    limit = Attempts("tokens")
    for number in range(200):
        guess(limit, f"10.0.0.{number}")
    assert len(limit.windows) == 50
