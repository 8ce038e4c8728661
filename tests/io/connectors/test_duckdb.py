"""What DuckDB does differently: it has no savepoints, and one process at a time opens a file."""

import json
import random
from datetime import date, datetime
from decimal import Decimal

import pytest

from rowlift.model.errors import RunError
from tests.io.connectors.test_database_sinks import CHUNKS, TYPED, TYPED_CSV
from tests.io.connectors.test_database_sources import SHOW, read, to_parquet

LOSSES = [
    ("INTEGER", 3.0, 3, 2.5, "lossy"),
    ("INTEGER", "7", 7, "seven", "refused"),
    ("UBIGINT", 2**64 - 1, 2**64 - 1, -1, "refused"),
    ("DECIMAL(6,2)", "1.500", Decimal("1.50"), 1.005, "lossy"),
    ("DECIMAL(6,2)", 1, Decimal("1.00"), 10**4, "refused"),
    ("FLOAT", 0.5, 0.5, 0.123456789, "lossy"),
    ("FLOAT", 0.5, 0.5, 1e39, "lossy"),
    ("DOUBLE", "19.99", 19.99, 2**53 + 1, "lossy"),
    ("DATE", "2024-01-31", date(2024, 1, 31), "2024-01-31T10:00:00", "lossy"),
    ("TIMESTAMP", "2024-01-31", datetime(2024, 1, 31), "2024-01-31T10:00+02:00", "lossy"),
    ("TIMESTAMP_S", "2024-01-31", datetime(2024, 1, 31), "2024-01-31T10:00:00.5", "lossy"),
    ("ENUM('a')", "a", "a", "b", "refused"),
    ("JSON", [1], "[1]", "{", "refused"),
    ("INTEGER[]", [1, None], [1, None], ["x"], "refused"),
    ("DECIMAL(3,1)[]", [1.5], [Decimal("1.5")], [1.55], "lossy"),
    ("STRUCT(a INTEGER)", {"a": 1}, {"a": 1}, {"a": 1, "b": 2}, "lossy"),
    ("MAP(TEXT, INTEGER)", {"a": 1}, {"a": 1}, {"a": 1.5}, "lossy"),
]


def test_nothing_is_lost_quietly(duck):
    duck.sql(f"CREATE TABLE t ({', '.join(f'c{at} {it[0]}' for at, it in enumerate(LOSSES))})")
    kept = {f"c{at}": it[1] for at, it in enumerate(LOSSES)}
    duck.load([*(kept | {f"c{at}": it[3]} for at, it in enumerate(LOSSES)), kept])
    assert duck.rejects() == [(at, it[4]) for at, it in enumerate(LOSSES, 1)]
    assert duck.sql("SELECT * FROM t") == [tuple(it[2] for it in LOSSES)]


@CHUNKS
def test_new_types(duck, chunk):
    duck.load(TYPED_CSV, TYPED, chunk=chunk)
    assert list(duck.types().values()) == [
        *("BIGINT", "DECIMAL(38,2)", "DOUBLE", "BOOLEAN", "DATE"),
        *("TIMESTAMP WITH TIME ZONE", "VARCHAR"),
    ]
    assert read(duck, "FROM t")[0] == (
        '{"n":1,"price":0.10,"ratio":0.1,"ok":true,"day":"2024-02-29",'
        '"at":"2024-01-01T08:00:00+00:00","note":"007"}'
    )


@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_constraints_refuse_the_rows_that_sqlite_refuses(duck, lite, mode):
    draw = random.Random(1)
    values = {"v": [1, 2, 3, -1, None], "parent": [1, 1, 1, 2, None], "note": ["a", "b", None]}
    records = [
        {"k": draw.randrange(25)}
        | {name: draw.choice(it) for name, it in values.items() if draw.random() < 0.7}
        for _ in range(80)
    ]
    found = []
    for db in duck, lite:
        db.sql("CREATE TABLE parents (id integer PRIMARY KEY)")
        db.sql("INSERT INTO parents VALUES (1)")
        db.sql(
            "CREATE TABLE t (k integer PRIMARY KEY, v integer NOT NULL DEFAULT 7 CHECK (v > 0),"
            " parent integer REFERENCES parents (id), note text)"
        )
        db.load(records[:20], mode=mode, key="k")
        db.load(records[20:], mode=mode, key="k")
        found.append((db.rows(), db.rejects()))
    assert found[0] == found[1]
    assert all(found[0])


def test_other_unique_indexes_and_generated_columns_refuse_rows(duck):
    duck.sql("CREATE TABLE t (k INTEGER PRIMARY KEY, mail TEXT, twice AS (k * 2))")
    duck.sql("CREATE UNIQUE INDEX once ON t (lower(mail)); INSERT INTO t VALUES (1, 'a')")
    pairs = (2, "A"), (1, "a"), (3, "b"), (4, "B"), (5, None), (6, None)
    records = [{"k": k, "mail": mail} for k, mail in pairs]
    duck.load([*records, {"k": 7, "twice": 1}], mode="upsert", key="k")
    assert [it["k"] for it in duck.rows()] == [1, 3, 5, 6]
    assert duck.rejects() == [(1, "refused"), (4, "refused"), (7, "generated_column")]


def test_every_type_in_both_lanes(duck):
    duck.sql("CREATE TABLE t (n INTEGER)")
    shown = {
        f"{2**100}::HUGEINT": str(2**100),
        "1.50": "Decimal('1.50')",
        "0.1::FLOAT": "0.1",
        "'nan'::DOUBLE": "nan",
        "false": "False",
        r"'\x00a'::BLOB": r"b'\x00a'",
        "'infinity'::DATE": "'infinity'",
        "'10:30'::TIME": "datetime.time(10, 30)",
        "INTERVAL 1 DAY": "'1 day'",
        "NULL::BIGINT": "None",
        "''": "''",
    }
    query = f"SELECT {', '.join(shown)} FROM range(9)"
    lines = read(duck, query, SHOW)
    assert list(json.loads(lines[0]).values()) == list(shown.values())
    assert read(duck, query, SHOW, chunk=16) == lines
    nested = (
        "SELECT [{'a': 12345678901234567890.12}] l, '2024-01-01 00:00:00.000000001'::TIMESTAMP_NS t"
    )
    assert read(duck, nested) == [
        '{"l":[{"a":12345678901234567890.12}],"t":"2024-01-01T00:00:00.000000001"}'
    ]
    typed = "SELECT 1::SMALLINT a, 1.5 b, now() c, [1] d, {'x': 'y'} e"
    assert to_parquet(duck, typed).schema == to_parquet(duck, f"{typed} LIMIT 0").schema


@pytest.mark.parametrize("name", ["other.csv", "other.db"])
def test_another_kind_of_file_is_refused_and_left_alone(duck, name):
    duck.folder.write(name, "n\n1\n")
    with pytest.raises(RunError, match="DuckDB"):
        duck.load([{"n": 2}], path=name)
    assert duck.folder.read(name) == "n\n1\n"


def test_a_query_writes_no_file(duck):
    duck.load([{"n": 1}])
    with pytest.raises(RunError, match="not one SELECT"):
        read(duck, f"COPY t TO '{duck.folder.path}/copy.csv'")
    assert "copy.csv" not in duck.folder.names()
