"""`rowlift generate`, as a whole command: beside a Mimesis loop to CSV and to Postgres, at ten
times the rows, and on nested, sql and foreign-key tasks. Every output is checked against its task.
"""

import json
import sys
from datetime import date
from statistics import median_low

import polars as pl

from benchmarks.databases import opened
from benchmarks.measure import peak_mib, race, seconds
from benchmarks.pipelines import ROWLIFT
from tests.services.programs import Missing

FLOOR, GOAL = 5, 10
POSTGRES_FLOOR = 5
STATUSES = ["open", "closed", "pending", "suspended"]


def field(name, type="string", fields=(), **options):
    return {"name": name, "type": type, "options": options, "fields": list(fields)}


FLAT = [
    field("account", regex="ACC[0-9]{8}"),
    field("name", expression="#{Name.name}"),
    field("city", expression="#{Address.city}"),
    field("amount", "double", min=1, max=10_000, round=2),
    field("opened", "date", min="2020-01-01", max="2025-01-01"),
    field("status", oneOf=STATUSES),
]
LINE = [field("sku", regex="[A-Z]{3}-[0-9]{4}"), field("qty", "int", min=1, max=9)]
NESTED = [
    FLAT[0],
    field("customer", "struct", [*FLAT[1:3], field("phone", regex="[0-9]{9}", enableNull=True)]),
    field("lines", "array", LINE, arrayMinLen=1, arrayMaxLen=4),
]
SQL = [
    *FLAT,
    field("band", sql="CASE WHEN amount > 5000 THEN 'high' ELSE 'low' END"),
    field("label", sql="CONCAT(account, '/', LOWER(city))"),
    field("year", "int", sql="YEAR(opened)"),
]
LINK = {
    "source": {"step": "accounts", "fields": ["account"]},
    "generate": [{"step": "payments", "fields": ["account"], "cardinality": {"ratio": 4}}],
}


def task(settings, name, steps, links=()):
    """The command for steps given as name, format, rows and fields."""
    written = [
        {
            "name": step,
            "type": format,
            "options": {"path": str(settings.scratch / f"{step}.{format}")}
            | ({"header": True} if format == "csv" else {}),
            "count": {"records": rows} if rows else {},
            "fields": fields,
        }
        for step, format, rows, fields in steps
    ]
    file = settings.scratch / f"{name}.yaml"
    file.write_text(json.dumps({"steps": written, "foreignKeys": list(links)}, indent=1))
    return [*ROWLIFT, "generate", file, "--seed", settings.seed, "--quiet"]


def require(frame, rows, *rules):
    if (
        len(frame) != rows
        or not frame.select(pl.all_horizontal(rules).all(ignore_nulls=False)).item()
    ):
        raise SystemExit(f"this does not obey its task:\n{frame}")


