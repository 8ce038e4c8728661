"""Tables that have more than plain columns: other spellings, generated values and triggers."""

import pytest

CHUNKS = pytest.mark.parametrize("chunk", [None, 16])


@pytest.mark.parametrize("how", [{}, {"mode": "upsert", "key": "id"}])
def test_a_later_header_in_another_case_fills_the_same_columns(db, how):
    db.load("id,status\n1,new\n", **how)
    db.load("ID,Status\n2,sent\n", **how)
    assert db.rows() == [{"id": "1", "status": "new"}, {"id": "2", "status": "sent"}]


def test_a_key_in_another_case_makes_a_table(db):
    db.load("ID,v\n1,a\n1,b\n", mode="upsert", key="id")
    assert db.rows() == [{"ID": "1", "v": "b"}]


@CHUNKS
def test_records_that_spell_a_key_differently_share_its_column(db, chunk):
    records = [{"id": 1, "v": 1}, {"ID": 2, "V": 2.5}, {"id": 3}, {"Id": 1, "V": 4}]
    db.load(records, chunk=chunk, mode="upsert", key="id")
    assert db.rows() == [{"id": 1, "v": 4}, {"id": 2, "v": 2.5}, {"id": 3, "v": None}]


def test_columns_that_differ_only_in_case_stay_apart(pg):
    pg.load([{"n": 1, "a": 1, "A": 2}])
    pg.load([{"n": 2, "a": 3}, {"n": 3, "A": 4}])
    assert pg.sql("SELECT * FROM t ORDER BY n") == [(1, 1, 2), (2, 3, None), (3, None, 4)]


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("db", ["lite", "pg", "my", "maria"], indirect=True)
def test_a_value_for_a_generated_column_is_told_so(db, own):
    db.load([{"n": 0}]) if own else db.sql("CREATE TABLE t (n integer)")
    db.sql("DELETE FROM t")
    stored = "STORED" if db.kind == "postgres" else "VIRTUAL"
    db.sql(f"ALTER TABLE t ADD twice integer GENERATED ALWAYS AS (n * 2) {stored}")
    db.load([{"n": 1, "Twice": 5}, {"n": 2}])
    assert (db.rows(), db.rejects()) == ([{"n": 2, "twice": 4}], [(1, "generated_column")])
    assert (
        'computes the column "twice"'
        in db.folder.records("rejects.jsonl")[0]["errors"][0]["message"]
    )


@pytest.mark.parametrize("count", [3, 600])
def test_a_partial_upsert_keeps_a_required_column(db, count):
    db.sql("CREATE TABLE t (k integer PRIMARY KEY, v integer CHECK (v <> 1), name text NOT NULL)")
    db.load([{"k": k, "v": 0, "name": "kept"} for k in range(count)])
    db.load([{"k": k, "v": k} for k in range(count + 1)], mode="upsert", key="k")
    assert db.sql("SELECT * FROM t ORDER BY k") == [(k, k * (k != 1), "kept") for k in range(count)]
    assert db.rejects() == [(2, "refused"), (count + 1, "refused")]


@pytest.mark.parametrize("clause", ["", "ON CONFLICT REPLACE", "ON CONFLICT IGNORE"])
def test_a_trigger_keeps_its_own_conflict_clause(lite, clause):
    lite.sql(f"CREATE TABLE t (n integer UNIQUE {clause}, v text NOT NULL {clause} DEFAULT '')")
    lite.sql("CREATE TABLE latest (one integer PRIMARY KEY, n)")
    lite.sql(
        "CREATE TRIGGER note AFTER INSERT ON t"
        " BEGIN INSERT OR REPLACE INTO latest VALUES (1, new.n); END"
    )
    lite.load([{"n": 1, "v": "a"}, {"n": 2, "v": "b"}, {"n": 1, "v": "c"}, {"n": 3, "v": None}])
    assert (lite.sql("SELECT * FROM t"), lite.sql("SELECT n FROM latest")) == (
        [(1, "a"), (2, "b")],
        [(2,)],
    )
    assert lite.rejects() == [(3, "refused"), (4, "refused")]


def test_a_trigger_keeps_its_conflict_clause_in_an_upsert(lite):
    lite.sql("CREATE TABLE t (k integer PRIMARY KEY, v)")
    lite.sql("CREATE TABLE latest (one integer PRIMARY KEY, v)")
    lite.sql(
        "CREATE TRIGGER note AFTER UPDATE ON t"
        " BEGIN INSERT OR REPLACE INTO latest VALUES (1, new.v); END"
    )
    lite.load([{"k": 1, "v": v} for v in range(4)], mode="upsert", key="k")
    assert (lite.rows(), lite.sql("SELECT v FROM latest")) == ([{"k": 1, "v": 3}], [(3,)])


def test_a_row_that_a_trigger_fails_is_not_kept(lite):
    lite.sql("CREATE TABLE t (n integer)")
    lite.sql(
        "CREATE TRIGGER no AFTER INSERT ON t WHEN new.n = 1 BEGIN SELECT raise(FAIL, 'no'); END"
    )
    lite.load([{"n": 1}, {"n": 2}])
    assert (lite.rows(), lite.rejects()) == ([{"n": 2}], [(1, "refused")])
