"""Runs the batches of one version of a pipeline, in shared workers or in workers of its own."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from msgspec.structs import replace

from rowlift.engine.plan import Need, Plan, SavedState
from rowlift.engine.result import Result
from rowlift.io.formats.messages import MessageChunk
from rowlift.model.errors import Diverged, PipelineError, RunError, ServiceDown
from rowlift.runtime.workers.pool import Pool
from rowlift.server.hub.errors import Abandoned, WorkerFailed
from rowlift.server.hub.shared_workers import SharedWorkers, new_worker


class Runner:
    def __init__(self, prepare: Callable[[Pool], Plan], shared: SharedWorkers) -> None:
        self._prepare, self._shared = prepare, shared
        self.plan: Plan
        self.saved_state: SavedState | None = None
        self.stateful = False
        """Whether the batches must run one after another, which rules out a quarantine."""
        self._shares = self._must_prepare = self._retired = False
        self._own: dict[bool, Pool] = {}
        self._working: dict[bool, Pool] = {}
        self._busy = threading.Lock(), threading.Lock()
        """These three attributes are indexed by queue, where True stands for the quarantine."""
        self._lock = threading.Lock()

    def load_shared(self) -> None:
        """For top-level code that leaves no trace. Functions that leave one will not share."""
        with self._using(self._shared.lend()) as pool:
            self._load(pool)
        self._shares = all(traits.shareable for traits in self.plan.traits)

    def load_own(self, validation_worker: Pool | None) -> list[str]:
        """Return the files of the modules that it imported.

        A pipeline that passes in the validation worker costs no process until its first message.
        Other code has run there, so what that worker finds is never the last word.
        """
        if validation_worker:
            try:
                with self._using(nullcontext(validation_worker)) as pool:
                    self._load(pool)
                    self._must_prepare = not pool.submit("sources", self.plan).result()
            except PipelineError:
                self._must_prepare = False
            if self._must_prepare:
                return []
        with self._using(self._worker(False)) as pool:
            self._load(pool)
            files: list[str] = pool.submit("sources", self.plan).result()
            return files

    def _load(self, pool: Pool) -> None:
        self.plan, self._must_prepare = self._prepare(pool), False
        # A second worker would double the limits on a function's calls.
        self.stateful |= self.plan.stateful or self.plan.limited

    @property
    def least_batch(self) -> int:
        """The fewest messages in a batch that keep the functions that wait busy."""
        return max((it.records_ahead for each in self.plan.traits for it in each.waits), default=1)

    def run(
        self, quarantine: bool, chunk: MessageChunk, seen: Collection[Need], seconds: float
    ) -> Result:
        """`seen` are the fields that messages of earlier batches have had.

        Raises Overdue after that many seconds, Abandoned once it is retired, WorkerFailed, and
        PipelineError if a new worker cannot load the code. The batch has left no trace then.
        """
        quarantine = quarantine and not (self.stateful or self._must_prepare)
        try:
            return self._run(quarantine, chunk, seen, seconds)
        # Each load makes different top-level values, so from now on one worker takes every message.
        except Diverged:
            self._must_prepare = self._shares or not quarantine
            self.stateful, self._shares = True, False
            return self._run(False, chunk, seen, seconds)

    def _run(
        self, quarantine: bool, chunk: MessageChunk, seen: Collection[Need], seconds: float
    ) -> Result:
        with self._busy[quarantine], self._using(self._worker(quarantine), quarantine) as pool:
            if self._must_prepare and not quarantine:
                self._load(pool)
            plan = replace(self.plan, saved_state=self.saved_state)
            deadline = time.monotonic() + seconds
            try:
                result: Result = pool.submit(
                    "execute", plan, chunk, seen, deadline=deadline
                ).result()
            except (Diverged, ServiceDown):
                raise
            except (RunError, RuntimeError) as error:
                raise WorkerFailed(str(error)) from None
            return result

    def _worker(self, quarantine: bool) -> AbstractContextManager[Pool]:
        if self._shares:
            return self._shared.lend()
        with self._lock:
            if quarantine not in self._own:
                self._own[quarantine] = new_worker()
            return nullcontext(self._own[quarantine])

    @contextmanager
    def _using(
        self, worker: AbstractContextManager[Pool], quarantine: bool = False
    ) -> Iterator[Pool]:
        """Lets `retire` end the worker while it works for this version, and only then."""
        with worker as pool:
            with self._lock:
                if works := not self._retired:
                    self._working[quarantine] = pool
            if works:
                try:
                    yield pool
                    return
                finally:
                    with self._lock:
                        del self._working[quarantine]
                        if self._retired:
                            raise Abandoned
        # This is raised outside the `with`, so that an unused shared worker goes to the next
        # pipeline.
        raise Abandoned

    def close_quarantine(self) -> None:
        """End the quarantine's own worker, if it has one."""
        with self._lock:
            pool = self._own.pop(True, None)
        if pool:
            pool.close()

    def retire(self, deadline: float) -> None:
        """End the version's work, once its batches have ended or at the deadline."""
        held = [it for it in self._busy if it.acquire(timeout=max(deadline - time.monotonic(), 0))]
        with self._lock:
            self._retired = True
            pools = {*self._working.values(), *self._own.values()}
        for busy in held:
            busy.release()
        for pool in pools:
            pool.close()
