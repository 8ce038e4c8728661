import json
import shutil

import pytest

from rowlift.config import load_pipeline
from rowlift.model.errors import RunError
from tests.support import field_step, row_step

EVERY_TYPE = r"""
    SELECT n, 1.50::numeric(9,2) AS price, 12345678901234567890.10 AS big, 0.1::float8 AS ratio,
           n = 1 AS ok, '2024-02-29'::date AS day, '2024-01-01 10:00:00.5+02'::timestamptz AS at,
           '10:30'::time AS clock, '\x00ff'::bytea AS data, E'a\tb\\N\n' AS text, '' AS blank,
           NULL::int AS nothing, 'infinity'::date AS never, interval '90 min' AS span
    FROM generate_series(1, 30) n ORDER BY n;
"""
AS_JSON = (
    '{"n":1,"price":1.50,"big":12345678901234567890.10,"ratio":0.1,"ok":true,"day":"2024-02-29",'
    '"at":"2024-01-01T08:00:00.500000+00:00","clock":"10:30:00","data":"AP8=",'
    r'"text":"a\tb\\N\n","blank":"","nothing":null,"never":"infinity","span":"PT1H30M"}'
)
SHOW = row_step("transformer", "return {key: repr(value) for key, value in row.items()}")


def read(db, query, *steps, chunk=None, **options):
    pipeline = {"input": db.endpoint(query=query), "steps": steps, "output": "out.jsonl"}
    db.run(pipeline, chunk, **options)
    return db.folder.read("out.jsonl").splitlines()


def test_every_type_in_both_lanes(pg):
    lines = read(pg, EVERY_TYPE)
    assert (lines[0], len(lines)) == (AS_JSON, 30)
    assert read(pg, EVERY_TYPE, chunk=512) == lines


def test_a_lone_column_keeps_blanks_and_odd_floats(pg):
    query = "SELECT (ARRAY['', NULL, 'a', ''])[n % 4 + 1] AS v FROM generate_series(0, 99) n"
    assert read(pg, query, chunk=64) == ['{"v":""}', '{"v":null}', '{"v":"a"}', '{"v":""}'] * 25
    query = "SELECT unnest('{NaN,Infinity,-Infinity,1e-320,-0}'::float8[]) AS v"
    shown = [json.loads(it)["v"] for it in read(pg, query, SHOW, chunk=8)]
    assert shown == ["nan", "inf", "-inf", "1e-320", "-0.0"]


def test_json_and_arrays_are_nested(pg):
    query = (
        """SELECT unnest(ARRAY['{"a":1,"a":2}', '{"a":1.10}'])::json AS j, ARRAY[1, NULL] AS l"""
    )
    assert read(pg, query) == ['{"j":{"a":1.10},"l":[1,null]}']
    assert pg.rejects() == [(1, "repeated_key")]


def test_types_reach_a_typed_output(pg):
    import pyarrow.parquet as pq

    query = "SELECT 1::int2 AS n, 1.5::numeric(9,2) AS price, NULL::date AS day"
    pg.run({"input": pg.endpoint(query=query), "output": "out.parquet"})
    types = pq.read_schema(pg.folder.path / "out.parquet").types
    assert list(map(str, types)) == ["int16", "decimal128(9, 2)", "date32[day]"]


@pytest.mark.parametrize("rows", [0, 2])
def test_json_with_no_values_reaches_a_typed_output_as_text(pg, rows):
    import pyarrow.parquet as pq

    query = f"SELECT NULL::jsonb AS v, '{{}}'::jsonb[] AS many FROM generate_series(1, {rows})"
    pg.run({"input": pg.endpoint(query=query), "output": "out.parquet"})
    one, many = pq.read_schema(pg.folder.path / "out.parquet").types
    assert (str(one), str(many.value_type)) == ("string", "string")


def test_json_that_starts_with_nulls_takes_the_type_of_its_values(pg):
    import pyarrow.parquet as pq

    values = "SELECT CASE WHEN n = 300 THEN '7'::jsonb END AS v FROM generate_series(1, 300) n"
    query = f"SELECT v, ARRAY[v] AS many FROM ({values}) q"
    pg.run({"input": pg.endpoint(query=query), "output": "out.parquet"}, 512)
    rows = pq.read_table(pg.folder.path / "out.parquet").to_pylist()
    assert rows == [{"v": None, "many": [None]}] * 299 + [{"v": 7, "many": [7]}]


TYPED = """
    SELECT true, 1::int2, 1::int4, 1::int8, 0.5::float4, 1.5::numeric(9,2), 'a'::varchar(3),
           '\\x00'::bytea, current_date, localtime, localtimestamp, now(), current_time,
           interval '1 day', gen_random_uuid(), 1::money, ARRAY[1], ARRAY['a'], ARRAY[0.5],
           ARRAY[now()], ARRAY[true], ARRAY[(1, 'a')::pair]
"""


