"""What MySQL and MariaDB do differently. Both servers run with a sql_mode that is not strict."""

import json
from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.connectors.sql.mysql_source import _Chunk
from rowlift.io.connectors.sql.rows import Heading
from rowlift.model.errors import RunError
from rowlift.model.types import Type
from rowlift.runtime.verdicts import Tolerance
from tests.io.connectors.test_database_sinks import CHUNKS, TYPED, TYPED_CSV
from tests.io.connectors.test_database_sources import SHOW, read, to_parquet

UPSERT = {"mode": "upsert", "key": "k"}
LOSSES = [
    ("int", 3.0, 3, 2.5, "lossy"),
    ("int", "7", 7, "7 kg", "lossy"),
    ("int", 7, 7, "seven", "refused"),
    ("tinyint unsigned", 255, 255, -1, "refused"),
    ("bigint unsigned", 2**64 - 1, 2**64 - 1, 2**64, "refused"),
    ("boolean", "true", 1, 300, "refused"),
    ("bit(4)", "5", b"\5", "a", "lossy"),
    ("decimal(6,2)", "1.500", Decimal("1.50"), 1.005, "lossy"),
    ("float", 0.5, 0.5, 0.123456789, "lossy"),
    ("double", "19.99", 19.99, 2**53 + 1, "lossy"),
    ("double(6,1)", 1.5, 1.5, 1.25, "lossy"),
    ("varchar(2)", "é😀", "é😀", "abc", "lossy"),
    ("varchar(2)", "ab", "ab", "ab ", "lossy"),
    ("varchar(5)", True, "true", "longer", "lossy"),
    ("char(3)", "a", "a", "a ", "lossy"),
    ("text CHARSET utf8mb3", "é", "é", "😀", "refused"),
    ("text CHARSET latin1", "é", "é", "ł", "refused"),
    ("binary(2)", "ab", b"ab", "a", "lossy"),
    ("enum('b','it''s')", "it's", "it's", "1", "lossy"),
    ("set('a','b')", "a,b", "a,b", "a,c", "lossy"),
    ("year", 2024, 2024, 24, "lossy"),
    ("date", "2024-01-31", date(2024, 1, 31), "2024-01-31T10:00:00", "lossy"),
    ("date", "2024-01-31", date(2024, 1, 31), "01/02/03", "lossy"),
    ("date", "0000-00-00", "0000-00-00", "2024-02-30", "refused"),
    ("datetime", "2024-01-31", datetime(2024, 1, 31), "2024-01-31T10:00:00.5", "lossy"),
    ("datetime", "2024-01-31", datetime(2024, 1, 31), "2024-01-31T10:00+02:00", "lossy"),
    ("datetime", "2024-01-31", datetime(2024, 1, 31), "10:11:12", "lossy"),
    ("timestamp NULL", "2024-01-31T10:00+02:00", datetime(2024, 1, 31, 8), "2200-01-01", "refused"),
    ("time", "-100:00:00", timedelta(hours=-100), "10:00:00.5", "lossy"),
    ("json", [1], "[1]", "{", "refused"),
]


def test_nothing_is_lost_quietly(mysqls):
    assert mysqls.sql("SELECT @@global.sql_mode") == [("",)]
    columns = ", ".join(f"c{at} {it[0]}" for at, it in enumerate(LOSSES))
    mysqls.sql("SET time_zone = '+00:00'")
    mysqls.sql(f"CREATE TABLE t ({columns})")
    kept = {f"c{at}": it[1] for at, it in enumerate(LOSSES)}
    mysqls.load([*(kept | {f"c{at}": it[3]} for at, it in enumerate(LOSSES)), kept])
    assert mysqls.rejects() == [(at, it[4]) for at, it in enumerate(LOSSES, 1)]
    assert mysqls.sql("SELECT * FROM t") == [tuple(it[2] for it in LOSSES)]


def test_json_that_mysql_would_rewrite_is_a_reject(my):
    my.sql("CREATE TABLE t (v json)")
    my.load([{"v": it} for it in ("[0.12345678901234567890]", '{"a":1,"a":2}', [2**64], [1.5])])
    assert (my.rows(), [it[1] for it in my.rejects()]) == ([{"v": "[1.5]"}], ["lossy"] * 3)


@CHUNKS
def test_new_types(mysqls, chunk):
    mysqls.load(TYPED_CSV, TYPED, chunk=chunk)
    assert list(mysqls.types().values()) == [
        *("bigint", "decimal(38,2)", "double", "tinyint(1)", "date", "datetime(6)", "longtext")
    ]
    first = [1, Decimal("0.10"), 0.1, 1, date(2024, 2, 29), datetime(2024, 1, 1, 8), "007"]
    assert list(mysqls.rows()[0].values()) == first
    assert mysqls.load(TYPED_CSV, TYPED, chunk=chunk).rejected == 0