def require_flat(data, rows, *rules):
    require(
        data if isinstance(data, pl.DataFrame) else pl.read_csv(data, try_parse_dates=True),
        rows,
        pl.col("account").str.contains("^ACC[0-9]{8}$"),
        pl.col("name").str.contains(" ") & (pl.col("name").n_unique() > min(rows, 100_000) // 2),
        pl.col("city").n_unique() > 10,
        pl.col("amount").is_between(1, 10_000),
        pl.col("opened").is_between(date(2020, 1, 1), date(2024, 12, 31)),
        pl.col("status").is_in(STATUSES),
        *rules,
    )


def beside_mimesis(settings, rows):
    loop = [sys.executable, "-m", "benchmarks.generation_loop", rows, settings.scratch / "loop.csv"]
    own = task(settings, "flat", [("flat", "csv", rows, FLAT)])
    times = race({"rowlift": own, "Mimesis loop": loop}, settings.repeat)
    for name in "flat", "loop":
        require_flat(settings.scratch / f"{name}.csv", rows)
    print(f"\ngeneration: {rows:,} rows of six fields to CSV; both obey the task")
    for tool, taken in times.items():
        print(f"  {tool:<32}{taken:7.2f} s {times['Mimesis loop'] / taken:6.2f}x")
    for label, wanted in ("floor", FLOOR), ("goal", GOAL):
        met = times["Mimesis loop"] / times["rowlift"] >= wanted
        print(f"  {label} {wanted}x: {'met' if met else 'MISSED'}", flush=True)


def into_postgres(settings, rows):
    columns = "account text, name text, city text, amount float8, opened date, status text"
    try:
        with opened("postgres", settings.scratch) as (url, ask):
            step = {"name": "own", "type": "postgres", "count": {"records": rows}, "fields": FLAT}
            file = settings.scratch / "postgres.yaml"
            file.write_text(
                json.dumps({"steps": [step | {"options": {"url": url, "dbtable": "own"}}]})
            )
            commands = {
                "own": [*ROWLIFT, "generate", file, "--seed", settings.seed, "--quiet"],
                "loop": [sys.executable, "-m", "benchmarks.generation_loop", rows, url],
            }
            times = {table: [] for table in commands}
            for _ in range(settings.repeat):
                for table, command in commands.items():
                    ask(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns})")
                    ask("CHECKPOINT")
                    times[table].append(seconds(command))
            for table in commands:
                names = [it["name"] for it in FLAT]
                require_flat(pl.DataFrame(ask(f"TABLE {table}"), names, orient="row"), rows)
    except Missing as missing:
        return print(f"  into Postgres: skipped, since {missing}")
    own, loop = map(median_low, times.values())
    print(f"generation: {rows:,} such rows into Postgres; both tables obey the task")
    for tool, taken in ("rowlift", own), ("Mimesis loop with COPY", loop):
        print(f"  {tool:<32}{taken:7.2f} s {loop / taken:6.2f}x")
    print(
        f"  floor {POSTGRES_FLOOR}x: {'met' if loop / own >= POSTGRES_FLOOR else 'MISSED'}",
        flush=True,
    )


def memory(settings, rows):
    commands = (task(settings, "flat", [("flat", "csv", it, FLAT)]) for it in (rows, 10 * rows))
    small, large = map(peak_mib, commands)
    verdict = "met" if large < 1024 and large <= 1.3 * small else "MISSED"
    print(f"  memory: {small:.0f} MiB, {large:.0f} MiB at 10x: {large / small:.2f}x, {verdict}")


def other_tasks(settings, rows):
    parents, scratch = rows // 5, settings.scratch
    linked = [("accounts", "csv", parents, FLAT), ("payments", "csv", None, FLAT)]
    commands = {
        "nested, to JSON": task(settings, "nested", [("nested", "json", rows, NESTED)]),
        "three sql fields, to CSV": task(settings, "sql", [("sql", "csv", rows, SQL)]),
        "foreign key, to two CSVs": task(settings, "linked", linked, [LINK]),
    }
    times = race(commands, settings.repeat)
    require(
        pl.read_ndjson(scratch / "nested.json"), rows, pl.col("lines").list.len().is_between(1, 4)
    )
    is_high = (pl.col("band") == "high") == (pl.col("amount") > 5000)
    require_flat(scratch / "sql.csv", rows, is_high, pl.col("year") == pl.col("opened").dt.year())
    require_flat(scratch / "accounts.csv", parents, pl.col("account").is_unique())
    keys = pl.read_csv(scratch / "accounts.csv")["account"].implode()
    require(pl.read_csv(scratch / "payments.csv"), 4 * parents, pl.col("account").is_in(keys))
    for name, taken in times.items():
        print(f"  {name:<32}{taken:7.2f} s {rows / taken:12,.0f} rows a second")


def run(settings):
    rows = max(100, round(1_000_000 * settings.scale))
    for part in beside_mimesis, into_postgres, memory, other_tasks:
        part(settings, rows)