def to_parquet(pg, query, *steps, chunk=None, **options):
    import pyarrow.parquet as pq

    (file := pg.folder.path / "out.parquet").unlink(missing_ok=True)
    pg.run(
        {"input": pg.endpoint(query=query), "steps": steps, "output": file.name}, chunk, **options
    )
    return pq.read_table(file)


@pytest.mark.parametrize("chunk", [None, 16])
def test_an_extract_has_the_same_types_when_it_is_empty_or_null(pg, chunk):
    pg.address["url"] = pg.address["url"].replace("UTC", "Asia/Tokyo")
    pg.sql("CREATE TYPE pair AS (n integer, name text)")
    pg.sql(f"CREATE TABLE t ({', '.join('abcdefghijklmnopqrstuv')}) AS {TYPED}")
    full = to_parquet(pg, "TABLE t", chunk=chunk).schema
    assert str(full.field("l").type) == "timestamp[us, tz=UTC]"
    assert to_parquet(pg, "TABLE t LIMIT 0", chunk=chunk).schema == full
    nulls = "SELECT t.* FROM generate_series(1, 9) LEFT JOIN t ON false"
    assert to_parquet(pg, nulls, chunk=chunk).schema == full


def test_an_empty_extract_of_sqlite_has_the_types_that_its_columns_usually_hold(lite):
    columns = "a INTEGER, b REAL, c TEXT, d BLOB, e BOOLEAN, f DATE, g DATETIME, h DECIMAL(9,2)"
    lite.sql(f"CREATE TABLE t ({columns})")
    empty = to_parquet(lite, "SELECT * FROM t").schema
    lite.sql("INSERT INTO t VALUES (1, 1.5, 'a', x'00', true, date(), datetime(), 1.5)")
    assert to_parquet(lite, "SELECT * FROM t").schema == empty
    lite.sql("UPDATE t SET f = 20240101")
    assert to_parquet(lite, "SELECT f FROM t").to_pylist() == [{"f": 20240101}]


def test_an_empty_extract_makes_a_table_with_its_zone(pg):
    pg.run({"input": pg.endpoint(query="SELECT now() AS at LIMIT 0"), "output": pg.endpoint()})
    assert pg.types() == {"at": "timestamp with time zone"}


@pytest.mark.parametrize("chunk", [None, 16])
@pytest.mark.parametrize(
    ("type", "usual", "odd"),
    [
        ("date", "2024-01-01", "infinity"),
        ("timestamptz", "2024-01-01", "-infinity"),
        ("timestamp", "2024-01-01", "0044-03-15 00:00:00 BC"),
        ("time", "10:00", "24:00:00"),
        ("numeric(4,1)", "1.5", "NaN"),
        ("numeric", "1.5", "Infinity"),
    ],
)
def test_a_value_that_parquet_lacks_is_one_reject(pg, type, usual, odd, chunk):
    query = f"SELECT unnest('{{{usual},{usual},{odd},{usual}}}'::{type}[]) AS v"
    clean = to_parquet(pg, query.replace(f"{odd},", ""), chunk=chunk)
    assert to_parquet(pg, query, chunk=chunk).equals(clean)
    assert pg.rejects() == [(3, "lossy")]
    assert to_parquet(pg, query, row_step("transformer", "return row"), chunk=chunk).equals(clean)
    kept = (pg.folder.path / "rejects.jsonl").rename(pg.folder.path / "kept.jsonl")
    assert not to_parquet(pg, query, inputs=[str(kept)], input_format="rejects")
    pg.run({"input": pg.endpoint(query=query), "output": pg.endpoint()}, chunk)
    assert pg.sql(f"SELECT count(*) FROM t WHERE v = '{odd}'::{type}") == [(1,)]


JSON_VALUES = ['"123"', '"x"', "null", None, "1.10", "true", '{"a": null}', '"null"', '""', "[]"]


