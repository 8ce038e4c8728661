import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from rowlift.model.delivery import Outage
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.messages import Message
from rowlift.model.specs import Endpoint, Limits
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.delivery.writers import open_writer
from rowlift.runtime.verdicts import Tolerance
from tests.support import field_step, row_step

CHUNKS = pytest.mark.parametrize("chunk", [None, 64])
HOSTILE = ["a\tb", "a\nb\r\n", "\\N", "\\.", "\\", "", "'); DROP TABLE t; --", '"', "%s ?", "é😀"]
TYPED = {
    "schema": {
        "fields": {
            "n": "int",
            "price": "decimal",
            "ratio": "double",
            "ok": "boolean",
            "day": "date",
            "at": "datetime",
        }
    }
}
TYPED_CSV = "n,price,ratio,ok,day,at,note\n" + (
    "1,0.10,0.1,true,2024-02-29,2024-01-01T10:00:00+02:00,007\n2,,,,,,\n" * 20
)


def writer_of(db, **parameters):
    endpoint = Endpoint(db.kind, None, db.endpoint(**parameters)["parameters"])
    return open_writer(StandardCatalog(), endpoint, Limits())


def send(writer, *records):
    refusals = writer.send([Message(json.dumps(it).encode()) for it in records])
    return [(it.position, it.problem.code) for it in refusals]


@CHUNKS
def test_postgres_types(pg, chunk):
    pg.load(TYPED_CSV, TYPED, chunk=chunk)
    assert list(pg.types().values()) == [
        *("bigint", "numeric", "double precision", "boolean", "date"),
        *("timestamp with time zone", "text"),
    ]
    first, *_, last = (list(it.values()) for it in pg.rows())
    moment = datetime(2024, 1, 1, 8, tzinfo=UTC)
    assert first == [1, Decimal("0.10"), 0.1, True, date(2024, 2, 29), moment, "007"]
    assert last == [2, *[None] * 6]


@CHUNKS
def test_sqlite_types(lite, chunk):
    lite.load(TYPED_CSV, TYPED, chunk=chunk)
    assert list(lite.types().values()) == ["INTEGER", "TEXT", "REAL", "BOOLEAN", *["TEXT"] * 3]
    first = list(lite.rows()[0].values())
    assert first == [1, "0.10", 0.1, 1, "2024-02-29", "2024-01-01T10:00:00+02:00", "007"]


@CHUNKS
def test_text_and_names_stay_text(db, chunk):
    name = 'a"; DROP TABLE t; -- %s $$ ?'
    records = [{"n": n, name: text} for n, text in enumerate(HOSTILE * 3)]
    db.load(records, chunk=chunk, table="x'y %s $$$$")
    assert db.rows('"x\'y %s $$"') == records
    db.load(records, chunk=chunk, mode="upsert", key="n")
    assert db.rows() == records


def test_text_of_a_table_is_escaped_like_that_of_rows(db):
    lines = "".join(
        f'{n:02},"{text.replace(chr(34), chr(34) * 2)}"\n' for n, text in enumerate(HOSTILE * 9)
    )
    db.folder.write("in.csv", f"n,text\n{lines}".encode())
    db.run({"input": "in.csv", "output": db.endpoint()}, 256)
    assert [it["text"] for it in db.rows()] == HOSTILE * 9


@CHUNKS
def test_late_keys_and_types_widen_a_new_table(db, chunk):
    records = [{"n": n, "x": 1, "big": 1, "mixed": 5, "empty": None} for n in range(9)]
    late = {"n": 9, "x": 0.1 + 0.2, "big": 2**70, "mixed": "007", "empty": 3, "tags": {"a": [1]}}
    report = db.load([*records, late], chunk=chunk)
    assert (report.written, report.rejected) == (10, 0)
    first, *_, last = db.rows()
    if db.kind != "sqlite":
        tags = last["tags"] if db.kind == "postgres" else json.loads(last["tags"])
        assert last | {"tags": tags} == late
        assert first == {"n": 0, "x": 1, "big": 1, "mixed": "5", "empty": None, "tags": None}
    else:
        assert last == late | {"big": str(2**70), "tags": '{"a":[1]}'}
        assert first == records[0] | {"tags": None}


