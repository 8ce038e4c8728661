"""The actor, which stands on a node between the driver and one worker process."""

from __future__ import annotations

import os
import pickle
import socket
import subprocess
import sys
import tempfile
from importlib.metadata import version
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.catalog.shipped import SHIPPED_VARIABLE
from rowlift.engine.plan import Plan
from rowlift.model.errors import Place, RowliftError, RunError
from rowlift.runtime.cluster.bundle import Bundle, relocated, unpack
from rowlift.runtime.cluster.spilled_result import SpilledResult, pack
from rowlift.runtime.workers.pool import Task, TaskName
from rowlift.runtime.workers.supervisor import Supervisor


def software() -> str:
    """What must be the same everywhere for the output to be."""
    python = ".".join(map(str, sys.version_info[:2]))
    return f"rowlift {version('rowlift')} with Polars {version('polars')} on Python {python}"


class Terms(Struct, frozen=True, kw_only=True):
    """What a node is told of the run."""

    software: str
    working_folder: str
    scratch: str
    shared: tuple[str, ...]
    """Paths that the node must see."""


class Assignment(Struct, frozen=True):
    plan: Plan
    bundle: Bundle
    variables: dict[str, str]
    """The secrets among them, which is why they are not in Ray's logged runtime environment."""


class _Sealed(Struct, frozen=True):
    """A pickle that only the worker opens, since a chunk can cost as much to load as to run."""

    data: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (pickle.PickleBuffer(self.data),)


def _janitor(folder: str) -> subprocess.Popen[bytes]:
    """Deletes the folder once this process has gone, since Ray kills an actor without notice.

    Ray kills its children too, so the one that waits is a grandchild in a session of its own.
    """
    script = 'exec 3<&0; (read -r _ <&3; rm -rf -- "$0") >/dev/null 2>&1 &'
    command = ["/bin/sh", "-c", script, folder]
    shell = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    shell.wait()
    return shell


class Node:
    def __init__(self, terms: bytes) -> None:
        self._terms: Terms = pickle.loads(terms)
        self._root = os.path.realpath(tempfile.mkdtemp(prefix="rowlift-node-"))
        self._janitor = _janitor(self._root)
        self._scratch = self._terms.scratch if os.access(self._terms.scratch, os.W_OK) else None
        self._supervisor = Supervisor("production", relay=True)
        self._assignment: Assignment | None = None
        os.environ[SHIPPED_VARIABLE] = self._root
        # Ray adds the driver's folder, where this node may hold older modules than those sent.
        sys.path[:] = [it for it in sys.path if it not in ("", self._terms.working_folder)]
        # Ray would have a library start a thread for each core that it gives the actor.
        os.environ.pop("OMP_NUM_THREADS", None)

    def ready(self) -> bytes:
        """A pickle of None, or of the error that keeps this node from the run."""
        terms, name = self._terms, socket.gethostname()
        error = None
        if software() != terms.software:
            cause = f"the node {name} has {software()}, but the driver has {terms.software}"
            error = RunError(cause, "install the same on both")
        for path in (it for it in terms.shared if not os.access(it, os.R_OK)):
            fix = "put it on storage that every node mounts at the same path"
            error = RunError(f"the node {name} cannot read this", fix, Place(path))
        # Code that opens a file by a relative path finds it where the folder is shared.
        os.makedirs(copy := self._root + terms.working_folder, exist_ok=True)
        os.chdir(terms.working_folder if os.access(terms.working_folder, os.X_OK) else copy)
        return pickle.dumps(error)

    def perform(self, name: TaskName, assignment: bytes | None, arguments: bytes) -> SpilledResult:
        """The parcel holds the result, or the error to raise in its place."""
        if assignment:
            self._take(pickle.loads(assignment))
        plan = self._assignment.plan if self._assignment else None
        try:
            sealed: Any = _Sealed(arguments)
            result = self._supervisor.perform(Task(name, plan, sealed))
            return pack(result, self._scratch)
        except RowliftError as error:
            place = error.place
            place = place and replace(place, file=place.file.removeprefix(self._root))
            return pack(type(error)(error.cause.replace(self._root, ""), error.fix, place), None)
        except RuntimeError as error:
            return pack(error, None)

    def _take(self, given: Assignment) -> None:
        if self._assignment is None or self._assignment.plan.run != given.plan.run:
            if any(os.environ.get(name) != it for name, it in given.variables.items()):
                # A worker has the environment that it started with.
                self._supervisor.close()
                os.environ.update(given.variables)
            unpack(given.bundle, self._root)
        plan = relocated(given.plan, self._root, self._terms.working_folder)
        self._assignment = Assignment(plan, {}, {})

    def close(self) -> None:
        self._supervisor.close()