@pytest.mark.parametrize("chunk", [None, 16])
@pytest.mark.parametrize("way", ["new", "existing", "renamed", "replayed"])
def test_json_goes_from_postgres_to_postgres_unchanged(pg, way, chunk):
    pg.sql("CREATE TABLE u (n serial, v jsonb, many jsonb[])")
    for value in JSON_VALUES:
        pg.connection.execute("INSERT INTO u (v) VALUES (%s)", [value])
    pg.sql("""UPDATE u SET many = ARRAY['"123"', '[1]']::jsonb[]""")
    pipeline = {"input": pg.endpoint(table="u"), "output": pg.endpoint()}
    options, name = {}, "v"
    if way == "existing":
        pg.sql("CREATE TABLE t (LIKE u)")
    elif way == "renamed":
        rename = {"type": "rename-field", "parameters": {"newFieldName": (name := "w")}}
        pipeline["steps"] = [{"fields": {"v": rename}}]
    elif way == "replayed":
        pg.run(pipeline | {"steps": [field_step("n", "return value // 0")]}, chunk)
        kept = (pg.folder.path / "rejects.jsonl").rename(pg.folder.path / "kept.jsonl")
        pg.sql("DROP TABLE t")
        options = {"inputs": [str(kept)], "input_format": "rejects"}
    pg.run(pipeline, chunk, **options)
    expected = [(it, '["123", [1]]') for it in JSON_VALUES]
    assert pg.sql(f"SELECT {name}::text, to_jsonb(many)::text FROM t ORDER BY n") == expected


def test_json_nulls_outlast_a_fan_out_that_divides_its_chunk(pg, monkeypatch):
    monkeypatch.setattr("rowlift.engine.remainders.MOST_CHILDREN", 10)
    query = (
        "SELECT n, CASE WHEN n % 3 = 0 THEN 'null'::jsonb END AS v FROM generate_series(1, 300) n"
    )
    twice = row_step("transformer", "return [row, dict(row)]")
    pg.run({"input": pg.endpoint(query=query), "steps": [twice], "output": pg.endpoint()})
    expected = [(n, None if n % 3 else "null") for n in range(1, 301) for _ in range(2)]
    assert pg.sql("SELECT n, v::text FROM t ORDER BY n") == expected


def test_a_function_may_give_json_text_for_a_json_column(pg):
    pg.sql("CREATE TABLE t (v jsonb)")
    step = field_step("v", "return '[%d]' % value")
    step["fields"]["v"]["returns"] = "string"
    source = pg.endpoint(query="SELECT '1'::jsonb AS v")
    pg.run({"input": source, "steps": [step], "output": pg.endpoint()})
    assert pg.rows() == [{"v": [1]}]


@pytest.mark.parametrize("chunk", [None, 512])
def test_rejects_replay_with_their_types(db, chunk):
    query = EVERY_TYPE.replace("AS span", "AS span, 'NaN'::numeric AS nan, '10:30+02'::timetz AS z")
    if db.kind == "sqlite":
        query = (
            "SELECT column1 AS n, x'00ff' AS data, 9e999 AS inf, 0.1 AS r FROM (VALUES (1), (2))"
        )
    elif db.kind != "postgres":
        db.sql("CREATE TABLE t (n int, data blob, price decimal(9,2), day date, seen timestamp)")
        values = "'ab', 1.5, '2024-02-29', '2024-01-01 10:00:00'"
        db.sql(f"INSERT INTO t VALUES (1, {values}), (2, {values})")
        query = "SELECT * FROM t"
    expected = read(db, query, SHOW)[1]
    read(db, query, field_step("n", "return value // (value != 2)"), chunk=chunk)
    assert (2, "exception") in db.rejects()
    lines = [it for it in db.folder.read("rejects.jsonl").splitlines() if '"exception"' in it]
    kept = db.folder.write("kept.jsonl", lines[0])
    (db.folder.path / "out.jsonl").unlink()
    assert read(db, query, SHOW, inputs=[str(kept)], input_format="rejects") == [expected]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM t RETURNING n",
        "SELECT 1; DELETE FROM t",
        "SELECT 1) q; COMMIT; DELETE FROM t; SELECT * FROM (SELECT 1",
        "SELECT n, n FROM t",
        "SELECT missing FROM t",
    ],
)
def test_a_query_only_reads(db, query):
    db.load([{"n": 1}])
    with pytest.raises(RunError):
        read(db, query)
    assert db.rows() == [{"n": 1}]


def test_a_file_is_read_as_it_was_before_a_writer_was_killed(lite):
    lite.load([{"n": 1}])
    for statement in "PRAGMA cache_size = 1", "BEGIN", "UPDATE t SET n = zeroblob(1000000)":
        lite.sql(statement)
    for suffix in "", "-journal":
        shutil.copy(lite.address["path"] + suffix, lite.folder.path / f"killed.db{suffix}")
    lite.run({"input": lite.endpoint(path="killed.db"), "output": "out.jsonl"})
    assert lite.folder.records("out.jsonl") == [{"n": 1}]


@pytest.mark.parametrize("chunk", [None, 64])
def test_text_that_is_not_utf8_rejects_only_its_row(lite, chunk):
    bad = 6, 7, 40
    lite.load([{"n": n} for n in range(1, 41)])
    query = f"SELECT n, iif(n IN {bad}, CAST(x'636166e9' AS TEXT), 'é') AS v FROM t ORDER BY n"
    kept = list(map(json.loads, read(lite, query, chunk=chunk)))
    assert kept == [{"n": n, "v": "é"} for n in range(1, 41) if n not in bad]
    assert lite.rejects() == [(n, "encoding") for n in bad]


