"""Windows give what plain Python gives, whatever the chunks, the workers and the restarts."""

import json
import os
import random
from itertools import pairwise

import pytest

from rowlift.config import load_pipeline
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.job import Job
from rowlift.runtime.options import Options
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.threads import thread_pool
from tests.steps.windows import plain
from tests.support import field_step

SEEDS = range(int(os.environ.get("ROWLIFT_SET_ROUNDS", "12")))
SAME = field_step("id", "return value + 0")


def case(seed):
    draw = random.Random(seed)
    fields = plain.FIELDS | draw.choice([{}, plain.HOLDING])
    return draw, plain.SHAPES[seed % len(plain.SHAPES)], fields, plain.readings(draw, 200)


def spelled(records):
    """As text, since 1 would pass for 1.0."""
    return [json.dumps(it) for it in records]


@pytest.mark.parametrize("seed", SEEDS)
def test_on_a_file(folder, seed):
    draw, shape, fields, rows = case(seed)
    folder.pipeline(SAME, plain.step(shape, fields))
    folder.write("in.jsonl", rows)
    chunks = f"limits.chunk_bytes={draw.choice([1500, 4000, 1 << 20])}"
    report = folder.run("in.jsonl", "out.jsonl", chunks, lift=draw.random() < 0.7)
    assert spelled(folder.records("out.jsonl")) == spelled(plain.finite(rows, shape, fields))
    assert (report.destinations["output"].merged, report.rejected) == (len(rows), 0)


def incremental(folder, *steps, **input):
    source = {"path": "drop/*.jsonl", "incremental": True} | input
    output = {"path": "out/", "format": "jsonl"}
    folder.write("p.yaml", json.dumps({"input": source, "steps": steps, "output": output}))


def run(folder, *overrides):
    spec = load_pipeline(str(folder.path / "p.yaml"), overrides)
    options = Options(rejects=str(folder.path / "bad.jsonl"), tolerance=Tolerance(everything=True))
    return Job(spec, StandardCatalog(), options).run(thread_pool())


def written(folder):
    parts = sorted(folder.path.glob("out/*"), key=lambda it: it.stat().st_mtime_ns)
    return [record for part in parts for record in folder.records(part)]


def late(folder):
    rejects = folder.records("bad.jsonl")
    assert {it["errors"][0]["code"] for it in rejects} <= {"late"}
    return [it["record"].get("data", it["record"])["id"] for it in rejects]


@pytest.mark.parametrize("devices", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_over_incremental_runs(folder, seed, devices):
    draw, shape, fields, rows = case(seed)
    lines = rows
    if devices:
        for row in rows:
            row["device"], lag = draw.choice([("d1", 0), ("d2", 6), ("d3", 25)])
            row["t"] -= lag
        lines = [{"device": row["device"], "data": row} for row in rows]
    format = {"format": "messages"} if devices else {}
    incremental(folder, SAME, plain.step(shape, fields), **format)
    cuts, merged = [0, *sorted(draw.sample(range(1, len(rows)), 3)), len(rows)], 0
    for start, stop in pairwise(cuts):
        folder.write(f"drop/{start:03}.jsonl", lines[start:stop])
        report = run(folder, f"limits.chunk_bytes={draw.choice([300, 4000, 1 << 20])}")
        tally = report.destinations["output"]
        assert report.read + tally.added == tally.written + tally.rejected + tally.merged
        merged += tally.merged
    windows, too_late, still_open = plain.endless(rows, shape, fields)
    assert spelled(written(folder)) == spelled(windows)
    assert (late(folder), report.open_windows) == (too_late, still_open)
    assert merged == len(rows) - len(too_late) and windows and too_late


@pytest.mark.parametrize("seed", [2, 5])
def test_with_several_workers(folder, seed):
    draw, shape, fields, _ = case(seed)
    rows = plain.readings(draw, 2000)
    incremental(folder, SAME, plain.step(shape, fields))
    folder.write("drop/1.jsonl", rows)
    options = "--workers 3 --set limits.chunk_bytes=5000 --max-rejects 100% --rejects bad.jsonl"
    assert folder.command(f"run p.yaml {options}").returncode == 0
    windows, too_late, _ = plain.endless(rows, shape, fields)
    assert (spelled(written(folder)), late(folder)) == (spelled(windows), too_late)
    folder.pipeline(SAME, plain.step(shape, fields))
    done = folder.command(f"run p.yaml -i drop/1.jsonl -o all.jsonl {options}")
    assert done.returncode == 0, done.stderr
    assert spelled(folder.records("all.jsonl")) == spelled(plain.finite(rows, shape, fields))
