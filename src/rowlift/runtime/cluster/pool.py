"""Workers that are actors on Ray. One that is lost is replaced, unless it held a run's state."""

from __future__ import annotations

import os
import pickle
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

from rowlift.engine.plan import Plan
from rowlift.io.files.cleanup import private_folder
from rowlift.model import secrets
from rowlift.model.errors import Place, RunError
from rowlift.runtime.cluster.bundle import bundle_of
from rowlift.runtime.cluster.driver import connected
from rowlift.runtime.cluster.node import Assignment, Node, Outcome, Terms, software
from rowlift.runtime.cluster.spilled import Spilled, pack_arguments, unpack_result
from rowlift.runtime.endpoints import rejects_beside
from rowlift.runtime.job import Job
from rowlift.runtime.workers.pool import Pool, StepAside, Task, Worker, WorkerLost

SCRATCH_VARIABLE = "ROWLIFT_SCRATCH"

_SETTINGS = ("PYTHONHASHSEED", "TZ", "ROWLIFT_GEOLOCATION_URL")
_MOST_LOSSES = 4
"""How many actors one task may lose. A chunk that exhausts memory would kill them all in turn."""
_SECONDS_WITHOUT_ACTORS = 300
_SECONDS_TO_CLOSE = 10


class _Cluster:
    """What the workers of one pool share."""

    def __init__(self, scratch: str, shared: Sequence[str]) -> None:
        import ray

        self.ray: Any = ray
        self.scratch, self.closed = scratch, False
        self.ready: set[_Actor] = set()
        self.lock = threading.Lock()
        self.losses: Counter[int] = Counter()
        """How many actors each repeated task has lost, by the task's identity."""
        paths = tuple(map(os.path.realpath, shared))
        terms = Terms(
            software=software(), working_folder=os.getcwd(), scratch=scratch, shared=paths
        )
        self._terms = pickle.dumps(terms)
        self._class = self.ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Node)
        self._assigned: tuple[Plan, Assignment, bytes] | None = None

    def new_actor(self) -> Any:
        return self._class.remote(self._terms)

    def assignment(self, plan: Plan) -> bytes:
        with self.lock:
            if not (self._assigned and self._assigned[0] == plan):
                if self._assigned and self._assigned[0].run == plan.run:
                    given = Assignment(plan, self._assigned[1].bundle, self._assigned[1].variables)
                else:
                    given = Assignment(plan, bundle_of(plan), _variables(plan))
                self._assigned = plan, given, pickle.dumps(given, 5)
            return self._assigned[2]

    def close(self) -> None:
        self.closed = True


