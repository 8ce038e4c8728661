"""A server's destinations keep to `limits.columns`, and go on with the messages that fit."""

import json
import sqlite3
from contextlib import closing

from rowlift.model.delivery import Outage
from rowlift.model.messages import Message
from rowlift.model.specs import Endpoint, Limits
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.delivery.writers import open_writer

WIDE = dict.fromkeys("abcd", 1)


def writer(kind, **parameters):
    return closing(
        open_writer(StandardCatalog(), Endpoint(kind, None, parameters), Limits(columns=3))
    )


def send(to, *records):
    refusals = to.send([Message(json.dumps(it).encode()) for it in records])
    return [(it.position, it.problem.code, it.retry) for it in refusals]


def test_a_table_stops_growing_at_the_limit(tmp_path):
    with writer("sqlite", path=str(tmp_path / "d.db"), table="t") as table:
        assert send(table, {"a": 1}, WIDE, {"b": 2}) == [(1, "too_many_columns", False)]
        assert send(table, {"c": 3}) == []
        assert send(table, {"d": 4}, {"a": 5}) == [(0, "unknown_column", False)]
    with closing(sqlite3.connect(tmp_path / "d.db")) as database:
        rows = database.execute("SELECT * FROM t").fetchall()
    assert rows == [(1, None, None), (None, 2, None), (None, None, 3), (5, None, None)]


def test_json_lines_have_no_columns(tmp_path):
    with writer("file", path=str(tmp_path / "out.jsonl")) as lines:
        assert send(lines, WIDE) == []


def test_an_outage_midway_repeats_nothing(tmp_path, monkeypatch):
    with writer("file", path=str(tmp_path / "out.csv")) as file:
        write = file._sink.write

        def write_once(part):
            if (tmp_path / "out.csv").exists():
                raise Outage("the disk is full")
            return write(part)

        monkeypatch.setattr(file._sink, "write", write_once)
        refused = send(file, {"a": 1}, WIDE, {"a": 2}, {"a": 3})
    assert refused == [(1, "too_many_columns", False), (2, "not_sent", True), (3, "not_sent", True)]
    assert (tmp_path / "out.csv").read_text() == "a\n1\n"
