"""Runs that are killed at random moments still write each record exactly once.

ROWLIFT_KILLS sets the number of kills, and then each kind of destination is also tried alone.
"""

import io
import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from tests.io.connectors.databases import lite, pg  # noqa: F401
from tests.io.connectors.test_object_paths import bucket  # noqa: F401
from tests.io.tables.test_tables import Table
from tests.runtime.resuming.support import declare, drop

KILLS = int(os.environ.get("ROWLIFT_KILLS", "0"))
KINDS = ["folder", "bucket", "pg", "lite", "delta", "iceberg", "file"]
COUNT = """
def transform(row, state):
    row["seen"] = state["seen"] = state.get("seen", 0) + 1
    return row
"""
STEPS = (
    {"schema": {"fields": {"id": "int", "part": "int"}}},
    {"transformer": {"key": "part", "code": COUNT}},
)


def destination(kind, folder, request):
    """An endpoint, and a function that reads its records back."""
    if kind == "file":
        return "out.jsonl", lambda: folder.records("out.jsonl")
    if kind == "folder":
        endpoint = {"path": "lake/", "partition_by": ["part"]}
        return endpoint, lambda: pl.read_parquet(folder.path / "lake").to_dicts()
    if kind in ("delta", "iceberg"):
        table = Table(folder, kind)
        return {"type": kind, "parameters": table.where}, table.rows
    made = request.getfixturevalue(kind)
    if kind != "bucket":
        return made.endpoint(), made.rows

    def parts():
        frames = (pl.read_parquet(io.BytesIO(made.read(it))) for it in made.names())
        return pl.concat(frames).to_dicts()

    return {"path": f"{made.url}/lake/", "partition_by": ["part"]}, parts


@pytest.mark.parametrize("kinds", [KINDS, *([it] for it in KINDS if KILLS)], ids="+".join)
def test_each_record_and_each_reject_is_written_once(folder, request, kinds):
    rng = random.Random(f"{kinds} {KILLS}")
    endpoints, readers = zip(*(destination(it, folder, request) for it in kinds), strict=True)
    sends = [{"destination": it} for it in endpoints[:-1]]
    declare(folder, *STEPS, *sends, output=endpoints[-1])
    line = "run p.yaml --workers 1 --set limits.chunk_bytes=200 --rejects rejects.jsonl"
    count = kills = 0
    while kills < (KILLS or 3):
        # A file gets three rounds of lines, so that positions fall within files as well.
        name = f"{count // 180:04}.csv"
        header = "" if count % 180 else "id,part\n"
        rows = (f"{it},{it % 3 if it % 10 else 'x'}\n" for it in range(count, count + 60))
        count += 60
        drop(folder, name, header + "".join(rows))
        moment = rng.randint(2, 10), rng.choice([0.002, 0.02, 0.1]) * rng.random() * len(kinds)
        launcher = [sys.executable, Path(__file__).with_name("killed_run.py"), *map(str, moment)]
        done = subprocess.run(
            [*launcher, *line.split()], cwd=folder.path, capture_output=True, process_group=0
        )
        assert done.returncode in (-signal.SIGKILL, 3), done.stderr.decode()
        kills += done.returncode < 0
    done = folder.command("run p.yaml --rejects rejects.jsonl --max-rejects 100%")
    assert done.returncode == 0, done.stderr

    good = [it for it in range(count) if it % 10]
    seen = {
        it: at for part in range(3) for at, it in enumerate((n for n in good if n % 3 == part), 1)
    }
    for kind, read in zip(kinds, readers, strict=True):
        assert sorted((it["id"], it["seen"]) for it in read()) == sorted(seen.items()), kind
    rejects = [(int(it["record"]["id"]), it["line"]) for it in folder.records("rejects.jsonl")]
    assert rejects == [(it, it % 180 + 2) for it in range(0, count, 10)]
    assert json.loads(folder.command("state p.yaml --json").stdout)["notes"] == []
