"""An upsert never puts an older record over a newer row: by `newer_by`, or in a replay."""

import json
import random
import time
from contextlib import closing

import pytest

from rowlift.model.errors import PipelineError, RunError
from rowlift.model.messages import Message
from rowlift.runtime.verdicts import Tolerance
from tests.io.connectors.test_database_sinks import writer_of
from tests.io.connectors.test_postgres_columns import as_role, latin1  # noqa: F401
from tests.support import field_step

UPSERT = {"mode": "upsert", "key": "k"}
CHUNKS = pytest.mark.parametrize("chunk", [None, 16])
REJECT_NEW = field_step("v", "assert not value.startswith('new'); return value")


def orders(*pairs):
    return [{"k": k, "v": v} for k, v in pairs]


def table(db):
    return dict(db.sql("SELECT k, v FROM t"))


def load_with_rejects(db, records, name="monday.jsonl", steps=(REJECT_NEW,), **how):
    db.load(records, *steps, **UPSERT | how)
    return (db.folder.path / "rejects.jsonl").rename(db.folder.path / name)


def replay(db, *files, chunk=None, **how):
    pipeline = {"output": db.endpoint(**UPSERT | how)}
    return db.run(pipeline, chunk, inputs=list(map(str, files)), input_format="rejects")


@pytest.mark.parametrize(("count", "chunk"), [(40, None), (40, 64), (900, None)])
def test_newer_by_gives_what_a_loop_gives(db, count, chunk):
    draw = random.Random(count).randrange
    held = {k: (draw(20), -1) for k in range(0, count // 4, 2)}
    db.load([{"k": k, "at": at, "n": n} for k, (at, n) in held.items()], **UPSERT)
    records = [{"k": draw(count // 4), "at": draw(20), "n": n} for n in range(count)]
    older = 0
    for it in records:
        if it["at"] >= held.get(it["k"], (0,))[0]:
            held[it["k"]] = it["at"], it["n"]
        else:
            older += 1
    report = db.load(records, chunk=chunk, newer_by="at", **UPSERT)
    assert {k: (at, n) for k, at, n in db.sql("SELECT * FROM t")} == held
    assert (report.written, report.filtered, report.rejected) == (count - older, older, 0)


@pytest.mark.parametrize("others", [0, 300])
@pytest.mark.parametrize(
    ("type", "older", "newer"),
    [
        (None, "2024-01-01T12:00:00+02:00", "2024-01-01T11:00:00Z"),
        (None, "2024-01-01T11:00:00Z", "2024-01-01T11:00:00.5Z"),
        ("datetime", "2024-01-01T12:00:00+02:00", "2024-01-01T11:00:00Z"),
        ("decimal", "9.5", "10.0"),
    ],
)
def test_newer_by_orders_values_and_not_their_letters(db, type, older, newer, others):
    steps = [{"schema": {"fields": {"at": type}}}] if type else []
    rows = [(1, older, "no"), (1, newer, "yes"), (2, newer, "yes"), (2, older, "no")]
    rows += [(k, newer, "yes") for k in range(3, others)]
    records = [{"k": k, "at": at, "v": v} for k, at, v in rows]
    assert db.load(records, *steps, newer_by="at", **UPSERT).filtered == 1
    assert db.load(records, *steps, newer_by="at", **UPSERT).filtered == 2
    assert set(table(db).values()) == {"yes"}


def test_newer_by_rejects_what_has_no_order(db):
    db.load("k,at\n1,9\n2,03/04/2024\n3,\n4,2024-03-04\n", newer_by="at", **UPSERT)
    assert db.rejects() == [(2, "unordered"), (3, "unordered"), (4, "required")]
    assert db.rows() == [{"k": "4", "at": "2024-03-04"}]


def test_newer_by_compares_text_as_its_column_reads_it(db):
    db.sql("CREATE TABLE t (k integer PRIMARY KEY, v integer, name text NOT NULL)")
    db.sql("INSERT INTO t VALUES (1, 10, 'a'), (2, 9, 'b'), (3, NULL, 'c')")
    assert db.load("k,v\n1,9\n2,10\n3,1\n", newer_by="v", **UPSERT).filtered == 1
    assert table(db) == {1: 10, 2: 10, 3: 1}


@pytest.mark.parametrize("how", [{"key": "k"}, UPSERT | {"key": "at"}])
def test_newer_by_needs_an_upsert_and_a_field_of_its_own(lite, how):
    with pytest.raises(PipelineError, match="compare"):
        lite.load([{"k": 1, "at": 1}], newer_by="at", **how)


@CHUNKS
@pytest.mark.parametrize("tuesday", [UPSERT, {"mode": "append"}, {"mode": "replace"}])
def test_a_replay_after_a_later_run_only_adds_absent_keys(db, tuesday, chunk):
    monday = load_with_rejects(db, orders((1, "new"), (2, "new"), (2, "new again"), (3, "ok")))
    db.load(orders((1, "shipped")), **tuesday)
    report = replay(db, monday, chunk=chunk)
    assert (table(db)[1], table(db)[2], report.written) == ("shipped", "new again", 2)
    assert db.rejects() == [(1, "stale")]
    assert "another run has written" in db.folder.read("rejects.jsonl")
    assert "set newer_by" in db.folder.read("rejects.jsonl")


@CHUNKS
def test_a_replay_before_any_later_run_updates_what_its_own_run_did_not(db, chunk):
    db.load(orders((1, "quoted"), (2, "quoted")), **UPSERT)
    monday = load_with_rejects(db, orders((1, "new"), (2, "new"), (2, "shipped")), chunk=chunk)
    replay(db, monday, chunk=chunk)
    assert (table(db), db.rejects()) == ({1: "new", 2: "shipped"}, [(2, "stale")])


def test_a_row_that_the_table_refused_is_replayed_over_the_older_one(db):
    db.sql("CREATE TABLE t (k integer PRIMARY KEY, v text)")
    db.sql("INSERT INTO t VALUES (1, 'quoted')")
    monday = load_with_rejects(db, [{"k": 1, "v": "paid", "x": 1}, {"k": 2, "v": "paid"}])
    db.sql("ALTER TABLE t ADD x integer")
    assert (replay(db, monday).written, table(db)[1]) == (1, "paid")


def test_a_replay_is_no_later_run_but_its_keys_count(db):
    db.load(orders((1, "quoted"), (2, "quoted")), **UPSERT)
    monday = load_with_rejects(db, orders((1, "new"), (2, "new"), (2, "newest"), (3, "ok")))
    *first, last = monday.read_text().splitlines(keepends=True)
    replay(db, db.folder.write("last.jsonl", last))
    replay(db, db.folder.write("first.jsonl", "".join(first)))
    assert (table(db), db.rejects()) == ({1: "new", 2: "newest", 3: "ok"}, [(2, "stale")])


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_the_later_of_two_days_wins_in_whichever_order_they_are_replayed(db, order, together):
    monday = load_with_rejects(db, orders((1, "new monday"), (2, "ok")))
    tuesday = load_with_rejects(db, orders((1, "new tuesday"), (3, "ok")), "tuesday.jsonl")
    files = [monday, tuesday][::order]
    if together:
        files = [db.folder.write("both.jsonl", "".join(it.read_text() for it in files))]
    for file in files:
        replay(db, file)
    assert table(db)[1] == "new tuesday"


def test_two_destinations_in_one_table_both_keep_their_keys(db):
    shift = field_step("k", "return value + 10")
    steps = [REJECT_NEW, {"name": "first", "destination": db.endpoint(**UPSERT)}, shift]
    replay(db, load_with_rejects(db, orders((1, "new"), (1, "shipped")), steps=steps))
    assert (table(db), db.rejects()) == ({1: "shipped", 11: "shipped"}, [(1, "stale")])


def test_a_run_that_failed_is_no_later_run(db):
    db.load(orders((1, "quoted")), **UPSERT)
    monday = load_with_rejects(db, orders((1, "new"), (2, "ok")))
    db.folder.write("in.jsonl", orders((1, "shipped"), (2, "new")))
    pipeline = {"input": "in.jsonl", "steps": [REJECT_NEW], "output": db.endpoint(**UPSERT)}
    with pytest.raises(RunError, match="more rejects"):
        db.run(pipeline, tolerance=Tolerance(count=0))
    assert (replay(db, monday).written, table(db)[1]) == (1, "new")


def test_newer_by_settles_a_replay_where_the_row_has_a_value(db):
    records = [{"k": k, "v": "new", "at": 5} for k in (1, 2, 3)]
    monday = load_with_rejects(db, [*records, {"k": 4, "v": "ok", "at": 5}])
    db.load([{"k": k, "v": "other", "at": at} for k, at in [(1, 4), (2, 6), (3, None)]], **UPSERT)
    report = replay(db, monday, newer_by="at")
    assert table(db) == {1: "new", 2: "other", 3: "other", 4: "ok"}
    assert (report.written, report.filtered, db.rejects()) == (1, 1, [(3, "stale")])


@pytest.mark.parametrize(
    "damage", [None, "DROP TABLE rowlift_writes", "UPDATE rowlift_writes SET format = 2"]
)
def test_what_cannot_be_known_is_stale(db, damage):
    db.load(orders((1, "quoted")), **UPSERT)
    monday = load_with_rejects(db, orders((1, "new"), (2, "new"), (3, "ok")))
    if damage:
        db.sql(damage)
    else:
        # Release 0.2.0 did not keep the run with a reject.
        lines = map(json.loads, monday.read_text().splitlines())
        db.folder.write(monday.name, [{k: v for k, v in it.items() if k != "run"} for it in lines])
    replay(db, monday)
    assert (table(db), db.rejects()) == ({1: "quoted", 2: "new", 3: "ok"}, [(1, "stale")])
    assert "nothing tells whether" in db.folder.read("rejects.jsonl")


def test_a_role_that_cannot_create_the_log_still_loads(pg):
    pg.sql("CREATE TABLE t (k integer PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'quoted')")
    url = as_role(pg, "SELECT, INSERT, UPDATE")
    replay(pg, load_with_rejects(pg, orders((1, "new"), (2, "new"), (3, "ok")), url=url), url=url)
    assert (table(pg), pg.rejects()) == ({1: "quoted", 2: "new", 3: "ok"}, [(1, "stale")])


def test_the_log_is_open_to_just_the_roles_that_write_to_the_table(pg):
    import psycopg

    monday = load_with_rejects(pg, orders((1, "new"), (2, "ok")))
    with psycopg.connect(as_role(pg, "SELECT")) as reader:
        assert reader.execute("DELETE FROM rowlift_writes").rowcount == 0
    pg.load(orders((1, "shipped")), url=as_role(pg, "INSERT"))
    replay(pg, monday)
    assert (table(pg)[1], pg.rejects()) == ("shipped", [(1, "stale")])


def test_a_load_with_no_key_adds_no_table(lite):
    lite.load(orders((1, "new"), (2, "ok")), REJECT_NEW)
    assert lite.sql("SELECT name FROM sqlite_master") == [("t",)]


def test_an_endless_writer_tells_by_time_whether_a_replayed_message_is_stale(db):
    def message(k, v, replayed=0):
        return Message(json.dumps({"k": k, "v": v}).encode(), replayed=replayed)

    def send(*messages):
        with closing(writer_of(db, **UPSERT)) as writer:
            return [(it.position, it.problem.code) for it in writer.send(messages)]

    send(message(1, "quoted"), message(2, "quoted"))
    first, second = time.time_ns(), time.time_ns() + 1
    assert send(message(1, "new", first)) == send(message(1, "paid", second)) == []
    assert send(message(1, "new", first)) == [(0, "stale")]
    third = time.time_ns()
    batch = message(2, "shipped"), message(2, "new", third), message(3, "new", third)
    assert send(*batch) == [(1, "stale")]
    assert send(message(1, "new", third)) == [(0, "stale")]
    assert table(db) == {1: "paid", 2: "shipped", 3: "new"}


def test_the_log_suits_a_database_that_publishes_every_table(latin1):  # noqa: F811
    latin1.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    for v in "ab":
        latin1.load(orders((1, v)), **UPSERT)
    assert table(latin1) == {1: "b"}
