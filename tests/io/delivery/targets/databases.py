import json
import sqlite3
import time
from contextlib import closing, suppress
from urllib.parse import urlsplit

import psutil

from rowlift.io.connectors.sql import duckdb_file
from rowlift.io.connectors.sql.sqlite import BUSY_SECONDS
from tests.io.delivery.harness import Target
from tests.services.programs import HOST


class Postgres(Target):
    type = server = "postgres"
    refused = {"n": "seven"}
    forbidden = "\0"
    hostile_names = False

    def prepare(self, stack):
        import psycopg

        self.connection = stack.enter_context(psycopg.connect(self.service.url, autocommit=True))
        self.connection.execute(f"CREATE TABLE {self.name} (at serial, n bigint, text text)")

    def parameters(self, service):
        return {"url": service.url, "table": self.name}

    def received(self):
        rows = self.connection.execute(f"SELECT n, text FROM {self.name} ORDER BY at")
        return [{"n": n, "text": text} for n, text in rows]

    def count(self):
        return self.connection.execute(f"SELECT count(*) FROM {self.name}").fetchone()[0]

    @staticmethod
    def client_loop(parameters, payloads):
        import psycopg

        statement = f"COPY {parameters['table']} (n, text) FROM STDIN"
        with psycopg.connect(parameters["url"]) as link, link.cursor().copy(statement) as copy:
            for record in map(json.loads, payloads):
                copy.write_row((record["n"], record["text"]))


class MySQL(Target):
    type = server = "mysql"
    refused = {"n": "seven"}
    hostile_names = False

    def prepare(self, stack):
        self.cursor = stack.enter_context(_mysql(self.service.port, autocommit=True)).cursor()
        columns = "at serial, n bigint, text longtext CHARSET utf8mb4"
        self.cursor.execute(f"CREATE TABLE {self.name} ({columns})")

    def parameters(self, service):
        return {"url": service.url, "table": self.name}

    def received(self):
        self.cursor.execute(f"SELECT n, text FROM {self.name} ORDER BY at")
        return [{"n": n, "text": text} for n, text in self.cursor]

    def count(self):
        self.cursor.execute(f"SELECT count(*) FROM {self.name}")
        return self.cursor.fetchone()[0]

    @staticmethod
    def client_loop(parameters, payloads):
        statement = f"INSERT INTO {parameters['table']} (n, text) VALUES (%(n)s, %(text)s)"
        with _mysql(urlsplit(parameters["url"]).port) as connection:
            connection.cursor().executemany(statement, list(map(json.loads, payloads)))
            connection.commit()


class MariaDB(MySQL):
    type = server = "mariadb"


def _mysql(port, **settings):
    import pymysql

    return pymysql.connect(host=HOST, port=port, user="root", database="test", **settings)


class DuckDB(Target):
    type = "duckdb"
    refused = {"text": None}
    hostile_names = False

    def prepare(self, stack):
        self.path, self.held = str(self.folder / f"{self.name}.duckdb"), None
        self.ask("CREATE TABLE readings (n BIGINT, text VARCHAR NOT NULL)")

    def parameters(self, service):
        return {"path": self.path, "table": "readings"}

    def open(self):
        return duckdb_file.connect(self.path, 60, read_only=False)

    def ask(self, statement):
        with closing(self.open()) as connection:
            return connection.execute(statement).fetchall()

    def received(self):
        rows = self.ask("SELECT n, text FROM readings ORDER BY rowid")
        return [{"n": n, "text": text} for n, text in rows]

    def count(self):
        return self.ask("SELECT count(*) FROM readings")[0][0]

    def go_down(self):
        self.held, self.loaded = self.open(), None

    def was_missed(self):
        """Whether a writer has had DuckDB loaded for longer than it waits for the file."""
        for process in psutil.Process().children(recursive=True) if self.loaded is None else ():
            with suppress(psutil.Error):
                if any("_duckdb" in it.path for it in process.memory_maps()):
                    self.loaded = time.monotonic()
        return self.loaded is not None and time.monotonic() > self.loaded + BUSY_SECONDS + 1

    def come_back(self):
        self.held.close()

    @staticmethod
    def client_loop(parameters, payloads):
        import duckdb
        import pyarrow as pa

        with duckdb.connect(parameters["path"]) as connection:
            connection.register("records", pa.Table.from_pylist(list(map(json.loads, payloads))))
            connection.execute("INSERT INTO readings SELECT n, text FROM records")


class SQLite(Target):
    type = "sqlite"
    refused = {"text": None}
    hostile_names = False

    def prepare(self, stack):
        self.path = str(self.folder / f"{self.name}.db")
        opened = sqlite3.connect(self.path, timeout=30, isolation_level=None)
        self.connection = stack.enter_context(closing(opened))
        self.connection.execute("CREATE TABLE readings (n INTEGER, text TEXT NOT NULL)")

    def parameters(self, service):
        return {"path": self.path, "table": "readings"}

    def received(self):
        rows = self.connection.execute("SELECT n, text FROM readings ORDER BY rowid")
        return [{"n": n, "text": text} for n, text in rows]

    def count(self):
        return self.connection.execute("SELECT count(*) FROM readings").fetchall()[0][0]

    def go_down(self):
        self.connection.execute("BEGIN IMMEDIATE")
        self.opened = None

    def was_missed(self):
        """Whether a writer has had the file open for longer than it waits for the lock."""
        for process in psutil.Process().children(recursive=True) if self.opened is None else ():
            with suppress(psutil.Error):
                if any(it.path == self.path for it in process.open_files()):
                    self.opened = time.monotonic()
        return self.opened is not None and time.monotonic() > self.opened + BUSY_SECONDS + 0.5

    def come_back(self):
        self.connection.execute("ROLLBACK")

    @staticmethod
    def client_loop(parameters, payloads):
        with closing(sqlite3.connect(parameters["path"])) as connection, connection:
            records = map(json.loads, payloads)
            connection.executemany("INSERT INTO readings VALUES (:n, :text)", records)
