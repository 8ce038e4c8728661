"""The supervisor's share of all processor time, which decides how many cores one run can use.

Each time is the difference between a run and one of three times the size, which leaves out
start-up. The supervisor encodes the Parquet of an input under 32 MiB, so keep `--scale` over 0.7.
"""

import json
import os
import subprocess

import psutil

from benchmarks import inputs
from benchmarks.measure import ROOT
from benchmarks.pipelines import rowlift_command

FLOOR = 0.05
_ROWS = 2_000_000
_LATE_FIELD = "def transform(row):\n    if row['id'] == '1099999': row['late'] = 1\n    return row"

CASES = {
    "csv to parquet": ("csv", "parquet"),
    "parquet to parquet": ("parquet", "parquet"),
    "csv to csv": ("csv", "csv"),
    "csv, 5 workers": ("csv", "csv", "--workers", "5"),
    "csv to csv.gz": ("csv", "csv.gz"),
    "csv to csv.zst": ("csv", "csv.zst"),
    "csv to arrow": ("csv", "arrow"),
    "csv to utf-16": ("csv", "csv", "--set", "output.encoding=utf-16"),
    "a growing header": ("csv", "csv"),
    "csv to xlsx": ("csv", "xlsx"),
}
_SLOWER = {"a growing header": 2, "csv to xlsx": 100}


def processor_seconds(command):
    """Those of the supervisor, and those of all processes."""
    process = subprocess.Popen(list(map(str, command)), cwd=ROOT)
    # Until it is reaped, a process keeps its own times apart from its children's.
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    times = psutil.Process(process.pid).cpu_times()
    if process.wait() not in (0, 3):
        raise SystemExit(f"this failed: {' '.join(process.args)}")
    own = times.user + times.system
    return own, own + times.children_user + times.children_system


def _command(case, rows, settings):
    read, written, *more = CASES[case]
    source = inputs.file(settings.inputs, "orders", rows, read, settings.seed)
    workload = "orders-parquet" if read == "parquet" else "orders"
    command = rowlift_command(workload, source, settings.scratch / f"out.{written}")
    if case == "a growing header":
        steps = [{"transformer": {"code": _LATE_FIELD}}]
        (settings.scratch / f"{workload}.yaml").write_text(json.dumps({"steps": steps}))
    return [*command, *more]


def run(settings):
    print(f"\nsupervisor: its share of the processor time after start-up; the floor is {FLOOR:.0%}")
    for case in CASES:
        rows = max(100, round(_ROWS * settings.scale / _SLOWER.get(case, 1)))
        small, large = (processor_seconds(_command(case, it, settings)) for it in (rows, 3 * rows))
        own, whole = (after - before for before, after in zip(small, large, strict=True))
        share = own / max(whole, 0.01)
        verdict = "met" if share < FLOOR else "MISSED"
        print(f"  {case:<20}{own:6.2f} s of {whole:6.2f} s{share:7.1%}  {verdict}", flush=True)
