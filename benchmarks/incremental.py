"""An incremental load beside dlt's, and a run over many old files with nothing new.

dlt needs an environment of its own, with `dlt[parquet]`. DLT_PYTHON names its interpreter.
"""

import inspect
import json
import os
import random
import sys
from pathlib import Path
from statistics import median

import polars as pl

from benchmarks.measure import execute, seconds
from benchmarks.peers import dlt_load

ROWLIFT = Path(sys.executable).with_name("rowlift")
FILES, ROWS_A_FILE, OLD_FILES = 100, 3000, 100_000


def _pipeline(folder, *steps):
    (folder / "drop").mkdir(parents=True)
    source = {"path": "drop/*.csv", "incremental": True}
    (folder / "p.yaml").write_text(json.dumps({"input": source, "steps": steps, "output": "lake/"}))
    return [ROWLIFT, "run", folder / "p.yaml", "--quiet"]


def _deliver(folder, numbers, rows, draw):
    for number in numbers:
        lines = (
            f"{it}, User{draw.randrange(10**6)}@Example.com,{draw.randint(1, 9)},"
            f"{draw.randrange(100, 10**5) / 100},{draw.choice(('NO', 'DE', 'US'))}\n"
            for it in range(number * rows, (number + 1) * rows)
        )
        (folder / f"{number:06}.csv").write_text(
            "id,email,quantity,price,country\n" + "".join(lines)
        )


def load(settings):
    if not (python := os.environ.get("DLT_PYTHON")):
        print("incremental: skipped, since DLT_PYTHON is not set")
        return
    scratch, rows = settings.scratch, int(ROWS_A_FILE * settings.scale)
    ours = _pipeline(scratch, {"transformer": {"code": inspect.getsource(dlt_load.transform)}})
    theirs = [python, "-P", dlt_load.__file__, scratch / "drop", scratch / "dlt"]
    draw, times = random.Random(settings.seed), []
    # The first delivery is small and not timed. It gives both tools a state to go on from.
    _deliver(scratch / "drop", [0], rows, draw)
    execute(ours), execute(theirs)
    for start in range(1, settings.repeat * FILES, FILES):
        _deliver(scratch / "drop", range(start, start + FILES), rows, draw)
        times.append((seconds(theirs), seconds(ours)))
    own = pl.read_parquet(scratch / "lake").sort("id")
    other = pl.read_parquet(scratch / "dlt/lake/shop/orders", columns=own.columns).sort("id")
    if not own.equals(other) or len(own) != (1 + settings.repeat * FILES) * rows:
        raise SystemExit("incremental: the results differ")
    peer, taken = map(median, zip(*times, strict=True))
    print("| Work | dlt | rowlift | Ratio |\n|---|---|---|---|")
    work = f"{FILES} new files of {rows:,} rows"
    print(f"| {work} | {peer:.2f} s | {taken:.2f} s | {peer / taken:.1f}x |")


def rerun(settings):
    command, count = _pipeline(settings.scratch), int(OLD_FILES * settings.scale)
    _deliver(settings.scratch / "drop", range(count), 1, random.Random(settings.seed))
    first = seconds(command)
    again = median(seconds(command) for _ in range(settings.repeat))
    if len(pl.read_parquet(settings.scratch / "lake")) != count:
        raise SystemExit("rerun: some record is missing or repeated")
    print(f"{count:,} files: {first:.1f} s to load, and {again:.2f} s to find that nothing is new")
