"""Steps with state, on a file of small messages, beside a loop that does the same."""

import json
import random
import sys
from pathlib import Path

import orjson

from benchmarks.measure import peak_mib, race

ROWLIFT = Path(sys.executable).with_name("rowlift")
ROWS = 2_000_000
RUNNING_MEAN = """
def transform(row, state):
    state["count"] = count = state.get("count", 0) + 1
    state["total"] = total = state.get("total", 0.0) + row["value"]
    row["mean"] = total / count
    return row
"""
JOBS = {"running_mean": {"transformer": {"key": "device", "code": RUNNING_MEAN}}}
KEYS = {
    "1,000 keys": lambda draw, rows: draw.randrange(1000),
    "one key has half": lambda draw, rows: draw.randrange(1000) * draw.randrange(2),
    "a key for 4 records": lambda draw, rows: draw.randrange(rows // 4),
}


def _messages(path, rows, key_of, seed):
    draw = random.Random(seed)
    with path.open("wb") as file:
        for number in range(rows):
            row = {
                "device": f"sensor-{key_of(draw, rows):06}",
                "time": 1_700_000_000 + number // 500,
                "value": round(draw.gauss(20, 5), 2),
                "battery": draw.randrange(100),
                "status": draw.choice(("ok", "ok", "low", "charging")),
            }
            file.write(orjson.dumps(row) + b"\n")


def run(settings):
    scratch, rows = settings.scratch, int(ROWS * settings.scale)
    source, ours, theirs = (scratch / f"{it}.jsonl" for it in ("in", "ours", "theirs"))
    print("| Work | Keys | Loop | rowlift | Ratio | Peak memory |\n|---|---|---|---|---|---|")
    for keys, key_of in KEYS.items():
        if settings.cases and not any(it in keys for it in settings.cases):
            continue
        _messages(source, rows, key_of, settings.seed)
        for job, step in JOBS.items():
            (pipeline := scratch / "p.yaml").write_text(json.dumps({"steps": [step]}))
            commands = {
                "loop": [sys.executable, "-m", "benchmarks.state_loop", job, source, theirs],
                "rowlift": [ROWLIFT, "run", pipeline, "-i", source, "-o", ours, "--quiet"],
            }
            loop, own = race(commands, settings.repeat).values()
            if ours.read_bytes() != theirs.read_bytes():
                raise SystemExit(f"{job}: the results differ")
            memory = peak_mib(commands["rowlift"])
            figures = f"{loop:.2f} s | {own:.2f} s | {loop / own:.2f}x | {memory:.0f} MiB"
            print(f"| {job} | {keys} | {figures} |")
