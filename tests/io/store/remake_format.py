"""Dumps a store in which every table has rows: python -m tests.io.store.remake_format

Run it for the last time when a format is released. From then on, that dump must keep opening.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from rowlift.io.store import positions, schema
from rowlift.model.messages import Message
from tests.io.net.stub import Stub, answer
from tests.server.support import Server

HOLD = """
import os, time

def transform(row):
    time.sleep(int(os.environ.get("HOLD_SECONDS", 0)))
    return row
"""
STEPS = {
    "stream": [{"filter": {"type": "dedupe"}}, {"destination": {"type": "lightdb-stream"}}],
    "state": [{"destination": {"type": "lightdb-state"}}],
    "logs": [{"destination": {"type": "logs"}}],
    "location": [{"destination": {"type": "location"}}],
    "hook": [{"destination": {"type": "webhook", "parameters": {"url": "$HOOK_URL"}}}],
    "held": [{"transformer": {"code": HOLD}}, {"destination": {"type": "lightdb-stream"}}],
}
PAYLOAD = b'{"latitude":1.50,"longitude":2,"msg":"caf\xc3\xa9"}'
ONCE = {"Idempotency-Key": "once"}


def dump_of(version):
    return Path(__file__).with_name(f"format_{version}.sql")


def write_pipelines(server):
    for name, steps in STEPS.items():
        server.pipeline(name, {"filter": {"path": f"/{name}"}, "steps": steps})


def leave_a_store(folder):
    with Server(folder) as server, Stub(lambda request: answer(503)) as hook:
        write_pipelines(server)
        server.start(env={"HOOK_URL": hook.url, "HOLD_SECONDS": "1000"})
        server.post("/api/devices", json={"id": "d1"}).raise_for_status()
        server.ingest(PAYLOAD, "/stream", headers=ONCE).raise_for_status()
        for path in "/state", "/logs", "/location", "/hook", "/unrouted":
            server.ingest(PAYLOAD, path).raise_for_status()
        for listing in "stream", "logs", "locations", "rejects":
            server.wait_for_items(f"/api/{listing}", 1)
        server.wait_for(lambda: hook.requests and server.get("/api/state/d1").is_success)
        server.ingest({"held": True}, "/held").raise_for_status()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name) / "project").mkdir()
        leave_a_store(folder)
        with closing(sqlite3.connect(folder / ".rowlift/store.db")) as connection:
            record = Message(b"", position="partition 0, offset 7")
            positions.accept(connection, "a broker", [record])
            lines = [
                f"PRAGMA application_id = {schema.APPLICATION_ID};",
                f"PRAGMA user_version = {schema.FORMAT};",
                *connection.iterdump(),
            ]
    dump_of(schema.FORMAT).write_text("\n".join(lines) + "\n", encoding="utf-8")
