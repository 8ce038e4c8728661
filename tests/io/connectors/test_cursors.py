"""A cursor reads each row once, and a table stores each commit with its rows."""

import random
from contextlib import closing
from unittest.mock import patch

import pytest

import rowlift
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.flow import CURSOR, Commit, Shape, Wanted
from rowlift.model.specs import Endpoint, Limits
from rowlift.runtime.built_ins import StandardCatalog


class Runs:
    """Reads a table again and again, and keeps the position as a run does."""

    def __init__(self, db, chunk=1 << 20, **parameters):
        self.db, self.chunk, self.saved, self.parameters = db, chunk, {}, parameters

    def reached(self, position):
        self.saved = {k: v for k, v in (self.saved | position).items() if v is not None}

    def read(self, most_chunks=None):
        """The `n` of each new row. Those of the rejects are in `rejected`."""
        endpoint = Endpoint(self.db.kind, None, self.db.endpoint(**self.parameters)["parameters"])
        found, self.rejected = [], []
        with closing(StandardCatalog().open_source(endpoint, Limits(chunk_bytes=self.chunk))) as it:
            assert it.incremental
            it.resume(self.saved, self.reached)
            it.probe(Wanted(sample_rows=3))
            for count, chunk in enumerate(it.chunks()):
                if count == most_chunks:
                    break
                decoded = chunk.decode(False)
                found += [row["n"] for row in decoded.records]
                self.rejected += [problem.code for _, problem in decoded.unreadable]
        return sorted(found)


def add(db, *rows):
    values = (f"({n}, {'NULL' if at is None else repr(at)})" for n, at in rows)
    db.sql(f"INSERT INTO t (n, seen) VALUES {', '.join(values)}")


@pytest.mark.parametrize("chunk", [40, 1500])
@pytest.mark.parametrize("how", [{}, {"key": "n", "lag": 5}])
def test_runs_that_stop_anywhere_read_each_row_once(db, how, chunk):
    draw = random.Random(chunk)
    db.sql("CREATE TABLE t (n integer, seen integer)")
    runs, read, count, clock = Runs(db, chunk, cursor="seen", **how), [], 0, 0
    for _ in range(8):
        rows = []
        for n in range(count, count := count + draw.choice([1, 9, 400])):
            clock += draw.random() < 0.3
            rows.append((n, clock - draw.randint(0, how.get("lag", 0))))
        add(db, *rows)
        read += runs.read(draw.choice([0, 1, 2, None]))
    assert sorted(read + runs.read()) == list(range(count))
    assert runs.read() == []
    assert sum(map(len, runs.saved.values())) < 6000


def test_identical_rows_are_counted(db):
    db.sql("CREATE TABLE t (n integer, seen integer)")
    runs = Runs(db, cursor="seen")
    add(db, (1, 5), (1, 5))
    assert runs.read() == [1, 1]
    add(db, (1, 5))
    assert (runs.read(), runs.read()) == ([1], [])


@pytest.mark.parametrize(
    ("type", "lag", "late", "first", "too_late"),
    [
        ("timestamp", "10m", "2024-03-01 09:50:00", "2024-03-01 10:00:00", "2024-03-01 09:49:59"),
        ("date", "36h", "2024-02-28", "2024-03-01", "2024-02-27"),
        ("varchar(30)", "1s", "2024-03-01T10:00:00.5Z", "2024-03-01T10:00:01Z", "2024-03-01T09:59"),
        ("decimal(9,2)", 0.5, 1.25, 1.75, 1.24),
    ],
)
def test_lag_finds_a_late_commit(db, type, lag, late, first, too_late):
    db.sql(f"CREATE TABLE t (n integer, seen {type})")
    runs = Runs(db, cursor="seen", key="n", lag=lag)
    add(db, (1, first))
    assert runs.read() == [1]
    add(db, (2, late), (3, too_late), (4, first))
    assert (runs.read(), runs.read()) == ([2, 4], [])


