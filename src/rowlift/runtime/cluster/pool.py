"""Shares tasks among actors, and repeats on another the task of one that is lost.

- A task changes nothing outside its result, so a lost one is simply run again.
- A stateful plan keeps to one actor. If that is lost, so is the state, and the run fails.
- An actor whose top-level code made other values than the surveying one's sits the run out.
"""

from __future__ import annotations

import os
import pickle
import queue
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import Any

from rowlift.engine.plan import Plan, functions_of
from rowlift.model import secrets
from rowlift.model.errors import Diverged, Place, RunError
from rowlift.runtime.cluster import spilled_result as parcel
from rowlift.runtime.cluster.bundle import bundle_of
from rowlift.runtime.cluster.driver import connected
from rowlift.runtime.cluster.node import Assignment, Node, Terms, software
from rowlift.runtime.endpoints import rejects_beside
from rowlift.runtime.job import Job
from rowlift.runtime.workers.pool import Task

SCRATCH_VARIABLE = "ROWLIFT_SCRATCH"

_SETTINGS = ("PYTHONHASHSEED", "TZ", "ROWLIFT_GEOLOCATION_URL")
_MOST_LOSSES = 4
"""Of actors, for one task. A chunk that exhausts a node's memory would take them all in turn."""
_SECONDS_WITHOUT_ACTORS = 300
_SECONDS_TO_CLOSE = 10


class _Actor:
    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.plan: Plan | None = None


class RayPool:
    def __init__(self, size: int | None, scratch: str, shared: Sequence[str]) -> None:
        import ray

        self._ray: Any = ray
        self.size = size or max(int(self._ray.cluster_resources().get("CPU", 0)), 1)
        self.scratch = scratch
        terms = Terms(
            software=software(),
            working_folder=os.getcwd(),
            scratch=scratch,
            shared=tuple(map(os.path.realpath, shared)),
        )
        self._terms = pickle.dumps(terms)
        self._class = self._ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Node)
        self._idle: queue.SimpleQueue[_Actor | RunError] = queue.SimpleQueue()
        self._actors: set[_Actor] = set()
        self._pinned: _Actor | None = None
        self._busy: set[_Actor] = set()
        self._barred: list[_Actor] = []
        self._diverged: Diverged | None = None
        self._shared, self._in_order = ThreadPoolExecutor(self.size), ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self._assigned: tuple[Plan, Assignment, bytes] | None = None
        self._closed = False
        for _ in range(self.size):
            self._recruit()

    def submit(self, task: Task, plan: Plan, *arguments: Any) -> Future[Any]:
        threads = self._in_order if plan.stateful else self._shared
        return threads.submit(self._perform, task, plan, pickle.dumps(arguments, 5))

    def _recruit(self) -> None:
        """The actor joins the idle ones once a node has room for it, which may be never."""
        actor = _Actor(self._class.remote(self._terms))
        self._actors.add(actor)

        def arrived(answer: Future[bytes]) -> None:
            if (error := answer.exception()) is None:
                self._idle.put(pickle.loads(answer.result()) or actor)
            elif getattr(error, "actor_init_failed", False):
                cause = f"a node cannot start rowlift: {str(error).strip().splitlines()[-1]}"
                self._idle.put(RunError(cause, f"install {software()} on every node"))
            else:
                # Its first task finds it lost, and replaces it.
                self._idle.put(actor)

        actor.handle.ready.remote().future().add_done_callback(arrived)

    def _borrow(self) -> _Actor:
        deadline = time.monotonic() + _SECONDS_WITHOUT_ACTORS
        while not self._closed:
            if self._diverged and len(self._barred) >= self.size:
                raise self._diverged
            with suppress(queue.Empty):
                if isinstance(found := self._idle.get(timeout=0.2), RunError):
                    self._idle.put(found)
                    raise found
                return found
            if self._busy:
                deadline = time.monotonic() + _SECONDS_WITHOUT_ACTORS
            elif time.monotonic() > deadline:
                break
        cause = f"the cluster has had no CPU free for {_SECONDS_WITHOUT_ACTORS} s"
        raise RunError(cause, "add a node, or wait for other jobs; see: ray status")

    def _perform(self, task: Task, plan: Plan, arguments: bytes) -> Any:
        if not plan.stateful and self._pinned:
            self._unpin()
        while task == "survey" and self._barred:
            self._idle.put(self._barred.pop())
        losses = 0
        while losses < _MOST_LOSSES:
            actor = (self._pinned if plan.stateful else None) or self._borrow()
            has_state = plan.stateful and actor is self._pinned
            try:
                result = parcel.unpack(self._ask(actor, task, plan, arguments), self.scratch)
            except self._ray.exceptions.RayTaskError:
                raise
            except self._ray.exceptions.RayError:
                self._replace(actor)
                if has_state:
                    raise _state_lost(plan) from None
                losses += 1
                continue
            if isinstance(result, Diverged):
                self._diverged = result
                self._barred.append(actor)
                continue
            if plan.stateful:
                self._pinned = actor
            else:
                self._idle.put(actor)
            if isinstance(result, BaseException):
                raise result
            return result
        cause = f"one chunk has cost {_MOST_LOSSES} actors in a row"
        raise RunError(cause, "see Ray's logs. If memory ran out, use fewer --workers")

    def _unpin(self) -> None:
        """Runs follow one another, so a plan with no state means that the stateful one is over."""
        with self._lock:
            if self._pinned:
                self._idle.put(self._pinned)
            self._pinned = None

    def _ask(self, actor: _Actor, task: Task, plan: Plan, arguments: bytes) -> Any:
        assignment = None if actor.plan is plan else self._assignment(plan)
        actor.plan = plan
        self._busy.add(actor)
        try:
            return self._ray.get(actor.handle.perform.remote(task, assignment, arguments))
        finally:
            self._busy.discard(actor)

    def _assignment(self, plan: Plan) -> bytes:
        with self._lock:
            if not (self._assigned and self._assigned[0] is plan):
                if self._assigned and self._assigned[0].run == plan.run:
                    given = Assignment(plan, self._assigned[1].bundle, self._assigned[1].variables)
                else:
                    given = Assignment(plan, bundle_of(plan), _variables(plan))
                self._assigned = plan, given, pickle.dumps(given, 5)
            return self._assigned[2]

    def _replace(self, actor: _Actor) -> None:
        self._actors.discard(actor)
        if not self._closed:
            self._ray.kill(actor.handle)
            self._recruit()

    def close(self) -> None:
        self._closed = True
        for threads in self._shared, self._in_order:
            threads.shutdown(wait=False, cancel_futures=True)
        # An idle worker is given time to flush the files that user code has left open.
        idle = [it for it in self._actors - self._busy if it.plan]
        closed = [it.handle.close.remote() for it in idle]
        if closed:
            self._ray.wait(closed, num_returns=len(closed), timeout=_SECONDS_TO_CLOSE)
        for actor in list(self._actors):
            self._ray.kill(actor.handle)
        for threads in self._shared, self._in_order:
            threads.shutdown()


