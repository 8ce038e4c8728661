"""A surveyed plan, kept for as long as its code is unchanged, and the place where it runs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from rowlift.api.shipping import Bundle, FunctionSlot
from rowlift.api.termination import all_return, has_risky_pattern, only_defines
from rowlift.catalog.paths import path_from
from rowlift.engine.bind import Binder
from rowlift.engine.execute import Engine
from rowlift.engine.functions import Functions
from rowlift.engine.operations import Join
from rowlift.engine.plan import Plan
from rowlift.engine.watch import unwatched
from rowlift.io.files.stamps import stamp_if_present
from rowlift.model import secrets
from rowlift.model.functions import Code, Entry, Function
from rowlift.runtime.required_secrets import require_secrets
from rowlift.runtime.running import prepare
from rowlift.runtime.workers.pool import Pool
from rowlift.runtime.workers.process import usable_cores
from rowlift.runtime.workers.threads import thread_pool
from rowlift.runtime.workers.warm import leased


class Prepared:
    """A surveyed plan and its workers. It serves one run at a time."""

    def __init__(self, plan: Plan, bundle: Bundle, workers: int | None) -> None:
        require_secrets(replace(plan, ports=()), [])
        self._bundle, self.binder = bundle, Binder()
        self._functions = [function for op in plan.ops for function, _ in op.functions]
        self._engines: list[Engine] = []
        self._stamps = {path: stamp_if_present(path) for path in _named_files(self._functions)}
        self._surroundings = self._look_around()
        self._joined = [op.other.plan for op in plan.ops if isinstance(op, Join)]
        plain = all(len(it.ops) == 1 for it in self._joined)
        loads_here = plain and all(map(_loads_harmlessly, self._functions))
        if loads_here and not any(isinstance(it.origin, Code) for it in self._functions):
            self._plan = prepare(plan, thread_pool(1, self._engines))
        else:
            with leased(workers) as pool:
                self._plan = prepare(plan, pool)
                self._watch_imports(self._plan, pool)
        self._used = self._steady = False
        self.local = loads_here and _needs_no_supervisor(self._plan)
        """Whether the plan may run in the calling process."""
        if self.local:
            # The top-level code calls nothing, and so makes the same values everywhere.
            traits = tuple(replace(it, fingerprint=()) for it in self._plan.traits)
            self._plan = replace(self._plan, traits=traits)

    def _look_around(self) -> object:
        return [secrets.resolve(it.parameters, it.place) for it in self._functions], os.getcwd()

    def _watch_imports(self, plan: Plan, pool: Pool) -> None:
        imported = pool.submit("sources", plan).result()
        self._stamps |= {
            path: stamp_if_present(path) for path in imported if path not in self._stamps
        }

    def is_current(self, bundle: Bundle) -> bool:
        # A join's other input may have changed, and a database would not show it.
        return (
            not self._joined
            and (bundle.data, bundle.decimals) == (self._bundle.data, self._bundle.decimals)
            and self._look_around() == self._surroundings
            and all(stamp_if_present(path) == stamp for path, stamp in self._stamps.items())
        )

    def plan(self) -> Plan:
        """The plan for the next run.

        A new run id makes stateful functions load with fresh state.
        """
        if self._plan.stateful or any(it.parallel for it in self._functions):
            return replace(self._plan, run=os.urandom(8).hex())
        return self._plan

    def _resurveyed(self, plan: Plan, pool: Pool) -> Plan:
        """With the fingerprints of the load that this pool's first worker has now.

        Top-level code runs afresh for each call, until two loads have made the same values.
        """
        if not (plan.fingerprinted or plan.stateful):
            return plan
        reload, self._used = self._used and not self._steady, True
        plan = prepare(replace(plan, run=os.urandom(8).hex()) if reload else plan, pool)
        self._steady |= reload and plan.traits == self._plan.traits
        self._plan = replace(self._plan, run=plan.run, traits=plan.traits)
        return plan

    @contextmanager
    def pool(
        self, plan: Plan, *, local: bool, chunks: int, workers: int | None
    ) -> Iterator[tuple[Plan, Pool]]:
        """Yield the plan, as surveyed for the pool, and the pool to run it in."""
        if local:
            threads = max(min(chunks, workers or usable_cores()), 1)
            with thread_pool(threads, self._engines) as pool:
                yield plan, pool
            return
        with leased(workers) as pool:
            yield (plan := self._resurveyed(plan, pool)), pool
            # A function may import a module only once it is called.
            if chunks:
                self._watch_imports(plan, pool)


def _loads_harmlessly(function: Function) -> bool:
    match origin := function.origin:
        case Entry():
            return not os.path.isabs(origin.location or "")
        case Code():
            return only_defines(origin.source)
    return isinstance(origin, FunctionSlot)


def _needs_no_supervisor(plan: Plan) -> bool:
    if plan.stateful or plan.exchanges or not all(traits.pure for traits in plan.traits):
        return False
    if any(has_risky_pattern(op.schema) for op in plan.ops if op.schema):
        return False
    loaded = (it for op in Functions(plan, unwatched()).loaded for it in op)
    return all_return([part for it in loaded for part in (it.call, *it.extra)])


def _named_files(functions: Sequence[Function]) -> list[str]:
    """The files among the parameters, such as the table of a lookup."""
    values = ((it.folder, value) for it in functions for value in (it.parameters or {}).values())
    paths = (path_from(folder, secrets.resolve(it)) for folder, it in values if isinstance(it, str))
    return list(filter(os.path.isfile, paths))