@pytest.mark.parametrize("type", ["timestamp", "date", "varchar(30)"])
@pytest.mark.parametrize("earlier", [0, 200])
def test_a_time_in_the_future_hides_no_later_row(db, type, earlier):
    db.sql(f"CREATE TABLE t (n integer, seen {type})")
    runs = Runs(db, cursor="seen")
    add(db, *((n, f"{1980 + n // 9}-01-01") for n in range(earlier)), (earlier, "2037-01-01"))
    with patch("time.time", return_value=1.8e9):
        assert runs.read() == list(range(earlier + 1))
        add(db, (-1, "2024-01-01"))
        assert (runs.read(), runs.read()) == ([-1], [])
    with patch("time.time", return_value=1.6e9), pytest.raises(RunError, match="clock is behind"):
        runs.read()


def test_another_zone_or_a_new_column_repeats_nothing(pg):
    pg.sql("CREATE TABLE t (n integer, seen timestamptz)")
    runs = Runs(pg, cursor="seen")
    add(pg, (1, "2024-03-01 10:00:00.000001Z"), (2, "infinity"))
    assert (runs.read(), runs.rejected) == ([1], ["required"])
    pg.sql("ALTER TABLE t ADD more integer DEFAULT 7")
    pg.address["url"] = pg.address["url"].replace("UTC", "Asia/Tokyo")
    add(pg, (3, "2024-03-01 10:00:00.000001Z"))
    assert (runs.read(), runs.rejected) == ([3], [])


def test_a_null_cursor_is_rejected_once(db):
    db.sql("CREATE TABLE t (n integer, seen integer)")
    runs = Runs(db, cursor="seen")
    add(db, *((n, n or None) for n in range(100)))
    assert (len(runs.read()), runs.rejected) == (99, ["required"])
    add(db, (100, None))
    assert (runs.read(), runs.rejected) == ([], ["required"])
    db.sql("UPDATE t SET seen = 200 WHERE n = 0")
    assert (runs.read(), runs.rejected) == ([0], [])


@pytest.mark.parametrize(("unique", "again"), [("PRIMARY KEY", []), ("UNIQUE", []), ("", [2])])
def test_a_change_to_the_last_row_is_new_unless_the_cursor_identifies_it(db, unique, again):
    db.sql(f"CREATE TABLE t (n integer, seen integer {unique})")
    runs = Runs(db, cursor="seen")
    add(db, (1, 1))
    runs.read()
    db.sql("UPDATE t SET n = 2")
    assert runs.read() == again


def test_a_cursor_that_was_set_by_hand_is_where_a_query_starts(db):
    db.sql("CREATE TABLE t (n integer, seen integer)")
    add(db, (1, 1), (2, 2), (3, 3))
    runs = Runs(db, query="SELECT * FROM t; ", cursor="SEEN", key="n", lag=9)
    runs.saved = {CURSOR: b"2"}
    assert (runs.read(), runs.read(), runs.saved[CURSOR]) == ([2, 3], [], b"3")
    runs.saved = {CURSOR: b"2' OR '1"}
    with pytest.raises(RunError, match="is no value of the column"):
        runs.read()


@pytest.mark.parametrize(
    ("value", "how", "said"),
    [
        ("9", {}, "is not an exact number"),
        ("2024-10-27T02:30:00+02:00", {}, "ISO 8601 text in UTC"),
        ("2024-10-27", {"lag": 5, "key": "n"}, "lag does not suit"),
        ("2024-10-27", {"cursor": "sen"}, 'no column "sen"'),
        ("2024-10-27", {"lag": "1h"}, 'needs a "key"'),
    ],
)
def test_a_cursor_that_could_miss_rows_is_refused(lite, value, how, said):
    lite.sql("CREATE TABLE t (n integer, seen text)")
    add(lite, (1, value))
    with pytest.raises((RunError, PipelineError), match=said):
        Runs(lite, **{"cursor": "seen"} | how).read()


@pytest.mark.parametrize("how", [{}, {"key": "seen", "lag": 2}])
def test_a_rebuilt_table_is_refused_even_once_it_passes_the_cursor(db, how):
    db.sql("CREATE TABLE t (n integer, seen integer)")
    pipeline = {"input": db.endpoint(cursor="seen", **how), "output": "out.jsonl"}
    add(db, *((n, n) for n in range(1, 6)))
    db.run(pipeline)
    for deleted in "seen > 3", "seen > 0":
        db.sql(f"DELETE FROM t WHERE {deleted}")
        assert db.run(pipeline).read == 0
    for values in (1, 2), (3, 4, 5, 6):
        add(db, *((-it, it) for it in values))
        with pytest.raises(RunError, match='rebuilt or restored: the cursor "seen" had reached 5'):
            db.run(pipeline)
    rowlift.load(db.folder.path / "p.yaml").state().set_cursor(1)
    assert (db.run(pipeline).written, db.run(pipeline).written) == (6, 0)