@pytest.mark.parametrize("mended", [False, True])
@pytest.mark.parametrize("db", ["lite", "pg"], indirect=True)
def test_an_unreadable_value_is_replayed_only_once_it_is_mended(db, mended):
    value, fault, kept = "CAST(x'636166e9' AS TEXT)", "\ufffd", "caf"
    if db.kind == "postgres":
        value, fault, kept = """'{"a":1,"a":2}'::json""", ',"a":2', {"a": 1}
    read(db, query := f"SELECT 7 AS n, {value} AS v")
    (reject,) = db.folder.records("rejects.jsonl")
    reject["raw"] = reject["raw"].replace(fault, "" if mended else fault)
    file = db.folder.write("kept.jsonl", [reject])
    (db.folder.path / "out.jsonl").unlink()
    lines = read(db, query, inputs=[str(file)], input_format="rejects")
    assert list(map(json.loads, lines)) == ([{"n": 7, "v": kept}] if mended else [])


def test_a_missing_file_is_not_created(lite):
    with pytest.raises(RunError, match="unable to open"):
        lite.run({"input": lite.endpoint(path="other.db"), "output": "out.jsonl"})
    assert "other.db" not in lite.folder.names()


@pytest.mark.parametrize("mode", ["replace", "append"])
def test_one_run_reads_and_writes_one_table(db, mode):
    count = 3000
    db.load([{"n": n, "pad": "x" * 2000} for n in range(count)])
    steps = [{"schema": {"fields": {"n": "int"}}}, field_step("n", f"return value + {count}")]
    db.run({"input": db.endpoint(), "steps": steps, "output": db.endpoint(mode=mode)}, 200_000)
    first = 0 if mode == "append" else count
    assert db.sql("SELECT n FROM t ORDER BY n") == [(n,) for n in range(first, 2 * count)]


def test_the_command_prints_json_lines(db):
    db.load([{"n": 1}, {"n": 2}])
    db.folder.write("p.yaml", json.dumps({"input": db.endpoint(), "steps": []}))
    assert db.folder.command("run p.yaml").stdout == '{"n":1}\n{"n":2}\n'


JSON_ARRAYS = ['{"null",NULL,1}', '{{1,2},{"null",4}}', '{"[1, 2]","[3, 4]"}', "[0:1]={1,2}", None]


@pytest.mark.parametrize("replayed", [False, True])
def test_an_array_of_json_goes_from_postgres_to_postgres_unchanged(pg, replayed):
    pg.sql("CREATE TABLE u (n serial, many jsonb[]); CREATE TABLE t (LIKE u)")
    for value in JSON_ARRAYS:
        pg.connection.execute("INSERT INTO u (many) VALUES (%s)", [value])
    pipeline, options = {"input": pg.endpoint(table="u"), "output": pg.endpoint()}, {}
    if replayed:
        pg.run(pipeline | {"steps": [field_step("n", "return value // 0")]})
        kept = (pg.folder.path / "rejects.jsonl").rename(pg.folder.path / "kept.jsonl")
        options = {"inputs": [str(kept)], "input_format": "rejects"}
    pg.run(pipeline, **options)
    query = "SELECT many::text FROM {} ORDER BY n"
    assert pg.sql(query.format("t")) == pg.sql(query.format("u"))


def test_a_changed_array_is_rejected_if_its_none_may_be_either_null(pg):
    pg.sql("CREATE TABLE u (n serial, many jsonb[]); CREATE TABLE t (LIKE u)")
    pg.sql("""INSERT INTO u (many) VALUES ('{1,"null"}'), ('{1,NULL}'), ('{"null",1}')""")
    steps = [field_step("many", "return value[1:]")]
    pg.run({"input": pg.endpoint(table="u"), "steps": steps, "output": pg.endpoint()})
    assert pg.sql("SELECT n, many::text FROM t ORDER BY n") == [(2, "{NULL}"), (3, "{1}")]
    (reject,) = pg.folder.records("rejects.jsonl")
    assert reject["errors"][0]["code"] == "lossy"


def test_a_draft_for_a_table_runs(db):
    db.load([{"n": 1, "day": "2024-02-29"}, {"n": 2, "day": None}])
    db.folder.write("p.yaml", json.dumps({"input": db.endpoint(), "steps": []}))
    drafted = db.folder.command("draft p.yaml").stdout
    assert "day: {type: date}" in drafted
    spec = load_pipeline(str(db.folder.write("drafted.yaml", drafted)))
    assert (spec.input.type, spec.input.parameters) == tuple(db.endpoint().values())
