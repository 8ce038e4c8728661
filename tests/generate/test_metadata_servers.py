"""Fields from real tables, and requests from an OpenAPI file."""

import json

import polars as pl
import pytest
from msgspec.structs import replace

from rowlift import generate
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.tasks import ForeignKey, KeyFields, Reference
from tests.generate.support import field, plan, step
from tests.io.net.stub import Stub

POSTGRES = """
    CREATE TYPE mood AS ENUM ('it''s fine', 'sad');
    CREATE DOMAIN short_code AS varchar(3) NOT NULL;
    CREATE TABLE owners (id serial PRIMARY KEY, email varchar(80) NOT NULL UNIQUE, mood mood,
        code short_code, tags int[], doc jsonb NOT NULL, token uuid, address inet, spot point,
        price numeric(3, 1), free numeric, single real, born date, seen timestamp(0), lunch time,
        at timestamptz, raw bytea, ok boolean,
        twice numeric GENERATED ALWAYS AS (price * 2) STORED);
    CREATE TABLE pets (id smallint PRIMARY KEY, owner int NOT NULL REFERENCES owners, tag char(2));
    CREATE UNIQUE INDEX ON pets (tag)
"""
MYSQL = """
    CREATE TABLE owners (id int AUTO_INCREMENT PRIMARY KEY, email varchar(80) NOT NULL UNIQUE,
        mood enum('it''s fine', 'sad'), code varchar(3) NOT NULL, doc json NOT NULL, spot point,
        price decimal(3, 1), single float, born date, seen datetime, lunch time, at timestamp NULL,
        raw varbinary(5), ok boolean, small tinyint unsigned, made year,
        twice double AS (price * 2) STORED);
    CREATE TABLE pets (id smallint PRIMARY KEY, owner int NOT NULL, tag char(9) UNIQUE,
        FOREIGN KEY (owner) REFERENCES owners (id))
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def connected(type, name, records, *fields, **options):
    return replace(step(name, records, *fields), type=type, options=options)


def key(parent, source, *children):
    references = (Reference(target=KeyFields(step=it, fields=(name,))) for it, name in children)
    return ForeignKey(KeyFields(step=parent, fields=(source,)), tuple(references))


@pytest.fixture(params=["postgres", "mariadb", "mysql"])
def database(request):
    server = request.getfixturevalue(request.param)
    if request.param == "postgres":
        link = pytest.importorskip("psycopg").connect(server.url, autocommit=True)
    else:
        where = {"host": server.host, "port": server.port, "user": "root", "database": "test"}
        link = pytest.importorskip("pymysql").connect(**where, autocommit=True)
    with link:
        cursor = link.cursor()
        for statement in (POSTGRES if request.param == "postgres" else MYSQL).split(";"):
            cursor.execute(statement)
        yield server.url, cursor
        cursor.execute("DROP TABLE pets, owners")


def test_rows_fit_their_tables(database):
    url, cursor = database

    def table(name, records, *fields, **options):
        return connected("jdbc", name, records, *fields, url=url, dbtable=name, **options)

    def run(*steps, seed=1, **more):
        report = generate.run(plan(*steps, **more), seed=seed, workers=1)
        return [(it.written, it.run.rejected) for it in report.steps]

    with pytest.raises(PipelineError, match=r'field "owner": it points at .*owners.*has no rows'):
        run(table("pets", 5))
    with pytest.raises(PipelineError, match='there is no table "absent"'):
        run(table("absent", 5))
    assert run(table("owners", 200)) == [(200, 0)]
    assert run(table("pets", 30)) == [(30, 0)]
    linked = (key("owners", "id", ("pets", "owner")),)
    no_tag = table("pets", 9, field("tag", omit=True), metadataSourceType="table")
    assert run(table("owners", 9), no_tag, seed=2, foreign_keys=linked) == [(9, 0), (9, 0)]
    cursor.execute("SELECT min(id), max(id), min(owner) FROM pets WHERE id > 30")
    first, last, owner = cursor.fetchone()
    assert (first, last) == (31, 39) and owner > 200
    # The database counts on from the ids that the linked step chose.
    assert run(table("owners", 5), seed=3) == [(5, 0)]
    with pytest.raises(RunError, match="pets"):
        run(table("owners", 5, saveMode="overwrite"))
    cursor.execute("SELECT DISTINCT mood FROM owners")
    assert {it for (it,) in cursor.fetchall()} == {None, "it's fine", "sad"}


def test_a_check_connects_to_nothing():
    owners = connected("postgres", "owners", 1, url="${UNSET_DATABASE_URL}", dbtable="owners")
    pets = step("pets.csv", 1, field("owner"))
    linked = plan(owners, pets, foreign_keys=(key("owners", "id", ("pets.csv", "owner")),))
    assert not any("field" in it for it in generate.check(linked))


def test_rows_fit_a_delta_table():
    deltalake = pytest.importorskip("deltalake")
    first = pl.DataFrame({"n": pl.Series([1], dtype=pl.Int16), "s": [{"a": ["x"]}]})
    deltalake.write_deltalake("lake", first.to_arrow())
    generate.run(plan(connected("delta", "lake", 20, path="lake")), seed=1, workers=1)
    after = pl.read_parquet("lake/*.parquet")
    assert after.schema == first.schema and len(after) == 21


def test_the_operations_of_an_api_follow_one_another(shared):
    file = shared / "conformance/data-caterer/mount/http/petstore.json"
    children = ("GET/pets/{id}", "pathParamid"), ("DELETE/pets/{id}", "pathParamid")
    body = field("body", "struct", field("id", regex="P[0-9]{3}"))
    with Stub() as server:
        source = {"metadataSourceType": "openapi", "schemaLocation": str(file)}
        api = connected("http", "pets", 3, body, baseUrl=server.url, **source)
        generate.run(plan(api, foreign_keys=(key("POST/pets", "body.id", *children),)), seed=1)
    assert [it.method for it in server.requests] == ["POST"] * 3 + ["GET"] * 3 + ["DELETE"] * 3
    pets = [json.loads(it) for it in server.bodies[:3]]
    assert all(it["id"].startswith("P") and it["name"] for it in pets)
    assert {it.path for it in server.requests[3:]} <= {f"/pets/{it['id']}" for it in pets}


def test_every_operation_of_a_larger_api(shared):
    file = shared / "conformance/data-caterer/mount/http/petstore-full.json"
    with Stub() as server:
        source = {"metadataSourceType": "openApi", "schemaLocation": str(file)}
        report = generate.run(
            plan(connected("http", "all", 2, baseUrl=server.url, **source)), seed=1
        )
    operations = sum(map(len, json.loads(file.read_text())["paths"].values()))
    assert (len(server.requests), report.rejected) == (2 * operations, 0)
