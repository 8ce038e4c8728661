"""Runs a pipeline on the start of its input and delivers nothing, to show what would happen."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, takewhile

from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.engine.lower import lower
from rowlift.engine.plan import Plan
from rowlift.engine.result import Result
from rowlift.model.flow import Chunk, Columnar, Part, Sample, Shape, Source, Wanted
from rowlift.model.specs import PipelineSpec
from rowlift.model.types import Row
from rowlift.runtime.job import Inputs, Options, require_secrets
from rowlift.runtime.pool import Pool
from rowlift.runtime.pump import Tolerance, pump, survey
from rowlift.runtime.report import Report


class Discard:
    """A sink, its encoder and a rejects file, which all keep nothing."""

    immediate = False

    def __init__(self, shape: Shape | None = None) -> None:
        self.encoder = self

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        return Part(None, len(records))

    def write(self, *_: object) -> None: ...

    def prepare(self) -> None: ...

    def commit(self) -> None: ...

    def abort(self) -> None: ...

    def close(self, *, retire: bool = False) -> None: ...


class _FirstChunk:
    def __init__(self, source: Source) -> None:
        self._source = source

    def probe(self, wanted: Wanted) -> Sample:
        return self._source.probe(wanted)

    def chunks(self) -> Iterator[Chunk | Sample]:
        return islice(takewhile(lambda it: not isinstance(it, Sample), self._source.chunks()), 1)

    def ack(self, count: int) -> None:
        """Nothing was delivered, so the source must not move on."""

    def close(self) -> None:
        self._source.close()


def rehearse(
    name: str, plan: Plan, source: Source, pool: Pool, *, trace: bool = False
) -> tuple[Report, list[Result]]:
    report, results = Report(pipeline=name), list[Result]()
    plan = survey(replace(plan, columnar_bytes=0), pool)
    sinks = [Discard] * len(plan.ports)
    everything = Tolerance(everything=True)
    pump(
        plan, _FirstChunk(source), pool, sinks, Discard(), report, everything, results.append, trace
    )
    return report, results


def explain(spec: PipelineSpec, catalog: Catalog, options: Options, pool: Pool) -> Report:
    plan = replace(lower(spec, catalog), timeout=options.timeout)
    inputs = Inputs(spec, catalog, options)
    require_secrets(plan, [inputs.endpoint])
    return rehearse(spec.name, plan, inputs.open(), pool)[0]
