"""What a chunk costs the driver of a Ray run, and so how many cores one driver can feed.

Each cost is the difference between a run and one of three times the size, which leaves out
start-up. The driver's is the processor time of all its threads, and a core's is a local run's.
"""

import filecmp
import os
import subprocess

from benchmarks import inputs
from benchmarks.measure import ROOT
from benchmarks.pipelines import rowlift_command
from benchmarks.workloads import WORKLOADS
from tests.services.ray_nodes import ray_cluster

CHUNK_BYTES = 8 << 20


def processor_seconds(command, env):
    """With those of the processes that it waits for: local workers, but not Ray's."""
    process = subprocess.Popen(list(map(str, command)), cwd=ROOT, env=env)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 3):
        raise SystemExit(f"this failed: {' '.join(process.args)}")
    return usage.ru_utime + usage.ru_stime


def run(settings):
    print("\nray: processor time for each 8 MiB of input; the outputs equal the local ones")
    with ray_cluster() as cluster:
        for name in "orders", "orders-parquet", "unlifted":
            workload, sizes, spent = WORKLOADS[name], [], {"local": [], "ray": []}
            # The driver encodes the Parquet of an input under 32 MiB, which would be no baseline.
            for share in (1, 3) if workload.format == "parquet" else (1 / 3, 1):
                rows = max(100, round(workload.rows * settings.scale * share))
                data = settings.inputs, workload.data, rows, workload.format, settings.seed
                sizes.append((source := inputs.file(*data)).stat().st_size)
                targets = {on: settings.scratch / f"{on}.{workload.format}" for on in spent}
                for on, target in targets.items():
                    command = [*rowlift_command(name, source, target), "--on", on]
                    spent[on].append(processor_seconds(command, cluster.env))
                if not filecmp.cmp(*targets.values(), shallow=False):
                    raise SystemExit(f"the outputs of {name} differ")
            chunks = (sizes[1] - sizes[0]) / CHUNK_BYTES
            core, driver = ((large - small) / chunks * 1000 for small, large in spent.values())
            start = spent["ray"][0] - driver / 1000 * sizes[0] / CHUNK_BYTES
            print(
                f"  {name:<16} driver {driver:6.1f} ms, a core {core:6.0f} ms:"
                f" about {core / driver:.0f} cores, after {start:.1f} s of start-up",
                flush=True,
            )