def test_bytes_are_binary(db):
    db.load([{"n": 1, "b": "x"}], field_step("b", r"return b'\x00\xff\\'"))
    assert db.rows() == [{"n": 1, "b": b"\x00\xff\\"}]


@CHUNKS
def test_an_existing_table_gives_defaults_and_is_never_altered(db, chunk):
    db.sql("CREATE TABLE t (n integer, state varchar(9) DEFAULT 'new', note text)")
    records = [{"n": 1}, {"n": 2, "state": None}, {"n": 3, "stat": "x"}, {"n": 4, "note": "y"}]
    db.load(records, chunk=chunk)
    assert db.sql("SELECT * FROM t") == [(1, "new", None), (2, None, None), (4, "new", "y")]
    assert db.rejects() == [(3, "unknown_column")]
    assert 'rename the field to "state"' in str(db.folder.records("rejects.jsonl"))


def test_a_header_matches_columns_in_another_case(db):
    db.sql("CREATE TABLE t (name text)")
    db.load("Name\nAda\n")
    assert db.rows() == [{"name": "Ada"}]


@pytest.mark.parametrize(
    ("column", "kept", "stored", "lost"),
    [
        ("integer", 3.0, 3, 2.5),
        ("numeric(6,2)", "1.500", Decimal("1.50"), 1.005),
        ("numeric(6)", 2, 2, "2.5"),
        ("real", 0.1, 0.1, 0.123456789),
        ("double precision", "19.99", 19.99, 2**53 + 1),
        ("varchar(2)", "ab", "ab", "ab "),
        ("cents", 1.25, Decimal("1.25"), 1.255),
        ("date", "2024-01-31", date(2024, 1, 31), "2024-01-31T10:00:00"),
        ("date", "2024-01-31T00:00", date(2024, 1, 31), "03/04/2024"),
        ("timestamp", "2024-01-31 10:00", datetime(2024, 1, 31, 10), "2024-01-31T10:00+02:00"),
        ("timestamp(0)", "2024-01-31", datetime(2024, 1, 31), "2024-01-31T10:00:00.5"),
        ("numeric(3,1)[]", [1.5, None], [Decimal("1.5"), None], [1.55]),
    ],
)
def test_postgres_loses_nothing_quietly(pg, column, kept, stored, lost):
    pg.sql(f"CREATE DOMAIN cents AS numeric(9,2); CREATE TABLE t (v {column})")
    pg.load([{"v": lost}, {"v": kept}])
    assert (pg.rows(), pg.rejects()) == ([{"v": stored}], [(1, "lossy")])


@pytest.mark.parametrize(
    ("column", "kept", "stored", "lost"),
    [
        ("INTEGER", "7", 7, "007"),
        ("INTEGER", 2**63 - 1, 2**63 - 1, 2**64),
        ("NUMERIC", "abc", "abc", "12E3"),
        ("DECIMAL(30,20)", "1.5", 1.5, "0.12345678901234567890"),
        ("REAL", 3, 3.0, 2**53 + 1),
    ],
)
def test_sqlite_loses_nothing_quietly(lite, column, kept, stored, lost):
    lite.sql(f"CREATE TABLE t (v {column})")
    lite.load([{"v": lost}, {"v": kept}])
    assert (lite.rows(), lite.rejects()) == ([{"v": stored}], [(1, "lossy")])


def test_sqlite_refuses_nan_and_overrides_a_quiet_conflict_clause(lite):
    lite.sql("CREATE TABLE t (v REAL UNIQUE ON CONFLICT IGNORE)")
    lite.load("v\nnan\n1\n1\n", field_step("v", "return float(value)"))
    assert (lite.rows(), lite.rejects()) == ([{"v": 1}], [(2, "lossy"), (4, "refused")])


def test_what_postgres_cannot_name_or_hold_is_a_reject(pg):
    records = [{"n": 1, "é" * 32: 1}, {"n": 2, "xmin": 1}, {"n": 3, "v": "\0"}, {"n": 4, "v": "a"}]
    pg.load([*records, {"n": 5, "j": ["\0"]}])
    assert pg.rows() == [{"n": 4, "v": "a", "j": None}]
    codes = ["unknown_column", "unknown_column", "refused", "refused"]
    assert pg.rejects() == list(zip([1, 2, 3, 5], codes, strict=True))
    with pytest.raises(PipelineError, match="over 63 bytes"):
        pg.load(records, table="t" * 64)