class _Actor(Worker):
    def __init__(self, cluster: _Cluster) -> None:
        self._cluster, self._ray = cluster, cluster.ray
        self._handle: Any = None
        self._plan: Plan | None = None
        self._holds_state_of: str | None = None
        self._scratch: str | None = None
        """The shared scratch folder, or None if the actor's node cannot see it."""

    def wait_until_ready(self) -> None:
        """Start the actor, and wait until a node has room for it, which may be never."""
        self._handle, self._plan = self._cluster.new_actor(), None
        answer, deadline = self._handle.ready.remote(), time.monotonic() + _SECONDS_WITHOUT_ACTORS
        while not self._ray.wait([answer], timeout=0.2)[0]:
            if self._cluster.closed:
                return
            if self._cluster.ready:
                deadline = time.monotonic() + _SECONDS_WITHOUT_ACTORS
            elif time.monotonic() > deadline:
                cause = f"the cluster has had no CPU free for {_SECONDS_WITHOUT_ACTORS} s"
                raise RunError(cause, "add a node, or wait for other jobs; see: ray status")
        try:
            objection, self._scratch = pickle.loads(self._ray.get(answer))
            if objection:
                raise objection
        except self._ray.exceptions.RayError as error:
            # After any other error the actor is lost. Its first task notices that and replaces it.
            if getattr(error, "actor_init_failed", False):
                cause = f"a node cannot start rowlift: {str(error).strip().splitlines()[-1]}"
                raise RunError(cause, f"install {software()} on every node") from None
        self._cluster.ready.add(self)

    def perform(self, task: Task) -> Any:
        plan, cluster = task.plan, self._cluster
        assignment = cluster.assignment(plan) if plan and plan != self._plan else None
        self._plan = plan or self._plan
        sent = task.name, assignment, pack_arguments(task.arguments, self._scratch)
        try:
            answer = self._answering(task, self._ray.get(self._handle.perform.remote(*sent)))
        except self._ray.exceptions.RayTaskError:
            raise
        except self._ray.exceptions.RayError:
            raise self._lost(task) from None
        cluster.losses.pop(id(task), None)
        if task.pinned and plan and plan.stateful:
            self._holds_state_of = plan.run
        result = unpack_result(answer, cluster.scratch)
        if isinstance(result, BaseException):
            raise result
        return result

    def _answering(self, task: Task, outcome: Outcome) -> Spilled:
        """Answer the task's requests until it ends. An error in answering ends it at once."""
        failure = None
        while isinstance(outcome, bytes):
            assert task.answer
            try:
                answer = task.answer(*pickle.loads(outcome))
            except (RunError, StepAside) as error:
                failure, answer = error, RunError("the task was given up")
            outcome = self._ray.get(self._handle.answer.remote(pickle.dumps(answer, 5)))
        if failure:
            raise failure
        return outcome

    def _lost(self, task: Task) -> Exception:
        self.cancel()
        if self._plan and self._holds_state_of == self._plan.run:
            return _state_lost(self._plan)
        self._cluster.losses[id(task)] += 1
        if self._cluster.losses[id(task)] < _MOST_LOSSES:
            return WorkerLost()
        cause = f"one chunk has cost {_MOST_LOSSES} actors in a row"
        return RunError(cause, "see Ray's logs. If memory ran out, use fewer --workers")

    def cancel(self) -> None:
        self._cluster.ready.discard(self)
        if self._handle is not None:
            self._ray.kill(self._handle)

    def close(self) -> None:
        # An idle worker is given time to flush the files that user code has left open.
        if self._plan and self in self._cluster.ready:
            self._ray.wait([self._handle.close.remote()], timeout=_SECONDS_TO_CLOSE)
        self.cancel()


def _variables(plan: Plan) -> dict[str, str]:
    """The settings and secrets to send to nodes, whose own values could change the output."""
    parameters = [function.parameters for op in plan.ops for function, _ in op.functions]
    own = {name: os.environ[name] for name in _SETTINGS if name in os.environ}
    return own | {name: secrets.resolve(f"${name}") for name in secrets.names(parameters)}


def _state_lost(plan: Plan) -> RunError:
    step = plan.ops[plan.holding_state[0]].step
    return RunError(
        f'step "{step}" keeps state between records, and the node that held it was lost',
        "run again, or set `parallel: true` if its state does not matter",
    )


@contextmanager
def ray_pool(
    size: int | None,
    *,
    beside: str = ".",
    inputs: Sequence[str] = (),
    shares_scratch: bool = False,
) -> Iterator[tuple[Pool, str]]:
    """The pool, and a folder made in `beside` where parts wait, if nodes can write there.

    `inputs` are the files that nodes read. With `shares_scratch`, they read that folder too.
    """
    within = os.path.realpath(os.environ.get(SCRATCH_VARIABLE) or beside)
    with connected(), ExitStack() as stack:
        try:
            scratch = stack.enter_context(private_folder(within))
        except OSError as error:
            fix = f"set {SCRATCH_VARIABLE} to a folder on shared storage"
            raise RunError(f"cannot write: {error.strerror}", fix, Place(within)) from None
        cluster = _Cluster(scratch, [*inputs, scratch] if shares_scratch else inputs)
        size = size or max(int(cluster.ray.cluster_resources().get("CPU", 0)), 1)
        with Pool(size, partial(_Actor, cluster), answers=True) as pool:
            pool.on_close, pool.scratch = cluster.close, scratch
            yield pool.start(), scratch


def pool_for(job: Job, size: int | None) -> AbstractContextManager[tuple[Pool, str]]:
    output = job.output or "-"
    is_file = rejects_beside(output) and "://" not in output
    return ray_pool(
        size,
        beside=os.path.dirname(os.path.abspath(output)) if is_file else ".",
        inputs=list(filter(os.path.isfile, job.inputs.paths)),
    )
