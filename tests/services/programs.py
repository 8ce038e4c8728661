"""Finds, starts and stops the programs that tests need."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

HOST = "127.0.0.1"
KEEP_LOCAL = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "NO_GCE_CHECK": "true",
    "APPLICATION_INSIGHTS_NO_STATSBEAT": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
"""Without these, the clouds' clients look for credentials at metadata addresses, or report use."""


class Missing(Exception):
    """This machine lacks a program."""


def keep_clients_local():
    """For this process and all that it starts."""
    os.environ.update(KEEP_LOCAL)
    for name in "AWS_PROFILE", "AWS_SESSION_TOKEN", "GOOGLE_APPLICATION_CREDENTIALS":
        os.environ.pop(name, None)


def find(name, *folders):
    """The program on PATH, beside this Python, or in one of the folders.

    With ROWLIFT_NO_SERVICES=1, only what `make test` installs beside this Python is found.
    """
    own = os.path.dirname(sys.executable)
    places = [os.environ.get("PATH", ""), own, *map(str, folders)]
    if os.environ.get("ROWLIFT_NO_SERVICES") == "1":
        places = [own]
    if path := shutil.which(name, path=os.pathsep.join(places)):
        return path
    raise Missing(f"{name} is not on PATH; .ci/services installs it")


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [it.getsockname()[1] for it in held]


def free_port():
    return free_ports(1)[0]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def wait_for(condition, what, seconds=90):
    """The first true result. `what` may be a function, to describe the state at the deadline."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(0.05)
    return result


@contextmanager
def running(command, folder, ready, *, stop=signal.SIGKILL, env=None, **more):
    """A process and its children, from when `ready()` is true. Its output is in folder/log."""
    log = folder / "log"
    # So that it ends even if this process is killed.
    tie = ["setpriv", "--pdeathsig", stop.name] if shutil.which("setpriv") else []
    with log.open("ab") as output:
        process = subprocess.Popen(
            [*tie, *map(str, command)],
            cwd=folder,
            env=os.environ | KEEP_LOCAL | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
            **more,
        )

    def account():
        return f"{command[0]}, which wrote:\n{log.read_text(errors='replace')[-3000:]}"

    try:
        wait_for(lambda: process.poll() is not None or ready(), account)
        if process.poll() is not None:
            raise RuntimeError(f"could not start {account()}")
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, stop)
        process.wait()