def test_keys_differ_in_case_accents_and_spaces(mysqls):
    keys = ["a", "A", "á", "a ", "😀", "😁"]
    mysqls.load([dict.fromkeys("kwxyz", k) for k in keys], mode="upsert", key=list("kwxyz"))
    assert sorted(it["k"] for it in mysqls.rows()) == sorted(keys)


@CHUNKS
def test_zero_dates_and_unsigned_integers_are_copied(mysqls, chunk):
    columns = "(n bigint unsigned, m int unsigned, d date, at datetime, ts timestamp NULL, v text)"
    for name in "t", "u":
        mysqls.sql(f"CREATE TABLE {name} {columns}")
    usual = f"({2**64 - 1}, {2**32 - 1}, '2024-02-29', '2024-02-29 10:00:00', now(), 'é😀')"
    zeros = "(0, 0, '0000-00-00', '2024-00-00 00:00:00', '0000-00-00 00:00:00', '')"
    mysqls.sql(f"INSERT INTO t VALUES {usual}, {zeros}")
    mysqls.run({"input": mysqls.endpoint(), "output": mysqls.endpoint(table="u")}, chunk)
    assert mysqls.rows("u") == mysqls.rows()
    assert json.loads(read(mysqls, "SELECT * FROM t", chunk=chunk)[1])["d"] == "0000-00-00"
    table = to_parquet(mysqls, "SELECT * FROM t", chunk=chunk)
    assert (table["n"].to_pylist(), table["m"].to_pylist()) == ([2**64 - 1], [2**32 - 1])
    assert (str(table["ts"].type), mysqls.rejects()) == ("timestamp[us, tz=UTC]", [(2, "lossy")])


def test_every_type_in_both_lanes(mysqls):
    columns = "n tinyint, p decimal(9,2), r double, c time(1), s time, b blob, e enum('a'), t text"
    mysqls.sql(f"CREATE TABLE t ({columns})")
    long = "é\t" * 1000
    mysqls.sql(f"INSERT INTO t VALUES (1, 1.5, 0.1, '10:30:00.5', '25:00', x'00ff', 'a', '{long}')")
    mysqls.sql("INSERT INTO t () VALUES ()")
    lines = read(mysqls, "SELECT * FROM t", SHOW)
    assert list(json.loads(lines[0]).values()) == [
        *("1", "Decimal('1.50')", "0.1", "datetime.time(10, 30, 0, 500000)", "'25:00:00'"),
        *(r"b'\x00\xff'", "'a'", repr(long)),
    ]
    assert set(json.loads(lines[1]).values()) == {"None"}
    assert read(mysqls, "SELECT * FROM t", SHOW, chunk=8) == lines


def test_a_row_of_several_packets_is_read(my):
    (line, _) = read(my, "SELECT repeat('x', 17 << 20) AS v UNION ALL SELECT 'a'")
    assert len(json.loads(line)["v"]) == 17 << 20


def test_a_query_that_fails_midway_fails_the_run(mysqls):
    mysqls.load([{"n": n} for n in range(9)])
    with pytest.raises(RunError, match="out of range"):
        read(mysqls, "SELECT n + 9223372036854775800 AS n FROM t", chunk=8)


@pytest.mark.parametrize("count", [2, 40])
def test_an_upsert_never_changes_the_row_of_another_key(mysqls, count):
    mysqls.sql("CREATE TABLE t (k int PRIMARY KEY, mail varchar(9) UNIQUE, v int)")
    mysqls.sql("INSERT INTO t VALUES (-1, 'm1', 0)")
    mysqls.load([{"k": k, "mail": f"m{k}", "v": 1} for k in range(count)], **UPSERT)
    assert (mysqls.rows()[0], mysqls.rejects()) == (
        {"k": -1, "mail": "m1", "v": 0},
        [(2, "refused")],
    )


def test_a_late_column_does_not_commit_the_rows_before_it(mysqls):
    mysqls.load([{"k": -1}], key="k")
    records = [*({"k": k % 30} for k in range(31)), {"k": 40, "late": 1}, {"k": 41.5}]
    mysqls.folder.write("in.jsonl", records)
    steps = [{"name": "copy", "destination": mysqls.endpoint(table="u")}]
    pipeline = {"input": "in.jsonl", "steps": steps, "output": mysqls.endpoint(mode="replace")}
    with pytest.raises(RunError, match="more rejects"):
        mysqls.run(pipeline, 32, tolerance=Tolerance(count=0))
    assert [it["k"] for it in mysqls.rows()] == [-1]
    assert "u" not in {name for (name,) in mysqls.sql("SHOW TABLES")}
    mysqls.folder.write("in.jsonl", [*records, {"k": 42, "later": 1}, {"k": 5}])
    assert mysqls.run(pipeline, 32).rejected == 2
    assert [it["k"] for it in mysqls.rows()] == [*range(30), 40, 41.5, 42]
    assert len(mysqls.rows("u")) == 35


