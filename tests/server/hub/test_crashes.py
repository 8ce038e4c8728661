"""Real servers that are killed, or whose disk fills."""

import itertools
import json
import os
import random
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

import pytest

from rowlift.io.store.database import Database, StoreError
from tests.server.hub.support import STREAM, received, webhook
from tests.server.hub.test_function_state import counter
from tests.server.hub.test_windows import hourly
from tests.support import row_step

ROUNDS = int(os.environ.get("ROWLIFT_KILL_ROUNDS", "4"))
DEVICES = [f"d{number}" for number in range(8)]


class Device:
    """Sends rising numbers. Every other device has keys, and repeats what had no answer."""

    def __init__(self, name):
        self.name, self.has_keys = name, DEVICES.index(name) % 2
        self.accepted, self.unexpected = [], []
        self._next = 0

    def send_until_cut_off(self, port, token):
        headers = {"Authorization": f"Bearer {token}", "X-Device-Id": self.name}
        headers["Content-Type"] = "application/json"
        with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", port)) as link:
            for number in itertools.count(self._next):
                self._next = number if self.has_keys else number + 1
                key = {"Idempotency-Key": str(number)} if self.has_keys else {}
                link.request("POST", "/.s/", json.dumps({"n": number}).encode(), headers | key)
                reply = link.getresponse()
                (self.accepted if reply.status == 202 else self.unexpected).append(number)
                self._next = number + 1
                reply.read()


def is_idle(server):
    status = server.get("/api/status").json()
    return not any(it["backlog"] for it in status["pipelines"] + status["destinations"])


def assert_sound(server):
    server.stop()
    with closing(sqlite3.connect(server.folder.path / ".rowlift" / "store.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        for table in "inbox", "outbox", "originals", "rejects":
            assert connection.execute(f"SELECT count(*) FROM {table}").fetchone() == (0,)


def send_through_kills(server):
    devices, chance = list(map(Device, DEVICES)), random.Random(0)
    for _ in range(ROUNDS):
        server.restart()
        goal = sum(len(it.accepted) for it in devices) + chance.randrange(1, 400)
        where = server.port, server.token
        threads = [threading.Thread(target=it.send_until_cut_off, args=where) for it in devices]
        for thread in threads:
            thread.start()
        server.wait_for(lambda goal=goal: sum(len(it.accepted) for it in devices) >= goal)
        time.sleep(chance.random() / 10)
        server.kill()
        for thread in threads:
            thread.join()

    server.restart()
    server.wait_for(lambda: is_idle(server), 90 + 3 * ROUNDS)
    return devices


def test_kills_under_load_lose_nothing_and_store_nothing_twice(server, stub):
    steps = [row_step("transformer", "return row | {'seen': True}"), STREAM, webhook(stub.url)]
    server.pipeline("p", {"steps": steps})
    devices = send_through_kills(server)
    for device in devices:
        stored = [it["data"]["n"] for it in server.items("/api/stream", device=device.name)]
        assert device.unexpected == []
        assert stored == sorted(set(stored))
        assert set(device.accepted) <= set(stored)
        assert list(dict.fromkeys(received(stub, device.name))) == stored
    keys = Counter(it.headers["Idempotency-Key"] for it in stub.requests)
    assert len(keys) == len(server.items("/api/stream"))
    print(
        f"{len(keys)} stored, {sum(len(it.accepted) for it in devices)} accepted,",
        keys.total() - len(keys),
        "repeated",
    )
    assert_sound(server)


def test_kills_under_load_make_dedupe_neither_forget_a_key_nor_drop_its_first(server):
    """All the devices send the same numbers, so each number must be stored exactly once."""
    unique = {"filter": {"type": "dedupe", "parameters": {"fields": ["n"]}}}
    server.pipeline("p", {"steps": [unique, STREAM]})
    devices = send_through_kills(server)
    accepted = {number for device in devices for number in device.accepted}
    for number in accepted:
        server.ingest({"n": number}, device="late").raise_for_status()
    server.wait_for(lambda: is_idle(server))
    items = server.items("/api/stream")
    stored = [it["data"]["n"] for it in items]
    assert len(stored) == len(set(stored))
    assert accepted <= set(stored)
    assert server.items("/api/stream", device="late") == []
    assert_sound(server)


def test_kills_under_load_leave_each_devices_count_and_windows_exact(server):
    """Each count is taken for ten minutes, so a window has six of them."""
    timed = row_step("transformer", "return row | {'t': row['count'] * 600 - 1}")
    windows = hourly("message.device", {"counts": {"list": "count"}, "sum": {"sum": "count"}})
    server.pipeline("p", {"steps": [counter(), STREAM, timed, windows, STREAM | {"name": "hours"}]})
    for device in send_through_kills(server):
        stored = [it["data"] for it in server.items("/api/stream", device=device.name)]
        counts = [it["count"] for it in stored if "count" in it]
        assert counts == list(range(1, len(counts) + 1))
        assert len(counts) >= len(device.accepted)
        hours = [counts[at : at + 6] for at in range(0, len(counts) - 6, 6)]
        found = sorted((it["counts"], it["sum"]) for it in stored if "sum" in it)
        assert found == [(it, sum(it)) for it in hours]
    assert_sound(server)


@pytest.fixture
def small_disk(server):
    folder = server.folder.path / ".rowlift"
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=6m,mode=0700", "tmpfs", str(folder)]
    try:
        subprocess.run(command, check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("a tmpfs cannot be mounted here")
    yield folder
    server.kill()
    subprocess.run(["umount", "--lazy", str(folder)], check=True)


def test_a_full_disk_refuses_messages_damages_nothing_and_recovers(server, small_disk, stub):
    def send():
        reply = server.ingest({"n": (number := next(numbers)), "pad": "x" * 20_000})
        if reply.status_code == 202:
            accepted.append(number)
        return reply

    numbers, accepted = itertools.count(), []
    server.pipeline("p", {"steps": [STREAM, webhook(stub.url)]})
    (small_disk / "ballast").write_bytes(bytes(4 << 20))
    refusal = next(it for _ in range(1000) if (it := send()).status_code != 202)
    assert refusal.status_code in (503, 507)
    assert "full" in refusal.json()["message"]
    assert server.get("/api/stream").status_code == 200

    server.restart()
    assert any(send().status_code != 202 for _ in range(1000))
    (small_disk / "ballast").unlink()
    server.wait_for(lambda: is_idle(server) and server.get("/health").json()["status"] == "ok")
    assert send().status_code == 202
    server.wait_for(lambda: is_idle(server))
    assert [it["data"]["n"] for it in server.items("/api/stream")] == accepted
    assert list(dict.fromkeys(received(stub))) == accepted
    assert_sound(server)


def test_the_log_never_takes_the_room_that_the_store_needs(small_disk):
    """Far more passes through the store than the disk holds, but little stays."""

    def churn():
        for _ in range(300):
            with database.write() as connection:
                connection.execute("REPLACE INTO originals VALUES (1, randomblob(50000))")

    with closing(Database(small_disk.parent)) as database:
        churn()
        with suppress(OSError), (small_disk / "ballast").open("wb", buffering=0) as ballast:
            while True:
                ballast.write(bytes(4096))
        with pytest.raises(StoreError, match="full"), database.write() as connection:
            connection.execute("REPLACE INTO originals VALUES (2, randomblob(4000000))")
        (small_disk / "ballast").unlink()
        churn()
