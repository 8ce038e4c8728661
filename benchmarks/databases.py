"""The orders workload into a database and out of it, beside the loop that one would write."""

import json
import sqlite3
import sys
from contextlib import closing, contextmanager
from functools import partial

import polars as pl

from benchmarks import inputs
from benchmarks.measure import execute, peak_mib, race
from benchmarks.pipelines import ROWLIFT, pipeline_file
from tests.services import servers
from tests.services.programs import Missing

ROWS = {"postgres": 1_000_000, "sqlite": 1_000_000, "duckdb": 1_000_000}
ROWS |= {"mysql": 500_000, "mariadb": 500_000}
LOOPS = {"postgres": "a loop with psycopg's COPY", "sqlite": "a loop with executemany"}
LOOPS |= {"duckdb": "a loop in batches", "mysql": "a loop with asyncmy"}
LOOPS["mariadb"] = LOOPS["mysql"]
FLOORS = {"postgres": 2, "sqlite": 1 / 1.2, "duckdb": 1.5, "mysql": 1.5, "mariadb": 1.5}
EXTRACTED = ("mysql", "mariadb", "duckdb")


@contextmanager
def opened(kind, scratch):
    """The database's address, and a function that runs a statement and gives its rows."""
    path = str(scratch / f"orders.{kind}")
    if kind == "duckdb":
        import duckdb

        def ask(statement):
            with duckdb.connect(path) as connection:
                return connection.execute(statement).fetchall()

        yield path, ask
    elif kind == "sqlite":
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            yield path, _asker(connection)
    elif kind == "postgres":
        import psycopg

        with servers.postgres() as server, psycopg.connect(server.url, autocommit=True) as link:
            yield server.url, _asker(link)
    else:
        import pymysql

        with getattr(servers, kind)() as server:
            place = {"host": server.host, "port": server.port, "user": "root", "database": "test"}
            with pymysql.connect(**place, autocommit=True) as link:
                # The loop does not use TLS either.
                yield f"{server.url}?ssl-mode=DISABLED", _asker(link)


def _asker(connection):
    def ask(statement):
        (cursor := connection.cursor()).execute(statement)
        return cursor.fetchall() if cursor.description else None

    return ask


class Commands:
    def __init__(self, kind, address, scratch):
        self.kind, self.address, self.scratch = kind, address, scratch
        self.steps = json.loads(pipeline_file("orders", scratch).read_text())["steps"]

    def table(self, name):
        place = "path" if self.kind in ("sqlite", "duckdb") else "url"
        return {"type": self.kind, "parameters": {place: self.address, "table": name}}

    def rowlift(self, source, steps, target):
        path = self.scratch / "pipeline.yaml"
        path.write_text(json.dumps({"input": source, "steps": steps, "output": target}))
        rejects = self.scratch / "rejects.jsonl"
        return [*ROWLIFT, "run", path, "--plugins", ".", "-q", "--rejects", rejects]

    def load(self, source):
        return self.rowlift(str(source), self.steps, self.table("ours"))

    def fill(self, source):
        """Make the table that is extracted, with typed values and no function applied."""
        types = {name: it["type"] for name, it in self.steps[0]["schema"]["fields"].items()}
        execute(self.rowlift(str(source), [{"schema": {"fields": types}}], self.table("raw")))

    def extract(self):
        """The table's columns have types, so only the least `qty` is left to check."""
        least = {"filter": {"code": "def filter(row): return row['qty'] >= 1"}}
        return self.rowlift(self.table("raw"), [least, *self.steps[1:]], "ours.csv")

    def loop(self, job, file):
        module = "benchmarks.database_loop"
        return [sys.executable, "-m", module, job, self.kind, file, self.address]


def report(title, kind, rounds):
    times = {tool: sorted(it[tool] for it in rounds)[(len(rounds) - 1) // 2] for tool in rounds[0]}
    print(f"\n{kind}: {title}; the results agree; median of {len(rounds)}")
    for tool, taken in times.items():
        print(f"  {tool:<32}{taken:7.2f} s {times[LOOPS[kind]] / taken:6.2f}x")
    verdict = "met" if times[LOOPS[kind]] / times["rowlift"] >= FLOORS[kind] else "MISSED"
    print(f"  floor {FLOORS[kind]:.2f}x: {verdict}", flush=True)


def compare(kind, commands, ask, settings):
    rows, scratch = max(100, round(ROWS[kind] * settings.scale)), settings.scratch
    source = inputs.file(settings.inputs, "orders", rows, "csv", settings.seed)
    tools = {"rowlift": commands.load(source), LOOPS[kind]: commands.loop("load", source)}
    rounds = []
    for _ in range(settings.repeat):
        for table in "ours", "theirs":
            ask(f"DROP TABLE IF EXISTS {table}")
        rounds.append(race(tools, 1))
    # Each table is small enough to compare here, where no collation can hide a difference.
    ours, theirs = (ask(f"SELECT * FROM {table} ORDER BY id") for table in ("ours", "theirs"))
    if not ours or ours != theirs:
        raise SystemExit("the plain loop and rowlift disagree")
    report(f"{rows:,} rows of csv into a table", kind, rounds)
    if kind in EXTRACTED:
        commands.fill(source)
        files = scratch / "ours.csv", scratch / "theirs.csv"
        tools = {"rowlift": commands.extract(), LOOPS[kind]: commands.loop("extract", files[1])}
        rounds = [race(tools, 1) for _ in range(settings.repeat)]
        if not pl.read_csv(files[0]).equals(pl.read_csv(files[1])):
            raise SystemExit("the plain loop and rowlift disagree")
        report(f"{rows:,} rows of a table into csv", kind, rounds)


def grow(kind, commands, ask, settings):
    """Peak memory, without the server's, at one size and at ten times that."""
    peaks = {"load": [], "extract": []}
    for rows in round(300_000 * settings.scale), round(3_000_000 * settings.scale):
        source = inputs.file(settings.inputs, "orders", rows, "csv", settings.seed)
        peaks["load"].append(peak_mib(commands.load(source)))
        ask("DROP TABLE IF EXISTS raw")
        ask("ALTER TABLE ours RENAME TO raw")
        peaks["extract"].append(peak_mib(commands.extract()))
    for job, (small, large) in peaks.items():
        verdict = "met" if large <= 1.3 * small else "MISSED"
        sizes = f"{small:,.0f} MiB, and {large:,.0f} MiB for {rows:,} rows"
        print(f"{kind}, {job}: {sizes}; {large / small:.2f}x, ceiling 1.3x: {verdict}", flush=True)


def run(measure, kinds, settings):
    for kind in kinds:
        try:
            with opened(kind, settings.scratch) as (address, ask):
                measure(kind, Commands(kind, address, settings.scratch), ask, settings)
        except Missing as missing:
            print(f"\n{kind}: skipped, {missing}")


SUITES = {kind: partial(run, compare, [kind]) for kind in ROWS}
SUITES |= {f"{kind}-memory": partial(run, grow, [kind]) for kind in EXTRACTED}
