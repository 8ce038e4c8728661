"""Runs a pipeline and delivers nothing, to show what would happen."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.lower import lower
from rowlift.engine.plan import Plan, Policy
from rowlift.engine.result import Result
from rowlift.model.flow import Chunk, Columnar, Encoder, Part, Sample, Shape, Sink, Source, Wanted
from rowlift.model.rejects import RejectSink
from rowlift.model.specs import Endpoint, PipelineSpec
from rowlift.model.types import Row
from rowlift.runtime.dispatch import Control
from rowlift.runtime.dry_runs.refusing import refusing_as
from rowlift.runtime.endpoints import Inputs
from rowlift.runtime.options import Options
from rowlift.runtime.report import Report
from rowlift.runtime.required_secrets import require_secrets
from rowlift.runtime.running import prepare, run
from rowlift.runtime.verdicts import Tolerance
from rowlift.runtime.workers.pool import Pool

Sinks = Sequence[Callable[[Shape], Sink]]

_EXPLAINED_IN_PYTHON = 5
"""The records that `explain` gives an unlifted function, which may call a paid service."""


class DryRun(Struct, frozen=True):
    plan: Plan
    report: Report
    results: list[tuple[int, Result]]
    """Each result with the number of its chunk's first line."""


class _Count(Struct, frozen=True):
    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        return Part(None, len(records))


class Discard(Sink):
    """A sink that keeps nothing."""

    def __init__(self, encoder: Encoder | None = None) -> None:
        self.encoder = encoder or _Count()

    def write(self, *_: object) -> None: ...


class _FirstChunk:
    def __init__(self, source: Source) -> None:
        self._source = source

    def probe(self, wanted: Wanted) -> Sample:
        return replace(self._source.probe(wanted), endless=False)

    def chunks(self) -> Iterator[Chunk | Sample]:
        for item in self._source.chunks():
            yield item
            if not isinstance(item, Sample):
                return

    def ack(self, count: int) -> None:
        """Nothing was delivered, so the source must not move on."""

    def close(self) -> None:
        self._source.close()


def dry_run(plan: Plan, source: Source, pool: Pool, sinks: Sinks | None = None) -> DryRun:
    done = DryRun(prepare(plan, pool), Report(pipeline=plan.name), [])
    control = Control(
        tolerance=Tolerance(everything=True),
        on_result=lambda result, first_line: done.results.append((first_line, result)),
    )
    sinks = sinks or [lambda shape: Discard()] * len(plan.ports)
    run(done.plan, source, sinks, RejectSink(), pool, done.report, control)
    return done


def stand_ins(plan: Plan, spec: PipelineSpec, catalog: Catalog, encoder: Encoder) -> Sinks:
    """Sinks that refuse what their files would, and pass the rest to `encoder`."""

    def open_sink(endpoint: Endpoint, shape: Shape) -> Sink:
        return Discard(refusing_as(endpoint, catalog, spec.limits, shape, encoder))

    output = spec.output or Endpoint()
    return [partial(open_sink, port.endpoint or output) for port in plan.ports]


def dry_plan(spec: PipelineSpec, catalog: Catalog, policy: Policy, *, output: bool = True) -> Plan:
    """Lower a plan for a dry run, which needs its functions' secrets but no destination's."""
    policy = replace(policy, partial=True)
    plan = lower(spec, catalog, policy, output=output and (spec.output or True))
    require_secrets(plan, [])
    return plan


def source_of(spec: PipelineSpec, catalog: Catalog, options: Options) -> Source:
    return Inputs(spec, catalog, options).open(spec.limits)


def explain(spec: PipelineSpec, catalog: Catalog, options: Options, pool: Pool) -> Report:
    """Explain the pipeline on the input that it and the options name."""
    source = source_of(spec, catalog, options)
    return explain_source(spec, catalog, source, pool, timeout=options.timeout)


def explain_source(
    spec: PipelineSpec, catalog: Catalog, source: Source, pool: Pool, *, timeout: float
) -> Report:
    """Run the first chunk, and report whether each function was lifted, or why not."""
    policy = Policy(timeout=timeout, call_out=False, most_in_python=_EXPLAINED_IN_PYTHON)
    done = dry_run(dry_plan(spec, catalog, policy), _FirstChunk(source), pool)
    for step in {op.step for op in done.plan.ops if op.has_window} & done.report.collected.keys():
        done.report.collected[step] += "; on an endless or incremental input, Python in one worker"
    return done.report
