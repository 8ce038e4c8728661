"""Wall time and peak memory of a whole command."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
_DONE = (0, 3)


def _start(command):
    return subprocess.Popen(list(map(str, command)), cwd=ROOT, stdout=subprocess.DEVNULL)


def _finish(process):
    if process.wait() not in _DONE:
        raise SystemExit(f"this failed: {' '.join(process.args)}")


def execute(command):
    _finish(_start(command))


def seconds(command):
    # Or it would pay for writing back the output that the command before it left unsynced.
    os.sync()
    started = time.perf_counter()
    execute(command)
    return time.perf_counter() - started


def peak_mib(command):
    """The resident memory of all its processes together, counting shared pages in each.

    Sampling takes processor time, so this is a run of its own.
    """
    process, peak, started = _start(command), 0, time.monotonic()
    top, listed = psutil.Process(process.pid), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            # Finding the children reads every process of the machine, so a long run seldom does.
            if (now := time.monotonic()) < started + 10 or now > listed + 1:
                family, listed = [top, *top.children(recursive=True)], now
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.005 if time.monotonic() < started + 10 else 0.02)
    _finish(process)
    return peak / 2**20


def race(commands, repeat):
    """The median seconds of each command. They take turns, so that drift affects all alike.

    One that is far behind the middle of the field is not worth timing again.
    """
    times = {name: [seconds(command)] for name, command in commands.items()}
    middle = sorted(first for (first,) in times.values())[len(times) // 2]
    for _ in range(repeat - 1):
        for name, command in commands.items():
            if times[name][0] < 2 * middle:
                times[name].append(seconds(command))
    return {name: sorted(taken)[(len(taken) - 1) // 2] for name, taken in times.items()}
