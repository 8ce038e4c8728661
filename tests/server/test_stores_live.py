import asyncio
import json
import socket
import time
from contextlib import closing, contextmanager

import pytest

from rowlift.io.store import stream
from rowlift.io.store.database import Database
from rowlift.io.store.embedded import expire
from rowlift.io.store.scans import TimeSpan
from rowlift.server import feeds
from tests.io.store.filling import message, put
from tests.server.support import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("live")) as server:
        server.pipeline("all")
        yield server.start()


@pytest.fixture
def database(server):
    with closing(Database(server.folder.path)) as opened:
        yield opened


def blocks_of(lines):
    fields = {}
    for line in lines:
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        else:
            yield fields
            fields = {}


@contextmanager
def following(server, path, **headers):
    with server.client.stream("GET", f"/api/live/{path}", headers=headers) as answer:
        assert answer.headers["content-type"].startswith("text/event-stream")
        yield blocks_of(answer.iter_lines())


def next_data(blocks):
    return json.loads(next(it for it in blocks if "data" in it)["data"])


def test_a_feed_gives_new_rows_of_its_device_and_can_be_resumed(server, database):
    put(database, message("0", "near"))
    with following(server, "stream?device=near") as blocks:
        start = next(blocks)["id"]
        server.ingest(1, device="far")
        server.ingest(b'{"a":\r\n 2}', device="near")
        assert next_data(blocks)["data"] == {"a": 2}
    put(database, message(3, "near"))
    with following(server, "stream?device=near&after=0", **{"Last-Event-ID": start}) as blocks:
        assert [next_data(blocks)["data"] for _ in range(2)] == [{"a": 2}, 3]


def test_a_feed_of_logs_hears_another_process(server, database):
    with following(server, "logs?level=error") as blocks:
        put(database, message({"msg": "fine"}), message({"level": "error", "msg": "no"}), to="logs")
        assert next_data(blocks)["message"] == "no"


def test_rows_that_expired_unread_are_announced(server, database):
    with following(server, "stream") as blocks:
        start = int(next(blocks)["id"])
    put(database, message(1), message(2))
    with database.write() as connection:
        expire(connection, time.time_ns(), 1000)
    put(database, message(3))
    with following(server, f"stream?after={start}") as blocks:
        assert next(blocks) == {"event": "gap", "id": str(start + 2), "data": '{"missed":2}'}
        assert next_data(blocks)["data"] == 3


def test_an_observer_hears_only_of_its_own_path(server):
    with following(server, "state/seen/a") as blocks:
        assert next_data(blocks) is None
        server.put("/api/state/seen/a/b", json=1)
        assert next_data(blocks) == {"b": 1}
        server.put("/api/state/seen/other", json=2)
        server.put("/api/state/seen/a/c", json=3)
        assert next(blocks) == {"id": "3", "data": '{"b":1,"c":3}'}
        server.delete("/api/state/seen/a")
        assert next_data(blocks) is None
    with following(server, "state/seen") as blocks:
        assert next_data(blocks) == {"other": 2}


def test_a_slow_reader_is_sent_bounded_pieces_and_misses_nothing(tmp_path):
    async def read_slowly(database):
        wire, incoming = asyncio.Queue(1), asyncio.Queue()
        feed = feeds.of_rows(database, stream.select((), TimeSpan()), None)
        serving = asyncio.create_task(feed({}, incoming.get, wire.put))
        for number in range(60):
            await asyncio.to_thread(put, database, message([number, "x" * 100_000]))
        numbers = []
        while len(numbers) < 60:
            body = (await wire.get()).get("body", b"")
            assert len(body) < 1_200_000
            events = [it for it in blocks_of(body.decode().splitlines()) if "data" in it]
            numbers += [json.loads(it["data"])["data"][0] for it in events]
        incoming.put_nowait({"type": "http.disconnect"})
        await serving
        return numbers

    with closing(Database(tmp_path)) as database:
        assert asyncio.run(asyncio.wait_for(read_slowly(database), 90)) == list(range(60))


def test_feeds_end_when_the_server_stops(tmp_path):
    with Server(tmp_path) as server, following(server, "logs"), following(server, "state/d1"):
        server.stop()
        assert "stopped" in server.log and "timeout graceful shutdown" not in server.log


def test_a_stalled_feed_does_not_delay_the_stop(tmp_path):
    with closing(Database(tmp_path)) as database:
        put(database, *[message(["x" * 1_000_000])] * 20)
    with Server(tmp_path) as server, socket.socket() as stalled:
        stalled.connect(("127.0.0.1", server.port))
        head = f"Host: 127.0.0.1:{server.port}\r\nAuthorization: Bearer {server.token}"
        stalled.sendall(f"GET /api/live/stream?after=0 HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert stalled.recv(12) == b"HTTP/1.1 200"
        for _ in range(20):
            assert server.ingest(1).status_code == 202
            assert server.get("/api/stream?limit=1").status_code == 200
        server.stop()
        assert "stopped" in server.log and "timeout graceful shutdown" not in server.log
