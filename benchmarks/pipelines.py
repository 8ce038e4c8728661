"""Whole commands, file to file: rowlift beside each peer, with the outputs compared."""

import json
import sys
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

from benchmarks import inputs
from benchmarks.measure import ROOT, peak_mib, race
from benchmarks.peers.polars_frames import DTYPES
from benchmarks.workloads import WORKLOADS

PEERS = {
    "Polars map_elements": ["map_elements"],
    "Polars map_elements, streaming": ["map_elements", "stream"],
    "DuckDB UDF": ["duckdb_udf"],
    "pandas": ["pandas_apply"],
    "plain loop": ["plain_loop"],
}
BY_HAND = "Polars by hand (no peer)"
ROWLIFT = [Path(sys.executable).with_name("rowlift")]


def checking_steps(workload):
    types = {field: {"type": kind} for field, kind in workload.types}
    if workload.at_least:
        types[workload.at_least[0]]["min"] = workload.at_least[1]
    steps = [{"schema": {"fields": types}}] if types else []
    if workload.unless:
        code = "def filter(row): return row[{!r}] != {!r}".format(*workload.unless)
        steps.append({"filter": {"code": code}})
    return steps


def pipeline_file(name, folder):
    workload = WORKLOADS[name]
    steps, types = checking_steps(workload), dict(workload.types)
    fields = {step.field: {"function": step.function} for step in workload.steps}
    for step in workload.steps:
        if step.field in types and types[step.field] != step.gives:
            fields[step.field]["returns"] = step.gives
    path = Path(folder, f"{name}.yaml")
    path.write_text(json.dumps({"steps": [*steps, {"fields": fields}]}, indent=1))
    return path


def rowlift_command(name, source, target):
    pipeline = pipeline_file(name, target.parent)
    return [*ROWLIFT, "run", pipeline, "-i", source, "-o", target, "--plugins", ROOT, "--quiet"]


def commands(name, source, scratch, only):
    """By tool: its command, and the file that it writes."""
    workload = WORKLOADS[name]
    scripts = PEERS | ({BY_HAND: ["polars_by_hand"]} if workload.data == "orders" else {})
    target = scratch / f"rowlift.{workload.format}"
    found = {"rowlift": (rowlift_command(name, source, target), target)}
    for number, (tool, (script, *more)) in enumerate(scripts.items()):
        if not only or any(word.lower() in tool.lower() for word in only):
            target = scratch / f"{number}.{workload.format}"
            module = f"benchmarks.peers.{script}"
            found[tool] = [sys.executable, "-m", module, name, source, target, *more], target
    return found


def result(workload, path):
    kinds = dict(workload.types) | {step.field: step.gives for step in workload.steps}
    types = {name: DTYPES[kind] for name, kind in kinds.items()}
    if workload.format == "csv":
        return pl.read_csv(path, infer_schema=False, schema_overrides=types)
    if workload.format == "jsonl":
        return pl.read_ndjson(path, schema_overrides=types)
    return pl.read_parquet(path).cast(types)


def compare(workload, targets):
    expected = result(workload, targets["rowlift"])
    if expected.is_empty():
        raise SystemExit("rowlift wrote no records")
    for tool, target in targets.items():
        # pandas cannot write more than 15 decimal places of JSON.
        exact = (tool, workload.format) != ("pandas", "jsonl")
        try:
            found = result(workload, target)
            assert_frame_equal(found, expected, check_exact=exact, rel_tol=1e-14, abs_tol=0)
        except AssertionError as error:
            raise SystemExit(f"{tool} and rowlift disagree: {error}") from None


def run(name, settings):
    workload = WORKLOADS[name]
    rows = max(100, round(workload.rows * settings.scale))
    source = inputs.file(settings.inputs, workload.data, rows, workload.format, settings.seed)
    tools = commands(name, source, settings.scratch, settings.tools)
    memory = {tool: peak_mib(command) for tool, (command, _) in tools.items()}
    compare(workload, {tool: target for tool, (_, target) in tools.items()})
    times = race({tool: command for tool, (command, _) in tools.items()}, settings.repeat)
    fastest = min(
        taken for tool, taken in times.items() if tool in PEERS and workload.rival in tool
    )
    size = source.stat().st_size / 1e6
    print(f"\n{name}: {rows:,} rows, {size:,.1f} MB of {workload.format}; the results agree")
    for tool, taken in sorted(times.items(), key=lambda item: item[1]):
        print(f"  {tool:<32}{taken:7.2f} s {fastest / taken:6.2f}x {memory[tool]:7,.0f} MiB")
    verdict = "met" if fastest / times["rowlift"] >= workload.floor else "MISSED"
    print(f"  floor {workload.floor:.2f}x: {verdict}", flush=True)


def memory(settings):
    """Peak memory at a workload's size, and at ten times that."""
    print("\nmemory: rowlift's peak, all processes")
    for name in "orders", "orders-parquet", "orders-jsonl":
        workload, peaks = WORKLOADS[name], []
        for factor in 1, 10:
            rows = max(100, round(workload.rows * settings.scale)) * factor
            source = inputs.file(
                settings.inputs, workload.data, rows, workload.format, settings.seed
            )
            target = settings.scratch / f"rowlift.{workload.format}"
            peaks.append(peak_mib(rowlift_command(name, source, target)))
        growth = peaks[1] / peaks[0]
        verdict = "met" if max(peaks) < 1024 and growth <= 1.3 else "MISSED"
        print(
            f"  {name:<16}{peaks[0]:5.0f} MiB, {peaks[1]:5.0f} MiB at 10x: {growth:.2f}x, {verdict}"
        )
