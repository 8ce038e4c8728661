"""A store of each released format must keep opening, with nothing in it lost."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from rowlift.io.store import schema
from rowlift.io.store.database import Database
from tests.io.net.stub import Stub
from tests.io.store.remake_format import ONCE, PAYLOAD, dump_of, write_pipelines
from tests.server.support import Server

ADVICE = (
    "the tables have changed. If this format is released, add a migration;"
    " if not, run: python -m tests.io.store.remake_format"
)


@pytest.fixture(params=range(1, schema.FORMAT + 1))
def project(request, tmp_path):
    (tmp_path / "old/.rowlift").mkdir(parents=True)
    with closing(sqlite3.connect(tmp_path / "old/.rowlift/store.db")) as connection:
        connection.executescript(dump_of(request.param).read_text(encoding="utf-8"))
    return tmp_path / "old"


def definitions(database):
    with database.read() as connection:
        rows = connection.execute("SELECT name, sql FROM sqlite_master WHERE sql NOT NULL")
        return {name: "".join(sql.split()) for name, sql in rows}


def test_it_opens_with_the_tables_of_a_new_store(project, database):
    with closing(Database(project)) as opened:
        assert definitions(opened) == definitions(database), ADVICE


def test_the_newest_dump_has_rows_in_every_table():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(dump_of(schema.FORMAT).read_text(encoding="utf-8"))
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        for (table,) in tables.fetchall():
            assert connection.execute(f"SELECT * FROM {table}").fetchall(), table


def test_a_server_shows_what_was_stored_and_finishes_what_was_waiting(project):
    with closing(Database(project)) as database, database.write() as connection:
        connection.execute("UPDATE idempotency SET time = ?", (time.time_ns(),))
    sent = json.loads(PAYLOAD)
    with Server(project) as server, Stub() as hook:
        write_pipelines(server)
        server.start(env={"HOOK_URL": hook.url})
        stream = server.wait_for_items("/api/stream", 2)
        assert [it["data"] for it in stream] == [sent, {"held": True}]
        assert server.wait_for(lambda: hook.bodies) == [PAYLOAD]
        assert server.get("/api/state/d1/state").content == PAYLOAD
        assert [it["message"] for it in server.items("/api/logs")] == [sent["msg"]]
        assert [it["latitude"] for it in server.items("/api/locations")] == [sent["latitude"]]
        assert [it["id"] for it in server.items("/api/devices")] == ["d1"]
        (reject,) = server.items("/api/rejects")
        assert (reject["path"], reject["data"]) == ("/unrouted", sent)
        assert server.ingest({"other": 1}, "/stream", headers=ONCE).status_code == 409
