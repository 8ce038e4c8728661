"""The orders workload into a database, beside the Python loop that one would write instead."""

import json
import sqlite3
import sys
from contextlib import closing

from benchmarks import inputs
from benchmarks.measure import peak_mib, race
from benchmarks.pipelines import ROWLIFT, pipeline_file

ROWS = 1_000_000
LOOPS = {"postgres": "a loop with psycopg's COPY", "sqlite": "a loop with executemany"}
FLOORS = {"postgres": 2, "sqlite": 1 / 1.2}


def pipeline(kind, address, scratch):
    path = pipeline_file("orders", scratch)
    parameters = {"url" if kind == "postgres" else "path": address, "table": "ours"}
    output = {"type": kind, "parameters": parameters}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"output": output}))
    return path


def compare(kind, address, connection, settings):
    rows, scratch = max(100, round(ROWS * settings.scale)), settings.scratch
    source = inputs.file(settings.inputs, "orders", rows, "csv", settings.seed)
    ours = [*ROWLIFT, "run", pipeline(kind, address, scratch), "-i", source, "--plugins", ".", "-q"]
    loop = [sys.executable, "-m", "benchmarks.database_loop", kind, source, address]
    tools = {"rowlift": [*ours, "--rejects", scratch / "rejects.jsonl"], LOOPS[kind]: loop}
    memory = {tool: peak_mib(command) for tool, command in tools.items()}

    def count(query):
        return connection.execute(f"SELECT count(*) FROM {query}").fetchall()[0][0]

    differing = count("(SELECT * FROM ours EXCEPT SELECT * FROM theirs) q")
    if differing or not 0 < count("theirs") == count("ours"):
        raise SystemExit("the plain loop and rowlift disagree")
    rounds = []
    for _ in range(settings.repeat):
        for table in "ours", "theirs":
            connection.execute(f"DROP TABLE {table}")
        rounds.append(race(tools, 1))
    times = {tool: sorted(it[tool] for it in rounds)[(len(rounds) - 1) // 2] for tool in tools}
    print(f"\n{kind}: {rows:,} rows of csv; the results agree; median of {settings.repeat}")
    speeds = {tool: times[LOOPS[kind]] / taken for tool, taken in times.items()}
    for tool, taken in times.items():
        print(f"  {tool:<32}{taken:7.2f} s {speeds[tool]:6.2f}x {memory[tool]:7,.0f} MiB")
    verdict = "met" if speeds["rowlift"] >= FLOORS[kind] else "MISSED"
    print(f"  floor {FLOORS[kind]:.2f}x: {verdict}", flush=True)


def run(settings):
    import psycopg

    from tests.services import servers
    from tests.services.programs import Missing

    try:
        with servers.postgres() as server, psycopg.connect(server.url, autocommit=True) as link:
            compare("postgres", server.url, link, settings)
    except Missing as missing:
        print(f"\npostgres: skipped, {missing}")
    path = str(settings.scratch / "orders.db")
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        compare("sqlite", path, connection, settings)