@pytest.mark.parametrize("type", ["timestamp", "date", "varchar(30)"])
def test_a_table_that_is_being_filled_again_is_refused_until_it_is_whole(db, type):
    db.sql(f"CREATE TABLE t (n integer, seen {type}, part real)")
    runs = Runs(db, cursor="seen")
    add(db, (1, "2024-03-01"), (2, "2024-03-05"))
    runs.read()
    db.sql("DELETE FROM t")
    add(db, (0, "2024-02-01"))
    with pytest.raises(RunError, match="rebuilt or restored"):
        runs.read()
    add(db, (2, "2024-03-05"), (3, "2024-03-06"))
    assert runs.read() == [3]


def test_a_later_time_that_sorts_below_the_cursor_is_refused(db):
    db.sql("CREATE TABLE t (n integer, seen varchar(30))")
    runs = Runs(db, cursor="seen")
    add(db, (1, "2024-03-01 09:00:00"), (2, "2024-03-01T10:00:00"))
    assert (runs.read(), runs.read()) == ([1, 2], [])
    add(db, (3, "2024-03-01 11:00:00"))
    with pytest.raises(RunError, match="later ones with a space"):
        runs.read()
    db.sql("UPDATE t SET seen = replace(seen, ' ', 'T')")
    assert runs.read() == [3]


def sink_of(db, writer="0" * 16, **parameters):
    endpoint = Endpoint(db.kind, None, db.endpoint(**parameters)["parameters"])
    return StandardCatalog().open_sink(endpoint, Shape(writer=writer, epochs=True), Limits())


def epoch(sink, number, *, commit=True):
    sink.begin(Commit(number, "0000abcd"))
    sink.write(sink.encoder.encode([{"n": number}], Shape()))
    sink.prepare()
    if commit:
        sink.commit()


def last_commit(db, **how):
    sink = sink_of(db, **how)
    try:
        return (last := sink.last_commit()) and last.number
    finally:
        sink.abort()


def test_a_commit_is_stored_with_its_rows_and_never_twice(db):
    assert last_commit(db) is None
    sink = sink_of(db)
    epoch(sink, 1)
    epoch(sink, 2)
    epoch(sink, 3, commit=False)
    sink.abort()
    assert (last_commit(db), last_commit(db, writer="1" * 16)) == (2, None)
    sink = sink_of(db)
    with pytest.raises(RunError, match="another run of this pipeline"):
        epoch(sink, 2)
    sink.abort()
    assert db.rows() == [{"n": 1}, {"n": 2}]
    db.sql("DROP TABLE t")
    assert last_commit(db) is None
    with pytest.raises(PipelineError, match="only the records that are new"):
        sink_of(db, mode="replace")


def test_a_key_and_a_lag_may_be_added_later(lite):
    lite.sql("CREATE TABLE t (n integer, seen integer, note text)")
    runs = Runs(lite, cursor="seen")
    add(lite, (1, 4), (2, 5))
    runs.read()
    runs.parameters |= {"key": "n", "lag": 3}
    add(lite, (3, 9))
    assert runs.read() == [3]
    add(lite, (4, 7))
    assert runs.read() == [4]


def test_each_run_copies_the_new_rows(db):
    db.sql("CREATE TABLE t (n integer, seen integer)")
    pipeline = {"input": db.endpoint(cursor="seen"), "output": db.endpoint(table="u")}
    add(db, *((n, n // 50) for n in range(200)))
    assert db.run(pipeline, 256).written == 200
    add(db, (200, 3), (201, None))
    assert (db.run(pipeline).written, [it[1] for it in db.rejects()]) == (1, ["required"])
    assert db.run(pipeline).read == 0
    assert [it["n"] for it in db.rows("u")] == list(range(201))
