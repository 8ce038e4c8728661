"""The actor, which stands on a node between the driver and one worker process."""

from __future__ import annotations

import os
import pickle
import socket
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.metadata import version
from queue import SimpleQueue
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rowlift.catalog.shipped import SHIPPED_VARIABLE
from rowlift.engine.plan import Plan
from rowlift.io.files.cleanup import FolderCleaner
from rowlift.model.errors import Place, RowliftError, RunError
from rowlift.runtime.cluster.bundle import Bundle, relocated, unpack
from rowlift.runtime.cluster.spilled import SealedArguments, Spilled, pack_result
from rowlift.runtime.workers.pool import Task, TaskName
from rowlift.runtime.workers.supervisor import Supervisor

Outcome = bytes | Spilled
"""A pickled request to the driver, or else a task's result or the error to raise in its place."""


def software() -> str:
    """The versions that must match on every node for the output to be the same."""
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
    """Environment variables.

    They include secrets, so they avoid Ray's logged runtime environment.
    """


class Node:
    def __init__(self, terms: bytes) -> None:
        self._terms: Terms = pickle.loads(terms)
        self._root = os.path.realpath(tempfile.mkdtemp(prefix="rowlift-node-"))
        # Ray kills an actor without notice.
        self._cleaner = FolderCleaner(self._root)
        self._scratch = self._terms.scratch if os.access(self._terms.scratch, os.W_OK) else None
        self._supervisor = Supervisor("production", relay=True)
        self._assignment: Assignment | None = None
        # An actor cannot call its driver, so a task runs aside, and its requests are returned.
        self._thread = ThreadPoolExecutor(1)
        self._outcomes, self._answers = SimpleQueue[bytes | Future[Spilled]](), SimpleQueue[Any]()
        os.environ[SHIPPED_VARIABLE] = self._root
        # Ray adds the driver's folder, where this node may hold older modules than those sent.
        sys.path[:] = [it for it in sys.path if it not in ("", self._terms.working_folder)]
        # Ray would have a library start a thread for each core that it gives the actor.
        os.environ.pop("OMP_NUM_THREADS", None)

    def ready(self) -> bytes:
        """A pickle of the error that bars this node, if any, and of its scratch folder."""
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
        return pickle.dumps((error, self._scratch))

    def perform(self, name: TaskName, assignment: bytes | None, arguments: Spilled) -> Outcome:
        """Begin a task, and return the first of its outcomes."""
        self._thread.submit(self._perform, name, assignment, arguments).add_done_callback(
            self._outcomes.put
        )
        return self._next()

    def answer(self, answer: bytes) -> Outcome:
        """Answer the last request, and return the task's next outcome."""
        self._answers.put(pickle.loads(answer))
        return self._next()

    def _next(self) -> Outcome:
        outcome = self._outcomes.get()
        return outcome if isinstance(outcome, bytes) else outcome.result()

    def _ask(self, *request: Any) -> Any:
        self._outcomes.put(pickle.dumps(request, 5))
        return self._answers.get()

    def _perform(self, name: TaskName, assignment: bytes | None, arguments: Spilled) -> Spilled:
        if assignment:
            self._take(pickle.loads(assignment))
        plan = self._assignment.plan if self._assignment else None
        try:
            sealed: Any = SealedArguments(arguments, self._terms.scratch)
            result = self._supervisor.perform(Task(name, plan, sealed, answer=self._ask))
            return pack_result(result, self._scratch)
        except RowliftError as error:
            place = error.place
            place = place and replace(place, file=place.file.removeprefix(self._root))
            return pack_result(
                type(error)(error.cause.replace(self._root, ""), error.fix, place), None
            )
        except RuntimeError as error:
            return pack_result(error, None)

    def _take(self, given: Assignment) -> None:
        if self._assignment is None or self._assignment.plan.run != given.plan.run:
            if any(os.environ.get(name) != it for name, it in given.variables.items()):
                # A worker keeps the environment that it started with, so it has to be restarted.
                self._supervisor.close()
                os.environ.update(given.variables)
            unpack(given.bundle, self._root)
        plan = relocated(given.plan, self._root, self._terms.working_folder)
        self._assignment = Assignment(plan, {}, {})

    def close(self) -> None:
        self._supervisor.close()