def _variables(plan: Plan) -> dict[str, str]:
    """A node's own value for a secret could differ, and change the output unnoticed."""
    parameters = [function.parameters for op in plan.ops for function, _ in functions_of(op)]
    own = {name: os.environ[name] for name in _SETTINGS if name in os.environ}
    return own | {name: secrets.resolve(f"${name}") for name in secrets.names(parameters)}


def _state_lost(plan: Plan) -> RunError:
    steps = (op.step for op, it in zip(plan.ops, plan.traits, strict=True) if it.stateful)
    return RunError(
        f'step "{next(steps)}" keeps state between records, and the node that held it was lost',
        "run again, or set `parallel: true` if its state does not matter",
    )


@contextmanager
def ray_pool(
    size: int | None,
    *,
    beside: str = ".",
    inputs: Sequence[str] = (),
    shares_scratch: bool = False,
) -> Iterator[RayPool]:
    """Parts wait in a folder made in `beside`. Nodes that cannot write there send them instead.

    `inputs` are the files that nodes read. With `shares_scratch`, they read that folder too.
    """
    within = os.path.realpath(os.environ.get(SCRATCH_VARIABLE) or beside)
    with connected():
        try:
            os.makedirs(within, exist_ok=True)
            scratch = tempfile.mkdtemp(prefix=".rowlift-", dir=within)
        except OSError as error:
            fix = f"set {SCRATCH_VARIABLE} to a folder on shared storage"
            raise RunError(f"cannot write: {error.strerror}", fix, Place(within)) from None
        try:
            shared = [*inputs, scratch] if shares_scratch else inputs
            with closing(RayPool(size, scratch, shared)) as pool:
                yield pool
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def pool_for(job: Job, size: int | None) -> AbstractContextManager[RayPool]:
    output = job.output or "-"
    is_file = rejects_beside(output) and "://" not in output
    return ray_pool(
        size,
        beside=os.path.dirname(os.path.abspath(output)) if is_file else ".",
        inputs=list(filter(os.path.isfile, job.inputs.paths)),
    )