def test_what_could_not_be_undone_is_refused(mysqls):
    mysqls.sql("CREATE TABLE t (n int PRIMARY KEY) ENGINE = MyISAM")
    with pytest.raises(RunError, match="cannot undo a failed run"):
        mysqls.load([{"n": 1}])
    mysqls.sql("ALTER TABLE t ENGINE = InnoDB")
    mysqls.sql("CREATE TABLE child (n int, FOREIGN KEY (n) REFERENCES t (n) ON DELETE CASCADE)")
    with pytest.raises(RunError, match="would change the rows of child"):
        mysqls.load([{"n": 1}], mode="replace")


def test_a_user_with_a_password_and_few_rights_upserts(mysqls):
    user = f"u{uuid4().hex[:9]}"
    mysqls.sql("CREATE TABLE t (k int PRIMARY KEY, at int)")
    mysqls.sql(f"CREATE USER {user}@'127.0.0.1' IDENTIFIED BY 'p@ß'")
    mysqls.sql(f"GRANT SELECT, INSERT, UPDATE ON t TO {user}@'127.0.0.1'")
    url = mysqls.address["url"].replace("root@", f"{user}:p%40%C3%9F@")
    records = [{"k": n % 9, "at": -n} for n in range(30)]
    assert mysqls.load(records, url=url, newer_by="at", **UPSERT).filtered == 21


@pytest.mark.parametrize(
    ("change", "status", "said"),
    [
        (("root@", "nobody:hunter2@"), 1, "turned the credentials down"),
        (("root@", "nobody:x@hunter2@"), 2, "percent-encoded"),
        (("root@", "nobody:hunter2/x@"), 2, "percent-encoded"),
        (("ssl-mode", "hunter2"), 2, "unknown setting"),
    ],
)
def test_a_password_is_never_shown(maria, change, status, said):
    output = maria.endpoint(url=maria.address["url"].replace(*change))
    maria.folder.write("p.yaml", json.dumps({"output": output, "steps": []}))
    maria.folder.write("in.jsonl", [{"n": 1}])
    done = maria.folder.command("run p.yaml -i in.jsonl")
    assert (done.returncode, said in done.stderr, "hunter2" in done.stderr) == (status, True, False)


def test_tls_is_as_strict_as_the_url_says(my, maria):
    def rows_read(db, mode):
        query = "SELECT 1 AS n"
        source = db.endpoint(query=query, url=db.address["url"].replace("DISABLED", mode))
        return db.run({"input": source, "output": f"{mode}.jsonl"}).written

    assert rows_read(my, "REQUIRED") == 1
    with pytest.raises(RunError, match="CERTIFICATE_VERIFY_FAILED"):
        rows_read(my, "VERIFY_CA")
    with pytest.raises(RunError, match="SSL"):
        rows_read(maria, "REQUIRED")


@given(
    st.lists(
        st.tuples(*[st.none() | st.binary(max_size=3).map(lambda it: it * 126)] * 2), min_size=1
    )
)
def test_rows_of_the_protocol_are_read_alike_in_both_lanes(rows):
    def coded(value):
        if value is None:
            return b"\xfb"
        size = len(value)
        return (bytes([size]) if size < 251 else b"\xfc" + size.to_bytes(2, "little")) + value

    heading = Heading("", ("a", "b"), dict.fromkeys("ab", Type("bytes")))
    chunk = _Chunk(heading, [b"".join(map(coded, it)) for it in rows], len(rows), 0)
    assert chunk.cells() == rows == list(zip(*(it.values() for it in chunk.columns()), strict=True))


@CHUNKS
def test_half_of_a_surrogate_pair_rejects_only_its_row(maria, chunk):
    maria.sql("CREATE TABLE t (v text)")
    maria.sql(f"INSERT INTO t VALUES (x'eda080'), ('{'a' * 99}'), ('b')")
    assert (len(read(maria, "SELECT * FROM t", chunk=chunk)), len(maria.rejects())) == (2, 1)


@CHUNKS
def test_a_float_keeps_its_digits_and_the_rows_their_order(mysqls, chunk):
    mysqls.sql("CREATE TABLE t (n int, f float)")
    mysqls.sql("INSERT INTO t VALUES (1, 0.1), (3, 16777216), (2, 52.520008), (4, NULL)")
    for query, count in [
        ("SELECT f FROM t ORDER BY n DESC", 4),
        ("SELECT f FROM t ORDER BY n DESC LIMIT 3", 3),
        ("WITH u AS (SELECT * FROM t) SELECT f FROM u ORDER BY n DESC -- last", 4),
    ]:
        found = [json.loads(it)["f"] for it in read(mysqls, query, chunk=chunk and 8)]
        assert found == [None, 16777216, 52.520008, 0.1][:count]