@pytest.mark.parametrize(("every", "count"), [(5, 6000), (2500, 6000), (2, 7)])
@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_each_refused_row_is_one_reject_in_input_order(db, every, count, mode):
    if db.kind in ("mysql", "mariadb") and every == 5:
        # Each row then takes a round trip.
        count //= 10
    db.sql("CREATE TABLE t (n integer PRIMARY KEY, v integer CHECK (v > 0))")
    records = [{"n": n, "v": n % every} for n in range(count)]
    step = field_step("n", "return value // (value != 3)")
    report = db.load(records, step, mode=mode, key="n")
    bad = [it for it in records if not it["v"] or it["n"] == 3]
    rejects = db.folder.records("rejects.jsonl")
    assert [(it["line"], it["record"]) for it in rejects] == [(it["n"] + 1, it) for it in bad]
    assert db.rows() == [it for it in records if it["v"] and it["n"] != 3]
    assert (report.written, report.rejected) == (count - len(bad), len(bad))


@pytest.mark.parametrize(("count", "chunk"), [(9, None), (9, 64), (3000, None)])
def test_the_last_duplicate_wins_and_other_columns_are_kept(db, count, chunk):
    db.sql("CREATE TABLE t (k integer PRIMARY KEY, v integer, note text)")
    db.sql("INSERT INTO t VALUES (0, -1, 'kept')")
    records = [{"k": n % 3, "v": n} for n in range(count)]
    db.load([*records, {"k": None, "v": 1}], chunk=chunk, mode="upsert", key="k")
    last = [(0, count - 3, "kept"), (1, count - 2, None), (2, count - 1, None)]
    assert db.sql("SELECT * FROM t ORDER BY k") == last
    assert db.rejects() == [(count + 1, "required")]


def test_upsert_needs_a_unique_key(db):
    db.sql("CREATE TABLE t (k integer)")
    with pytest.raises(RunError, match="unique index"):
        db.load([{"k": 1}], mode="upsert", key="k")
    with pytest.raises(PipelineError, match='needs a "key"'):
        db.load([{"k": 1}], mode="upsert")


def test_replace_keeps_indexes_and_a_failed_run_changes_nothing(db):
    db.sql("CREATE TABLE t (n integer)")
    db.sql("CREATE UNIQUE INDEX once ON t (n)")
    db.load([{"n": 1}])
    db.folder.write("in.jsonl", [{"n": n} for n in [*range(2, 40), 2]])
    pipeline = {"input": "in.jsonl", "output": db.endpoint(mode="replace")}
    with pytest.raises(RunError, match="more rejects"):
        db.run(pipeline, 64, tolerance=Tolerance(count=0))
    assert db.rows() == [{"n": 1}]
    assert db.run(pipeline).rejected == 1
    assert [it["n"] for it in db.rows()] == list(range(2, 40))
    with pytest.raises(PipelineError, match="a replay would replace"):
        db.run(pipeline, inputs=[str(db.folder.path / "in.jsonl")], input_format="rejects")
    db.load("n\n", mode="replace")
    assert db.rows() == []


def test_replace_keeps_grants_and_spares_other_tables(pg):
    pg.sql("CREATE TABLE t (n integer PRIMARY KEY); GRANT SELECT ON t TO PUBLIC")
    pg.load([{"n": 1}], mode="replace")
    assert pg.sql("SELECT has_table_privilege('public', 't', 'SELECT')") == [(True,)]
    pg.sql("CREATE TABLE child (n integer REFERENCES t ON DELETE CASCADE)")
    with pytest.raises(RunError, match="would change the rows of child"):
        pg.load([{"n": 2}], mode="replace")


def test_an_empty_input_makes_a_typed_table(pg):
    ((schema,),) = pg.sql("SELECT current_schema()")
    pg.load("n,note\n", {"schema": {"fields": {"n": "int"}}}, table=f'"{schema}".t')
    assert pg.types() == {"n": "bigint", "note": "text"}


