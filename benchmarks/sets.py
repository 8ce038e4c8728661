"""Functions and then `aggregate`, `join` or `sort`: their speed, and their memory at scale."""

import json
import sys
from pathlib import Path

import duckdb
import polars as pl
from polars.testing import assert_frame_equal

from benchmarks.measure import peak_mib, race

ROWLIFT = Path(sys.executable).with_name("rowlift")
ROWS, ACCOUNTS, CUSTOMERS = 5_000_000, 2_000_000, 100_000
FUNCTIONS = [
    {"schema": {"fields": {"price": "double", "quantity": "int"}}},
    {
        "fields": {
            "country": {"function": "benchmarks.set_peers:country"},
            "total": {"function": "benchmarks.set_peers:total", "new": True},
        }
    },
]
TOTALS = {"orders": "count", "revenue": {"sum": "total"}, "country": {"max": "country"}}
JOBS = {
    "store": ("aggregate, 3,000 groups", {"aggregate": {"by": "store", "fields": TOTALS}}),
    "account": ("aggregate, 2M groups", {"aggregate": {"by": "account", "fields": TOTALS}}),
    "join": ("join with 100,000 rows", {"join": {"with": "customers.csv", "on": "customer"}}),
    "wide": ("join with 1M rows", {"join": {"with": "customers.csv", "on": "customer"}}),
    "sort": ("sort", {"sort": {"by": "-total"}}),
}


def _write(path, rows, columns):
    duckdb.execute(f"COPY (SELECT {columns} FROM range({rows}) AS made(n)) TO '{path}'")


def _orders(path, rows, accounts, customers, seed, more=""):
    """Each of the accounts occurs, since a large prime steps through them all."""
    lands = "[' no', 'DE', 'fr ', 'Se', 'pl']"
    _write(
        path,
        rows,
        f"n AS id, 's' || hash(n, {seed}) % 3000 AS store,"
        f" 'a' || n * 15485863 % {accounts} AS account,"
        f" 'c' || hash(n, 1, {seed}) % {customers} AS customer,"
        f" {lands}[(hash(n, 2) % 5)::INT + 1] AS country,"
        f" (hash(n, 3, {seed}) % 50000 + 1) / 100 AS price, hash(n, 4) % 9 + 1 AS quantity{more}",
    )


def _customers(path, rows):
    _write(path, rows, "'c' || n AS customer, 't' || hash(n) % 4 AS tier, 'Name ' || n AS name")


def _command(scratch, steps):
    (pipeline := scratch / "p.yaml").write_text(json.dumps({"steps": steps}))
    (scratch / "benchmarks").mkdir(exist_ok=True)
    (scratch / "benchmarks/__init__.py").touch()
    (scratch / "benchmarks/set_peers.py").write_text(
        Path(__file__).with_name("set_peers.py").read_text()
    )
    source, target = scratch / "in.csv", scratch / "rowlift.csv"
    return [ROWLIFT, "run", pipeline, "-i", source, "-o", target, "--quiet"]


def _chosen(settings, label):
    return not settings.cases or any(it in label for it in settings.cases)


def run(settings):
    scratch, scale = settings.scratch, settings.scale
    source, other = scratch / "in.csv", scratch / "customers.csv"
    _orders(source, int(ROWS * scale), int(ACCOUNTS * scale), CUSTOMERS, settings.seed)
    print("| Functions, then | map_elements | Loop | rowlift | Ratio | Polars by hand |")
    print("|---|---|---|---|---|---|")
    for job, (label, step) in JOBS.items():
        if not _chosen(settings, label):
            continue
        _customers(other, 10 * CUSTOMERS if job == "wide" else CUSTOMERS)
        job = "join" if job == "wide" else job
        peer = [sys.executable, "-m", "benchmarks.set_peers"]
        commands = {
            tool: [*peer, tool, job, source, other, scratch / f"{tool}.csv"]
            for tool in ("map_elements", "loop", "by_hand")
        }
        times = race(commands | {"rowlift": _command(scratch, [*FUNCTIONS, step])}, settings.repeat)
        ours = pl.read_csv(scratch / "rowlift.csv")
        # The peers add floats as they come, so their last digits may differ.
        for tool in commands:
            assert_frame_equal(ours, pl.read_csv(scratch / f"{tool}.csv"), rel_tol=1e-12)
        mapped, loop, by_hand, own = times.values()
        best = min(mapped, loop)
        figures = f"{mapped:.2f} s | {loop:.2f} s | {own:.2f} s | {best / own:.2f}x"
        print(f"| {label} | {figures} | {best / by_hand:.2f}x |", flush=True)


def memory(settings):
    """At a scale of 1: 50M groups, a join of 20M rows with 20M, and a sort of 10 GB."""
    scratch, scale = settings.scratch, settings.scale
    source, target = scratch / "in.csv", scratch / "rowlift.csv"
    groups, joined, long = (int(it * scale) for it in (50e6, 20e6, 50e6))
    note = ", repeat(md5(n::VARCHAR), 2) || sha256(n::VARCHAR) || md5((-n)::VARCHAR) AS note"
    half = ", CASE WHEN n % 2 = 0 THEN 'hot' ELSE 'k' || n END AS skewed"
    top = {"sort": {"by": "-total", "limit": 3, "per": "skewed"}}
    skewed = {"aggregate": {"by": "skewed", "fields": TOTALS}}
    cases = {
        "groups": (groups, "", JOBS["account"][1], groups),
        "join": (joined, "", JOBS["join"][1], joined),
        "sort": (long, note, JOBS["sort"][1], long),
        "skewed aggregate": (joined, half, skewed, joined // 2 + 1),
        "skewed top three": (joined, half, top, joined // 2 + 3),
    }
    print("| Work | Records | Input | Peak memory |\n|---|---|---|---|")
    for label, (rows, more, step, expected) in cases.items():
        if not _chosen(settings, label):
            continue
        _orders(source, rows, groups, joined, settings.seed, more)
        _customers(scratch / "customers.csv", joined * (label == "join"))
        peak = peak_mib(_command(scratch, [*FUNCTIONS, step]))
        if (written := pl.scan_csv(target).select(pl.len()).collect().item()) != expected:
            raise SystemExit(f"{label}: {written:,} records were written, not {expected:,}")
        size = source.stat().st_size / 1e9
        print(f"| {label} | {rows:,} | {size:.2f} GB | {peak:.0f} MiB |", flush=True)
