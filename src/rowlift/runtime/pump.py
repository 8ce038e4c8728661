"""Runs a plan over a source: submit, write in order, commit, then acknowledge.

- Results are written in input order, whichever worker finished first.
- Rejects are safe on disk before any output is published.
- Every sink has prepared before any commits, and a failure before that aborts them all.
- The source hears of a chunk only once its records are delivered.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Protocol, cast

from msgspec import Struct
from msgspec.structs import replace

from rowlift.engine.lower import versions_of
from rowlift.engine.plan import Check, Plan
from rowlift.engine.result import Result, Tally
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.flow import Shape, Sink, Source
from rowlift.runtime.feed import Feed, Opened
from rowlift.runtime.pool import Pool
from rowlift.runtime.report import Liftings, Report

if TYPE_CHECKING:
    from rowlift.formats.rejects import Packed


OnResult = Callable[[Result, int], None]


class Rejects(Protocol):
    def write(self, packed: Packed, source: str, first_line: int) -> None: ...

    def close(self, *, retire: bool = False) -> None:
        """Make them safe. `retire` says that the run succeeded, so an older run's are stale."""


class Tolerance(Struct, frozen=True):
    """How many rejects a run may have and still succeed."""

    count: int | None = None
    percent: Decimal | None = None
    everything: bool = False
    """Whether even a run that rejects every record succeeds."""

    @classmethod
    def of(cls, limit: int | str | None) -> Tolerance:
        """From a count, or a share such as `2.5%`."""
        if limit is None:
            return cls()
        if re.fullmatch(r"[0-9]{1,18}", text := str(limit).strip()):
            return cls(count=int(text))
        if re.fullmatch(r"[0-9]*\.?[0-9]+ ?%", text):
            return cls(percent=Decimal(text[:-1]))
        raise PipelineError(
            f'"{text}" is no limit for rejects', "give a count, or a share such as 1%"
        )


def survey(plan: Plan, pool: Pool) -> Plan:
    """The plan with its traits, for which a worker loads its code."""
    return replace(plan, traits=pool.submit("survey", plan).result())


def pump(
    plan: Plan,
    source: Source,
    pool: Pool,
    sinks: Sequence[Callable[[Shape], Sink]],
    rejects: Rejects,
    report: Report,
    tolerance: Tolerance = Tolerance(),  # noqa: B008
    on_result: OnResult | None = None,
) -> None:
    """`plan` is surveyed, and `sinks` opens each of its ports. `report` holds even on failure.

    `on_result` is given each result once it is written, with its chunk's first line.
    """
    started = time.perf_counter()
    report.destinations = {port.name: Tally() for port in plan.ports}
    report.versions = versions_of(plan)
    liftings = Liftings()
    try:
        with closing(source), ExitStack() as on_failure:
            on_failure.callback(rejects.close)
            feed = Feed(plan, source, pool)
            opened = []
            for open_sink, port in zip(sinks, feed.first.plan.ports, strict=True):
                opened.append(open_sink(port.shape))
                on_failure.callback(opened[-1].abort)
            delivery = _Delivery(source, opened, rejects, report)
            careful = any(sink.immediate for sink in opened)
            events = feed.events([sink.encoder for sink in opened], careful=careful)
            on_failure.callback(cast(Any, events).close)
            try:
                for event in events:
                    if isinstance(event, Opened):
                        delivery.begin(event)
                        continue
                    first_line = delivery.line
                    delivery.write(event)
                    liftings.add(event.lifting)
                    _judge(report, tolerance, final=False)
                    if on_result:
                        on_result(event, first_line)
            except RunError as error:
                raise delivery.placed(error) from error.__cause__
            _judge(report, tolerance, final=True)
            delivery.commit()
            on_failure.pop_all()
    finally:
        report.functions = liftings.reports(plan, _why_rows(plan))
        report.seconds = time.perf_counter() - started


def _why_rows(plan: Plan) -> str:
    if not plan.lift:
        return "lifting is switched off"
    small = "a small input, " if plan.columnar_bytes else ""
    return f"it got rows, not a table, as from {small}nested or uneven JSON, or CBOR"


def _judge(report: Report, tolerance: Tolerance, *, final: bool) -> None:
    count, read = report.rejected, report.read
    fix = "mend the records or the pipeline, or raise --max-rejects"
    if tolerance.count is not None and count > tolerance.count:
        raise _Refusal(f"there are more rejects than the {tolerance.count:,} allowed", fix)
    if not (final and count):
        return
    if tolerance.percent is not None and count * 100 > tolerance.percent * read:
        cause = (
            f"{count / read:.2%} of records are rejects, over the {tolerance.percent:g}% allowed"
        )
        raise _Refusal(cause, fix)
    tallies = report.destinations.values()
    if not tolerance.everything and not any(it.written or it.filtered for it in tallies):
        raise _Refusal("every record was rejected", "see the reasons above")


class _Refusal(RunError):
    """A verdict on the whole run, which belongs to no place."""


class _Delivery:
    def __init__(self, source: Source, sinks: list[Sink], rejects: Rejects, report: Report) -> None:
        self._source, self._sinks, self._rejects, self._report = source, sinks, rejects, report
        self._immediate = all(sink.immediate for sink in sinks)
        self._input, self.line, self._chunks = "", 1, 0
        self._named = list(zip(report.destinations, sinks, strict=True))
        report.published = [name for name, sink in self._named if sink.immediate]

    def begin(self, opened: Opened) -> None:
        self._input, self.line = opened.sample.source, opened.sample.first_line
        self._report.skipped += opened.sample.skipped
        if spellings := opened.plan.spellings:
            self._report.spellings[self._input] = spellings
        if absent := [it for op in opened.plan.ops if isinstance(op, Check) for it in op.absent]:
            self._report.absent[self._input] = absent

    def write(self, result: Result) -> None:
        if result.rejects:
            self._rejects.write(result.rejects, self._input, self.line)
        self._report.add(result)
        for port, part in result.parts.items():
            self._sinks[port].write(part)
        self.line += result.line_count
        self._chunks += 1
        if self._immediate:
            self._source.ack(self._chunks)

    def placed(self, error: RunError) -> RunError:
        if isinstance(error, _Refusal) or not self._input:
            return error
        return error.placed(self._input, self.line)

    def commit(self) -> None:
        for sink in self._sinks:
            sink.prepare()
        self._rejects.close(retire=True)
        for name, sink in self._named:
            sink.commit()
            if not sink.immediate:
                self._report.published.append(name)
        self._source.ack(self._chunks)