def test_a_view_takes_rows(pg):
    pg.sql("CREATE TABLE u (n integer); CREATE VIEW t AS SELECT * FROM u")
    pg.load([{"n": 1}, {"n": "x"}])
    assert (pg.rows("u"), pg.rejects()) == ([{"n": 1}], [(2, "refused")])


def test_a_replay_repeats_no_delivery(db):
    db.sql("CREATE TABLE t (v integer CHECK (v <> 2))")
    db.folder.write("in.jsonl", [{"all": [1, 2, 3]}])
    steps = [
        row_step("transformer", "return [{'v': v} for v in row['all']]"),
        {"name": "copy", "destination": db.endpoint(table="u")},
    ]
    pipeline = {"input": "in.jsonl", "steps": steps, "output": db.endpoint()}
    db.run(pipeline)
    (reject,) = db.folder.records("rejects.jsonl")
    assert (reject["child"], reject["destinations"]) == ([1], ["output"])
    kept = (db.folder.path / "rejects.jsonl").rename(db.folder.path / "kept.jsonl")
    db.sql("DROP TABLE t")
    db.run(pipeline, inputs=[str(kept)], input_format="rejects")
    assert (db.rows(), len(db.rows("u"))) == ([{"v": 2}], 3)


def test_an_endless_writer_commits_each_batch_and_goes_on_after_a_restart(db):
    writer = writer_of(db)
    assert send(writer, {"n": 1, "v": 21, "later": None}, [1]) == [(1, "not_a_record")]
    assert db.rows() == [{"n": 1, "v": 21}]
    writer.close()
    writer = writer_of(db)
    assert send(writer, {"n": 2, "v": 21.5, "later": True}) == []
    assert db.rows() == [{"n": 1, "v": 21, "later": None}, {"n": 2, "v": 21.5, "later": True}]
    writer.close()
    with pytest.raises(PipelineError, match="never end"):
        writer_of(db, mode="replace")


def test_a_locked_file_is_an_outage(lite, monkeypatch):
    monkeypatch.setattr("rowlift.io.connectors.sql.sqlite.BUSY_SECONDS", 0)
    writer = writer_of(lite)
    lite.sql("BEGIN IMMEDIATE")
    with pytest.raises(Outage, match="locked"):
        send(writer, {"n": 1})
    lite.sql("COMMIT")
    assert (send(writer, {"n": 1}), lite.rows()) == ([], [{"n": 1}])
    writer.close()


@pytest.mark.parametrize(
    ("password", "status", "said"),
    [
        ("hunter2", 1, "turned the credentials down"),
        ("x@hunter2", 2, "percent-encoded"),
        ("hunter2/x", 2, "percent-encoded"),
        ("hunter2%zz", 2, "percent-encoded"),
    ],
)
def test_a_password_is_never_shown(postgres, folder, password, status, said):
    url = postgres.url.replace("postgres@", f"nobody:{password}@")
    output = {"type": "postgres", "parameters": {"url": url, "table": "t"}}
    folder.write("p.yaml", json.dumps({"output": output, "steps": []}))
    folder.write("in.jsonl", [{"n": 1}])
    done = folder.command("run p.yaml -i in.jsonl --report report.json")
    assert (done.returncode, said in done.stderr) == (status, True)
    assert "hunter2" not in done.stderr + folder.read("report.json")


def test_a_column_made_from_nulls_takes_the_offsets_that_come_later(pg):
    typed = {"schema": {"fields": {"gone": "datetime", "seen": "datetime"}}}
    pg.load([{"gone": None, "seen": "2024-03-01T08:00:00"}], typed)
    late = "2024-03-01T09:00:00+01:00"
    pg.load([{"gone": late, "seen": None}, {"gone": late, "seen": late}], typed)
    assert pg.rejects() == [(2, "lossy")]
    assert pg.types() == {"gone": "timestamp with time zone", "seen": "timestamp without time zone"}
    assert pg.rows()[0]["gone"] == datetime(2024, 3, 1, 8, tzinfo=UTC)


def test_a_field_is_not_told_to_take_the_name_of_another(lite):
    lite.load([{"id": 1, "ID": 2}])
    (reject,) = lite.folder.records("rejects.jsonl")
    assert reject["errors"][0]["message"].endswith("add the column, or drop the field")
