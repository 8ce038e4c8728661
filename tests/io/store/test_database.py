import os
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from rowlift.io.store import database as module
from rowlift.io.store import schema
from rowlift.io.store.database import Database, StoreError
from rowlift.io.store.embedded import expire
from tests.io.store.filling import message, payloads, put

LARGE = message({"text": "x" * 50_000})


def pragma(database, name):
    with database.write() as connection:
        return connection.execute(f"PRAGMA {name}").fetchone()[0]


def outside(tmp_path, script):
    (tmp_path / ".rowlift").mkdir(exist_ok=True)
    with closing(sqlite3.connect(tmp_path / ".rowlift/store.db")) as connection:
        connection.executescript(script)


def test_every_commit_is_synced_to_a_log(database):
    assert (pragma(database, "journal_mode"), pragma(database, "synchronous")) == ("wal", 2)


def test_only_the_owner_may_look_and_git_does_not(tmp_path):
    (tmp_path / ".rowlift").mkdir(0o755)
    with closing(Database(tmp_path)) as database:
        put(database, message(1))
        modes = {it.name: it.stat().st_mode & 0o777 for it in tmp_path.glob(".rowlift/store*")}
    assert modes == dict.fromkeys(["store.db", "store.db-wal", "store.db-shm"], 0o600)
    assert (tmp_path / ".rowlift").stat().st_mode & 0o777 == 0o700
    assert (tmp_path / ".rowlift/.gitignore").read_text() == "*\n"


def test_an_exception_undoes_the_transaction_and_tells_no_listener(database):
    heard = []
    cancel = database.on_commit(lambda: heard.append(payloads(database)))
    put(database, message(1))
    with pytest.raises(KeyError), database.write() as connection:
        connection.execute("DELETE FROM stream")
        raise KeyError
    cancel()
    put(database, message(2))
    assert (heard, payloads(database)) == ([[1]], [1, 2])


def test_a_reader_sees_one_moment_and_cannot_write(database):
    count = "SELECT count(*) FROM stream"
    with database.read() as connection:
        assert connection.execute(count).fetchone() == (0,)
        put(database, message(1))
        assert connection.execute(count).fetchone() == (0,)
    with pytest.raises(StoreError, match="readonly"), database.read() as connection:
        connection.execute("DELETE FROM stream")
    assert payloads(database) == [1]


def test_many_may_create_and_write_one_store_at_once(tmp_path):
    def write(folder, together, number):
        together.wait()
        with closing(Database(folder)) as database:
            put(database, message(number))

    for attempt in range(10):
        (folder := tmp_path / str(attempt)).mkdir()
        with ThreadPoolExecutor(6) as threads:
            list(threads.map(write, [folder] * 6, [threading.Barrier(6)] * 6, range(6)))
        with closing(Database(folder)) as database:
            assert sorted(payloads(database)) == list(range(6))


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE TABLE notes (text)", "not a rowlift store"),
        ("PRAGMA user_version = 1", "not a rowlift store"),
        (
            f"PRAGMA application_id = {schema.APPLICATION_ID}; PRAGMA user_version = 99",
            "has format 99, and this rowlift reads up to 2\n  fix: upgrade rowlift",
        ),
    ],
)
def test_a_foreign_or_newer_file_is_refused_and_left_alone(tmp_path, script, cause):
    outside(tmp_path, script)
    before = (tmp_path / ".rowlift/store.db").read_bytes()
    with pytest.raises(StoreError, match=cause):
        Database(tmp_path)
    assert (tmp_path / ".rowlift/store.db").read_bytes() == before


@pytest.mark.parametrize("damage", [lambda data: b"hello" * 999, lambda data: data[:5000]])
def test_a_damaged_file_is_named_as_such(tmp_path, damage):
    Database(tmp_path).close()
    file = tmp_path / ".rowlift/store.db"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(StoreError, match=r"store\.db: the store is damaged.*\n  fix: restore"):
        Database(tmp_path)


def test_a_missing_folder_and_a_closed_store_are_errors(tmp_path, database):
    with pytest.raises(StoreError, match="No such file"):
        Database(tmp_path / "nowhere")
    database.close()
    for use in payloads, put:
        with pytest.raises(StoreError, match="closed"):
            use(database)


def test_a_migration_happens_whole_or_not_at_all(tmp_path, database, monkeypatch):
    put(database, message(1))
    database.close()
    last = schema.FORMAT + 2
    monkeypatch.setattr(schema, "FORMAT", last)
    steps = {last - 1: "UPDATE stream SET data = data || '0';", last: "DROP TABLE absent;"}
    monkeypatch.setattr(schema, "MIGRATIONS", steps)
    with pytest.raises(StoreError, match="absent"):
        Database(tmp_path)
    steps[last] = "CREATE TABLE later (mark DEFAULT ';');"
    for _ in range(2):
        with closing(Database(tmp_path)) as reopened:
            assert (payloads(reopened), pragma(reopened, "user_version")) == ([10], last)


def test_a_full_database_refuses_and_then_recovers(database):
    put(database, message(1))
    pragma(database, "max_page_count = 1")
    with pytest.raises(StoreError, match="the disk is full") as caught:
        put(database, message(2), LARGE)
    assert caught.value.full
    pragma(database, "max_page_count = 100000")
    put(database, message(3))
    assert payloads(database) == [1, 3]


FILL_UP = """
import os, resource, sys
from rowlift.io.store.database import Database, StoreError
from tests.io.store.filling import message, put

database = Database(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, resource.RLIM_INFINITY))
for number in range(1000):
    try:
        put(database, message([number, "x" * 30_000]))
    except StoreError as error:
        print(number, error.full, flush=True)
        os._exit(0)
"""


def test_a_write_that_the_system_cuts_short_damages_nothing(tmp_path):
    command = [sys.executable, "-c", FILL_UP, tmp_path]
    count, full = subprocess.check_output(command, cwd=Path(__file__).parents[3]).split()
    assert full == b"True" and int(count) > 5
    with closing(Database(tmp_path)) as database:
        assert pragma(database, "integrity_check") == "ok"
        assert [number for number, _ in payloads(database)] == list(range(int(count)))


def test_a_lock_that_is_never_released_is_reported(tmp_path, database, monkeypatch):
    monkeypatch.setattr(module, "WAIT_SECONDS", 0.01)
    with closing(Database(tmp_path)) as second, database.write():
        with pytest.raises(StoreError, match="keeps the store locked") as caught:
            put(second, message(1))
        assert caught.value.locked and not caught.value.full


def test_overlapping_readers_do_not_grow_the_log(database, monkeypatch):
    monkeypatch.setattr(module, "LOG_BYTES", 500_000)
    done = threading.Event()

    def keep_reading():
        while not done.is_set():
            with database.read() as connection:
                connection.execute("SELECT count(*) FROM stream").fetchall()
                done.wait(0.02)

    sizes = []
    with ThreadPoolExecutor(2) as threads:
        readers = [threads.submit(keep_reading) for _ in range(2)]
        try:
            for _ in range(60):
                put(database, LARGE)
                sizes.append(os.path.getsize(database.path + "-wal"))
        finally:
            done.set()
    assert [reader.result() for reader in readers] == [None, None]
    assert max(sizes) <= 500_000


def test_deleted_space_is_used_again(database):
    pages = []
    for _ in range(4):
        put(database, *[LARGE] * 20)
        pages.append(pragma(database, "page_count"))
        with database.write() as connection:
            assert expire(connection, time.time_ns(), 100) == 20
    assert pages[-1] == pages[0]
