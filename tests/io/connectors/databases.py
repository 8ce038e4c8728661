"""A table in any database, and runs that read or write it."""

import json
import os
import sqlite3
from contextlib import closing
from types import SimpleNamespace
from uuid import uuid4

import pytest

from rowlift.config import load_pipeline
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.job import Job
from rowlift.runtime.options import Options
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.threads import thread_pool


class Database:
    """Its tables are in a file or a schema of their own."""

    def __init__(self, kind, address, connection, folder):
        self.kind, self.address, self.connection, self.folder = kind, address, connection, folder

    def sql(self, statement):
        cursor = self.connection.execute(statement)
        return list(cursor.fetchall()) if cursor.description else None

    def rows(self, table="t", order="1"):
        cursor = self.connection.execute(f"SELECT * FROM {table} ORDER BY {order}")
        names = [it[0] for it in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def types(self):
        if self.kind == "sqlite":
            return dict(self.sql("SELECT name, type FROM pragma_table_info('t')"))
        if self.kind != "postgres":
            return {it[0]: it[1].replace("(20)", "") for it in self.sql("DESCRIBE t")}
        spelt = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
        return dict(self.sql(f"{spelt} WHERE attrelid = 't'::regclass AND attnum > 0"))

    def endpoint(self, **parameters):
        table = {} if "query" in parameters else {"table": "t"}
        return {"type": self.kind, "parameters": self.address | table | parameters}

    def run(self, pipeline, chunk=None, **options):
        file = self.folder.write("p.yaml", json.dumps({"steps": []} | pipeline, ensure_ascii=False))
        rejects = self.folder.path / "rejects.jsonl"
        rejects.unlink(missing_ok=True)
        spec = load_pipeline(str(file), [f"limits.chunk_bytes={chunk}"] if chunk else [])
        options = {"rejects": str(rejects), "tolerance": Tolerance(everything=True)} | options
        return Job(spec, StandardCatalog(), Options(**options)).run(thread_pool())

    def load(self, content, *steps, chunk=None, lift=True, **parameters):
        """From JSON Lines, or from CSV if `content` is text."""
        name = "in.csv" if isinstance(content, str) else "in.jsonl"
        self.folder.write(name, content)
        pipeline = {"input": name, "steps": steps, "output": self.endpoint(**parameters)}
        return self.run(pipeline, chunk, lift=lift)

    def rejects(self):
        found = self.folder.records("rejects.jsonl")
        return [(it["line"], it["errors"][0]["code"]) for it in found]


class MySQLConnection:
    def __init__(self, connection):
        self.connection = connection

    def execute(self, statement):
        (cursor := self.connection.cursor()).execute(statement)
        return cursor


class DuckDBConnection:
    """Holds the file only for one statement, since DuckDB lets one process open it."""

    def __init__(self, path):
        self.path = path

    def execute(self, statement):
        import duckdb

        with duckdb.connect(self.path) as connection:
            result = connection.execute(statement)
            description, rows = result.description, result.fetchall()
        return SimpleNamespace(description=description, fetchall=lambda: rows)


def _mysql(kind, server, folder):
    pymysql = pytest.importorskip("pymysql")
    name = f"d{uuid4().hex}"
    settings = {"user": "root", "autocommit": True, "ssl_disabled": True, "sql_mode": "ANSI_QUOTES"}
    with pymysql.connect(host=server.host, port=server.port, **settings) as connection:
        connection.query(f"CREATE DATABASE {name} CHARSET utf8mb4")
        connection.select_db(name)
        url = f"{server.url.removesuffix('test')}{name}?ssl-mode=DISABLED"
        yield Database(kind, {"url": url}, MySQLConnection(connection), folder)


@pytest.fixture
def my(mysql, folder):
    yield from _mysql("mysql", mysql, folder)


@pytest.fixture
def maria(mariadb, folder):
    yield from _mysql("mariadb", mariadb, folder)


@pytest.fixture(params=["my", "maria"])
def mysqls(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def duck(folder):
    path = str(folder.path / "data.duckdb")
    return Database("duckdb", {"path": path}, DuckDBConnection(path), folder)


@pytest.fixture
def lite(folder):
    path = str(folder.path / "data.db")
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        yield Database("sqlite", {"path": path}, connection, folder)


@pytest.fixture
def pg(postgres, folder):
    psycopg = pytest.importorskip("psycopg")
    schema = f"s{uuid4().hex}"
    url = f"{postgres.url}?options=-csearch_path%3D{schema}%20-ctimezone%3DUTC"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        yield Database("postgres", {"url": url}, connection, folder)


# MariaDB shares its code with MySQL, and `mysqls` covers where they differ.
_ALSO = ["maria"] if os.environ.get("HYPOTHESIS_PROFILE") == "thorough" else []


@pytest.fixture(params=["lite", "pg", "my", "duck", *_ALSO])
def db(request):
    return request.getfixturevalue(request.param)
