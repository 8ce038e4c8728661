"""Runs a pipeline for a caller in Python: to files, to memory, or only to explain it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import localcontext
from functools import partial
from itertools import islice
from time import thread_time
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rowlift.api.held import LEAST_ROWS_FOR_THREADS, Held
from rowlift.api.memory import (
    LEAST_COLUMNAR_BYTES,
    HandingSink,
    HeldRejects,
    IteratorSource,
    MemorySink,
    MemorySource,
    held,
)
from rowlift.api.prepared import Prepared
from rowlift.api.printing import Printed
from rowlift.api.records import DictRecords
from rowlift.api.results import Explanation, Rejects, Report, Result, RunFailed, Stream
from rowlift.api.shipping import Bundle, FunctionSlot, Live
from rowlift.catalog.declaration import Declaration, declare
from rowlift.engine.lower import lower
from rowlift.engine.plan import OUTPUT, Plan
from rowlift.model import secrets
from rowlift.model.decimals import Decimals
from rowlift.model.errors import Place, RunError
from rowlift.model.flow import Shape, Sink, Source
from rowlift.model.functions import Function, Named, Pickled, Role
from rowlift.model.specs import CALLER, Endpoint, Limits, PipelineSpec
from rowlift.model.types import Row
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.dispatch import Control
from rowlift.runtime.dry_runs.running import explain, explain_source
from rowlift.runtime.endpoints import Inputs
from rowlift.runtime.job import Job
from rowlift.runtime.options import Options
from rowlift.runtime.running import run
from rowlift.runtime.workers.warm import leased

if TYPE_CHECKING:
    from rowlift.runtime.resuming.state import State

_MOST_ROWS_WITHOUT_TRIAL = 100_000
_TRIAL_ROWS = 2000
_EXPLAINED_ROWS = 10_000
_LEAST_WORK_PER_SENDING = 5
"""Workers pay off only if the work is this many times the cost of sending the records one way."""


class Runner:
    def __init__(
        self, spec: PipelineSpec, live: Live, places: dict[int, Place], plugins: tuple[str, ...]
    ) -> None:
        self.spec, self.live, self.places, self.plugins = spec, live, places, plugins
        self._prepared: list[Prepared] = []
        """The prepared plans that no thread is using."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self.spec, self.live, self.places, self.plugins)

    def _catalog(self, bundle: Bundle | None = None) -> _Catalog:
        return _Catalog(self.plugins, bundle or Bundle.of(self.live, self.places))

    @contextmanager
    def _bundled(self) -> Iterator[Bundle]:
        """Capture the functions and the decimal context, then switch to rowlift's own context."""
        bundle = Bundle.of(self.live, self.places)
        with localcontext(bundle.decimals.for_the_run.context()):
            yield bundle

    def check(self) -> None:
        with self._bundled() as bundle:
            lower(self.spec, self._catalog(bundle))

    def run(self, data: Any, options: Options, workers: int | None) -> Report:
        report = Report(pipeline=self.spec.name)
        self._run(self._inputs(data), options, workers, report)
        return report

    def stream(self, data: Any, options: Options, workers: int | None) -> Stream:
        from rowlift.runtime.pulling import pulled

        report = Report(pipeline=self.spec.name)
        chunks = pulled(partial(self._run, self._inputs(data), options, workers, report))
        # This goes as far as the checks, so that a mistake raises here.
        next(chunks)
        return Stream(chunks, report)

    def _inputs(self, data: Any) -> Inputs | None:
        if isinstance(data, Iterator):
            return _InMemory(IteratorSource(data, self.spec.limits))
        if data is None:
            return None
        return _InMemory(MemorySource(held(data, to_file=True), self.spec.limits))

    def _run(
        self,
        inputs: Inputs | None,
        options: Options,
        workers: int | None,
        report: Report,
        give: Callable[[list[Row]], None] | None = None,
    ) -> None:
        """`give` takes the place of the output."""
        with self._bundled() as bundle:
            spec, catalog = self.spec, self._catalog(bundle)
            if give:
                spec, catalog.give = replace(spec, output=Endpoint(CALLER)), give
            job = Job(spec, catalog, options, inputs, report)
            if give:
                give([])
            with _failures(report), leased(workers) as pool:
                job.run(pool)
        report.bytes_read = 0 if inputs else report.bytes_read

    def state(self, options: Options) -> State:
        with self._bundled() as bundle:
            return Job(self.spec, self._catalog(bundle), options).saved_state()

    def explain(self, data: Any, options: Options) -> Explanation:
        with self._bundled() as bundle, leased(1, "preview") as pool:
            catalog = self._catalog(bundle)
            if data is None:
                return Explanation(explain(self.spec, catalog, options, pool))
            if isinstance(data, Iterator):
                data = islice(data, _EXPLAINED_ROWS)
            source = MemorySource(held(data), self.spec.limits, workers=1)
            report = explain_source(self.spec, catalog, source, pool, timeout=options.timeout)
            return Explanation(report)

    def apply(self, data: Any, options: Options, workers: int | None) -> Result[Any]:
        given = held(data)
        with self._bundled() as bundle:
            return self._apply(given, bundle, options, workers)

    def _apply(
        self, given: Held, bundle: Bundle, options: Options, workers: int | None
    ) -> Result[Any]:
        prepared = self._take_prepared(bundle, options, workers)
        plan = replace(prepared.plan(), policy=options.policy(self.spec.folder))
        local = (
            prepared.local
            and not options.pdb
            and (workers == 1 or self._is_quicker_here(given, prepared, plan, options))
        )
        result = self._run_in_memory(given, prepared, plan, options, workers, local=local)
        self._prepared.append(prepared)
        return result

    def _is_quicker_here(
        self, given: Held, prepared: Prepared, plan: Plan, options: Options
    ) -> bool:
        """A long list goes to workers if its functions take much longer than sending it does.

        They are pure, so a trial leaves no trace.
        """
        if not isinstance(given, DictRecords) or len(given) <= _MOST_ROWS_WITHOUT_TRIAL:
            return True
        trial, started = given.head(_TRIAL_ROWS), thread_time()
        with suppress(RunError):
            self._run_in_memory(trial, prepared, plan, options, 1, local=True)
        working = thread_time() - started
        return working < _LEAST_WORK_PER_SENDING * trial.seconds_to_send()

    def _run_in_memory(
        self,
        given: Held,
        prepared: Prepared,
        plan: Plan,
        options: Options,
        workers: int | None,
        *,
        local: bool,
    ) -> Result[Any]:
        workers = 1 if local and len(given) < LEAST_ROWS_FOR_THREADS else workers
        source = MemorySource(given, self.spec.limits, plan, workers, prepared.binder)
        report, rejects = Report(pipeline=self.spec.name), HeldRejects()
        starts = [0]
        merge = next((at for at, op in enumerate(plan.ops) if op.merges), len(plan.ops))
        merged = {op.port for op in plan.ops[merge:]}
        sinks = {
            port.name: MemorySink(given, lambda: starts[-1], merged=number in merged)
            for number, port in enumerate(plan.ports)
        }

        def written(result: Any, _: int) -> None:
            starts.append(report.read)
            for sink in sinks.values():
                sink.written(result.lines)

        # The row lane holds the GIL, so more threads would not help it.
        chunks = source.chunk_count if given.columnar or not local else 1
        with (
            _failures(report, partial(rejects.of, given)),
            prepared.pool(plan, local=local, chunks=chunks, workers=workers) as (plan, pool),
        ):
            openers = [sink.open for sink in sinks.values()]
            control = Control(
                tolerance=options.tolerance, on_result=written, binder=prepared.binder
            )
            run(plan, source, openers, rejects, pool, report, control)
            results = {
                port.name: sink.messages if port.messages else sink.data()
                for port, sink in zip(plan.ports, sinks.values(), strict=True)
            }
        report.bytes_read = 0
        return Result(results.pop(OUTPUT), rejects.of(given), report, results)

    def _take_prepared(self, bundle: Bundle, options: Options, workers: int | None) -> Prepared:
        with suppress(IndexError):
            if (prepared := self._prepared.pop()).is_current(bundle):
                return prepared
        plan = lower(self.spec, self._catalog(bundle), options.policy(self.spec.folder))
        return Prepared(_for_memory(plan), bundle, workers)


