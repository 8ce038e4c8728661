"""CSV through four functions to partitioned Parquet, beside `map_elements` and Polars' own sink."""

import sys

import polars as pl
from polars.testing import assert_frame_equal

from benchmarks import inputs
from benchmarks.measure import race
from benchmarks.pipelines import rowlift_command
from benchmarks.workloads import WORKLOADS


def run(settings):
    workload = WORKLOADS["orders"]
    rows = max(100, round(workload.rows * settings.scale))
    source = inputs.file(settings.inputs, workload.data, rows, workload.format, settings.seed)
    print(f"\nfolders: {rows:,} orders to partitioned Parquet; the tables are equal")
    for key in "country", "ordered":
        ours, theirs = (settings.scratch / f"{tool}-{key}" for tool in ("rowlift", "polars"))
        command = rowlift_command("orders", source, ours)
        command[command.index(ours)] = f"{ours}/"
        peer = [sys.executable, "-m", "benchmarks.peers.polars_partitioned", "orders"]
        commands = {
            "rowlift": [*command, "--set", f"output.partition_by={key}"],
            "Polars": [*peer, source, theirs, key],
        }
        taken = race(commands, settings.repeat)
        assert_frame_equal(*(pl.read_parquet(it).sort("id") for it in (ours, theirs)))
        files = [len(list(it.rglob("*.parquet"))) for it in (ours, theirs)]
        print(
            f"  {len(list(ours.iterdir())):>5} partitions: rowlift {taken['rowlift']:.2f} s in"
            f" {files[0]} parts, Polars {taken['Polars']:.2f} s in {files[1]}:"
            f" {taken['Polars'] / taken['rowlift']:.2f}x (floor 1x)",
            flush=True,
        )
