"""Starts and ends a worker process. Imports little, so that a worker can start before the rest."""

from __future__ import annotations

import fcntl
import mmap
import os
import select
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import Literal

from rowlift.runtime.workers.channel import Channel
from rowlift.runtime.workers.lent_files import memory_file

Environment = Literal["preview", "production"]

LATE_RECORD, LATE_OP = 2, 3
"""The slots of the mark in which the supervisor names the call whose time is up."""
MARK_BYTES = 8 * 8
TIME_IS_UP = signal.SIGUSR1
_SENT_BY_OTHERS = signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP
_CGROUPS, _OWN_CGROUPS = "/sys/fs/cgroup", "/proc/self/cgroup"

_REUSE_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "_RJEM_MALLOC_CONF": "oversize_threshold:0,narenas:1,dirty_decay_ms:10000",
}
"""Stops glibc and Polars' jemalloc from returning memory that the next chunk would fault in."""

_START = """\
import gc, sys
gc.disable()
descriptors, sys.path[:] = map(int, sys.argv[1:5]), sys.argv[5:]
del sys.argv[1:]
from rowlift.runtime.workers.main import main
main(*descriptors)
"""


def _variables(environment: Environment) -> dict[str, str]:
    # Each worker has a core to itself, so a library's own threads would only contend.
    threads = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    seed = os.environ.get("PYTHONHASHSEED", "")
    return {
        **threads,
        # pyarrow's own allocator holds on to several times the memory that is in use.
        "ARROW_DEFAULT_MEMORY_POOL": "system",
        **os.environ,
        **_REUSE_MEMORY,
        # The order of a set must not depend on which worker built it.
        "PYTHONHASHSEED": seed if seed.isdecimal() else "0",
        "ROWLIFT_ENVIRONMENT": environment,
        "DATACATER_ENVIRONMENT": environment,
    }


class WorkerProcess:
    def __init__(self, environment: Environment) -> None:
        # A worker imports this module too, and starts no process.
        import subprocess

        ours, theirs = socket.socketpair()
        memory, marks = memory_file(), memory_file()
        lifeline, self._lifeline = os.pipe()
        os.ftruncate(marks, MARK_BYTES)
        self.mark = memoryview(mmap.mmap(marks, MARK_BYTES)).cast("q")
        for slot in range(len(self.mark)):
            self.mark[slot] = -1
        self.channel = Channel(ours, memory)
        descriptors = theirs.fileno(), memory, marks, lifeline
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-P", "-c", _START, *map(str, descriptors), *sys.path],
            stdin=subprocess.DEVNULL,
            # What a function prints must not land among records on standard output.
            stdout=2,
            pass_fds=descriptors,
            env=_variables(environment),
            # Ctrl-C then reaches only the supervisor, and one signal ends all that a worker began.
            start_new_session=True,
        )
        theirs.close()
        os.close(marks)
        os.close(lifeline)

    def answers_within(self, seconds: float) -> bool:
        """Whether the worker replies in time.

        Also true if it has died: receiving raises EOFError.
        """
        poll = select.poll()
        poll.register(self.channel, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def interrupt(self, record: int, op: int) -> None:
        self.mark[LATE_RECORD], self.mark[LATE_OP] = record, op
        os.kill(self._process.pid, TIME_IS_UP)

    def kill(self) -> None:
        """Kill the process group.

        The process is not reaped before `end`, so its id is still valid.
        """
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    @property
    def was_killed(self) -> bool:
        """Whether the ended process was killed from outside, by a signal that no crash raises."""
        return -self._process.returncode in _SENT_BY_OTHERS

    def end(self, grace: float = 0) -> str:
        """End the process and say how it ended. It gets `grace` seconds to flush its own files."""
        if grace:
            with suppress(OSError):
                self.channel.hang_up()
            self.answers_within(grace)
        self.kill()
        if (status := self._process.returncode) is None:
            status = self._process.wait()
            self.channel.close()
            os.close(self._lifeline)
        if status >= 0:
            return f"exit status {status}"
        return signal.strsignal(-status) or f"signal {-status}"


def attach(connection: int, memory: int, marks: int, lifeline: int) -> tuple[Channel, memoryview]:
    """In a worker: its channel and its mark, from the descriptors that its `main` is given."""
    for descriptor in connection, memory, marks, lifeline:
        os.set_inheritable(descriptor, False)
    _die_with_supervisor(lifeline)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The socket is a duplicate, so the supervisor sees it close only when the process has ended.
    channel = Channel(socket.socket(fileno=os.dup(connection)), memory)
    return channel, memoryview(mmap.mmap(marks, MARK_BYTES)).cast("q")


def _die_with_supervisor(lifeline: int) -> None:
    """Exit when the supervisor does. The lifeline is a pipe that only the supervisor holds open."""
    if hasattr(fcntl, "F_SETSIG"):
        # The kernel kills the whole group when it closes, even while C code holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        return

    def wait() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_quotas()])


def _quotas() -> list[int]:
    """The CPU limits of this process's cgroup (v2) and those above it, in cores, rounded up."""
    group = ""
    with suppress(OSError), open(_OWN_CGROUPS, errors="surrogateescape") as lines:
        group = next((it[3:].rstrip("/\n") for it in lines if it.startswith("0::")), "")
    parts, quotas = group.split("/"), []
    for depth in range(len(parts)):
        path = os.path.join(_CGROUPS, *parts[: depth + 1], "cpu.max")
        # A group with no limit has no such file, or the word "max" in it.
        with suppress(OSError, ValueError), open(path) as file:
            quota, period = map(int, file.read().split())
            quotas.append(-(-quota // period))
    return quotas