def _for_memory(plan: Plan) -> Plan:
    ports = tuple(replace(port, origins=True) for port in plan.ports)
    return replace(plan, ports=ports, columnar_bytes=LEAST_COLUMNAR_BYTES)


@contextmanager
def _failures(report: Report, rejects: partial[Rejects] | None = None) -> Iterator[None]:
    try:
        yield
    except RunError as error:
        report.error = secrets.redact(str(error))
        failure = RunFailed(secrets.redact(error.cause), secrets.redact(error.fix), error.place)
        failure.report, failure.rejects = report, rejects() if rejects else None
        raise failure from None


class _Catalog(StandardCatalog):
    """A catalogue that also knows the caller's functions, decimal context and `sys.stdout`."""

    def __init__(self, folders: tuple[str, ...], bundle: Bundle) -> None:
        super().__init__(folders, os.getcwd())
        self._bundle = bundle
        self.give: Callable[[list[Row]], None] | None = None

    def entries(self, space: str, key: str | None = None) -> list[Declaration]:
        if key == CALLER and (give := self.give):
            return [declare(key, "destination", lambda *_: HandingSink(give))]
        return super().entries(space, key)

    def generator_of(self, endpoint: Endpoint) -> Named | Pickled:
        found = super().generator_of(endpoint)
        return self._bundle.fill(found) if isinstance(found, FunctionSlot) else found

    def resolve(self, function: Function, role: Role) -> Function:
        if self._bundle.decimals != Decimals():
            function = replace(function, decimals=self._bundle.decimals)
        if isinstance(function.origin, FunctionSlot):
            return replace(function, origin=self._bundle.fill(function.origin))
        return super().resolve(function, role)

    def open_sink(self, endpoint: Endpoint, shape: Shape, limits: Limits) -> Sink:
        opener = super().open_sink
        if endpoint.type == "file" and endpoint.parameters.get("path", "-") == "-":
            sys.stdout.flush()
            if sys.stdout is not sys.__stdout__:
                return Printed(endpoint, lambda target: opener(target, shape, limits))
        return opener(endpoint, shape, limits)


class _InMemory(Inputs):
    def __init__(self, source: Source) -> None:
        self._source = source
        self.endpoint, self.paths, self.format, self.size = Endpoint("memory"), [], None, None

    def open(self, limits: Limits) -> Source:
        return self._source
