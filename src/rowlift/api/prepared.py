"""A surveyed plan, kept for as long as its code is unchanged, and the place where it runs."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from rowlift import secrets
from rowlift.api.pools import leased
from rowlift.api.shipping import Bundle, Slot
from rowlift.api.termination import all_return, has_risky_pattern
from rowlift.catalog.paths import path_from
from rowlift.engine.functions import Functions
from rowlift.engine.plan import Check, Plan, functions_of
from rowlift.engine.watch import unwatched
from rowlift.model.functions import Entry, Function
from rowlift.runtime.job import require_secrets
from rowlift.runtime.pool import InlinePool, Pool, Task
from rowlift.runtime.process import usable_cores
from rowlift.runtime.pump import survey


class Prepared:
    """For one run at a time."""

    def __init__(self, plan: Plan, bundle: Bundle, workers: int | None) -> None:
        require_secrets(replace(plan, ports=()), [])
        self._bundle = bundle
        self._functions = [function for op in plan.ops for function, _ in functions_of(op)]
        self._inline = InlinePool()
        self._bound = _Bound()
        imported: list[str] = []
        if bundle.whole and all(map(_loads_no_code, self._functions)):
            self._plan = survey(plan, self._inline)
        else:
            with leased(workers) as pool:
                self._plan = survey(plan, pool)
                imported = pool.submit("sources", self._plan).result()
        self.local = bundle.whole and not imported and _needs_no_supervisor(self._plan)
        """Whether it may run in the calling process."""
        self._files = [*imported, *_named_files(self._functions)]
        self._surroundings = self._look_around()

    def _look_around(self) -> object:
        parameters = [secrets.resolve(it.parameters, it.place) for it in self._functions]
        return list(map(_stamp, self._files)), parameters, os.getcwd()

    def is_current(self, bundle: Bundle) -> bool:
        return bundle.data == self._bundle.data and self._look_around() == self._surroundings

    def plan(self) -> Plan:
        """For the next run. Under a new name, its functions are loaded again with fresh state."""
        return replace(self._plan, run=os.urandom(8).hex()) if self._plan.stateful else self._plan

    @contextmanager
    def pool(self, *, local: bool, chunks: int, workers: int | None) -> Iterator[Pool]:
        threads = min(chunks, workers or usable_cores())
        if not local:
            with leased(workers) as pool:
                yield self._bound.over(pool)
        elif threads > 1:
            executor = ThreadPoolExecutor(threads, "rowlift")
            try:
                yield _ThreadPool(executor, threads)
            finally:
                executor.shutdown(wait=False, cancel_futures=True)
        else:
            yield self._bound.over(self._inline)


def _loads_no_code(function: Function) -> bool:
    origin = function.origin
    built_in = isinstance(origin, Entry) and not os.path.isabs(origin.location or "")
    return built_in or isinstance(origin, Slot)


def _needs_no_supervisor(plan: Plan) -> bool:
    if plan.stateful or not all(traits.pure for traits in plan.traits):
        return False
    if any(has_risky_pattern(op.schema) for op in plan.ops if isinstance(op, Check)):
        return False
    loaded = (it for op in Functions(plan, unwatched()).loaded for it in op)
    return all_return([part for it in loaded for part in (it.call, *it.extra)])


def _named_files(functions: Sequence[Function]) -> list[str]:
    """The files among the parameters, such as the table of a lookup."""
    values = ((it.folder, value) for it in functions for value in (it.parameters or {}).values())
    paths = (path_from(folder, secrets.resolve(it)) for folder, it in values if isinstance(it, str))
    return list(filter(os.path.isfile, paths))


def _stamp(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class _Bound:
    """Hands a pool the very plan it had before, if equal, so that nothing is compiled twice."""

    size = 1

    def __init__(self) -> None:
        self._pool: Pool
        self._plan: Plan | None = None

    def over(self, pool: Pool) -> Pool:
        self._pool, self.size = pool, pool.size
        return self

    def submit(self, task: Task, plan: Plan, *arguments: Any) -> Future[Any]:
        if task == "execute":
            plan = self._plan = self._plan if self._plan == plan else plan
        return self._pool.submit(task, plan, *arguments)


class _ThreadPool:
    """Polars lets go of the interpreter's lock, so lifted slices of a table run side by side."""

    def __init__(self, executor: ThreadPoolExecutor, size: int) -> None:
        self._executor, self.size = executor, size
        self._own = threading.local()

    def submit(self, task: Task, plan: Plan, *arguments: Any) -> Future[Any]:
        return self._executor.submit(self._perform, task, plan, *arguments)

    def _perform(self, task: Task, plan: Plan, *arguments: Any) -> Any:
        if not hasattr(self._own, "pool"):
            self._own.pool = InlinePool()
        return self._own.pool.submit(task, plan, *arguments).result()
