"""A kill or a full disk leaves the old output, no stray file and no stray process."""

import os
import random
import resource
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from tests.support import field_step

OLD = "the old output\n"
RUN = "run p.yaml -i in.csv -o out.csv --set limits.chunk_bytes=20000 --workers 2 -q"


@pytest.fixture(autouse=True)
def files(folder):
    folder.write("in.csv", "n,s\n" + "".join(f"{n},some text {n}\n" for n in range(30_000)))
    folder.write("out.csv", OLD)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def processes_in(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd() == str(folder.path):
                found.append(process)
    return found


def test_a_kill_at_any_moment_leaves_the_old_output_or_the_whole_new_one(folder):
    folder.pipeline(field_step("s", "return value.upper()"))
    started = time.monotonic()
    folder.command(RUN)
    duration, whole, moments = time.monotonic() - started, folder.read("out.csv"), random.Random(1)
    outcomes = set()
    for twelfth in range(12):
        folder.write("out.csv", OLD)
        process = folder.start(RUN)
        time.sleep(duration * (twelfth + moments.random()) / 12)
        process.kill()
        process.wait()
        wait_until(lambda: not processes_in(folder))
        outcomes.add(folder.read("out.csv"))
    assert OLD in outcomes and outcomes <= {OLD, whole}


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda it: it.name
)
def test_a_signal_also_ends_a_stuck_worker_and_what_it_started(folder, how):
    stuck = """
        import ctypes, subprocess
        if value == '20000':
            subprocess.Popen(['sleep', '99'])
            open('stuck', 'w').close()
            ctypes.PyDLL(None).sleep(99)
        return value
    """
    folder.pipeline(field_step("n", stuck))
    process = folder.start(RUN, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: "stuck" in folder.names())
    process.send_signal(how)
    said = process.communicate(timeout=60)[1]
    wait_until(lambda: not processes_in(folder))
    assert folder.read("out.csv") == OLD
    assert folder.names() == ["in.csv", "out.csv", "p.yaml", "stuck"]
    if how != signal.SIGKILL:
        assert process.returncode == 1 and "interrupted" in said and "Traceback" not in said


@pytest.mark.parametrize(
    "output", ["out.csv", "out.jsonl", "out.parquet", "out.csv.gz", "out.xlsx"]
)
def test_running_out_of_room_leaves_the_old_output(folder, output):
    folder.pipeline(
        field_step("s", "import hashlib; return hashlib.md5(value.encode()).hexdigest()")
    )
    folder.write(output, OLD)
    before = folder.names()
    done = folder.command(
        RUN.replace("out.csv", output),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)),
    )
    assert done.returncode == 1 and f"{output}: cannot write" in done.stderr
    assert (folder.read(output), folder.names(), processes_in(folder)) == (OLD, before, [])


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_nothing_is_published_unless_the_rejects_are_safe(folder):
    folder.pipeline(field_step("n", "return 1 / int(value)"))
    done = folder.command(f"{RUN} --rejects /dev/full")
    assert done.returncode == 1 and "No space left" in done.stderr
    assert folder.read("out.csv") == OLD
